"""No command overwrites a file that it reads."""

import os
import sys
from argparse import PARSER, SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

import pytest

from scratchlm.cli import parser as paths
from scratchlm.cli.parser import (
    InitialModel,
    InputPath,
    ModelOutput,
    OutputFolder,
    OutputPath,
    TrainingOutput,
    check_paths,
    input_paths,
)
from scratchlm.errors import InputError, OutputError
from scratchlm.storage import Record, write_record

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("docs").mkdir()
    for name in ("text", "other", "docs/a.txt", "docs/b[1].txt"):
        Path(name).write_text("some words\n")
    for name in ("model", "model.checkpoint", "docs/index.npz"):
        write_record(name, Record("kind", {}))


def is_refused(read, written):
    try:
        check_paths(Namespace(first=[InputPath("other"), read], unused=None, output=written))
    except OutputError as error:
        assert "would be lost" in str(error)
        return True
    return False


@pytest.mark.parametrize(
    ("read", "written", "refused"),
    [
        (InputPath("text"), OutputPath("text"), True),
        (InputPath("text"), OutputPath("docs/../text"), True),
        (InputPath("text"), OutputPath("model"), False),
        (InputPath("hf:owner/name"), OutputPath("model"), False),
        (InputPath("a sentence " * 100), OutputPath("model"), False),
        (InputPath(os.devnull), OutputPath(os.devnull), False),
        (InputPath("model"), TrainingOutput("model"), True),
        (InitialModel("model"), TrainingOutput("model"), False),
        (InitialModel("model.checkpoint"), TrainingOutput("model"), True),
        (InputPath("model.checkpoint"), TrainingOutput("model"), True),
        (InputPath("model.checkpoint"), ModelOutput("model"), False),
        (InputPath("docs"), OutputPath("docs/a.txt"), True),
        (InputPath("docs"), OutputPath("docs/new.html"), False),
        (InputPath("docs"), ModelOutput("docs/index.npz"), False),
        (InputPath("docs"), OutputFolder("docs/"), True),
        (InputPath("."), OutputFolder("docs"), False),
        (InputPath("docs/a.txt"), OutputFolder.holding("a.txt")("docs"), True),
        (InputPath("docs/a.txt"), OutputFolder.holding("c.txt")("docs"), False),
        (InputPath("."), OutputFolder.holding("a.txt")("docs"), False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_output_is_refused_only_if_it_is_read(read, written, refused):
    assert is_refused(read, written) == refused


def test_other_names_of_the_same_file_are_refused(monkeypatch):
    os.link("text", "hard")
    assert is_refused(InputPath("text"), OutputPath("hard"))
    ignores_case = Path("TEXT").exists()
    assert is_refused(InputPath("text"), OutputPath("TEXT")) == ignores_case
    with Path("text").open() as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        assert is_refused(InputPath("-"), OutputPath("text"))
        assert not is_refused(InputPath("-"), OutputPath("model"))


@posix_only
def test_symbolic_links_are_followed():
    Path("docs/link").symlink_to("../text")
    Path("docs/loop").symlink_to("loop")
    assert is_refused(InputPath("docs/link"), OutputPath("text"))
    assert is_refused(InputPath("text"), OutputPath("docs/link"))
    assert is_refused(InputPath("docs"), OutputPath("text"))
    with pytest.raises(InputError, match="cannot read docs/loop: its symbolic links form a loop"):
        check_paths(Namespace(text=InputPath("docs/loop")))
    for output in (OutputPath("docs/loop"), OutputFolder("docs/loop"), OutputFolder("text")):
        with pytest.raises(OutputError, match=r"cannot (write|make the folder)"):
            check_paths(Namespace(output=output))


def test_wildcards_are_expanded_where_the_shell_does_not(monkeypatch):
    monkeypatch.setattr(paths, "_SHELL_EXPANDS_WILDCARDS", False)
    texts = [InputPath(name) for name in ("docs/*.txt", "-", "*.none")]
    args = Namespace(text=texts, valid=InputPath("docs/b[1].*"), query=["*"], word="*")
    check_paths(args)
    found = [Path(path).as_posix() for path in input_paths(args)]
    assert found == ["docs/a.txt", "docs/b[1].txt", "-", "*.none", "docs/b[1].txt"]
    assert (args.query, args.word) == (["*"], "*")
    assert is_refused(InputPath("docs/*.txt"), OutputPath("docs/a.txt"))
    with pytest.raises(InputError, match="matches 2 files"):
        check_paths(Namespace(valid=InputPath("docs/*.txt")))


def test_every_argument_that_names_a_file_says_so(cli, monkeypatch):
    """Free text has `type=str`, unless it is one of these. A path has a type from `cli.paths`."""
    free_text = {"encoding", "field", "prompt", "prefix", "query", "stem", "user"}
    free_text |= {"word", "minus", "plus", "words", "target_text"}
    parsers, commands, undeclared = [], [[]], []
    monkeypatch.setattr(ArgumentParser, "print_help", lambda parser: parsers.append(parser))
    for command in commands:
        assert cli(*command, "--help").status == 0
        for action in parsers.pop()._actions:
            if action.nargs == PARSER:
                commands += [[*command, name] for name in action.choices]
            elif action.nargs == 0 or action.choices or action.help == SUPPRESS:
                continue
            elif action.type is None and action.dest not in free_text:
                undeclared.append(" ".join([*command, action.dest]))
    assert ["course", "grade"] in commands
    assert not undeclared, "\n".join(undeclared)
