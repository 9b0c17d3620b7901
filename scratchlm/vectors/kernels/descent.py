"""The fused twin of `SkipGram` and `CBOW`: forward, backward and update, a window at a time."""

import math

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.jit import kernel
from scratchlm.fused.kernels.scalar import ONE, sigmoid
from scratchlm.vectors.kernels.rows import Rows, dot, load, plus_scaled, prefetch, store, zeros
from scratchlm.vectors.windows import Windows

_BLOCK = 8
"""How many sigmoids one vector instruction computes."""


@kernel
def descend(
    v: Rows, u: Rows, windows: Windows, rates: Floats, cbow: bool, h: Rows
) -> tuple[float, int]:
    """Take one step of SGD for each window in turn. Return (summed loss, words predicted).

    CBOW predicts the window's centre once, from the mean of the M words around it. Skip-gram
    predicts it M times, once from each of them, for the centre is in the context of each. Those M
    pairs share their negatives (Ji, Satish, Li and Dubey, 2016), so that M (1 + K) products touch
    only M + 1 + K rows.

    As in word2vec, CBOW moves each v by the whole of dh, which is M times its gradient. A word
    would otherwise learn M times more slowly than it does under skip-gram.

    Shapes: v, u (V, D); rates (windows,); h (at least M, D), as scratch space. The three
    matrices come from `zero_rows`.
    """
    words, starts, stops, negatives = windows
    context = np.empty(len(h), np.int32)
    candidates = np.empty(1 + negatives.shape[1], np.int32)
    scores = np.zeros(len(h) * len(candidates) + _BLOCK, np.float32)
    p_right, steps = np.empty_like(scores), np.empty_like(scores)
    # The loss is −log Π σ(±score). Multiplying first saves nearly all of the logarithms.
    loss, likelihood, predictions = 0.0, 1.0, 0
    for t in range(len(words)):
        # The next window's rows come from memory while this one is worked on.
        ahead = min(t + 1, len(words) - 1)
        prefetch(v, words[min(stops[ahead], len(words) - 1)])
        prefetch(u, words[ahead])
        for k in range(negatives.shape[1]):
            prefetch(u, negatives[ahead, k])

        around = stops[t] - starts[t] - 1
        if not around:
            continue
        for m in range(around):
            place = starts[t] + m
            context[m] = words[place + (place >= t)]  # Step over the centre.
        candidates[0], count = words[t], 1
        for k in range(negatives.shape[1]):
            if negatives[t, k] != words[t]:
                candidates[count] = negatives[t, k]
                count += 1

        # Forward: h, and its score with each candidate.
        inputs, rate = 1 if cbow else around, rates[t]
        if cbow:
            mean, share = zeros(v), ONE / np.float32(around)
            for m in range(around):
                mean = plus_scaled(mean, share, load(v, context[m]))
            store(h, 0, mean)
        else:
            for m in range(around):
                store(h, m, load(v, context[m]))
        for k in range(count):
            row = load(u, candidates[k])
            for i in range(inputs):
                scores[k * inputs + i] = dot(row, load(h, i))

        # Running on into the spare entries lets the whole loop use vector instructions.
        for j in range(-(-count * inputs // _BLOCK) * _BLOCK):
            sign = ONE if j < inputs else -ONE
            p_right[j] = sigmoid(sign * scores[j])
            steps[j] = rate * sign * (ONE - p_right[j])  # −rate d_score.
        for j in range(count * inputs):
            likelihood *= p_right[j]
            if likelihood < 1e-200:
                loss, likelihood = loss - math.log(likelihood), 1.0
        predictions += inputs
        if not rate:
            continue

        # Backward. v moves first, since its step needs u as it was.
        for i in range(inputs):
            dh = zeros(v)
            for k in range(count):
                dh = plus_scaled(dh, steps[k * inputs + i], load(u, candidates[k]))
            for m in range(i, around if cbow else i + 1):
                store(v, context[m], plus_scaled(load(v, context[m]), ONE, dh))
        for k in range(count):
            row = load(u, candidates[k])
            for i in range(inputs):
                row = plus_scaled(row, steps[k * inputs + i], load(h, i))
            store(u, candidates[k], row)
    return loss - math.log(likelihood), predictions
