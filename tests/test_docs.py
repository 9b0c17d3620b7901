"""The manual's commands and code run, its links lead somewhere, and it leaves nothing out."""

import importlib
import inspect
import operator
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import scratchlm
from benchmarks.tables import TABLES
from scratchlm.cli.main import COMMANDS, KINDS
from scratchlm.text.sample import write_sample
from scratchlm.training import trainer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CHAPTERS = sorted(ROOT.glob("scratchlm/course/chapters/*.md"))  # test_chapters.py runs these.
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)

# In a page's commands, whatever trains by gradient descent is cut short.
SHELL = """
set -euo pipefail
scratchlm() {
  case "$1 ${2:-}" in
    "train ngram" | "train skipgram" | "train cbow") ;;
    "train "* | "demo "*) set -- "$@" --max-steps 3 ;;
  esac
  python -m scratchlm "$@"
}
"""


def anchors(page):
    """GitHub's name for each heading."""
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES + CHAPTERS, ids=lambda page: page.name)
def test_a_pages_links_resolve(page):
    text = page.read_text(encoding="utf-8")
    for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
        target = page.parent / link if link else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), (link, anchor)


@pytest.mark.skipif(os.name != "posix", reason="the commands are for a POSIX shell")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")

    def train_briefly(*arguments, **settings):
        return trainer.train(*arguments, **{"max_steps": 3, **settings})

    monkeypatch.setattr(scratchlm, "train", train_briefly)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    write_sample("text")
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(text):
        if language == "python":
            if "import torch" in code:
                pytest.importorskip("torch")
            exec(compile(code, page.name, "exec"), names)
        elif "-m venv" not in code:  # The test command is what is running.
            done = subprocess.run(["bash", "-c", SHELL + code], capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stderr}"


def test_every_command_and_flag_is_in_the_manual(cli):
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    reference = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    for command in [*([name] for name in COMMANDS), *(["train", kind] for kind in KINDS)]:
        assert f"`{command[-1]}" in reference
        for flag in re.findall(r"^  (--[\w-]+)", cli(*command, "--help").out, re.MULTILINE):
            assert re.search(rf"--(no-)?{flag[2:]}(?![\w-])", manual), (command, flag)


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    for name in [*scratchlm.__all__, *scratchlm.nn.__all__]:
        assert re.search(rf"`(\w+\.)?{name}\b", reference), name


def test_every_name_in_the_reference_exists_with_its_keywords():
    """The first cell of each row has names, such as `Model(vocabulary, seed=)` or `.from_text`."""
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    for section in reference.split("\n## `")[1:]:
        package = owner = importlib.import_module(section.partition("`")[0])
        cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", section))
        for dot, name, arguments in re.findall(r"`(\.?)([\w.]+)(?:\((.*?)\))?`", cells):
            found = operator.attrgetter(name)(owner if dot else package)
            owner = owner if dot else getattr(package, name.partition(".")[0])
            for keyword in re.findall(r"(\w+)=", arguments):
                assert keyword in inspect.signature(found).parameters, (name, keyword)


def test_the_manual_and_python_m_benchmarks_name_the_same_measurements():
    manual = " ".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert set(re.findall(r"`python\s+-m\s+benchmarks\s+([a-z]\w+)`", manual)) == set(TABLES)
    # chapters.py is not a measurement: it rewrites the textbook's outputs.
    assert set(re.findall(r"python benchmarks/(\w+)\.py", manual)) == {"chapters"}
    for commands in TABLES.values():
        assert all((ROOT / "benchmarks" / line.split()[0]).exists() for line in commands)
