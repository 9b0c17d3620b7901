import numpy as np
import pytest

from scratchlm import Corpus, Tokenizer, train_ngram
from scratchlm.errors import InputError, SettingsError
from scratchlm.inference.generation import generate_lines
from tests.inference.table import GARDEN_PATH, Table

MODEL = Table(GARDEN_PATH)


def test_lines_are_whole_and_repeatable():
    lines = generate_lines(MODEL, 200, max_tokens=2, unk=False, seed=0)
    assert lines == generate_lines(MODEL, 200, max_tokens=2, unk=False, seed=0)
    # Only "a" and "b" end within two tokens, with probabilities 0.2 and 0.36.
    assert lines.count("a") + lines.count("b") == 200
    assert lines.count("b") / 200 == pytest.approx(0.36 / 0.56, abs=0.1)


def test_every_line_starts_with_the_prompt():
    lines = generate_lines(MODEL, 20, "b a ", seed=0)
    assert {tuple(line.split(" ")[:2]) for line in lines} == {("b", "a")}
    assert not any("  " in line for line in lines)


def test_new_lines_are_compared_by_their_tokens():
    lines = generate_lines(MODEL, 50, new_only=" a\nb\na   b\n", seed=0)
    assert len(lines) == 50
    assert not {"a", "b", "a b"} & set(lines)


def test_it_gives_up_with_the_reason():
    with pytest.raises(InputError, match=r"found 0 of 3.*not new"):
        generate_lines(Table({"</s>": {"a": 1}, "a": {"</s>": 1}}), 3, new_only=["a"])
    with pytest.raises(InputError, match="raise max_tokens"):
        generate_lines(Table({"</s>": {"a": 1}, "a": {"a": 1}}), 3, max_tokens=5)
    with pytest.raises(SettingsError, match="the same"):
        generate_lines(MODEL, 3, beam=2)
    with pytest.raises(SettingsError, match="at least 1"):
        generate_lines(MODEL, 0)


def test_more_lines_start_with_the_same_ones():
    assert generate_lines(MODEL, 40, seed=0)[:3] == generate_lines(MODEL, 3, seed=0)


def test_a_subword_model_writes_lines_or_documents():
    corpus = Corpus.from_text("ab\ncd\n", Tokenizer("bpe"), vocab_size=257)
    model = train_ngram(corpus, 3, "mle")
    assert generate_lines(model, 3) == ["ab", "cd", "ab"]
    assert generate_lines(model, 2, "a", max_tokens=2) == ["ab", "ab"]
    assert generate_lines(model, 2, documents=True) == ["ab\ncd\n"] * 2


def test_a_state_may_grow_with_the_text():
    class History(Table):
        def start(self, batch=1):
            return (super().start(batch)[0][:, None],)

        def log_probs(self, state):
            return self.table[state[0][:, -1]]

        def advance(self, state, ids):
            return (np.column_stack([state[0], ids]),)

    assert generate_lines(History(GARDEN_PATH), 40, seed=0) == generate_lines(MODEL, 40, seed=0)
