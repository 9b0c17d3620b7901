import math

import numpy as np
import pytest
from hypothesis import given, strategies as st

from scratchlm.retrieval import Index, read_documents
from scratchlm.retrieval.field import Field
from scratchlm.retrieval.likelihood import Dirichlet, JelinekMercer, ranked
from tests.retrieval.dense import Dense, assert_top, backgrounds, collections, queries, texts

tops = st.integers(1, 30)


@pytest.fixture
def textbook():
    def document(*counts):
        words = np.repeat(["a", "world", "likes", "we", "share"], counts).tolist()
        return " ".join(words + ["other"] * (100 - len(words)))

    return Index({"M1": document(10, 20, 5, 5, 30), "M2": document(30, 10, 3, 2, 20)})


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("we share a world", {"M1": 0.05 * 0.3 * 0.1 * 0.2, "M2": 0.02 * 0.2 * 0.3 * 0.1}),
        ("a world", {"M2": 0.3 * 0.1, "M1": 0.1 * 0.2}),
        ("likes likes", {"M1": 0.05**2, "M2": 0.03**2}),
    ],
)
def test_a_query_scores_the_product_of_its_terms_probabilities(textbook, query, expected):
    found = {hit.id: math.exp(hit.score) for hit in textbook.search(query, method="mle")}
    assert found == pytest.approx(expected)
    assert list(found) == list(expected)


@pytest.mark.filterwarnings("ignore:no results")
@given(collections, queries, tops)
def test_unsmoothed_equals_dense(documents, query, top):
    dense = Dense(documents)
    hits = Index(texts(documents)).search(" ".join(query), method="mle", top=top, explain=True)
    assert_top(hits, dense.scores(dense.mle, dense.counts(query)), top)


@given(collections, queries, tops, backgrounds, st.floats(0.001, 0.999))
def test_jelinek_mercer_equals_dense(documents, query, top, background, lam):
    dense = Dense(documents, background)
    settings = {"background": background, "background_weight": lam, "top": top}
    hits = Index(texts(documents)).search(" ".join(query), method="jm", explain=True, **settings)
    assert_top(hits, dense.scores(dense.jm(lam), dense.counts(query)), top)


@given(collections, queries, tops, backgrounds, st.sampled_from([1e-9, 0.5, 7, 2000, 1e9]))
def test_dirichlet_equals_dense(documents, query, top, background, mu):
    dense = Dense(documents, background)
    settings = {"background": background, "mu": mu, "top": top}
    hits = Index(texts(documents)).search(" ".join(query), explain=True, **settings)
    assert_top(hits, dense.scores(dense.dirichlet(mu), dense.counts(query)), top)


@given(collections, queries)
def test_the_default_is_dirichlet_500_with_the_df_background(documents, query):
    dense = Dense(documents, "df")
    hits = Index(texts(documents)).search(" ".join(query))
    assert_top(hits, dense.scores(dense.dirichlet(500), dense.counts(query)), 10)


@pytest.fixture(scope="module")
def zipfian():
    """Several of the kernel's windows, with common and rare terms and very uneven lengths."""
    rng = np.random.default_rng(0)
    lengths = rng.geometric(1 / 25, 9000) - 1
    terms = np.unique(rng.zipf(1.3, lengths.sum()) % 400, return_inverse=True)[1]
    words = [str(w) for w in range(terms.max() + 1)]
    field = Field(words, terms.astype(np.int32), np.cumsum([0, *lengths]))
    smoothed = [Dirichlet(field, field, "df", mu) for mu in (0.1, 30, 1e6)]
    return [*smoothed, JelinekMercer(field, field, "cf", 0.3)]


@given(
    st.dictionaries(
        st.integers(0, 12) | st.integers(0, 399),
        st.sampled_from([1.0, 2.0, 0.013, 1e-200]),
        min_size=1,
        max_size=40,
    ),
    st.sampled_from([1, 10, 1000, 10**30]),
)
def test_the_fused_top_equals_scoring_every_document(zipfian, query, top):
    for models in zipfian:
        everything, matching = models.scores(query), models.field.matching(query)
        documents, scores = models.best(query, top)
        _, expected = ranked(np.flatnonzero(matching), everything[matching], top)
        np.testing.assert_allclose(scores, expected, rtol=1e-11)
        np.testing.assert_allclose(scores, everything[documents], rtol=1e-11)
        assert matching[documents].all()
        assert len(set(documents)) == len(documents)


@pytest.mark.parametrize("method", ["mle", "jm", "dirichlet", "rm3", "positional"])
def test_equal_documents_keep_their_order(method):
    hits = Index(["x y z", "y"] * 2500).search("x y", method=method, top=4)
    assert [hit.id for hit in hits] == ["1", "3", "5", "7"]


def test_cranfield_reaches_its_targets(data):
    ir_measures = pytest.importorskip("ir_measures")
    folder = data / "cranfield"
    index = Index(read_documents(folder / "corpus.jsonl"), stem="english")
    qrels = list(ir_measures.read_trec_qrels(str(folder / "qrels.txt")))
    for method, target in [("dirichlet", 0.315), ("rm3", 0.355)]:
        run = {
            key: {hit.id: hit.score for hit in index.search(text, top=1000, method=method)}
            for key, text in read_documents(folder / "queries.jsonl").items()
        }
        assert ir_measures.AP.calc_aggregate(qrels, run) >= target
