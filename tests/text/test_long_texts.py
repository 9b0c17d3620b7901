"""A text that is read as a stream, and mapped from disk, is the one that memory would hold."""

import json
import tracemalloc
import zlib
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal

from scratchlm import Corpus, Tokenizer, Vocabulary
from scratchlm._support import mapping
from scratchlm.errors import InputError
from scratchlm.text import sentences

TEXT = "".join(f"it's line {i},  the {i % 7}th day.\n" + "\n" * (i % 5 == 0) for i in range(90))


def in_small_parts(characters=40):
    """Within this block, even a short text is read in many blocks and goes to disk."""
    return (
        patch.multiple(sentences, _CHARACTERS_AT_ONCE=characters, _FIRST_LINES=10),
        patch.multiple(mapping, _MOST_BYTES_IN_MEMORY=1, _BLOCK=characters),
    )


def summary(corpus):
    rng = np.random.default_rng(0)
    parts = [corpus, *corpus.shuffled(rng).split(0.2, spread=True), corpus.split(0.3)[0]]
    return [corpus.vocabulary, corpus.text_size] + [
        (
            part.take([-1, 9], 30).tolist(),
            part.counts().tolist(),
            part.offsets.tolist(),
            part.checksum(),
        )
        for part in [*parts, parts[1].shuffled(rng)]
    ]


@pytest.mark.parametrize("kind", ["word", "char", "bpe"])
@pytest.mark.parametrize("text", [TEXT, TEXT.replace("6th day.\n", "\n<|endoftext|>\n").strip()])
def test_on_disk_equals_in_memory(kind, text, tmp_path):
    (tmp_path / "a.txt").write_text(text)
    (tmp_path / "b.jsonl").write_text(json.dumps({"text": "one record\nof two lines"}))
    expected = summary(Corpus.from_files(tmp_path, Tokenizer(kind), min_count=2))
    blocks, disk = in_small_parts()
    with blocks, disk:
        corpus = Corpus.from_files(tmp_path, Tokenizer(kind), min_count=2)
        assert isinstance(corpus.ids.base, mapping.MappedFile)
        assert summary(corpus) == expected


@given(st.lists(st.sampled_from([*"ab1 .\n，日", "  ", "'s", "<|endoftext|>"])), st.booleans())
def test_where_a_document_is_cut_changes_no_token(tmp_path_factory, parts, special):
    path = tmp_path_factory.getbasetemp() / "cut.txt"
    text = "a" + "".join(parts)
    path.write_bytes(text.encode())
    vocabulary = Corpus.from_text([text, text], Tokenizer("bpe"), special=False).vocabulary
    expected = Corpus.from_files(path, vocabulary=vocabulary, special=special)
    with patch.object(sentences, "_CHARACTERS_AT_ONCE", 2):
        corpus = Corpus.from_files(path, vocabulary=vocabulary, special=special)
    assert (corpus.ids.tolist(), corpus.text_size) == (expected.ids.tolist(), expected.text_size)


@pytest.mark.parametrize("kind", ["word", "bpe"])
def test_memory_does_not_grow_with_the_text(kind, tmp_path):
    def peak(copies):
        (tmp_path / "a.txt").write_text(TEXT * copies)
        blocks, disk = in_small_parts(4000)
        tracemalloc.start()
        with blocks, disk:
            corpus = Corpus.from_files(tmp_path / "a.txt", Tokenizer(kind), fused=False)
            rest, _ = corpus.split(0.1, spread=True)
            rest.counts(), rest.checksum(), rest.take([5, 500], 64)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(4)  # The first call imports modules and fills caches.
    assert peak(40) - peak(8) < 16 * len(TEXT)


def test_take_wraps_round_and_the_checksum_is_that_of_the_ids():
    corpus = Corpus([3, 4, 2, 4, 2], Vocabulary(["a", "b"]))
    assert corpus.take([-1, 3], 4).tolist() == [[2, 3, 4, 2], [4, 2, 3, 4]]
    assert (corpus.tokens, corpus.weights, corpus.take_weights([0], 2)) == (5, None, None)
    assert corpus.checksum(7) == zlib.crc32(corpus.ids, 7)


def test_each_weight_stays_with_its_token():
    plain = Corpus.from_text(TEXT)
    weight_of = {word: float(len(word)) for word in plain.vocabulary}
    words = plain.vocabulary.tokens(plain.ids)
    corpus = Corpus(plain.ids, plain.vocabulary, [weight_of[word] for word in words])
    renumbered = corpus.renumbered(Vocabulary(sorted(weight_of)))
    for part in [*renumbered.shuffled(np.random.default_rng(0)).split(0.3, spread=True), corpus]:
        expected = np.float32([weight_of[word] for word in part.vocabulary.tokens(part.ids)])
        assert_array_equal(part.take_weights([0], part.tokens)[0], expected, strict=True)
        assert_array_equal(part.weights, expected, strict=True)
    for weights in ([1.0], [np.nan] * plain.tokens):
        with pytest.raises(InputError, match="as many weights"):
            Corpus(plain.ids, plain.vocabulary, weights)
