"""Error messages: their quotes, and their hints for a missing extra."""

import configparser
import sys
from pathlib import Path

import pytest

from scratchlm.errors import EXTRAS, MissingExtraError, import_extra, install_command, quote


def test_a_hint_installs_the_packages_of_the_extra_with_this_interpreter():
    setup = configparser.ConfigParser()
    setup.read(Path(__file__).parents[1] / "setup.cfg")
    extras = {name: listed.split() for name, listed in setup["options.extras_require"].items()}
    assert set(extras) == {*EXTRAS, "all", "test", "peers"}
    assert extras["all"] == [package for packages in EXTRAS.values() for package in packages]
    for extra in EXTRAS:
        with pytest.raises(MissingExtraError, match="this needs not_installed: run ") as caught:
            import_extra("not_installed.part", extra)
        assert sys.executable in str(caught.value)
        assert (
            str(caught.value)
            .replace('"', "")
            .endswith(f" -m pip install {' '.join(extras[extra])}")
        )


@pytest.mark.parametrize(
    ("platform", "path", "typed"),
    [
        ("linux", "/My Files/python", "'/My Files/python'"),
        ("win32", r"C:\My Files\python.exe", r'C:\"My Files"\python.exe'),
    ],
)
def test_an_interpreter_with_a_space_in_its_path_is_quoted(monkeypatch, platform, path, typed):
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr(sys, "executable", path)
    assert install_command("a", "b") == f"{typed} -m pip install a b"


def test_a_quote_is_one_short_line():
    assert [quote("cat"), quote("a\nb"), quote(3)] == ["'cat'", r"'a\nb'", "3"]
    for token in ("x" * 10**6, "\0" * 59, b"x" * 1000, list(range(1000))):
        assert len(quote(token)) < 70
        assert quote(token).endswith("...")
