"""Re-ranking the n-best lists of a recogniser or a translator.

    total = score + weight × (log p(text) − unknown_penalty × unknown tokens) + length_bonus × words

Every word lowers log p, so the model alone favours short texts. The bonus makes up for that.
`<unk>` is often a likely token, so without the penalty a model would favour nonsense.
Punctuation that the model lacks is left out, or the guess with the least of it would always win.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from numbers import Real
from typing import Any, Generic, TypeVar

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.settings import takes
from scratchlm.apps.error_rate import count_words, word_errors
from scratchlm.apps.reading import is_punctuation, reader_of
from scratchlm.apps.settings import Rescoring
from scratchlm.errors import InputError, SettingsError, option, quote
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.text.corpus import Corpus

Key = TypeVar("Key", bound=Hashable)
"""The id of an n-best list."""

_LEAST_LOG_PROB = -100.0
"""In place of a token's log 0, so that texts which a model rules out can still be ranked."""


@dataclass(frozen=True)
class Ranked:
    """A hypothesis: its new `total`, the `score` that it came with, and the model's `log_prob`."""

    text: str
    total: float
    score: float
    log_prob: float


@dataclass(frozen=True)
class Rescored(Generic[Key]):
    """Each id's hypotheses, best first, and the weight and bonus that ranked them.

    With references, there are three word error rates: of the new choices, of those by the given
    scores alone, and of the best that the lists hold, which no re-ranking can beat.
    """

    lists: dict[Key, list[Ranked]]
    weight: float
    length_bonus: float
    word_error_rate: float | None = None
    word_error_rate_before: float | None = None
    word_error_rate_oracle: float | None = None

    @property
    def best(self) -> dict[Key, str]:
        """The chosen text for each id."""
        return {key: ranked[0].text for key, ranked in self.lists.items()}

    def __repr__(self) -> str:
        rate = self.word_error_rate
        return (
            f"<Rescored: {len(self.lists):,} lists, weight {self.weight:g}, "
            f"length bonus {self.length_bonus:g}"
            + ("" if rate is None else f", word error rate {rate:.2%}")
            + ">"
        )


@takes(Rescoring)
def rescore(
    model: LanguageModel,
    nbest: Iterable[tuple[Key, float, str]],
    references: Mapping[Key, str] | None = None,
    **options: Any,
) -> Rescored[Key]:
    """Re-rank (id, score, text) triples.

        total = score + weight × (log p − unknown_penalty × unknown tokens) + length_bonus × words

    `references` holds the right text for each id. With `tune`, the weight and the bonus are
    those that make the fewest errors against the references.
    """
    settings = Rescoring(**options)
    if settings.tune and references is None:
        cure = f"pass {option('references')} too"
        raise SettingsError(f"{option('tune')} needs the right answers: {cure}")
    lists = _grouped(nbest)
    errors = None if references is None else _errors(lists, references)
    scores, texts = zip(*(entry for entries in lists.values() for entry in entries), strict=True)
    edges = np.cumsum([0, *map(len, lists.values())])
    log_probs, unknown = _score(require_language_model(model), texts)
    words = [len(text.split()) for text in texts]
    features = np.array([scores, log_probs - settings.unknown_penalty * unknown, words])

    weight, bonus, rates = settings.weight, settings.length_bonus, []
    if errors is not None and references is not None:
        if settings.tune:
            weight, bonus = _tune(features, errors, edges, (weight, bonus))
        chosen = [errors[_winners(features, edges, *at)] for at in [(weight, bonus), (0, 0)]]
        chosen.append(np.minimum.reduceat(errors, edges[:-1]))
        rates = [int(e.sum()) / count_words(references[key] for key in lists) for e in chosen]
    totals = _totals(features, weight, bonus).tolist()
    ranked = list(map(Ranked, texts, totals, scores, log_probs.tolist()))
    ordered = (sorted(ranked[a:b], key=lambda found: -found.total) for a, b in pairwise(edges))
    return Rescored(dict(zip(lists, ordered, strict=True)), weight, bonus, *rates)


