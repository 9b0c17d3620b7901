"""`tokenizer.json`, against the library whose format it is."""

import json
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings

from scratchlm import Corpus, Tokenizer, Vocabulary
from scratchlm.errors import InputError, ModelFileError
from scratchlm.text.tokenizer_json import (
    BYTE_LEVEL,
    added_token,
    read_tokenizer_json,
    write_tokenizer_json,
)
from tests.text.test_bpe import PARTS, texts

TEXT = "".join(random.Random(1).choices(PARTS, k=5000))


def library_before_1():
    tokenizers = pytest.importorskip("tokenizers")
    if not tokenizers.__version__.startswith("0."):
        pytest.skip("from version 1.0, tokenizers has no offsets and no trainer")
    return tokenizers


@pytest.fixture(scope="module", params=[False, True], ids=["numbers", "digits"])
def written(request, tmp_path_factory):
    tokenizer = replace(Tokenizer("bpe").learn([TEXT], 500), split_digits=request.param)
    vocabulary = Corpus.from_text("a", tokenizer).vocabulary
    path = tmp_path_factory.mktemp("bpe") / "tokenizer.json"
    write_tokenizer_json(vocabulary, path)
    return vocabulary, path


@pytest.fixture
def small(tmp_path):
    """Write a file in the style of SmolLM2's, with some parts replaced."""

    def write(model=(), **parts):
        saved = {
            "added_tokens": [added_token(3, "<|endoftext|>"), added_token(4, "<|user|>")],
            "pre_tokenizer": BYTE_LEVEL,
            "model": {
                "type": "BPE",
                "vocab": {"a": 0, "b": 1, "ab": 2},
                "merges": ["a b"],
                **dict(model),
            },
        }
        (tmp_path / "t.json").write_text(json.dumps({**saved, **parts}), encoding="utf-8")
        return tmp_path / "t.json"

    return write


def test_what_is_written_is_read_back(written):
    vocabulary, path = written
    assert read_tokenizer_json(path) == vocabulary


@settings(max_examples=100)
@given(texts.filter(lambda text: all(c.isprintable() or c in "".join(PARTS) for c in text)))
def test_tokenizers_gives_the_same_ids_and_spans(written, text):
    vocabulary, path = written
    theirs = library_before_1().Tokenizer.from_file(str(path))
    theirs.encode_special_tokens = True
    encoding = theirs.encode(text)
    assert vocabulary.encode(text).tolist() == encoding.ids
    assert vocabulary.tokenizer.spans(text) == encoding.offsets


def test_a_file_that_tokenizers_trained_is_read(tmp_path):
    theirs = library_before_1().ByteLevelBPETokenizer()
    theirs.train_from_iterator([TEXT], 400, show_progress=False)
    theirs.save(str(tmp_path / "t.json"))
    vocabulary = read_tokenizer_json(tmp_path / "t.json")
    assert vocabulary.encode(TEXT).tolist() == theirs.encode(TEXT).ids
    assert (vocabulary.start_id, vocabulary.end_id) == (400, 400)


@pytest.mark.parametrize("merges", [["a b"], [["a", "b"]]])
def test_special_tokens_keep_their_ids(small, merges):
    vocabulary = read_tokenizer_json(small({"merges": merges}))
    assert vocabulary.encode("abba").tolist() == [2, 1, 0]
    assert (vocabulary.start_id, vocabulary.end_id, vocabulary.special_ids) == (3, 3, {3, 4})
    assert vocabulary.encode(["<|user|>"]).tolist() == [4]


def test_the_caller_may_name_the_start_and_the_end(small):
    vocabulary = read_tokenizer_json(small(), start="<|endoftext|>", end=4)
    assert (vocabulary.start_id, vocabulary.end_id) == (3, 4)
    with pytest.raises(ModelFileError, match="no token 9"):
        read_tokenizer_json(small(), end=9)
    with pytest.raises(ModelFileError, match="'ab' is ordinary text"):
        read_tokenizer_json(small(), end="ab")


@pytest.mark.parametrize("parts", [{"model": {"merges": ["b a"]}}, {"normalizer": {"type": "New"}}])
def test_what_the_library_cannot_read_is_one_line(small, parts):
    with pytest.raises(ModelFileError, match="cannot read this tokenizer"):
        read_tokenizer_json(small(**parts))


def test_only_bpe_is_written(tmp_path):
    with pytest.raises(InputError, match="word tokenizer: train with tokenizer"):
        write_tokenizer_json(Vocabulary(["a"]), tmp_path / "t.json")
