name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install ruff mypy -e ".[test,mpi]"
      - run: ruff check . && ruff format --check . && mypy
      - run: .ci/upgrade

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.10", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install -e ".[test]"
      - run: scratchlm demo
      # Chromium's sandbox needs user namespaces, which Ubuntu 24.04 denies to ordinary users.
      - name: Let Chromium use its sandbox
        if: runner.os == 'Linux'
        run: |
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          chromium --version
      - name: All the tests
        if: runner.os != 'Windows'
        run: python -m pytest -q -n auto
      - name: The quick tests
        if: runner.os == 'Windows'
        run: python -m pytest -q -n auto "@.ci/quick-tests.txt"
