import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import scratchlm
from scratchlm import Corpus
from scratchlm.errors import InputError
from scratchlm.inference.decoding import Decoding
from scratchlm.inference.engine import Engine, run_rows, stream_ids
from scratchlm.inference.prompts import read_prompt
from scratchlm.inference.rows import ends_with, new_row
from tests.contract import TEXT
from tests.inference.table import GARDEN_PATH, Table

VOCABULARY = Corpus.from_text(TEXT).vocabulary
TABLE = Table(GARDEN_PATH)
METHODS = [
    {},
    {"temperature": 0},
    {"top_k": 3, "unk": False},
    {"top_p": 0.7, "repetition_penalty": 1.5},
    {"beam": 3},
]
REQUESTS = st.tuples(
    st.lists(st.sampled_from(VOCABULARY.words[3:]), max_size=5).map(" ".join),
    st.sampled_from(METHODS),
    st.integers(0, 9),
    st.booleans(),
)


@pytest.fixture(scope="module", params=["lstm", "transformer", "mixture"])
def model(request):
    """In float64, so that rounding, which depends on the size of a batch, decides nothing."""
    lstm = scratchlm.LSTMModel(VOCABULARY, hidden=8, fused=False).astype(np.float64)
    sizes = {"hidden": 8, "layers": 1, "context": 8, "fused": False}
    transformer = scratchlm.TransformerModel(VOCABULARY, **sizes).astype(np.float64)
    rng = np.random.default_rng(0)
    for parameter in [*lstm.parameters().values(), *transformer.parameters().values()]:
        parameter.value[...] = rng.normal(size=parameter.value.shape)
    mixture = scratchlm.mix([lstm, transformer])
    return {"lstm": lstm, "transformer": transformer, "mixture": mixture}[request.param]


def rows_for(model, requests):
    return [
        new_row(
            model,
            read_prompt(model, prompt),
            Decoding(max_tokens, seed=seed, **method),
            ends_with(model.vocabulary.end_ids) if stops else None,
        )
        for seed, (prompt, method, max_tokens, stops) in enumerate(requests)
    ]


@settings(max_examples=15)
@given(st.lists(REQUESTS, min_size=2, max_size=6), st.integers(2, 4))
def test_a_rows_tokens_do_not_depend_on_its_neighbours(model, requests, batch_size):
    alone = [list(stream_ids(row)) for row in rows_for(model, requests)]
    together = run_rows(model, rows_for(model, requests), batch_size)
    assert [row.ids for row in together] == alone


def test_a_waiting_row_takes_the_place_of_one_that_has_finished(monkeypatch):
    sizes, log_probs = [], TABLE.log_probs
    monkeypatch.setattr(TABLE, "log_probs", lambda s: sizes.append(len(s[0])) or log_probs(s))
    rows = rows_for(TABLE, [("", {}, length, False) for length in (5, 1, 2, 1)])
    assert list(run_rows(TABLE, rows, batch_size=2)) == rows
    assert sizes == [2, 2, 2, 2, 1]
    assert {row.finish_reason for row in rows} == {"length"}


def test_a_row_that_is_cancelled_or_has_no_token_leaves_the_others_running():
    model = Table({"</s>": {"a": 1}, "a": {"b": 1}, "b": {"</s>": 1}, "c": {"c": 1}})
    model.table[model.vocabulary.id("c")] = -np.inf
    requests = [("", {}, 9, False), ("c", {}, 9, False), ("", {}, 9, True)]
    engine, (cancelled, stuck, kept) = Engine(model), rows_for(model, requests)
    for row in (cancelled, stuck, kept):
        engine.add(row)
    engine.step()
    cancelled.stop = lambda ids: True
    while engine.rows:
        engine.step()
    assert [model.vocabulary.decode(row.ids) for row in (cancelled, kept)] == ["a b", "a b\n"]
    assert (stuck.finish_reason, kept.finish_reason) == ("no token", "stop")
    for method in ({}, {"beam": 2}):
        with pytest.raises(InputError, match="allows no token"):
            scratchlm.generate(model, "c", **method)
