"""The key to `training`. Its docstrings are the handout, and tests hold it to the library."""

import numpy as np
from numpy import ndarray as Array

Arrays = tuple[Array, ...]

START, END = 1, 2


def rnn_forward(xs: Array, h0: Array, W_ih: Array, W_hh: Array, b: Array) -> tuple[Array, Arrays]:
    """hs[t] = tanh(xs[t] W_ihᵀ + hs[t − 1] W_hhᵀ + b), where h0 stands before hs[0].

    Shapes: xs (T, B, in), h0 (B, H), W_ih (H, in), W_hh (H, H), b (H,) -> hs (T, B, H).
    """
    hs = [h0]
    for x in xs:
        hs.append(np.tanh(x @ W_ih.T + hs[-1] @ W_hh.T + b))
    return np.stack(hs[1:]), (xs, np.stack(hs), W_ih, W_hh)


def rnn_backward(dhs: Array, cache: Arrays) -> Arrays:
    """Backpropagation through time. dhs[t] is what the loss sends straight to hs[t].

    Shapes: dhs (T, B, H) -> each gradient has the shape of its input.
    """
    xs, hs, W_ih, W_hh = cache
    dxs, dW_ih, dW_hh = np.zeros_like(xs), np.zeros_like(W_ih), np.zeros_like(W_hh)
    dh, db = np.zeros_like(hs[0]), np.zeros(len(W_hh))
    for t in reversed(range(len(xs))):
        dz = (dh + dhs[t]) * (1 - hs[t + 1] ** 2)
        dxs[t] = dz @ W_ih
        dW_ih += dz.T @ xs[t]
        dW_hh += dz.T @ hs[t]
        db += dz.sum(axis=0)
        dh = dz @ W_hh
    return dxs, dh, dW_ih, dW_hh, db


def clip_gradients(grads: list[Array], max_norm: float) -> tuple[list[Array], float]:
    """norm = √(the sum of the squares of every entry of every gradient)

    If norm > max_norm, multiply every gradient by max_norm / norm. Otherwise leave them alone.
    grads is a list of arrays of any shapes. Return a new list, and the norm before clipping.
    """
    norm = np.sqrt(sum((g**2).sum() for g in grads))
    scale = max_norm / norm if norm > max_norm else 1
    return [g * scale for g in grads], norm


def sgd_step(
    params: list[Array], grads: list[Array], lr: float, weight_decay: float
) -> list[Array]:
    """w_new = w − lr (g + weight_decay w), for each parameter w and its gradient g.

    params and grads are lists of arrays of matching shapes. Return a list of new arrays.
    """
    return [w - lr * (g + weight_decay * w) for w, g in zip(params, grads, strict=True)]


def log_softmax(x: Array) -> Array:
    return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)


def sample_with_temperature(logits: Array, temperature: float, u: float) -> tuple[Array, int]:
    """probs = softmax(logits / temperature). The temperature may be as low as 0.001.

    u is a random number from [0, 1), drawn for you. The token is the first index at which the
    running sum of probs is above u.

    Shapes: logits (V,) -> probs (V,), and the token, an integer.
    """
    probs = np.exp(log_softmax(logits / temperature))
    return probs, int((np.cumsum(probs) > u).argmax())


def decoder_loss(
    targets: Array,
    memory: Array,
    mask: Array,
    h0: Array,
    E: Array,
    W_ih: Array,
    W_hh: Array,
    b: Array,
    W_out: Array,
) -> tuple[Array, float]:
    """A decoder that attends to an encoder's memory, with teacher forcing.

    Start from h = h0. At step t the input is the true previous token, targets[t − 1], or <s>
    (id 1) at the first step:

        h = tanh(E[input] W_ihᵀ + h W_hhᵀ + b)
        context = softmax(h memoryᵀ / √H) memory,   over the positions where the mask is true
        log_probs[t] = log_softmax([h, context] W_outᵀ)

    The loss is the mean of −log_probs[t, n, targets[t, n]] over all T × B tokens.

    Shapes: targets (T, B), memory (B, S, H), mask (B, S), h0 (B, H), E (V, D), W_ih (H, D),
    W_hh (H, H), b (H,), W_out (V, 2H) -> log_probs (T, B, V), and the loss, one number.
    """
    h, previous, steps = h0, np.full(len(h0), START), []
    for target in targets:
        h = np.tanh(E[previous] @ W_ih.T + h @ W_hh.T + b)
        scores = np.einsum("bh,bsh->bs", h, memory) / np.sqrt(h.shape[1])
        weights = np.exp(log_softmax(np.where(mask, scores, -np.inf)))
        context = np.einsum("bs,bsh->bh", weights, memory)
        steps.append(log_softmax(np.hstack([h, context]) @ W_out.T))
        previous = target
    log_probs = np.stack(steps)
    return log_probs, -np.take_along_axis(log_probs, targets[..., None], axis=-1).mean()


def beam_search(log_probs: Array, width: int, max_tokens: int) -> tuple[list[int], float]:
    """Search a bigram model, in which log_probs[v, w] = log p(w | v), from <s> (id 1).

    A hypothesis's score is the sum of its tokens' log-probabilities. At each of max_tokens steps,
    extend every live hypothesis by every token whose log-probability is not −∞, and keep the best
    width − (the number finished so far). A kept one that ends in </s> (id 2) is finished.

    Return the best finished hypothesis, or the best live one if none has finished.
    Its tokens are a list of ids, without <s>, and with </s> if it has finished.

    Shapes: log_probs (V, V).
    """
    live: list[tuple[float, list[int]]] = [(0.0, [START])]
    finished: list[tuple[float, list[int]]] = []
    for _ in range(max_tokens):
        grown = [
            (score + log_prob, [*ids, token])
            for score, ids in live
            for token, log_prob in enumerate(log_probs[ids[-1]])
            if log_prob > -np.inf
        ]
        kept = sorted(grown, reverse=True)[: width - len(finished)]
        finished += [(score, ids) for score, ids in kept if ids[-1] == END]
        live = [(score, ids) for score, ids in kept if ids[-1] != END]
    score, ids = max(finished or live)
    return ids[1:], score


def dropout_forward(x: Array, p: float, rng: np.random.Generator) -> tuple[Array, tuple]:
    """Dropout, as it is in training: each entry is dropped with probability p, where 0 ≤ p < 1.

    Call rng.random(x.shape) once, and keep the entries whose random number is at least p.

        y = x / (1 − p) where the entry is kept, and 0 elsewhere

    Shapes: x (N, D) or (B, T, D) -> y, of the same shape. An entry of x may be 0.
    """
    kept = rng.random(x.shape) >= p
    return x * kept / (1 - p), (kept, p, rng)


def dropout_backward(dy: Array, cache: tuple) -> Array:
    """Shapes: dy and dx have the shape of x."""
    kept, p, _ = cache
    return dy * kept / (1 - p)
