import json
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import scratchlm
from scratchlm import storage
from scratchlm._support.writing import check_writable, replacing
from scratchlm.errors import ModelFileError, OutputError, ScratchlmError
from scratchlm.storage import Record, check_model_name, read_record, write_record


@pytest.fixture
def path(tmp_path):
    scratchlm.LSTMModel(scratchlm.Vocabulary(["a", "b"]), hidden=2).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header.json"].tobytes())
    change(header, arrays)
    arrays["header.json"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(path, **arrays)


def test_records_come_back_with_their_parts(tmp_path):
    inner = Record("inner", {"word": "é\ud800"}, {"x": np.arange(3)})
    write_record(tmp_path / "any name", Record("outer", {}, {"x": np.ones((2, 0))}, [inner]))
    outer = read_record(tmp_path / "any name")
    assert (outer.kind, outer.arrays["x"].shape) == ("outer", (2, 0))
    assert outer.parts[0].header == inner.header
    assert_array_equal(outer.parts[0].arrays["x"], [0, 1, 2])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path):
    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", [".", "missing/model.npz", "model.npz/below", "x" * 300])
def test_an_unwritable_path_is_found_early(path, name):
    with pytest.raises(OutputError, match="cannot write"):
        check_writable(path.parent / name)


def test_every_truncation_is_refused(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 97):
        path.write_bytes(whole[:length])
        with pytest.raises(ScratchlmError):
            scratchlm.load(path)


def test_a_damaged_byte_is_refused_or_harmless(path):
    whole, weights = path.read_bytes(), scratchlm.load(path).state_dict()
    for place in np.random.default_rng(0).integers(len(whole), size=200):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            loaded = scratchlm.load(path).state_dict()
        except ScratchlmError:
            continue
        assert all(np.array_equal(loaded[name], weights[name]) for name in weights)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, arrays: header.update(version=2), "newer.*upgrade"),
        (lambda header, arrays: header.update(kind="os.system"), "unknown kind"),
        (lambda header, arrays: header.pop("format"), "not a scratchlm model"),
        (lambda header, arrays: header["vocabulary"]["words"].pop(), "corrupt"),
        (lambda header, arrays: header["vocabulary"]["words"].reverse(), "corrupt"),
        (lambda header, arrays: header["settings"].update(hidden=3), "corrupt"),
        (lambda header, arrays: header["settings"].update(hidden=-1), "corrupt"),
        (lambda header, arrays: arrays.pop("output.bias"), "corrupt"),
        (lambda header, arrays: arrays["output.bias"].fill(np.nan), "not finite"),
    ],
)
def test_a_file_that_makes_no_sense_is_refused(path, change, message):
    rewrite(path, change)
    with pytest.raises(ModelFileError, match=message):
        scratchlm.load(path)


def test_loading_runs_no_code(path, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    rewrite(path, lambda header, arrays: arrays.update({"output.bias": np.array([Trap()])}))
    (tmp_path / "pickled.npz").write_bytes(pickle.dumps(Trap()))
    for file in (path, tmp_path / "pickled.npz"):
        with pytest.raises(ScratchlmError):
            scratchlm.load(file)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["float16", "float32", "float64", "bfloat16", "float8_e5m2"])
def test_floats_of_any_width_come_back(tmp_path, name):
    dtype = getattr(np, name, None) or getattr(pytest.importorskip("ml_dtypes"), name)
    values = np.array([-1.5, 0.25, 3.0])
    write_record(tmp_path / "file", Record("kind", {}, {"x": values.astype(dtype)}))
    assert_array_equal(read_record(tmp_path / "file").arrays["x"], values)


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    """An n-gram model's file, which is mapped although it is small."""
    monkeypatch.setattr(storage, "_BYTES_WORTH_MAPPING", 0)
    scratchlm.ngram.train_ngram("a b c\na c", 2, "witten-bell").save(tmp_path / "ngram.npz")
    return tmp_path / "ngram.npz"


def is_mapped(record):
    return {isinstance(array.base, storage.MappedFile) for array in record.arrays.values()} == {
        True
    }


def test_an_ngram_model_is_mapped_even_inside_a_mixture(mapped, path, saved):
    model, released = scratchlm.load(mapped), scratchlm.load(saved / "ngram.npz")
    assert is_mapped(model.to_record()) and not is_mapped(read_record(path))
    assert scratchlm.evaluate(model, "c a b") == scratchlm.evaluate(released, "c a b")
    scratchlm.mix([model, released]).save(path)
    assert all(map(is_mapped, read_record(path).parts))
    with np.load(mapped) as archive:
        assert_array_equal(archive["word"], model.to_record().arrays["word"])
        np.savez_compressed(path, **archive)
    assert scratchlm.load(path).prob("b", "a") == model.prob("b", "a")  # Read, not mapped.


def test_a_damaged_byte_in_a_mapped_file_is_refused_or_harmless(mapped, path):
    whole, arrays = mapped.read_bytes(), read_record(mapped).arrays
    for place in range(0, len(whole), 5):
        damaged = path.with_name(f"{place}.npz")
        damaged.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            loaded = read_record(damaged).arrays
        except ScratchlmError:
            continue
        assert all(np.array_equal(loaded[name], arrays[name]) for name in arrays)


def test_saving_over_a_mapped_file(mapped):
    model, before = scratchlm.load(mapped), scratchlm.load(mapped).prob("b", "a")
    if sys.platform == "win32":
        with pytest.raises(OutputError, match=r"saved as .*while it is loaded"):
            model.pruned(10).save(mapped)
    else:
        model.pruned(10).save(mapped)
        assert scratchlm.load(mapped).prob("b", "a") != before
    assert model.prob("b", "a") == before
    del model  # That alone frees the file, with no wait for the garbage collector.
    assert not storage._is_mapped_here(mapped)


def test_a_model_is_not_named_as_another_format():
    for name in ("model.npz", "model", "lr0.5", "text.txt.npz", "a.txt/model", "model.lm"):
        check_model_name(name)
    for name in ("m.arpa", "m.ARPA.gz", "m.vec", "m.bin", "m.txt", "m.json", "m.npz.gz"):
        with pytest.raises(OutputError, match=r"end the name in \.npz"):
            check_model_name(name)
