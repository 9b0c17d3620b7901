import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from scratchlm import Tokenizer, generate
from scratchlm.errors import SettingsError
from scratchlm.inference.decoding import Decoding, choose, penalize_repeats
from scratchlm.inference.engine import beam_search
from scratchlm.inference.kernels import draw
from tests.inference.table import GARDEN_PATH, Table

MODEL = Table(GARDEN_PATH)
P = np.array([0.1, 0.0, 0.5, 0.25, 0.15])


def frequencies(p, **settings):
    rng, decoding = np.random.default_rng(0), Decoding(**settings)
    with np.errstate(divide="ignore"):
        log_probs = np.log(p).astype(np.float32)
    draws = [choose(log_probs, decoding, rng) for _ in range(3000)]
    return np.bincount(draws, minlength=len(p)) / len(draws)


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, P),
        ({"temperature": 0.5}, P**2),
        ({"temperature": 0}, [0, 0, 1, 0, 0]),
        ({"temperature": 1e-20}, [0, 0, 1, 0, 0]),
        ({"temperature": 1e300}, P > 0),
        ({"top_k": 2}, [0, 0, 0.5, 0.25, 0]),
        ({"top_k": 99}, P),
        ({"top_p": 0.8}, [0, 0, 0.5, 0.25, 0.15]),
        ({"top_p": 1e-9}, [0, 0, 1, 0, 0]),
        ({"top_p": 1}, P),
        ({"top_k": 3, "top_p": 0.8}, [0, 0, 0.5, 0.25, 0]),
    ],
)
def test_samples_follow_the_stated_distribution(settings, weights):
    expected, found = np.divide(weights, np.sum(weights)), frequencies(P, **settings)
    assert_allclose(found, expected, atol=0.03)
    assert not found[expected == 0].any()


@given(st.integers(1, 700), st.floats(0, 1, exclude_max=True), st.integers(0, 10**6))
def test_the_kernel_draws_as_a_running_sum_does(size, u, seed):
    rng = np.random.default_rng(seed)
    weights = (rng.integers(9, size=size) * (rng.random(size) < rng.random())).astype(np.float32)
    weights[rng.integers(size)] = 1
    mass = weights.cumsum(dtype=float)
    assert draw(weights, u) == mass.searchsorted(u * mass[-1], side="right")
    assert draw(weights, 1.0) == np.flatnonzero(weights)[-1]


def test_a_beam_finds_what_greed_misses():
    assert generate(MODEL, max_tokens=2, temperature=0) == "a\n"
    assert generate(MODEL, max_tokens=2, beam=1) == "a\n"
    assert generate(MODEL, max_tokens=2, beam=2) == "b\n"


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_a_wide_beam_equals_trying_everything(seed, length):
    words, rng = ["a", "b", "</s>"], np.random.default_rng(seed)
    model = Table({w: dict(zip(words, rng.dirichlet([1] * 3), strict=True)) for w in words})
    texts = itertools.product([2, 3, 4], repeat=length)
    best = max(sum(model.table[pair] for pair in itertools.pairwise((2, *ids))) for ids in texts)
    found = beam_search(model, model.start(), Decoding(beam=81, max_tokens=length))
    assert_allclose(found[0].log_prob, best)


def test_a_length_penalty_favours_longer_sentences():
    model = Table({"</s>": {"</s>": 0.6, "a": 0.4}, "a": {"</s>": 1.0}})
    found = [
        beam_search(model, model.start(), Decoding(beam=3, length_penalty=alpha), one_sentence=True)
        for alpha in (0, 1)
    ]
    assert [hypotheses[0].ids for hypotheses in found] == [[2], [3, 2]]


def test_the_prompt_comes_back_as_typed_and_lines_go_on():
    assert generate(MODEL, "Zebra  b", max_tokens=4, temperature=0) == "Zebra  b\na\na"
    model = Table({"a": {"b": 1.0}, "b": {",": 1.0}, ",": {"a": 1.0}})
    assert generate(model, "a ", max_tokens=3) == "a b, a"
    model = Table({" ": {"b": 1.0}, "b": {" ": 1.0}}, Tokenizer("char"))
    assert generate(model, "b ", max_tokens=3) == "b b b"


def test_a_seed_repeats_and_unk_can_be_banned():
    assert generate(MODEL, seed=1) == generate(MODEL, seed=1) != generate(MODEL, seed=2)
    assert "<unk>" in generate(MODEL, seed=1)
    assert "<unk>" not in generate(MODEL, seed=1, unk=False)


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": -1},
        {"temperature": np.nan},
        {"top_p": 0},
        {"top_k": 1.5},
        {"beam": 2, "top_k": 2},
    ],
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(SettingsError):
        generate(MODEL, **settings)


def test_the_repetition_penalty_scales_the_logits():
    class Logits(Table):
        def logits(self, state):
            return self.log_probs(state) + 10

    row = {"a": 0.6, "b": 0.3, "c": 0.1}
    rows = {"</s>": row, "a": row, "b": row, "c": row}
    options = {"max_tokens": 3, "temperature": 0, "repetition_penalty": 1.3}
    assert generate(Logits(rows), "a", **options) == "a b c a"
    assert generate(Table(rows), "a", **options) == "a a a a"


@pytest.mark.parametrize("penalty", [0.7, 1.3])
def test_the_repetition_penalty_is_that_of_transformers(penalty):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    logits, seen = np.random.default_rng(0).normal(size=20).astype(np.float32), [*range(12), 3]
    theirs = transformers.RepetitionPenaltyLogitsProcessor(penalty)
    expected = theirs(torch.tensor([seen]), torch.tensor(logits[None]))[0]
    assert_allclose(penalize_repeats(logits, seen, penalty), expected, rtol=1e-6)
