import bz2
import gzip
import lzma
import textwrap

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal

from scratchlm import Corpus, Tokenizer, Vocabulary
from scratchlm.errors import InputError, OutputError, ScratchlmWarning, SettingsError
from scratchlm.text.corpus import as_corpus
from scratchlm.text.sample import sample_text, write_sample
from scratchlm.text.word_list import read_word_list

TEXT = "the café\nthe b a\n"
TOKENS = ["the", "café", "</s>", "the", "b", "a", "</s>"]


def tokens(corpus):
    return corpus.vocabulary.tokens(corpus.ids)


def test_words_are_numbered_by_frequency_and_then_by_the_alphabet():
    corpus = Corpus.from_text(TEXT)
    assert corpus.vocabulary.words == ("<unk>", "<s>", "</s>", "the", "a", "b", "café")
    assert (corpus.ids.dtype, corpus.offsets.tolist(), len(corpus)) == (np.int32, [0, 3, 7], 2)


def test_limits_turn_rare_words_into_unk():
    assert Corpus.from_text(TEXT, vocab_size=2).vocabulary.words[3:] == ("the", "a")
    assert tokens(Corpus.from_text(TEXT, min_count=2))[:3] == ["the", "<unk>", "</s>"]
    with pytest.raises(InputError, match="lower min_count"):
        Corpus.from_text(TEXT, min_count=3)


def test_one_hot_and_ids_out_of_range():
    vocabulary = Vocabulary(["a"])
    assert_array_equal(vocabulary.one_hot(vocabulary.encode("a z")), [[0, 0, 0, 1], [1, 0, 0, 0]])
    for ids in ([4], [-1], [0, 2**40], [0.5]):
        with pytest.raises(InputError, match=r"out of range|integers"):
            vocabulary.one_hot(ids)


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.splitlines(),
        iter(TEXT.splitlines(True)),
        [["the", "café"], [], ("the", "b", "a")],
    ],
)
def test_strings_lines_and_token_lists_agree(text):
    assert tokens(Corpus.from_text(text)) == TOKENS


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("a.txt", b"\xef\xbb\xbf" + TEXT.encode(), "utf-8-sig"),
        ("a.txt", TEXT.replace("\n", "\r\n\r\n").encode(), "utf-8-sig"),
        ("a.txt", TEXT.replace("\n", "\r").strip().encode(), "utf-8-sig"),
        ("a.txt", TEXT.replace("é", "e\u0301").encode(), "utf-8-sig"),
        ("a.txt", TEXT.encode("utf-16"), "utf-16"),
        ("a.txt", TEXT.encode("cp1252"), "cp1252"),
        ("a.gz", gzip.compress(TEXT.encode(), mtime=0), "utf-8-sig"),
        ("a.bz2", bz2.compress(TEXT.encode()), "utf-8-sig"),
        ("a.XZ", lzma.compress(TEXT.encode()), "utf-8-sig"),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content, encoding):
    (tmp_path / name).write_bytes(content)
    assert tokens(Corpus.from_files(tmp_path / name, encoding=encoding)) == TOKENS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", None, "cannot read"),
        ("a.txt", b"", "is empty"),
        ("a.txt", b" \n\n", "is empty"),
        ("a.txt", b"a\0b", "binary"),
        ("a.txt", TEXT.encode("cp1252"), "encoding"),
        ("a.txt", TEXT.encode("utf-16"), "encoding"),
        ("a.gz", b"plain", "cannot read"),
        ("a.xz", lzma.compress(TEXT.encode())[:-9], "cannot read"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message) as caught:
        Corpus.from_files(tmp_path / name)
    assert name in str(caught.value)


def test_mistakes_in_python_are_named(tmp_path):
    for text, message in [(iter([]), "empty"), (tmp_path, "from_files"), ([[1, 2]], "token lists")]:
        with pytest.raises(InputError, match=message):
            Corpus.from_text(text)
    with pytest.raises(SettingsError, match="brings its own"):
        Corpus.from_text(TEXT, vocabulary=Vocabulary(["a"]), min_count=2)
    with pytest.raises(InputError, match="tokenised differently"):
        as_corpus(Corpus.from_text(TEXT, Tokenizer("char")), Vocabulary(["a"]))


