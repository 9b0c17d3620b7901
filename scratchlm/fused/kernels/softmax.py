"""Softmax, fused with what comes before and after it, so that each row is read from cache."""

import math
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels.scalar import ONE, ZERO, exp, maximum
from scratchlm.fused.kernels.thread_pool import shared


@inline
def _highest(row: Floats) -> Any:
    highest = row[0]
    for j in range(len(row)):
        highest = maximum(highest, row[j])
    return highest


@inline
def exponentiate(row: Floats, scale: Any) -> tuple[Any, Any]:
    """Replace x with exp(scale (x − max x)). Return max x, and the sum of the new row."""
    highest, total = _highest(row), row.dtype.type(0)
    for j in range(len(row)):
        row[j] = exp(scale * (row[j] - highest))
        total += row[j]
    return highest, total


@shared
def softmax_loss(
    logits: Floats,
    bias: Floats,
    targets: Ids,
    log_probs: Floats,
    sums: Floats,
    start: int,
    end: int,
) -> None:
    """The twin of log-softmax and the loss, forward and backward, in place.

    Write log softmax(logits + bias)[target] for each row to log_probs (N,). Replace logits (N, V)
    with the gradient of −Σ log_probs, which is softmax − one_hot(target). Each of P runs of rows
    adds its own to sums (P, V), unless that is (P, 0).
    """
    for part in range(start, end):
        summed = sums[part]
        for i in range(part * len(logits) // len(sums), (part + 1) * len(logits) // len(sums)):
            row, target = logits[i], targets[i]
            for j in range(len(row)):
                row[j] += bias[j]
            target_logit = row[target]
            highest, total = exponentiate(row, ONE)
            log_probs[i] = target_logit - highest - math.log(total)
            row[target] -= total
            share = ONE / total
            for j in range(len(row)):
                row[j] *= share
            for j in range(len(summed)):
                summed[j] += row[j]


@shared
def log_softmax(logits: Floats, bias: Floats, start: int, end: int) -> None:
    """Replace each row of logits (N, V) with log softmax(row + bias)."""
    for i in range(start, end):
        row = logits[i]
        for j in range(len(row)):
            row[j] += bias[j]
        highest, total = _highest(row), row.dtype.type(0)
        for j in range(len(row)):
            total += exp(row[j] - highest)
        log_total = highest + math.log(total)
        for j in range(len(row)):
            row[j] -= log_total


@kernel
def masked_softmax(scores: Floats, visible: Mask) -> None:
    """Replace each row of scores (N, K) with its softmax over what is visible, or with zeros."""
    for i in range(len(scores)):
        row, seen = scores[i], 0
        for j in range(len(row)):
            row[j] = row[j] if visible[i, j] else -np.inf
            seen += visible[i, j]
        share = ONE / exponentiate(row, ONE)[1]
        for j in range(len(row)):
            row[j] = row[j] * share if seen else ZERO


@kernel
def softmax_backward(d_weights: Floats, weights: Floats) -> None:
    """Replace each row of dA with dS = A (dA − Σ A dA). Shapes: both (N, K)."""
    for i in range(len(weights)):
        mean = weights.dtype.type(0)
        for j in range(weights.shape[1]):
            mean += weights[i, j] * d_weights[i, j]
        for j in range(weights.shape[1]):
            d_weights[i, j] = weights[i, j] * (d_weights[i, j] - mean)
