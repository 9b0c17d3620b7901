"""RM3: take the first results as relevant, and add their words to the query."""

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.retrieval.field import Field, Query
from scratchlm.retrieval.settings import Ranking


def expanded(query: Query, field: Field, documents: Ids, scores: Floats, ranking: Ranking) -> Query:
    """Mix a query with the relevance model R of its first results.

        p(d | q) = softmax of the documents' scores
        p(w | R) ∝ Σ_d p(d | q) tf / |d|, over the likeliest terms only
        c′(w, q) = (1 − β) c(w, q) + β |q| p(w | R), where β is the feedback weight

    The query keeps its length, so scores keep their scale.
    """
    lengths = field.lengths[documents]
    p_document = np.exp(scores - scores.max())
    tokens = np.concatenate([field.document(d) for d in documents])
    terms, which = np.unique(tokens, return_inverse=True)
    p_term = np.bincount(which, np.repeat(p_document / np.maximum(lengths, 1), lengths))
    likeliest = np.argsort(-p_term, kind="stable")[: ranking.feedback_terms]
    relevance = p_term[likeliest] / p_term[likeliest].sum()

    beta, length = ranking.feedback_weight, sum(query.values())
    mixed = {w: (1 - beta) * c for w, c in query.items()}
    for w, p in zip(terms[likeliest].tolist(), relevance.tolist(), strict=True):
        mixed[w] = mixed.get(w, 0.0) + beta * length * p
    return {w: c for w, c in mixed.items() if c > 0}