def _grouped(nbest: Iterable[tuple[Key, float, str]]) -> dict[Key, list[tuple[float, str]]]:
    lists: dict[Key, list[tuple[float, str]]] = {}
    for number, entry in enumerate(nbest, 1):
        match entry:
            case (key, score, str(text)) if isinstance(score, Real) and math.isfinite(score):
                lists.setdefault(key, []).append((float(score), text))
            case _:
                raise InputError(
                    f"hypothesis {number} is not (id, finite score, text): "
                    "pass such triples, or read a file with read_nbest"
                )
    if not lists:
        raise InputError("there are no hypotheses to rescore")
    return lists


def _errors(lists: Mapping[Key, list[tuple[float, str]]], references: Mapping[Key, str]) -> Ids:
    for key in lists:
        if key not in references:
            raise InputError(f"the list {quote(key)} has no reference: give one for every id")
    return np.concatenate(
        [word_errors(references[key], [text for _, text in lists[key]]) for key in lists]
    )


def _score(model: LanguageModel, texts: Sequence[str]) -> tuple[Floats, Ids]:
    """log p of each text as a line of its own, and how many of its tokens are unknown."""
    reader, end = reader_of(model.vocabulary), model.vocabulary.end_id
    ids: list[int] = []
    spans, unknown = [], []
    for text in texts:
        found = [
            piece.id
            for piece in reader.pieces(text)
            if piece.id is not None or not is_punctuation(text[piece.start : piece.end])
        ]
        line = [*reader.with_unk(found), *reader.line_end]
        ids += reader.line_start
        spans.append(slice(len(ids), len(ids) + len(line)))
        ids += line if line[-1] == end else [*line, end]
        unknown.append(found.count(None))
    log_probs = model.score(Corpus(ids, model.vocabulary), stream=False)
    log_probs = np.maximum(log_probs, _LEAST_LOG_PROB, dtype=np.float64)
    return np.array([log_probs[span].sum() for span in spans]), np.array(unknown)


def _totals(features: Floats, weight: float, bonus: float) -> Floats:
    return features[0] + weight * features[1] + bonus * features[2]


def _winners(features: Floats, edges: Ids, weight: float, bonus: float) -> Ids:
    """The first hypothesis with the highest total in each list edges[i] : edges[i + 1]."""
    totals = _totals(features, weight, bonus)
    highest = np.maximum.reduceat(totals, edges[:-1]).repeat(np.diff(edges))
    tied = np.flatnonzero(totals == highest)
    return tied[tied.searchsorted(edges[:-1])]


def _tune(
    features: Floats, errors: Ids, edges: Ids, start: tuple[float, float]
) -> tuple[float, float]:
    """The weight and bonus with the fewest errors: on a wide grid, and then on two finer ones.

    The errors are a step function, so they have no gradient to follow. The first grid is
    logarithmic, because every recogniser has a scale of its own. A tie goes to the point that is
    nearest to the start.
    """

    def errors_and_distance(point: tuple[float, float]) -> tuple[int, float]:
        return errors[_winners(features, edges, *point)].sum(), math.dist(point, start)

    sizes = [0.0, *np.logspace(-3, 3, 25).tolist()]
    points = [start, *product(sizes, [*sizes, *(-size for size in sizes[1:])])]
    for spread in (0.8, 0.2):
        weight, bonus = best = min(points, key=errors_and_distance)
        steps = np.linspace(-spread, spread, 9).tolist()
        weights = [weight * (1 + step) for step in steps]
        points = [best, *product(weights, [bonus + step * (abs(bonus) + weight) for step in steps])]
    # Rounded before they are judged, so that the printed numbers give the printed rate.
    rounded = [(float(f"{weight:.6g}"), float(f"{bonus:.6g}")) for weight, bonus in points]
    return min([start, *rounded], key=errors_and_distance)