def test_another_vocabularys_corpus_is_renumbered():
    corpus = as_corpus(Corpus.from_text("b b z a"), Vocabulary(["a", "b"]))
    assert tokens(corpus) == ["b", "b", "<unk>", "a", "</s>"]


@given(st.lists(st.integers(1, 30), min_size=2, max_size=20), st.floats(0.01, 0.6))
def test_a_split_loses_no_word(lengths, fraction):
    corpus = Corpus.from_text([["w"] * length for length in lengths])
    rest, end = corpus.split(fraction)
    assert rest.counts()[3] + end.counts()[3] == sum(lengths)


def test_one_long_line_is_split_too():
    rest, end = Corpus.from_text("w " * 999).split(0.1)
    assert (len(rest.ids), len(end.ids)) == (901, 100)


def test_the_sample_is_held_out_and_replaces_nothing(tmp_path):
    text = sample_text()
    assert len(text["train"]) > 1000
    assert not set(text["train"]) & {*text["valid"], *text["test"]}
    assert write_sample(tmp_path) == write_sample(tmp_path)
    (tmp_path / "test.txt").write_text("mine")
    with pytest.raises(OutputError, match="other text"):
        write_sample(tmp_path)
    assert (tmp_path / "test.txt").read_text() == "mine"


@given(st.lists(st.integers(1, 300), min_size=2, max_size=60), st.floats(0.01, 0.6))
def test_spread_blocks_lose_no_word_and_keep_the_order(lengths, fraction):
    words = iter(range(sum(lengths)))
    corpus = Corpus.from_text([[str(next(words)) for _ in range(n)] for n in lengths])
    parts = corpus.split(fraction, spread=True)
    rest, held = ([int(word) for word in tokens(part) if word != "</s>"] for part in parts)
    assert sorted(rest + held) == list(range(sum(lengths)))
    assert (rest, held) == (sorted(rest), sorted(held))


def test_spread_blocks_sample_a_books_licence_only_in_proportion():
    corpus = Corpus.from_text(["once upon a time"] * 9000 + ["all rights are reserved"] * 1000)
    for spread, share in [(False, 1), (True, 0.1)]:
        held = tokens(corpus.split(0.05, spread=spread)[1])
        assert len(held) == pytest.approx(2500, rel=0.05)
        assert held.count("reserved") / held.count("</s>") == pytest.approx(share, abs=0.02)
        assert held.count("once") == held.count("time")


def test_shuffling_keeps_a_records_lines_together(tmp_path):
    (tmp_path / "a.jsonl").write_text("".join(f'{{"text": "{i}\\nend {i}"}}\n' for i in range(40)))
    (tmp_path / "empty.txt").touch()
    corpus = Corpus.from_files(tmp_path).limited(min_count=1).split(0.25)[0]
    lines = corpus.vocabulary.decode(corpus.shuffled(np.random.default_rng(0)).ids).splitlines()
    assert lines[1::2] == [f"end {i}" for i in lines[::2]]
    assert sorted(map(int, lines[::2])) == list(range(30)) != list(map(int, lines[::2]))


def test_hard_wrapped_text_gets_a_suggestion(tmp_path, recwarn):
    paragraph = "It was a long and rather dull evening, and nobody had much to say. " * 9
    (tmp_path / "plain.txt").write_text(f"{paragraph[:66]}\n{paragraph[:66]}\n\n" * 20)
    (tmp_path / "book.txt").write_text(f"{textwrap.fill(paragraph, 72)}\n\n" * 5)
    Corpus.from_files(tmp_path / "plain.txt")
    assert len(Corpus.from_files(tmp_path / "book.txt", Tokenizer(unit="paragraph"))) == 5
    assert not recwarn
    with pytest.warns(ScratchlmWarning, match=r"hard-wrapped.*unit='paragraph'"):
        Corpus.from_files(tmp_path / "book.txt")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "<s>\r\nThe\r\n\r\ncafe\u0301 the\r\n"),
        ("a.txt", "the 20\ncafé\t3\n"),
        ("a.csv", "the,20\ncafé,3\n"),
    ],
)
def test_a_word_list(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    tokenizer = Tokenizer(lowercase=True)
    assert read_word_list(tmp_path / name, tokenizer) == Vocabulary(["the", "café"], tokenizer)
