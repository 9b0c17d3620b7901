"""The inputs of `training`: from backpropagation through time to beam search."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.course.assignments.drawing import (
    EXTREME,
    Rng,
    cell_weights,
    dimensions,
    normal,
    padding_mask,
)
from scratchlm.course.assignments.exercise import Outputs
from scratchlm.course.assignments.known_mistakes import exercise
from scratchlm.course.assignments.solutions import training as key
from scratchlm.course.assignments.solutions.training import END, START

_UNK = 0


def _rnn(rng: Rng, size: int) -> Outputs:
    batch, steps, inputs, hidden = dimensions(rng, size, 4)
    xs, h0 = normal(rng, steps, batch, inputs), normal(rng, batch, hidden, scale=0.5)
    return xs, h0, *cell_weights(rng, inputs, hidden)


def _arrays(rng: Rng, size: int) -> list[Floats]:
    return [normal(rng, *shape) for shape in [(2,), (2, 3), (4,), (3, 2, 2)][: (size + 2) // 2]]


def _clipping(rng: Rng, size: int) -> Outputs:
    grads = _arrays(rng, size)
    _, norm = key.clip_gradients(grads, np.inf)
    return grads, float(np.ceil(norm * (2 if size % 3 == 0 else 0.4) * 100) / 100)


def _sgd(rng: Rng, size: int) -> Outputs:
    lr = float(rng.choice([0.1, 0.25, 0.5]))
    return _arrays(rng, size), _arrays(rng, size), lr, 0.0 if size == 1 else 0.1


def _sampling(rng: Rng, size: int) -> Outputs:
    logits = normal(rng, min(size, 4) + 1)
    temperature = float(rng.choice([0.5, 0.8, 1.5, 2.0]))
    if size >= EXTREME:
        logits, temperature = logits + 5, 0.001
    # Each token gets its turn, and u lies well inside its interval, safe from any rounding.
    if size == EXTREME + 1:  # The first token's probability is exactly 0, and so is u.
        logits[0] = round(logits.min() - 2, 2)
        return logits, temperature, 0.0
    probs, _ = key.sample_with_temperature(logits, temperature, 0)
    token = rng.choice(np.flatnonzero(probs > 0.001))
    return logits, temperature, round(float(probs[:token].sum() + probs[token] * 0.37), 5)


def _decoder(rng: Rng, size: int) -> Outputs:
    batch, steps, source, width, hidden = dimensions(rng, size, 5)
    words = max(batch, steps, source, width, hidden) + 2
    return (
        rng.integers(END, words, size=(steps, batch)),
        normal(rng, batch, source, hidden),
        padding_mask(rng, batch, source),
        normal(rng, batch, hidden, scale=0.5),
        normal(rng, words, width),
        *cell_weights(rng, width, hidden),
        normal(rng, words, 2 * hidden),
    )


def _beam(rng: Rng, size: int) -> Outputs:
    """From size 3, draw until the search finishes, and with a better answer than a greedy one."""
    if size == 6:
        return _narrowing_table(rng), 2, 4
    words, width, max_tokens = 5 + size // 4, min(size, 3), min(1 + size, 5)
    while True:
        logits = rng.normal(0, 1.5, (words, words))
        logits[:, [_UNK, START]] = logits[START, END] = -np.inf
        table = key.log_softmax(logits)
        if size == 7:  # The beam is wider than the choice of tokens, and nothing can finish.
            return table, words, 1
        found, greedy = (key.beam_search(table, beam, max_tokens)[0] for beam in (width, 1))
        # Two orders of the same bigrams would tie, and rounding would pick between them.
        is_clear = size == 1 or len(set(found)) == len(found)
        if is_clear and (size < 3 or (found != greedy and found[-1] == END)):
            return table, width, max_tokens


def _narrowing_table(rng: Rng) -> Floats:
    """`a </s>` wins in a beam of 2. One that did not narrow would find the better `a c d </s>`."""
    a, b, c, d = rng.permutation(4) + END + 1
    weights = rng.uniform(0.01, 0.02, (END + 5, END + 5))
    weights[[START, a, a, c, c, d], [a, c, END, b, d, END]] = [1, 0.7, 0.2, 0.52, 0.44, 1]
    logits = np.log(weights)
    logits[:, [_UNK, START]] = logits[START, END] = -np.inf
    return key.log_softmax(logits)


EXERCISES = [
    exercise(key.rnn_forward, _rnn, "hs", "dxs, dh0, dW_ih, dW_hh, db"),
    exercise(key.clip_gradients, _clipping, "clipped, norm"),
    exercise(key.sgd_step, _sgd, "new_params"),
    exercise(key.sample_with_temperature, _sampling, "probs, token"),
    exercise(key.decoder_loss, _decoder, "log_probs, loss"),
    exercise(key.beam_search, _beam, "tokens, score"),
]
