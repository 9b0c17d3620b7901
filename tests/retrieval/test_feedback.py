import numpy as np
import pytest
from hypothesis import assume, given, strategies as st
from scipy.special import softmax

from scratchlm.retrieval import Index
from tests.retrieval.dense import Dense, assert_top, collections, queries, texts


@given(collections, queries, st.integers(1, 5), st.integers(1, 7), st.sampled_from([0, 0.5, 1]))
def test_rm3_equals_dense(documents, query, learn_from, terms, beta):
    dense, index = Dense(documents), Index(texts(documents))
    c, p = dense.counts(query), dense.dirichlet(250)
    first = index.search(" ".join(query), mu=250, top=learn_from)
    relevance = softmax([hit.score for hit in first]) @ dense.mle[[int(h.id) - 1 for h in first]]
    ordered = np.append(np.sort(relevance)[::-1], np.zeros(8))
    assume(ordered[terms] == 0 or ordered[terms - 1] - ordered[terms] > 1e-9)
    relevance[relevance < ordered[terms - 1]] = 0
    mixed = (1 - beta) * c + beta * c.sum() * relevance / relevance.sum()

    settings = {"feedback_documents": learn_from, "feedback_terms": terms, "feedback_weight": beta}
    hits = index.search(" ".join(query), method="rm3", explain=True, **settings)
    assert_top(hits, dense.scores(p, mixed), 10)


def test_feedback_finds_a_document_without_the_query_word():
    index = Index(["car engine", "car engine oil", "automobile engine", "apple pie"])
    assert [hit.id for hit in index.search("car")] == ["1", "2"]
    assert [hit.id for hit in index.search("car", method="rm3")] == ["1", "2", "3"]


def test_a_long_query_does_not_underflow_the_softmax():
    (hit, _) = Index(["a b", "b c"]).search("a " * 3000 + "c", method="rm3", explain=True)
    assert sum(share.weight for share in hit.shares) == pytest.approx(3001)
