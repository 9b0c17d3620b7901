"""Saving a file: its permissions, its temporary files, and what happens when it fails."""

import errno
import os
import re
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from scratchlm._support.writing import check_writable, replacing, write_file
from scratchlm.errors import OutputError
from scratchlm.storage import Record, read_record, write_record

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty folder, beside stand-ins for the home folder and the temporary one."""
    for name in ("work", "home", "temp"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "home")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    return tmp_path / "work"


def write_new(file):
    file.write(b"new")


def rescued(caught):
    return Path(re.search("it is saved as (.*) instead", str(caught.value))[1])


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o444])
def test_a_replaced_file_keeps_its_permissions_even_while_it_is_written(folder, mode):
    (folder / "model").write_bytes(b"old")
    (folder / "model").chmod(mode)
    (folder / "link").symlink_to("model")
    with replacing(folder / "link") as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == mode
        write_new(file)
    assert stat.S_IMODE((folder / "model").stat().st_mode) == mode
    assert (folder / "link").is_symlink()
    assert (folder / "model").read_bytes() == b"new"


def test_a_new_file_gets_the_usual_permissions_and_may_have_a_long_name(folder):
    (folder / "plain").touch()
    name = "x" * (255 if os.name == "posix" else 50)
    write_file(folder / name, write_new)
    assert (folder / name).stat().st_mode == (folder / "plain").stat().st_mode


def test_abandoned_temporary_files_go_and_all_others_stay(folder):
    others = {".model.notes.tmp", ".model2.123.tmp", "model.123.tmp"}
    with replacing(folder / "model") as in_use:
        for name in (".model.123.tmp", ".model.checkpoint.0a1b2c3d.tmp", *others):
            (folder / name).write_bytes(b"half")
        write_file(folder / "model", write_new)
        in_use.write(b"newest")
    assert {path.name for path in folder.iterdir()} == {"model", *others}
    assert (folder / "model").read_bytes() == b"newest"


@posix_only
def test_saves_at_the_same_time_all_succeed(folder):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: write_file(folder / "model", write_new), range(60)))
    assert list(folder.iterdir()) == [folder / "model"]


@pytest.mark.parametrize(("failures", "place"), [(1, "work"), (2, "home"), (3, "temp"), (4, None)])
def test_work_that_does_not_fit_goes_to_the_first_folder_with_room(folder, failures, place):
    (folder / "model.npz").write_bytes(b"old")
    full = [True] * failures

    def write(file):
        write_new(file)
        if full and full.pop():
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OutputError, match=r"cannot write .*model\.npz: No space left") as caught:
        write_file(folder / "model.npz", write)
    assert (folder / "model.npz").read_bytes() == b"old"
    new = set(folder.parent.glob("*/*")) - {folder / "model.npz"}
    assert new == ({rescued(caught)} if place else set())
    for path in new:
        assert (path.parent.name, path.suffix, path.read_bytes()) == (place, ".npz", b"new")
        assert os.name != "posix" or stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_model_is_rescued_from_a_folder_that_has_gone_unless_it_is_told_not_to(folder):
    with pytest.raises(OutputError, match="choose another path"):
        write_record(folder / "gone" / "model", Record("kind", {}), rescue=False)
    assert not list(folder.parent.glob("*/*"))
    with pytest.raises(OutputError) as caught:
        write_record(folder / "gone" / "model", Record("kind", {}))
    assert read_record(rescued(caught)).kind == "kind"


@pytest.mark.skipif(os.name != "nt", reason="only Windows will not replace an open file")
def test_a_file_that_is_open_elsewhere_gets_a_new_one_beside_it(folder):
    (folder / "grades.csv").write_bytes(b"old")
    with (folder / "grades.csv").open("rb"), pytest.raises(OutputError) as caught:
        write_file(folder / "grades.csv", write_new)
    assert (rescued(caught).parent, rescued(caught).read_bytes()) == (folder, b"new")


def test_a_forbidden_folder_is_tried_once(folder, monkeypatch):
    tries = []

    def refuse(*arguments):
        tries.append(arguments)
        raise PermissionError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patch, pytest.raises(OutputError, match="Permission denied"):
        patch.setattr(os, "open", refuse)
        check_writable(folder / "model")
    assert len(tries) == 1


@posix_only
def test_a_link_that_loops_is_refused(folder):
    (folder / "loop").symlink_to("loop")
    for path in (folder / "loop", folder / "loop" / "model"):
        with pytest.raises(OutputError, match="symbolic links"):
            check_writable(path)
