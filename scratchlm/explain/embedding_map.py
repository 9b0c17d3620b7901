"""Word vectors, projected onto two dimensions."""

import re
from collections.abc import Iterable
from itertools import islice

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.explain.markup import label
from scratchlm.explain.plotting import BLUE, INK, MUTED, PHONE, Figure, Plot
from scratchlm.models.base import TrainableModel
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.text.vocabulary import Vocabulary
from scratchlm.vectors.word_vectors import WordVectors

_FREQUENT, _FROM_THE_TEXT = 250, 100
_WIDTH, _HEIGHT, _FONT = 9.0, 6.0, 8.0
"""In inches, inches and points."""


def principal_components(vectors: Floats) -> tuple[Floats, Floats]:
    """Each row's place along the two directions in which the rows vary most.

    With X centred and X = U S Vᵀ, the places are X V = U S, and direction k holds the share
    sₖ² / Σ s² of the variance. Shapes: (N, D) -> (places (N, 2), shares (2,)).
    """
    centred = np.pad(vectors - vectors.mean(axis=0), [(0, 0), (0, 1)])  # So that D = 1 has two.
    u, s, _ = np.linalg.svd(centred, full_matrices=False)
    places = u[:, :2] * s[:2]
    # A direction's sign is arbitrary, and differs between machines: put the furthest word at +.
    places *= np.where(places.max(axis=0) >= -places.min(axis=0), 1, -1)
    return places, s[:2] ** 2 / (s @ s or 1)


def embedding_views(model: object, tokens: Iterable[str]) -> dict[str, "EmbeddingMap"]:
    """The map, for a model that has word vectors."""
    if isinstance(model, WordVectors):
        return map_views("embeddings", model.vocabulary, model.vectors, tokens)
    embedding = getattr(model, "embedding", None)
    if isinstance(model, TrainableModel) and isinstance(embedding, Embedding):
        return map_views("embeddings", model.vocabulary, embedding.weight.value, tokens)
    return {}


def map_views(
    name: str, vocabulary: Vocabulary, vectors: Floats, tokens: Iterable[str]
) -> dict[str, "EmbeddingMap"]:
    """A map of the text's words and the most frequent others, if there are two or more."""
    labels, frequent = vocabulary.labels(range(len(vocabulary))), list(range(len(vocabulary)))

    def with_a_vector(ids: Iterable[int], most: int) -> list[int]:
        words = (i for i in ids if i not in vocabulary.special_ids and "<0x" not in labels[i])
        return list(islice((i for i in words if vectors[i].any()), most))

    if vocabulary.tokenizer.newline_is_text:
        # Bytes come first, and then merges, frequent ones first. Prefer those that look like words.
        frequent.sort(key=lambda i: (not re.fullmatch(r" [^\W\d]{3,}", labels[i]), i < 256))
    in_text = dict.fromkeys(vocabulary.id(token) for token in tokens if token in vocabulary)
    own = with_a_vector(in_text, _FROM_THE_TEXT)
    ids = own + [i for i in with_a_vector(frequent, _FREQUENT) if i not in own]
    if len(ids) < 2:
        return {}
    return {name: EmbeddingMap([labels[i] for i in ids], vectors[ids], len(own))}


class EmbeddingMap(Plot):
    """`points` (N, 2) places `words` by the principal components of their unit vectors.

    `in_text` (N,) marks the text's own words. `explained` (2,) is each axis's share of variance.
    """

    title = "Embeddings"

    def __init__(self, words: list[str], vectors: Floats, from_the_text: int) -> None:
        self.words, self.in_text = words, np.arange(len(words)) < from_the_text
        vectors = vectors.astype(np.float64)
        directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        self.points, self.explained = principal_components(directions)

    def _draw(self, figure: Figure, narrow: bool) -> None:
        width = PHONE if narrow else _WIDTH
        figure.set_size_inches(width, _HEIGHT)
        figure.set_layout_engine("none")  # Labels are placed by the size of the axes.
        axes = figure.add_axes((0.35 / width, 0.06, 1 - 0.5 / width, 0.92), xticks=[], yticks=[])
        others, own = self.points[~self.in_text], self.points[self.in_text]
        axes.scatter(others[:, 0], others[:, 1], s=6, color=MUTED, linewidths=0, alpha=0.5)
        axes.scatter(own[:, 0], own[:, 1], s=14, color=BLUE, linewidths=0, marker="s")
        axes.margins(0.65 / width, 0.04)
        axes.set_xlabel(f"first component: {self.explained[0]:.0%} of the variance")
        axes.set_ylabel(f"second: {self.explained[1]:.0%}")
        spans = np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1)
        centres = self.points / spans * 72 * np.array([width - 0.5, 0.92 * _HEIGHT])
        labels = [label(word, 16) for word in self.words]
        for i in _not_overlapping(centres, np.array([0.36 * _FONT * len(x) for x in labels])):
            style = {"color": BLUE, "weight": "bold"} if self.in_text[i] else {"color": INK}
            x, y = self.points[i] + (0, 0.005 * spans[1])
            axes.text(x, y, labels[i], size=_FONT, ha="center", va="bottom", fontdict=style)

    def _body(self) -> str:
        own = " Squares and bold type mark the text's own words." * bool(self.in_text.any())
        return (
            f"<p>The vectors of {len(self.words)} words, scaled to length 1 and projected "
            f"on the plane in which they vary most.{own} Words that are far apart here are far "
            f"apart in the model, but neighbours here need not be close.</p>{self._svg()}"
        )


def _not_overlapping(centres: Floats, half_widths: Floats) -> list[int]:
    """The labels to draw: each in turn, unless it would touch an earlier one. All is in points."""
    kept: list[int] = []
    for i, centre in enumerate(centres):
        across, up = np.abs(centres[kept] - centre).T
        if not np.any((across < half_widths[kept] + half_widths[i] + 2) & (up < 1.2 * _FONT)):
            kept.append(i)
    return kept
