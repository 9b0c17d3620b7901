"""A user's subclass of Tokenizer."""

import json
import pickle
from dataclasses import dataclass, replace

import pytest
from hypothesis import given, strategies as st

from scratchlm import Corpus, Tokenizer, Vocabulary
from scratchlm.errors import ModelFileError, SettingsError
from scratchlm.text import numbering


class Phrases(Tokenizer):
    def tokenize(self, sentence):
        return [phrase.strip() for phrase in sentence.split(",")]


@dataclass(frozen=True)
class Stems(Tokenizer):
    length: int = 3
    spared: tuple = ("walking",)

    def tokenize(self, sentence):
        return [w if w in self.spared else w[: self.length] for w in super().tokenize(sentence)]


class Chunks(Tokenizer):
    def __init__(self, size, **settings):
        super().__init__(**settings)
        self.size = size

    def tokenize(self, sentence):
        return [sentence[i : i + self.size] for i in range(0, len(sentence), self.size)]


class Backwards(Tokenizer):
    def tokenize(self, sentence):
        return [token[::-1] for token in super().tokenize(sentence)]


def test_super_follows_the_kind():
    assert Backwards().tokenize("ab, cd") == ["ba", ",", "dc"]
    assert Backwards("whitespace", True).tokenize("Ab, cd") == [",ba", "dc"]
    assert Backwards("char").join(["a", "b"]) == "ab"
    assert list(Backwards("char").sentences(["", "a"])) == [(1, ""), (2, "a")]
    assert replace(Backwards(), kind="char") == Backwards("char") != Tokenizer("char")
    assert pickle.loads(pickle.dumps(Backwards("char"))) == Backwards("char")


def test_spans_are_found():
    assert Phrases().spans("New York,  Rome") == [(0, 8), (11, 15)]
    assert Stems(lowercase=True).spans("İstanbul Talked") == [(0, 8), (9, 15)]
    assert Backwards().spans("ab, cd") == [(0, 2), (2, 3), (4, 6)]


@given(st.text("abİ ,"), st.sampled_from([Phrases(), Stems(), Chunks(2), Backwards()]))
def test_each_token_has_a_span_and_they_are_in_order(text, tokenizer):
    edges = [0, *(edge for span in tokenizer.spans(text) for edge in span), len(text)]
    assert len(edges) == 2 + 2 * len(tokenizer.tokenize(text))
    assert edges == sorted(edges)


def test_tokens_may_span_a_space_in_a_long_text(monkeypatch):
    monkeypatch.setattr(numbering, "_CHARACTERS_WORTH_COMPILING", 0)
    corpus = Corpus.from_text("new york, rome", Phrases())
    assert corpus.vocabulary.tokens(corpus.ids) == ["new york", "rome", "</s>"]


def test_its_tokens_cannot_end_a_sentence():
    corpus = Corpus.from_text("a, </s>, <s>, b", Phrases())
    assert corpus.vocabulary.tokens(corpus.ids) == ["a", "<unk>", "<unk>", "b", "</s>"]
    assert corpus.vocabulary.encode("</s>, a").tolist() == [0, 3]


@pytest.mark.parametrize("tokenizer", [Phrases(), Stems("char", length=2), Chunks(4, kind="char")])
def test_it_is_saved_by_name_with_its_settings(tokenizer):
    vocabulary, name = Vocabulary(["a"], tokenizer), type(tokenizer).__name__
    saved = json.loads(json.dumps(vocabulary.to_json()))
    assert Vocabulary.from_json(saved, {name: type(tokenizer)}) == vocabulary
    with pytest.raises(ModelFileError, match=f"class {name}.* with classes"):
        Vocabulary.from_json(saved, {})


def test_settings_tell_tokenizers_apart():
    assert Chunks(2) == Chunks(2) != Chunks(3)


def test_a_setting_that_would_be_lost_is_refused():
    class Hidden(Tokenizer):
        def __init__(self, size=2):
            super().__init__()
            self._size = size

    with pytest.raises(SettingsError, match=r"as self\.size"):
        Vocabulary([], Hidden(3)).to_json()
    changed = Phrases()
    changed.separator = ";"
    with pytest.raises(SettingsError, match=r"does not restore self\.separator"):
        Vocabulary([], changed).to_json()
    with pytest.raises(SettingsError, match="setting spared"):
        Vocabulary([], Stems(spared=frozenset())).to_json()
