"""Scoring with a check that a user's model gives probabilities that sum to 1."""

from collections.abc import Iterator

import numpy as np

from scratchlm._support.arrays import Floats, Ids, State
from scratchlm.errors import InputError
from scratchlm.inference.protocol import LanguageModel
from scratchlm.text.corpus import Corpus

_TOLERANCE = 0.01
_PLACES_TO_CHECK, _TOKENS_AT_EACH_PLACE = 8, 16


def distributions(model: LanguageModel, ids: Ids, state: State | None = None) -> Iterator[Floats]:
    """Yield the log-probabilities (V,) from which each token is predicted, after any `state`."""
    state = model.start() if state is None else state
    yield model.log_probs(state)[0]
    for token in ids[:-1]:
        state = model.advance(state, [token])
        yield model.log_probs(state)[0]


def checked_scores(model: LanguageModel, corpus: Corpus, *, stream: bool = True) -> Floats:
    """`model.score`, with a check that the probabilities of a user's class sum to 1.

    A model that breaks that rule can have any perplexity, however low. Every distribution that is
    used is checked. A model with its own `score` computes none, so it is checked where it gave its
    highest score, and at a few places spread through the text.
    """
    if not _needs_check(model):
        return model.score(corpus, stream=stream)
    if type(model).score is LanguageModel.score:
        corpus.require_vocabulary(model.vocabulary)
        texts = [corpus.ids] if stream else corpus
        return np.concatenate([_checked_steps(model, ids) for ids in texts])
    scores = model.score(corpus, stream=stream)
    places = np.linspace(0, len(scores) - 1, _PLACES_TO_CHECK, dtype=int)
    for place in {int(scores.argmax()), *places.tolist()}:
        start = corpus.offsets[corpus.offsets.searchsorted(place, side="right") - 1]
        state = model.read(corpus.ids[start:place])
        _checked_steps(model, corpus.ids[place : place + _TOKENS_AT_EACH_PLACE], state)
    if not scores.max() <= _TOLERANCE:
        raise _not_normalized(model, f"score gives a token the log-probability {scores.max():.3g}")
    return scores


def _checked_steps(model: LanguageModel, ids: Ids, state: State | None = None) -> Floats:
    """log p of each token, or an error unless Σᵥ p(v | history) = 1 at every step."""
    scores = []
    for token, log_probs in zip(ids, distributions(model, ids, state), strict=True):
        check_distributions(model, log_probs[None])
        scores.append(log_probs[token])
    return np.array(scores, np.float64)


def check_distributions(model: LanguageModel, log_probs: Floats) -> None:
    """Refuse rows (N, V) of a user's model unless the probabilities in each sum to 1."""
    with np.errstate(over="ignore"):
        totals = np.exp(log_probs).sum(axis=1, dtype=np.float64) if _needs_check(model) else []
    for total in totals:
        if not abs(total - 1) <= _TOLERANCE:
            problem = f"log_probs gives a row whose exponentials sum to {total:.4g}"
            raise _not_normalized(model, problem)


def _needs_check(model: LanguageModel) -> bool:
    return model.normalized and not type(model).__module__.startswith("scratchlm.")


def _not_normalized(model: LanguageModel, problem: str) -> InputError:
    return InputError(
        f"the probabilities of {type(model).__name__} do not sum to 1 ({problem}): return natural "
        "logarithms, after a log-softmax, or set normalized = False if they are only scores"
    )
