"""`export MODEL FOLDER/` harms no folder."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import scratchlm
from scratchlm.errors import OutputError, ScratchlmError
from scratchlm.pretrained import writing
from tests.contract import HELD_OUT, TEXT

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links, modes or signals")


@pytest.fixture
def other(vocabulary, tmp_path_factory):
    path = tmp_path_factory.mktemp("other") / "other.npz"
    scratchlm.TransformerModel(vocabulary, hidden=16, layers=1, heads=2).save(path)
    return path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_an_earlier_export_is_replaced_whole(cli, folder, other):
    model = scratchlm.load(folder)
    model.metadata["chat_template"] = "{{ messages }}"
    scratchlm.save_pretrained(model, folder)
    assert cli("export", other, f"{folder}/").status == 0
    assert scratchlm.load(folder).settings.hidden == 16
    assert "chat_template" not in scratchlm.load(folder).metadata
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("name", ["chat_template.jinja", "notes.txt", ".git"])
def test_a_folder_that_holds_more_is_refused(cli, folder, other, name):
    (folder / name).write_text("mine")
    before = contents(folder.parent)
    assert f"holds {name}" in cli("export", other, f"{folder}/").error()
    assert contents(folder.parent) == before


def test_files_of_the_same_names_from_another_program_are_kept(cli, folder, other, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/config.json").write_text('{"port": 80}')
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"transformers_version": "5.0.0"}))
    before = contents(tmp_path)
    for name in (tmp_path / "app", folder):
        assert "holds config.json" in cli("export", other, f"{name}/").error()
    assert contents(tmp_path) == before


def test_its_own_input_and_the_current_folder_are_refused(cli, folder, other, monkeypatch):
    assert "also an input" in cli("export", folder, f"{folder}/").error()
    monkeypatch.chdir(folder)
    assert "current folder" in cli("export", other, "./").error()


@posix
def test_nothing_is_written_through_a_link_to_a_file(cli, folder, other, tmp_path):
    before = contents(folder)
    for name, link in (("soft", os.symlink), ("hard", os.link)):
        (tmp_path / name).mkdir()
        for file in folder.iterdir():
            link(file, tmp_path / name / file.name)
    assert "would be lost" in cli("export", folder, f"{tmp_path}/soft/").error()
    assert cli("export", other, f"{tmp_path}/hard/").status == 0
    assert contents(folder) == before


@posix
def test_a_link_to_an_empty_folder_stays_and_so_does_the_folders_mode(cli, other, tmp_path):
    (tmp_path / "real").mkdir(mode=0o700)
    (tmp_path / "link").symlink_to("real")
    assert cli("export", other, f"{tmp_path}/link/").status == 0
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o700
    assert len({file.stat().st_mode for file in (tmp_path / "real").iterdir()}) == 1


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError(28, "No space left on device")])
@pytest.mark.parametrize("moment", ["writing", "swapping"])
def test_a_failure_leaves_the_old_folder(folder, other, monkeypatch, error, moment):
    def fail(*arguments):
        raise error

    rename, model, before = Path.rename, scratchlm.load(other), contents(folder.parent)
    if moment == "writing":
        monkeypatch.setattr(os, "fsync", fail)
    else:
        monkeypatch.setattr(
            Path, "rename", lambda a, b: (fail if a.name == "new" else rename)(a, b)
        )
    with pytest.raises((KeyboardInterrupt, OutputError)):
        scratchlm.save_pretrained(model, folder)
    assert contents(folder.parent) == before


@posix
def test_sigterm_cleans_up(cli, folder, other, monkeypatch):
    before = contents(folder.parent)
    monkeypatch.setattr(writing.shutil, "copymode", lambda *_: signal.raise_signal(signal.SIGTERM))
    done = cli("export", other, f"{folder}/")
    assert (done.status, done.err) == (143, "scratchlm: terminated\n")
    assert contents(folder.parent) == before
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_what_a_killed_export_left_is_removed_by_the_next(folder):
    program = """
import os, sys
from scratchlm._support.writing import replacing_folder
with replacing_folder(sys.argv[1]) as new:
    (new / "config.json").write_text("half")
    os._exit(1)
"""
    subprocess.run([sys.executable, "-c", program, folder])
    assert len(list(folder.parent.iterdir())) > 1
    scratchlm.save_pretrained(scratchlm.load(folder), folder)
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("style", ["gpt2", "llama"])
def test_our_own_model_comes_back_as_it_left(vocabulary, style, tmp_path):
    model = scratchlm.TransformerModel(vocabulary, style=style, hidden=8, layers=1, fused=False)
    scratchlm.train(model, TEXT, valid=HELD_OUT, bptt=8, batch_size=2, max_steps=1)
    scratchlm.save_pretrained(model, tmp_path)
    again = scratchlm.load(tmp_path, fused=False)
    assert (again.vocabulary, again.context) == (vocabulary, 8)
    assert scratchlm.evaluate(again, HELD_OUT) == scratchlm.evaluate(model, HELD_OUT)


def test_a_model_whose_layers_were_changed_is_refused(other, tmp_path):
    model = scratchlm.load(other)
    model.blocks[0].feed_forward.activation = scratchlm.nn.GELU()
    with pytest.raises(ScratchlmError, match="activation"):
        scratchlm.save_pretrained(model, tmp_path / "out")
