"""Checking that the probabilities of a user's model sum to 1.

A model that breaks this rule can have any perplexity, however low.
"""

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, State
from scratchlm.errors import InputError
from scratchlm.inference.protocol import LanguageModel
from scratchlm.text.corpus import Corpus

_TOLERANCE = 0.01
_PLACES = 8
_TOKENS_AT_EACH_PLACE = 16


def checked_scores(model: LanguageModel, corpus: Corpus, *, stream: bool = True) -> Floats:
    """`model.score`, with a check of any class that this package's own tests do not cover.

    Every distribution that is used is checked. A model with its own `score` computes none, so it
    is checked where it gave its highest score, and at a few places spread through the text.
    """
    if not model.normalized or type(model).__module__.startswith("scratchlm."):
        return model.score(corpus, stream=stream)
    checked = _Checked(model)
    if type(model).score is LanguageModel.score:
        return checked.score(corpus, stream=stream)
    scores = model.score(corpus, stream=stream)
    places = np.linspace(0, len(scores) - 1, _PLACES, dtype=int)
    for place in {int(scores.argmax()), *places.tolist()}:
        start = corpus.offsets[corpus.offsets.searchsorted(place, side="right") - 1]
        state = model.read(corpus.ids[start:place])
        for token in corpus.ids[place : place + _TOKENS_AT_EACH_PLACE]:
            checked.log_probs(state)
            state = model.advance(state, [token])
    if not scores.max() <= _TOLERANCE:
        raise _error(model, f"score gives a token the log-probability {scores.max():.3g}")
    return scores


class _Checked(LanguageModel):
    """The same model, whose `log_probs` raises an error unless Σᵥ p(v | history) = 1."""

    def __init__(self, model: LanguageModel) -> None:
        self.model, self.vocabulary = model, model.vocabulary

    def start(self, batch: int = 1) -> State:
        return self.model.start(batch)

    def advance(self, state: State, ids: ArrayLike) -> State:
        return self.model.advance(state, ids)

    def log_probs(self, state: State) -> Floats:
        log_probs = self.model.log_probs(state)
        with np.errstate(over="ignore"):
            total = np.exp(log_probs[0]).sum(dtype=np.float64)
        if not abs(total - 1) <= _TOLERANCE:
            raise _error(self.model, f"log_probs gives a row whose exponentials sum to {total:.4g}")
        return log_probs


def _error(model: LanguageModel, problem: str) -> InputError:
    return InputError(
        f"the probabilities of {type(model).__name__} do not sum to 1 ({problem}): return natural "
        "logarithms, after a log-softmax, or set normalized = False if they are only scores"
    )
