"""The child process that measures a handed-in model's perplexity.

A model's fast `score` looks up only the probability of each next token, and so believes a table
in which every token has probability 1. Here the whole distribution is summed at every position.
"""

import importlib
import math
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.course.sandbox.inside import wire
from scratchlm.course.sandbox.inside.limits import Channel, Watchdog
from scratchlm.errors import InputError, ScratchlmError
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.loading import load
from scratchlm.text.vocabulary import Vocabulary

_CHUNK, _WARM_UP = 2048, 256
_MOST_ENTRIES = 2_000_000
_SLACK = 0.01
"""An ARPA file rounds its numbers. What is left over is divided out, so it gains nothing."""

_NOT_NORMALIZED = "its probabilities do not sum to 1, so it has no perplexity"


def checked_perplexity(model: LanguageModel, ids: Ids) -> float:
    """exp(−mean log p) of a stream of ids. Raises InputError if a distribution is not one.

    Chunks of the text are read side by side, for speed. Each starts early, unscored, so that
    a recurrent model has its history.
    """
    starts = np.arange(0, max(len(ids) - _WARM_UP, 1), _CHUNK)
    batch = max(_MOST_ENTRIES // len(model.vocabulary), 1)
    total = 0.0
    for first in range(0, len(starts), batch):
        total += _log_prob(model, ids, starts[first : first + batch])
    nats = -total / len(ids)
    if not nats < 700:
        raise InputError("it gives the text no probability: use smoothing, or train it again")
    return math.exp(nats)


def _log_prob(model: LanguageModel, ids: Ids, starts: Ids) -> float:
    state, total = model.start(len(starts)), 0.0
    for step in range(min(_WARM_UP + _CHUNK, len(ids) - starts[0])):
        positions = starts + step
        tokens = ids[np.minimum(positions, len(ids) - 1)]
        scored = (positions < len(ids)) & ((starts == 0) | (step >= _WARM_UP))
        if scored.any():
            log_probs = model.log_probs(state)
            chosen = log_probs[np.arange(len(tokens)), tokens] - _log_sums(log_probs)
            total += float(chosen[scored].sum())
        state = model.advance(state, tokens)
    return total


def _log_sums(log_probs: Floats) -> Floats:
    with np.errstate(all="ignore"):
        sums = np.exp(log_probs).sum(axis=1).astype(np.float64)
    if not np.all(np.abs(sums - 1) <= _SLACK):
        raise InputError(_NOT_NORMALIZED)
    return np.log(sums)


def _score(path: str, vocabulary: dict[str, Any], ids: list[int]) -> float:
    model, required = require_language_model(load(path)), Vocabulary.from_json(vocabulary)
    if not model.normalized:
        raise InputError(f"{_NOT_NORMALIZED}: train with another kind of smoothing")
    own = model.vocabulary
    # An ARPA file names no tokenizer, and none is needed: the text comes already cut.
    if set(own) != set(required):
        raise InputError(
            f"its {len(own):,} words are not the {len(required):,} of the assignment's vocabulary: "
            "train it on the words of the vocabulary file that you were given"
        )
    return checked_perplexity(model, own.encode(required.words)[ids])


def main() -> None:
    """Answer one request."""
    for library in ("numba", "scipy.linalg"):  # Their memory is not the model's.
        importlib.import_module(library)
    channel = Channel()
    requests = iter(channel)
    watchdog = Watchdog(channel, **next(requests))
    channel.open()
    request = next(requests)
    with watchdog.allowing(request.pop("seconds")):
        try:
            reply: dict[str, object] = {"perplexity": _score(**request)}
        except MemoryError:
            channel.stop("memory")
        except ScratchlmError as error:
            reply = {"error": str(error)}
    channel.send(wire.dumps(reply))


if __name__ == "__main__":
    main()
