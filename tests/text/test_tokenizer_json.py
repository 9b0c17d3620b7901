"""`tokenizer.json`, against the library whose format it is."""

import json
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings

from scratchlm import Corpus, Tokenizer, Vocabulary
from scratchlm.errors import InputError, ModelFileError
from scratchlm.text.tokenizer_json import read_tokenizer_json, write_tokenizer_json
from tests.text.test_bpe import PARTS, texts

TEXT = "".join(random.Random(1).choices(PARTS, k=5000))
GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
SPLIT = {"type": "Split", "pattern": {"Regex": {"pattern": GPT2_PATTERN, "syntax": "fancy_regex"}}}
VERSION_2 = {"model": {"byte_level": True}, "pre_tokenizer": SPLIT}  # As tokenizers 1.0 saves it.
ADDS_USER = {"type": "TemplateProcessing", "single": [{"ids": [4]}, {"seq": "A"}]}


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
            "added_tokens": [
                {"id": 3, "content": "<|endoftext|>", "special": True},
                {"id": 4, "content": "<|user|>", "special": True},
            ],
            "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
            "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"], **dict(model)},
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
    theirs = pytest.importorskip("tokenizers").Tokenizer.from_file(str(path))
    theirs.encode_special_tokens = True
    encoding = theirs.encode(text)
    assert vocabulary.encode(text).tolist() == encoding.ids
    assert vocabulary.tokenizer.spans(text) == encoding.offsets


def test_a_file_that_tokenizers_trained_is_read(tmp_path):
    theirs = pytest.importorskip("tokenizers").ByteLevelBPETokenizer()
    theirs.train_from_iterator([TEXT], 400, show_progress=False)
    theirs.save(str(tmp_path / "t.json"))
    vocabulary = read_tokenizer_json(tmp_path / "t.json")
    assert vocabulary.encode(TEXT).tolist() == theirs.encode(TEXT).ids
    assert (vocabulary.start_id, vocabulary.end_id) == (400, 400)


@pytest.mark.parametrize("merges", [["a b"], [["a", "b"]]])
def test_special_tokens_and_missing_bytes(small, merges):
    vocabulary = read_tokenizer_json(small({"merges": merges}))
    assert vocabulary.encode("abba").tolist() == [2, 1, 0]
    assert (vocabulary.start_id, vocabulary.end_id, vocabulary.special_ids) == (3, 3, {3, 4})
    assert vocabulary.encode(["<|user|>"]).tolist() == [4]
    with pytest.raises(InputError, match="no token for '<0xD0>'"):
        vocabulary.encode("abж")


def test_version_2_of_the_format_gives_the_same_vocabulary(small):
    assert read_tokenizer_json(small(**VERSION_2)) == read_tokenizer_json(small())


def test_the_caller_may_name_the_start_and_the_end(small):
    vocabulary = read_tokenizer_json(small(), start="<|endoftext|>", end=4)
    assert (vocabulary.start_id, vocabulary.end_id) == (3, 4)
    with pytest.raises(ModelFileError, match="no token 9"):
        read_tokenizer_json(small(), end=9)
    with pytest.raises(ModelFileError, match="'ab', that is also ordinary text"):
        read_tokenizer_json(small(), end="ab")


@pytest.mark.parametrize(
    ("parts", "named"),
    [
        ({"model": {"byte_fallback": True}}, "SentencePiece"),
        ({"pre_tokenizer": {"type": "Metaspace"}}, "SentencePiece"),
        ({"model": {"type": "WordPiece"}}, "model type WordPiece"),
        ({"model": {"dropout": 0.1}}, "dropout"),
        ({"model": {"ignore_merges": True}}, "ignore_merges"),
        ({"model": {"unk_token": "a"}}, "unk_token"),
        ({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}]}}, "normalizer NFC"),
        ({"pre_tokenizer": {"type": "Split"}}, "pre_tokenizer Split"),
        ({"pre_tokenizer": SPLIT}, "pre_tokenizer Split"),
        ({**VERSION_2, "pre_tokenizer": {**SPLIT, "behavior": "Removed"}}, "pre_tokenizer Split"),
        ({**VERSION_2, "piece_normalizer": {"type": "PrefixSpace"}}, "PrefixSpace"),
        ({**VERSION_2, "post_processor": ADDS_USER}, "adds .*user.* to every text"),
        ({"pre_tokenizer": None}, "pre_tokenizer null"),
        ({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": True}}, "add_prefix_space"),
        ({"post_processor": {"type": "RobertaProcessing"}}, "post_processor Roberta"),
        ({"added_tokens": [{"id": 3, "content": "  ", "special": False}]}, "not special"),
        ({"model": {"merges": ["b a"]}}, "corrupt.*not in its vocab"),
        ({"model": {"vocab": {"a": 0, "b": 1, "ab": 7}}}, "corrupt.*gaps"),
    ],
)
def test_other_settings_are_refused_by_name(small, parts, named):
    with pytest.raises(ModelFileError, match=named):
        read_tokenizer_json(small(**parts))


def test_only_bpe_is_written(tmp_path):
    with pytest.raises(InputError, match="tokenizer bpe"):
        write_tokenizer_json(Vocabulary(["a"]), tmp_path / "t.json")
