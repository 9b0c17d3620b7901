"""A one-block GPT, with the student's BPE, layers, Adam and key-value cache."""

import re
from collections import Counter
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
from numpy import ndarray as Array

from .common import Results, batch, cross_entropy, draw, train

MERGES, BATCH, LENGTH, WIDTH, HEADS = 120, 8, 32, 48, 3

Attend = Callable[[Array, Array, Array], tuple[Array, object]]


class GPT:
    """x = E[ids];  x += attention(norm(x));  x += feed_forward(norm(x));  logits = norm(x) Eᵀ"""

    def __init__(self, yours: SimpleNamespace, tokens: int, rng: np.random.Generator) -> None:
        self.yours, D = yours, WIDTH
        shapes = {
            "E": (tokens, D),
            "qkv": (3 * D, D),
            "mix": (D, D),
            "up": (2 * D, D),
            "down": (D, 2 * D),
        }
        self.w = {name: rng.normal(0, 0.05, shape) for name, shape in shapes.items()}
        for norm in "123":
            self.w |= {f"gamma{norm}": np.ones(D), f"beta{norm}": np.zeros(D)}

    def forward(self, ids: Array, attend: Attend) -> tuple[Array, SimpleNamespace]:
        w, c = self.w, SimpleNamespace(ids=ids)
        x = w["E"][ids]
        c.h1, c.norm1 = self.yours.layer_norm_forward(x, w["gamma1"], w["beta1"])
        c.context, c.attention = attend(*np.split(c.h1 @ w["qkv"].T, 3, axis=-1))
        x = x + c.context @ w["mix"].T
        c.h2, c.norm2 = self.yours.layer_norm_forward(x, w["gamma2"], w["beta2"])
        c.hidden, c.gelu = self.yours.gelu_forward(c.h2 @ w["up"].T)
        x = x + c.hidden @ w["down"].T
        c.h3, c.norm3 = self.yours.layer_norm_forward(x, w["gamma3"], w["beta3"])
        return c.h3 @ w["E"].T, c

    def backward(self, d_logits: Array, c: SimpleNamespace) -> dict[str, Array]:
        grads: dict[str, Array] = {}

        def linear(dy: Array, x: Array, name: str) -> Array:
            grads[name] = np.tensordot(dy, x, axes=([0, 1], [0, 1]))
            return dy @ self.w[name]

        def norm(dy: Array, cache: object, n: int) -> Array:
            dx, grads[f"gamma{n}"], grads[f"beta{n}"] = self.yours.layer_norm_backward(dy, cache)
            return dx

        dx = norm(linear(d_logits, c.h3, "E"), c.norm3, 3)
        d_hidden = self.yours.gelu_backward(linear(dx, c.hidden, "down"), c.gelu)
        dx = dx + norm(linear(d_hidden, c.h2, "up"), c.norm2, 2)
        attention, *turns = c.attention
        *turned, dv = self.yours.causal_attention_backward(linear(dx, c.context, "mix"), attention)
        dq, dk = (
            _join(self.yours.rotary_backward(_split(d), t))
            for d, t in zip(turned, turns, strict=True)
        )
        dx = dx + norm(linear(np.concatenate([dq, dk, dv], axis=-1), c.h1, "qkv"), c.norm1, 1)
        np.add.at(grads["E"], c.ids, dx)
        return grads

    def attend(self, q: Array, k: Array, v: Array) -> tuple[Array, object]:
        """Attention over whole sequences, for training."""
        (q, q_turn), (k, k_turn) = (self.yours.rotary_forward(_split(x), 0) for x in (q, k))
        y, cache = self.yours.causal_attention_forward(_join(q), _join(k), v, HEADS)
        return y, (cache, q_turn, k_turn)

    def sample(self, first: int, rng: np.random.Generator) -> list[int]:
        """Write one token at a time. Each step reads only the newest, and the cache."""
        ids, past = [first], [*np.zeros((2, 1, HEADS, 0, WIDTH // HEADS))]

        def attend(q: Array, k: Array, v: Array) -> tuple[Array, object]:
            y, past[0], past[1] = self.yours.decode_step(q, k, v, *past)
            return y, None

        for _ in range(LENGTH):
            logits = self.forward(np.array(ids[-1:]), attend)[0][0]
            ids.append(draw(np.exp((logits - logits.max()) / 0.6), rng))
        return ids[1:]


def main(yours: SimpleNamespace, text: str, steps: int, rng: np.random.Generator) -> Results:
    words = re.findall(r" ?\w+|.", text, re.DOTALL)
    counts = Counter(words)
    merges = [tuple(pair) for pair in yours.learn_merges(dict(counts.most_common(500)), MERGES)]
    spellings = [bytes([byte]) for byte in range(256)]
    for first, second in merges:
        spellings.append(spellings[first] + spellings[second])
    cut = {word: yours.apply_merges(word, merges) for word in counts}
    used, ids = np.unique([token for word in words for token in cut[word]], return_inverse=True)
    shown = (spellings[token].decode(errors="replace") for token in used[ids[:16]])
    yield {"merges": len(merges), "tokens": "|".join(shown)}

    model = GPT(yours, len(used), rng)
    averages = {name: [np.zeros_like(w), np.zeros_like(w)] for name, w in model.w.items()}

    def step(t: int) -> float:
        inputs, targets = batch(ids, BATCH, LENGTH, rng)
        logits, cache = model.forward(inputs, model.attend)
        loss, d_logits = cross_entropy(logits, targets)
        lr = 0.02 * min(t / 20, 1.05 - t / steps)
        for name, g in model.backward(d_logits, cache).items():
            stepped = yours.adam_step(model.w[name], g, *averages[name], t, lr, 0.01)
            model.w[name], *averages[name] = map(np.asarray, stepped)
        return loss

    yield from train(step, steps)
    for _ in range(3):
        tokens = used[model.sample(int(ids[-1]), rng)]
        yield {"sample": b"".join(spellings[token] for token in tokens).decode(errors="replace")}


def _split(x: Array) -> Array:
    return np.reshape(x, (BATCH, LENGTH, HEADS, -1)).swapaxes(1, 2)


def _join(x: Array) -> Array:
    return np.swapaxes(x, 1, 2).reshape(BATCH, LENGTH, WIDTH)
