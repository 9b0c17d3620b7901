import gzip
import struct

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

import scratchlm
from scratchlm.errors import InputError, ScratchlmWarning, SettingsError, TooLargeError
from scratchlm.vectors import WordVectors, load_vectors, write_vectors

ROWS = {"the": [0.5, -1], "café": [2, 0.25]}
TEXT = "the 0.5 -1\ncafé 2 2.5e-1\n"
suffixes = pytest.mark.parametrize("suffix", [".vec", ".bin"])


def binary(end=b"", encoding="utf-8"):
    rows = (w.encode(encoding) + b" " + struct.pack("<2f", *row) + end for w, row in ROWS.items())
    return b"2 2\n" + b"".join(rows)


def load(folder, name, content, **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    vectors = load_vectors(folder / name, **options)
    return {word: vectors[word].tolist() for word in vectors}


@pytest.mark.parametrize(
    "name, content",
    [
        ("word2vec.txt", "2 2\n" + TEXT),
        ("fasttext.vec", "2 2\n" + TEXT.replace("\n", " \n")),
        ("glove.txt", TEXT),
        ("windows.txt", "\ufeff2 2\r\n" + TEXT.replace("\n", "\r\n") + "\r\n"),
        ("tabs.tsv", TEXT.replace(" ", "\t").strip()),
        ("decomposed.txt", TEXT.replace("é", "e\u0301")),
        ("glove.txt.gz", gzip.compress(TEXT.encode(), mtime=0)),
        ("gensim.bin", binary()),
        ("word2vec.BIN", binary(b"\n")),
        ("news.bin.gz", gzip.compress(binary(), mtime=0)),
    ],
    ids=lambda value: value[:16] if isinstance(value, str) and "\n" not in value else "",
)
def test_every_format_gives_the_same_vectors(tmp_path, name, content):
    assert load(tmp_path, name, content) == ROWS


@pytest.mark.parametrize(
    "name, content", [("a.txt", TEXT.encode("latin-1")), ("a.bin", binary(encoding="latin-1"))]
)
def test_another_encoding_must_be_named(tmp_path, name, content):
    with pytest.raises(InputError, match="encoding"):
        load(tmp_path, name, content)
    assert load(tmp_path, name, content, encoding="latin-1") == ROWS


def test_the_odd_words_of_published_files_are_kept(tmp_path):
    words = ["1999", ". . .", "at a@b.org", "a\xa0b", "\x85", "nan", "#", "</s>"]
    text = "".join(f"{word} 1 2\n" for word in words)
    assert load(tmp_path, "glove.txt", text) == {word: [1, 2] for word in words}


def test_the_first_of_a_repeated_word_counts(tmp_path):
    with pytest.warns(ScratchlmWarning, match="such as 'the'"):
        assert load(tmp_path, "a.vec", f"3 2\n{TEXT}the 7 7\n") == ROWS


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.vec", "\n", "is empty"),
        ("a.vec", "3 2\n" + TEXT, "has 2 vectors, but its first line says 3"),
        ("a.vec", "1 2\n" + TEXT, "has 2 vectors, but its first line says 1"),
        ("a.vec", TEXT + "dog 1\n", r"line 3: .* 2 numbers \(it has 1\)"),
        ("a.vec", TEXT + "dog 1 2 3\n", r"line 3: .* 2 numbers \(it has 3\)"),
        ("a.vec", TEXT + "dog 1,5 2\n", "line 3: .*'1,5'"),
        ("a.vec", TEXT + "dog nan 1e99\n", "'dog' is not finite"),
        ("a.txt", "Some plain text.\n", "line 1: .* GloVe"),
        ("a.txt", binary(), r"ends? in \.bin"),
        ("a.bin", binary()[:-1], "truncated"),
        ("a.bin", binary() + b"more", "goes on after"),
        ("a.bin", "2 2\nthe 0.51234 -1.1234\ncat 2.12345 0.123456\n", r"end its name in \.vec"),
        ("a.bin", TEXT, "not word2vec's binary"),
        ("a.bin", struct.pack("<2i", 793712314, 12), "fastText model"),
        ("a.bin.gz", gzip.compress(binary(), mtime=0)[:20], "truncated"),
    ],
    ids=lambda value: "",
)
def test_a_bad_file_gets_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, name, content)


@suffixes
def test_a_missing_file_is_named(tmp_path, suffix):
    with pytest.raises(InputError, match=r"cannot read .*absent"):
        load_vectors(tmp_path / f"absent{suffix}")


def test_a_file_too_large_for_the_memory_is_refused_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr("scratchlm._support.machine.memory_limit", lambda: 1e9)
    with pytest.raises(TooLargeError):
        load(tmp_path, "a.bin", "3000000 300\n")


