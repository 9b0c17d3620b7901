"""From a query to its best documents, by whichever method, over both fields."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.retrieval.analyzer import has_unspaced
from scratchlm.retrieval.feedback import expanded
from scratchlm.retrieval.field import Field, Query
from scratchlm.retrieval.likelihood import (
    Dirichlet,
    DocumentModels,
    JelinekMercer,
    Smoothed,
    ranked,
)
from scratchlm.retrieval.positional import PositionalModels
from scratchlm.retrieval.results import Share
from scratchlm.retrieval.settings import Ranking
from scratchlm.retrieval.snippets import best_passage

_SNIPPET_TERMS = 20
_MODELS_KEPT = 4

Recent: TypeAlias = dict[tuple[type, Field, str, float], Smoothed]
"""The models last used, the oldest first. Each has weighed every posting, which takes time."""


class Searcher:
    """Ranks by score(q's words, d's words) + score(q's concepts, d's concepts).

    A concept's weight is already in its count, so both scores are plain query likelihoods.
    """

    def __init__(
        self, words: Field, concepts: Field | None, ranking: Ranking, recent: Recent
    ) -> None:
        self.ranking = ranking
        self.words = DocumentModels(words, words)
        self.concepts: Smoothed | None = None
        self.positional: PositionalModels | None = None
        if ranking.method == "mle":  # Unsmoothed, one missing concept would rule a document out.
            return
        self.words = _smoothed(words, words, ranking, recent)
        if concepts is not None and ranking.concept_weight:
            self.concepts = _smoothed(concepts, words, ranking, recent)
        if ranking.method == "positional" and isinstance(self.words, Dirichlet):
            self.positional = PositionalModels(self.words, ranking)

    def with_feedback(self, words: Query, concepts: Query) -> Query:
        """The words to search for: under RM3, with those of the first results."""
        if self.ranking.method != "rm3" or not words:
            return words
        first = self.best(words, concepts, self.ranking.feedback_documents)
        return expanded(words, self.words.field, *first, self.ranking)

    def best(self, words: Query, concepts: Query, top: int) -> tuple[Ids, Floats]:
        """The best of the documents that share a word or a concept with the query."""
        if not isinstance(self.words, Smoothed) or not (concepts or self.positional):
            return self.words.best(words, top)
        matching = self.words.field.matching(words)
        bonus: Floats = np.zeros(len(matching))
        if self.concepts:
            matching |= self.concepts.field.matching(concepts)
            bonus = self.concepts.scores(concepts)
        # A document of nothing but the user's stop words may still hold a concept.
        documents = np.flatnonzero(matching & (self.words.field.lengths > 0))
        if self.positional:
            return self.positional.best(words, documents, bonus[documents], top)
        return ranked(documents, (self.words.scores(words) + bonus)[documents], top)

    def shares(self, words: Query, concepts: Query, d: int) -> Iterator[Share]:
        """Each term's part of a document's score, from the models' own equations."""
        parts = (
            ("words", self.positional or self.words, words),
            ("concepts", self.concepts, concepts),
        )
        document = np.array([d])
        for name, models, query in parts:
            if models and query:
                field, scores = models.field, models.shares(query, document)[:, 0].tolist()
                for (w, c), score in zip(query.items(), scores, strict=True):
                    yield Share(field.words[w], name, c, int(field.counts(w, document)[0]), score)

    def passage(self, words: Query, d: int) -> tuple[int, int]:
        """The positions that a snippet shows."""
        field = self.words.field
        is_unspaced = any(has_unspaced(field.words[w]) for w in words)
        width = _SNIPPET_TERMS * (4 if is_unspaced else 1)  # There, a word is about four terms.
        if self.positional:
            return self.positional.passage(words, d, width)
        return best_passage(field, words, d, width)


def _smoothed(field: Field, host: Field, ranking: Ranking, recent: Recent) -> Smoothed:
    kind = JelinekMercer if ranking.method == "jm" else Dirichlet
    weight = ranking.background_weight if kind is JelinekMercer else ranking.prior
    key = kind, field, ranking.frequencies, weight
    models = recent.pop(key, None) or kind(field, host, ranking.frequencies, weight)
    recent[key] = models
    for oldest in list(recent)[:-_MODELS_KEPT]:
        recent.pop(oldest, None)
    return models
