"""The inputs of `training`: from backpropagation through time to beam search."""

from itertools import pairwise

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.course.assignments.drawing import (
    EXTREME,
    LONG,
    THIN,
    Rng,
    activations,
    cell_weights,
    dimensions,
    normal,
    padding_mask,
    weight_decay,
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
    shapes = [(2,), (2, 3), (4,), (3, 2, 2), (1, 1), (20,), (2, 1, 2, 2), *[(2,)] * 5]
    return [normal(rng, *shape) for shape in shapes[: 12 if size == 12 else (size + 2) // 2]]


def _clipping(rng: Rng, size: int) -> Outputs:
    grads = _arrays(rng, size)
    if size == 9:  # The norm is 0, so dividing by it gives NaN.
        return [0 * abs(g) for g in grads], 1.0
    if size == 10:  # The norm is below 1, and is clipped all the same.
        grads = [(g / 20).round(4) for g in grads]
    _, norm = key.clip_gradients(grads, np.inf)
    share = {3: 2, 6: 2, 11: 0.97, 12: 1.03}.get(size, 0.4)
    return grads, float(np.ceil(norm * share * 100) / 100)


def _sgd(rng: Rng, size: int) -> Outputs:
    lr = float(rng.choice([0.1, 0.25, 0.5]))
    return _arrays(rng, size), _arrays(rng, size), lr, weight_decay(rng, size)


def _sampling(rng: Rng, size: int) -> Outputs:
    logits = normal(rng, {9: 1, 11: 60, 12: 60}.get(size, min(size, 4) + 1))
    temperature = float(rng.choice([0.5, 0.8, 1.5, 2.0]))
    if size in EXTREME:
        logits, temperature = logits + 5, 0.001
    if size == 8:  # The first token's probability is exactly 0, and so is u.
        logits[rng.integers(1, len(logits))] = round(logits.max() + 2, 2)
        return logits, temperature, 0.0
    if size in LONG:  # No token is rare, so that the first and the last can be drawn.
        logits = (logits / 4).round(2)
    # u lies well inside its token's interval, safe from any rounding.
    probs, _ = key.sample_with_temperature(logits, temperature, 0)
    token = {11: 0, 12: len(probs) - 1}.get(size, rng.choice(np.flatnonzero(probs > 0.001)))
    return logits, temperature, round(float(probs[:token].sum() + probs[token] * 0.37), 5)


def _decoder(rng: Rng, size: int) -> Outputs:
    batch, steps, source, width, hidden = dimensions(rng, size, 5)
    words = max(batch, steps, source, width, hidden) + 2
    targets = rng.integers(END, words, size=(steps, batch))
    if size in LONG:  # Id 0 is not padding, and </s> ends nothing.
        targets[0, :2], targets[-1, 0] = (_UNK, END), words - 1
    return (
        targets,
        normal(rng, batch, source, hidden),
        padding_mask(rng, batch, source),
        normal(rng, batch, hidden, scale=0.5),
        normal(rng, words, width),
        *cell_weights(rng, width, hidden),
        normal(rng, words, 2 * hidden),
    )


def _beam(rng: Rng, size: int) -> Outputs:
    """From size 3, draw until the search finishes, and with a better answer than a greedy one."""
    if size in (6, *THIN, *LONG):
        return _designed_search(rng, size)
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


def _designed_search(rng: Rng, size: int) -> Outputs:
    """A model in which one rule of the search decides. ^ is <s>, and $ is </s>."""
    chain = dict.fromkeys(map("".join, pairwise("^abcdefghijk$")), 1.0)
    decoys = {f"^{token}": rng.uniform(1.1, 2) for token in "lmnopqrstuv"}
    fork = {"^a": 1.0, "ac": 4, "a$": 1, "$$": 1, "ce": 1, "eb": 5, "ed": 4, "d$": 1}
    endless = {"^x": 0.01, "^y": 0.02, "xx": 1, "yy": 1}
    designs: dict[int, tuple[dict[str, float], int, int]] = {
        # `a $` wins. A beam that did not narrow would find the better `a c d $`.
        6: ({"^a": 1, "ac": 0.7, "a$": 0.2, "cb": 0.52, "cd": 0.44, "d$": 1}, 2, 4),
        # The empty sentence takes the last place in a wide beam, and alone is finished.
        9: ({"^$": 1} | decoys, 12, 1),
        # If the finished `a $` were extended, it would use up the place of `a c e d`.
        10: (fork | endless, 3, 5),
        # A long sentence is cut short, or starts from the last place in a wide beam.
        11: (chain, 1, 11),
        12: (chain | decoys, 12, 14),
    }
    weights, width, max_tokens = designs[size]
    letters = sorted(set("".join(weights)) - {"^", "$"})
    others = rng.permutation([_UNK, *range(END + 1, END + len(letters))])
    ids = {"^": START, "$": END} | dict(zip(letters, others, strict=True))
    table = rng.uniform(0.001, 0.002, (len(ids), len(ids)))
    table[:, END] /= 1000
    for pair, weight in weights.items():
        table[ids[pair[0]], ids[pair[1]]] = weight
    logits = np.log(table)
    logits[:, START] = -np.inf
    return key.log_softmax(logits), width, max_tokens


def _dropout(rng: Rng, size: int) -> Outputs:
    p = {4: 0.0, 11: 0.9}.get(size, float(rng.choice([0.1, 0.25, 0.4, 0.6])))
    x = activations(rng, size, 3 if size in (3, 5, 9, 12) else 2)
    if size == 6:  # A kept entry cannot be told from a dropped one by its output.
        x[0] = 0
    return x, p, rng


EXERCISES = [
    exercise(key.rnn_forward, _rnn, "hs", "dxs, dh0, dW_ih, dW_hh, db"),
    exercise(key.clip_gradients, _clipping, "clipped, norm"),
    exercise(key.sgd_step, _sgd, "new_params"),
    exercise(key.sample_with_temperature, _sampling, "probs, token"),
    exercise(key.decoder_loss, _decoder, "log_probs, loss"),
    exercise(key.beam_search, _beam, "tokens, score"),
    exercise(key.dropout_forward, _dropout, "y", "dx"),
]
