"""Training on disk gives the very model that training in memory does."""

import errno
import gc
import gzip
import json
import shutil
import tempfile
from unittest.mock import patch

import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal

from scratchlm import Corpus, Tokenizer, Vocabulary
from scratchlm._support import mapping
from scratchlm.errors import OutputError, SettingsError
from scratchlm.ngram import DiskCorpus, NgramCounts, smoothing, train_ngram
from scratchlm.ngram.disk.plan import Plan
from scratchlm.text import sentences
from tests.contract import TEXT, check_language_model
from tests.ngram.reference import corpora, zipf_text

OPTIONS = [
    {},
    {"cutoffs": [0, 1]},
    {"cutoffs": [0, 0, 1, 2]},
    {"discount": 0.7, "closed_vocabulary": True},
    {"smoothing": "absolute", "discount": 0.5},
    {"smoothing": "jelinek-mercer", "lambdas": [0.8, 0.4]},
    {"smoothing": "stupid-backoff", "cutoffs": [0, 1]},
    *({"smoothing": name} for name in ("witten-bell", "add-k", "mle")),
]


def on_disk(corpus, run, block, **options):
    """Train with runs and blocks of these sizes."""
    with patch.object(Plan, "within", lambda _, tokens, words, at: Plan(run, block, tokens, at)):
        return train_ngram(corpus, memory="1G", **options)


def assert_same(model, expected):
    ours, theirs = model.to_record(), expected.to_record()
    assert ours.header == theirs.header
    for name, array in theirs.arrays.items():
        assert_array_equal(ours.arrays[name], array, strict=True)


@given(corpora, st.integers(1, 7), st.integers(2, 30), st.integers(2, 30), st.sampled_from(OPTIONS))
def test_any_runs_and_blocks(text, order, run, block, options):
    options = {name: v[:order] if isinstance(v, list) else v for name, v in options.items()}
    assert_same(
        on_disk(text, run, block, order=order, **options), train_ngram(text, order, **options)
    )


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_every_method_on_a_text_with_real_discounts(options):
    corpus = Corpus.from_text(zipf_text(400))
    assert_same(on_disk(corpus, 900, 700, order=4, **options), train_ngram(corpus, 4, **options))


def test_one_token_for_start_and_end_and_no_unk(tmp_path):
    vocabulary = Vocabulary([*TEXT.split(), "<e>"], unk=None, start="<e>", end="<e>")
    corpus = Corpus.from_text(TEXT, vocabulary=vocabulary)
    assert_same(on_disk(corpus, 9, 5), train_ngram(corpus))
    check_language_model(on_disk(TEXT, 9, 5), tmp_path)


@pytest.mark.parametrize(
    "options",
    [{}, {"min_count": 2}, {"tokenizer": Tokenizer("char")}, {"vocabulary": Vocabulary(["the"])}],
    ids=["words", "min_count", "char", "vocabulary"],
)
def test_a_disk_corpus_holds_what_a_corpus_does(options, tmp_path, monkeypatch):
    paths = [tmp_path / "a.txt", tmp_path / "b.jsonl.gz"]
    paths[0].write_text(TEXT)
    paths[1].write_bytes(gzip.compress(json.dumps({"text": "a new\nrecord, the end"}).encode()))
    expected = Corpus.from_files(paths, **options)
    monkeypatch.setattr(sentences, "_CHARACTERS_AT_ONCE", 30)
    monkeypatch.setattr(mapping, "_MOST_BYTES_IN_MEMORY", 0)
    corpus = DiskCorpus(paths, **options)
    assert (corpus.vocabulary, len(corpus)) == (expected.vocabulary, len(expected))
    assert_array_equal(corpus.read(0, corpus.tokens), expected.ids)
    assert_array_equal(corpus.counts(), expected.counts())
    assert_same(on_disk(corpus, 40, 20), train_ngram(expected))


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_an_interruption_leaves_no_file_and_none_open(error, tmp_path, monkeypatch):
    (tmp_path / "text").write_text(TEXT)
    opened, real, subtract = [], tempfile.TemporaryFile, smoothing.subtract

    def fail_above_unigrams(level, *rest):
        if level.contexts > 1:
            raise error
        return subtract(level, *rest)

    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda dir: opened.append(real(dir=dir)) or opened[-1]
    )
    monkeypatch.setattr(smoothing, "subtract", fail_above_unigrams)
    with pytest.raises(error):
        on_disk(DiskCorpus(tmp_path / "text", temp_dir=tmp_path), 9, 5)
    gc.collect()
    assert len(opened) > 10 and all(file.closed for file in opened)
    assert [path.name for path in tmp_path.iterdir()] == ["text"]


def test_a_disk_without_room(monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    with pytest.raises(OutputError, match="GB of temporary files"):
        on_disk(TEXT, 9, 5)
    with patch("tempfile.TemporaryFile") as temporary:
        temporary().write.side_effect = OSError(errno.ENOSPC, "No space left on device")
        with pytest.raises(OutputError, match="No space left on device; free some room"):
            train_ngram(TEXT, memory=1e9)


def test_counts_are_already_in_memory():
    with pytest.raises(SettingsError, match="leave out memory"):
        train_ngram(NgramCounts(TEXT), memory="1G")