@suffixes
@given(
    words=st.lists(st.text("ab1é漢<>\xa0\x85", min_size=1), min_size=3, max_size=3, unique=True),
    rows=arrays(np.float32, (3, 4), elements=st.floats(-(2.0**40), 2.0**40, width=32)),
)
def test_writing_and_reading_change_no_bit(tmp_path, suffix, words, rows):
    write_vectors(WordVectors(words, rows), tmp_path / f"a{suffix}")
    loaded = load_vectors(tmp_path / f"a{suffix}")
    assert list(loaded.vocabulary)[3:] == words
    assert_array_equal(loaded.vectors[3:], rows)


@suffixes
def test_gensim_loads_a_models_embedding_even_with_spaces_in_its_words(tmp_path, suffix):
    gensim = pytest.importorskip("gensim.models")
    model = scratchlm.LSTMModel(scratchlm.Vocabulary(["new york", " ", "_", "café"]), hidden=5)
    with pytest.warns(ScratchlmWarning, match="'new york' is written as 'new_york'"):
        write_vectors(model, tmp_path / f"a{suffix}")
    theirs = gensim.KeyedVectors.load_word2vec_format(
        str(tmp_path / f"a{suffix}"), binary=suffix == ".bin"
    )
    assert theirs.index_to_key == ["<unk>", "<s>", "</s>", "new_york", "__", "_", "café"]
    assert_array_equal(theirs.vectors, model.embedding.weight.value)
    assert list(load_vectors(tmp_path / f"a{suffix}")) == theirs.index_to_key


def test_nothing_is_written_for_a_wrong_name_or_a_model_without_vectors(tmp_path):
    with pytest.raises(SettingsError, match="picks no format"):
        write_vectors(WordVectors(["a"], [[1]]), tmp_path / "a.csv")
    with pytest.raises(InputError, match="has no word vectors"):
        write_vectors(object(), tmp_path / "a.vec")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name",
    [
        "fasttext_10d.vec",
        "glove_50d.txt",
        "word2vec_binary_10d.bin",
        "word2vec_text_10d.txt",
        "word2vec_text_300d.txt",
    ],
)
def test_published_files_read_as_gensim_reads_them(data, name):
    gensim = pytest.importorskip("gensim.models")
    path = data / "vectors" / name
    theirs = gensim.KeyedVectors.load_word2vec_format(
        str(path), binary=path.suffix == ".bin", no_header="glove" in name
    )
    ours = load_vectors(path)
    assert len(list(ours)) == len(theirs)
    assert_array_equal([ours[word] for word in theirs.index_to_key], theirs.vectors)


@pytest.mark.parametrize("suffix", [".bin", ".vec"])
def test_a_word_cut_inside_a_character_is_left_out(tmp_path, suffix):
    numbers = np.float32([1, 2]).tobytes() if suffix == ".bin" else b"1 2"
    words = [b"cat", ("語" * 40).encode()[:98]]
    content = b"2 2\n" + b"".join(word + b" " + numbers + b"\n" for word in words)
    with pytest.warns(ScratchlmWarning, match="left out 1 of the words"):
        assert load(tmp_path, "a" + suffix, content) == {"cat": [1, 2]}


@pytest.mark.parametrize(
    ("name", "start"), [("a.vec.gz", b"\x1f\x8b"), ("a.bin.xz", b"\xfd7z"), ("a.txt", b"1 2")]
)
def test_the_suffix_picks_the_format_and_the_compression(tmp_path, name, start):
    write_vectors(WordVectors(["a"], [[1, 2]]), tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)
    assert load_vectors(tmp_path / name)["a"].tolist() == [1, 2]


def test_a_subword_is_a_word_only_with_its_space(tmp_path):
    text = "the king is working, the queen is making\n" * 9
    vocabulary = scratchlm.Corpus.from_text(text, scratchlm.Tokenizer("bpe")).vocabulary
    rows = np.random.default_rng(0).normal(size=(len(vocabulary), 4)).astype(np.float32)
    vectors, (word,), (ending,) = (
        WordVectors(vocabulary, rows),
        *map(vocabulary.encode, [" king", "king"]),
    )
    assert word != ending
    write_vectors(vectors, tmp_path / "a.vec")
    for found in (vectors, load_vectors(tmp_path / "a.vec")):
        assert_array_equal(found["king"], rows[word])
        nearest = {other for other, _ in found.similar("king", 1000)}
        assert "queen" in nearest
        assert "ing" not in nearest


def test_an_empty_word_is_left_out(tmp_path):
    (tmp_path / "a.vec").write_text("3 2\nup 0 1\n 1 1\nright 1 0\n")
    assert list(load_vectors(tmp_path / "a.vec")) == ["up", "right"]
