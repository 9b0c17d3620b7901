"""The key to `posttraining`. Its docstrings are the handout, and tests hold it to the library."""

import numpy as np
from numpy import ndarray as Array

Arrays = tuple[Array, ...]


def lora_forward(x: Array, W: Array, A: Array, B: Array, alpha: float) -> tuple[Array, tuple]:
    """Low-rank adaptation (LoRA): a frozen matrix W, and an update of rank r that is trained.

        y = x Wᵀ + (alpha / r) x Aᵀ Bᵀ

    Shapes: x (N, in) or (N, T, in), W (out, in), A (r, in), B (out, r)
    -> y (N, out) or (N, T, out).
    """
    scale = alpha / len(A)
    u = x @ A.T
    return x @ W.T + scale * u @ B.T, (x, u, W, A, B, scale)


def rows(x: Array) -> Array:
    """(N, T, D) -> (N T, D)."""
    return x.reshape(-1, x.shape[-1])


def lora_backward(dy: Array, cache: tuple) -> Arrays:
    """W is frozen, so it needs no gradient of its own. It is still part of the path from x to y.

    Shapes: dy has the shape of y -> each gradient has the shape of its input.
    """
    x, u, W, A, B, scale = cache
    du = scale * dy @ B
    dx = dy @ W + du @ A
    dA = rows(du).T @ rows(x)
    dB = scale * rows(dy).T @ rows(u)
    return dx, dA, dB


def masked_loss_forward(logits: Array, ids: Array, mask: Array) -> tuple[float, Arrays]:
    """The loss of instruction tuning. mask[n, t] is true if the token ids[n, t] is to be learned.

    The logits at position t predict the next token, ids[n, t + 1]. So nothing predicts the first
    token of a row, whatever its mask says, and the last logits predict nothing.

        loss = the mean of −log softmax(logits[n, t])[ids[n, t + 1]],
               over all n and t for which mask[n, t + 1] is true

    The batch has at least one such token, but a row may have none. A logit may be ±1000.

    Shapes: logits (N, T, V), ids and mask (N, T) -> the loss, one number.
    """
    log_probs = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
    targets = np.roll(ids, -1, axis=1)
    learned = np.roll(mask, -1, axis=1)
    learned[:, -1] = False
    weights = learned / learned.sum()
    one_hot = targets[..., None] == np.arange(logits.shape[-1])
    loss = -(weights[..., None] * one_hot * log_probs).sum()
    return loss, (log_probs, one_hot, weights)


def masked_loss_backward(d_loss: float, cache: Arrays) -> Array:
    """Shapes: d_loss is one number -> dlogits (N, T, V)."""
    log_probs, one_hot, weights = cache
    return d_loss * weights[..., None] * (np.exp(log_probs) - one_hot)


def dpo_forward(
    chosen: Array,
    rejected: Array,
    chosen_mask: Array,
    rejected_mask: Array,
    reference_chosen: Array,
    reference_rejected: Array,
    beta: float,
) -> tuple[float, tuple]:
    """Direct preference optimization (DPO), for N pairs of a chosen and a rejected answer.

    chosen and rejected hold the model's log-probability of each token. An answer's own is their sum
    over the positions where its mask is true. The two references are already such sums.

        margin = (log p(chosen) − reference_chosen) − (log p(rejected) − reference_rejected)
        loss = the mean over the pairs of −log σ(beta margin),   where σ(z) = 1 / (1 + exp(−z))

    beta margin may be ±1000.

    Shapes: chosen and its mask (N, T), rejected and its mask (N, S), each reference (N,)
    -> the loss, one number.
    """
    chosen_gain = (chosen * chosen_mask).sum(axis=1) - reference_chosen
    rejected_gain = (rejected * rejected_mask).sum(axis=1) - reference_rejected
    z = beta * (chosen_gain - rejected_gain)
    return np.logaddexp(0, -z).mean(), (z, beta, chosen_mask, rejected_mask)


def dpo_backward(d_loss: float, cache: tuple) -> Arrays:
    """Shapes: d_loss is one number -> dchosen (N, T), drejected (N, S)."""
    z, beta, chosen_mask, rejected_mask = cache
    dz = -d_loss * np.exp(-np.logaddexp(0, z)) / len(z)
    d_margin = beta * dz[:, None]
    return d_margin * chosen_mask, -d_margin * rejected_mask


def group_advantages(rewards: Array) -> Array:
    """How much better each answer is than the other answers to its prompt, as in GRPO.

    Row n holds the rewards of the G answers to prompt n. G is at least 2, and they may be equal.

        advantage = (reward − μ) / (s + 1e-4)

    μ is the mean of the row, and s = √(Σᵢ (rewardᵢ − μ)² / (G − 1)) is its standard deviation.

    Shapes: rewards (N, G) -> advantages (N, G).
    """
    centered = rewards - rewards.mean(axis=1, keepdims=True)
    return centered / (rewards.std(axis=1, ddof=1, keepdims=True) + 1e-4)


def policy_loss_forward(
    log_probs: Array, old_log_probs: Array, advantages: Array, mask: Array
) -> tuple[float, Arrays]:
    """The policy gradient's loss, for N sampled answers. Each has one advantage.

    log_probs holds the model's log-probability of each token, and old_log_probs holds what that was
    when the answer was sampled. Before the first update they are equal, and every ratio is 1.

        ratio = exp(log_probs − old_log_probs)
        loss = the mean of −advantages[n] ratio[n, t], over all n and t where mask[n, t] is true

    Shapes: log_probs, old_log_probs and mask (N, T), advantages (N,) -> the loss, one number.
    """
    ratio = np.exp(log_probs - old_log_probs)
    weights = mask / mask.sum()
    return -(weights * advantages[:, None] * ratio).sum(), (ratio, advantages, weights)


def policy_loss_backward(d_loss: float, cache: Arrays) -> Array:
    """old_log_probs and the advantages are constants.

    Shapes: d_loss is one number -> dlog_probs (N, T).
    """
    ratio, advantages, weights = cache
    return -d_loss * weights * advantages[:, None] * ratio


def quantize_int8(W: Array) -> Arrays:
    """Store each row of W as integers from −127 to 127 and one scale, so that W ≈ scale q.

        scales[i] = maxⱼ |W[i, j]| / 127, or 1 if the row is all zeros
        q[i, j] = the integer nearest to W[i, j] / scales[i]

    No weight is half way between two integers. A row may be very small or very large.

    Shapes: W (out, in) -> q (out, in), scales (out,).
    """
    largest = np.abs(W).max(axis=1)
    scales = np.where(largest == 0, 1, largest / 127)
    return np.rint(W / scales[:, None]).astype(np.int8), scales
