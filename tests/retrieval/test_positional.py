import numpy as np
import pytest
from hypothesis import given, strategies as st

from scratchlm.retrieval import Index
from tests.retrieval.dense import (
    KERNELS,
    Dense,
    assert_top,
    backgrounds,
    collections,
    queries,
    texts,
)


@pytest.mark.parametrize("kernel", KERNELS)
@given(
    collections,
    queries,
    backgrounds,
    st.sampled_from([0.3, 1, 2.5, 4, 175]),
    st.sampled_from([1, 3, 10**30]),
    st.sampled_from([0, 0.4, 1]),
)
def test_positional_equals_dense(kernel, documents, query, background, sigma, few, gamma):
    """The score comes from the fused kernel, and the shares from its NumPy twin."""
    dense = Dense(documents, background)
    c, scores = dense.counts(query), {}
    for key, whole in dense.scores(dense.dirichlet(3), c).items():
        best = sorted(dense.positions(int(key) - 1, c, 3, kernel, sigma))[-few:]
        scores[key] = (1 - gamma) * np.mean(best) + gamma * whole
    settings = {"kernel": kernel, "sigma": sigma, "best_positions": few, "document_weight": gamma}
    hits = Index(texts(documents)).search(
        " ".join(query), method="positional", background=background, mu=3, explain=True, **settings
    )
    assert_top(hits, scores, 10)


@pytest.mark.parametrize("kernel", KERNELS)
def test_stopping_early_loses_no_document(kernel):
    rng = np.random.default_rng(1)
    index = Index([" ".join(map(str, rng.zipf(1.5, n) % 30)) for n in rng.integers(1, 60, 1500)])
    settings = {"method": "positional", "kernel": kernel, "sigma": 6, "mu": 20}
    for query in ("1 2", "7 9 1", "20"):
        everything = index.search(query, top=1500, **settings)
        assert index.search(query, top=5, **settings) == everything[:5]


def test_words_that_stand_together_win():
    filler = "pad " * 600
    index = Index({"apart": f"red {filler} wine {filler}", "near": f"{filler} red wine {filler}"})
    apart, near = index.search("red wine")
    assert (apart.id, apart.score) == ("apart", near.score)
    assert [hit.id for hit in index.search("red wine", method="positional")] == ["near", "apart"]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("sigma", [3, 175])
def test_the_snippet_is_the_best_passage_in_the_documents_own_words(kernel, sigma):
    filler = "Of the other things, more. " * 400
    text = f"Red sky. {filler} The RED\n  wines of Cafe\u0301 Noir! {filler} Wine."
    index = Index([text], stem="english")
    settings = {"method": "positional", "kernel": kernel, "sigma": sigma}
    (hit,) = index.search("red wine", snippets=True, **settings)
    before, _, after = hit.snippet.partition("The RED wines of Cafe\u0301 Noir!")
    assert before.startswith("… ") and after.endswith(" …")
    assert before.count("things") == 9 and after.count("things") == 7


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("padding", [60, 2000])
def test_the_snippet_holds_the_word_even_when_an_edge_is_the_best_position(kernel, padding):
    index = Index(["pad " * padding + "needle " + "pad " * padding, "needle"])
    settings = {"method": "positional", "kernel": kernel, "background": "df"}
    hits = index.search("needle", snippets=True, **settings)
    assert ["needle" in hit.snippet for hit in hits] == [True, True]
