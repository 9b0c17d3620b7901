"""A GPT in one file, with NumPy only: python gpt.py TEXT [STEPS]

It reads a text as characters, checks its own backward pass against finite differences, trains
with AdamW, and writes a sample. The model is that of `scratchlm train transformer --style gpt2`,
with the same names for its weights, and a test holds the two to the same loss and gradients.

Each layer is a pair of functions. The forward one returns its output and a cache. The backward
one takes dy = ∂loss/∂y and that cache, puts its weights' gradients in `grads`, and returns dx.
`w` and `grads` are dictionaries of arrays. B is the batch, T the positions, and D the width.
"""

import math
import sys
from pathlib import Path

import numpy as np

LAYERS, WIDTH, HEADS, CONTEXT = 2, 64, 4, 64
BATCH, LEARNING_RATE, WEIGHT_DECAY = 12, 5e-3, 0.1


def linear(w, name, x):
    """y = x Wᵀ + b."""
    return x @ w[name + ".weight"].T + w[name + ".bias"], x


def linear_backward(w, name, dy, x, grads):
    grads[name + ".weight"] = rows(dy).T @ rows(x)
    grads[name + ".bias"] = rows(dy).sum(axis=0)
    return dy @ w[name + ".weight"]


def layer_norm(w, name, x):
    """y = g ⊙ (x − μ) / σ + b, where μ and σ are each vector's mean and standard deviation."""
    deviation = np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)
    normalized = (x - mean(x)) / deviation
    return w[name + ".weight"] * normalized + w[name + ".bias"], (normalized, deviation)


def layer_norm_backward(w, name, dy, cache, grads):
    normalized, deviation = cache
    grads[name + ".weight"] = rows(dy * normalized).sum(axis=0)
    grads[name + ".bias"] = rows(dy).sum(axis=0)
    d = dy * w[name + ".weight"]
    return (d - mean(d) - normalized * mean(d * normalized)) / deviation


def gelu(x):
    """y = x ⊙ (1 + t) / 2, where t = tanh(√(2 / π) (x + 0.044715 x³)): a smooth max(x, 0)."""
    t = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    return x * (1 + t) / 2, (x, t)


def gelu_backward(dy, cache):
    x, t = cache
    dt_dx = (1 - t * t) * math.sqrt(2 / math.pi) * (1 + 3 * 0.044715 * x * x)
    return dy * (1 + t + x * dt_dx) / 2


def attention(qkv):
    """Each head computes softmax(Q Kᵀ / √d) V, and no position may see a later one."""
    q, k, v = map(split_heads, np.split(qkv, 3, axis=-1))
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])
    weights = softmax(np.where(np.tri(q.shape[2], dtype=bool), scores, -np.inf))
    return join_heads(weights @ v), (q, k, v, weights)


def attention_backward(dy, cache):
    q, k, v, weights = cache
    d_context = split_heads(dy)
    dv = weights.swapaxes(-1, -2) @ d_context
    d_weights = d_context @ v.swapaxes(-1, -2)
    d_scores = weights * (d_weights - (weights * d_weights).sum(axis=-1, keepdims=True))
    d_scores /= math.sqrt(q.shape[-1])
    dq, dk = d_scores @ k, d_scores.swapaxes(-1, -2) @ q
    return np.concatenate([join_heads(dq), join_heads(dk), join_heads(dv)], axis=-1)


def block(w, name, x):
    """h = x + attention(norm(x)), and y = h + feed_forward(norm(h))."""
    a, norm1 = layer_norm(w, name + ".attention_norm", x)
    a, qkv = linear(w, name + ".attention.qkv", a)
    a, heads = attention(a)
    a, output = linear(w, name + ".attention.output", a)
    h = x + a
    f, norm2 = layer_norm(w, name + ".feed_forward_norm", h)
    f, up = linear(w, name + ".feed_forward.up", f)
    f, activation = gelu(f)
    f, down = linear(w, name + ".feed_forward.down", f)
    return h + f, (norm1, qkv, heads, output, norm2, up, activation, down)


def block_backward(w, name, dy, cache, grads):
    norm1, qkv, heads, output, norm2, up, activation, down = cache
    df = linear_backward(w, name + ".feed_forward.down", dy, down, grads)
    df = gelu_backward(df, activation)
    df = linear_backward(w, name + ".feed_forward.up", df, up, grads)
    dh = dy + layer_norm_backward(w, name + ".feed_forward_norm", df, norm2, grads)
    da = linear_backward(w, name + ".attention.output", dh, output, grads)
    da = attention_backward(da, heads)
    da = linear_backward(w, name + ".attention.qkv", da, qkv, grads)
    return dh + layer_norm_backward(w, name + ".attention_norm", da, norm1, grads)


def gpt(w, ids):
    """ids (B, T) -> the next token's probabilities (B, T, V). The output weights are tied."""
    x, blocks = w["embedding.weight"][ids] + w["positions.weight"][: ids.shape[1]], {}
    for name in [f"blocks.{n}" for n in range(LAYERS)]:
        x, blocks[name] = block(w, name, x)
    features, norm = layer_norm(w, "norm", x)
    return softmax(features @ w["embedding.weight"].T), (blocks, norm, features)


def loss_and_gradients(w, ids, targets):
    """The mean of −log p(target), and its gradient for every weight."""
    p, (blocks, norm, features) = gpt(w, ids)
    is_target = targets[..., None] == np.arange(p.shape[-1])
    d_logits = (p - is_target) / targets.size
    grads = {"embedding.weight": rows(d_logits).T @ rows(features)}
    dx = layer_norm_backward(w, "norm", d_logits @ w["embedding.weight"], norm, grads)
    for name in reversed(blocks):
        dx = block_backward(w, name, dx, blocks[name], grads)
    np.add.at(grads["embedding.weight"], ids, dx)  # They were used twice, so the gradients add.
    grads["positions.weight"] = np.zeros_like(w["positions.weight"])
    grads["positions.weight"][: ids.shape[1]] = dx.sum(axis=0)
    return -np.log(p[is_target]).mean(), grads


def rows(x):
    return x.reshape(-1, x.shape[-1])


def mean(x):
    return x.mean(axis=-1, keepdims=True)


def softmax(x):
    exps = np.exp(x - x.max(axis=-1, keepdims=True))
    return exps / exps.sum(axis=-1, keepdims=True)


def split_heads(x):
    """(B, T, D) -> (B, heads, T, D / heads)."""
    return x.reshape(*x.shape[:2], HEADS, -1).swapaxes(1, 2)


def join_heads(x):
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


def initial_weights(vocabulary_size, rng):
    """Small random matrices, gains of 1 and biases of 0."""
    d = WIDTH
    shapes = {"norm": (d,)}
    for n in range(LAYERS):
        parts = {"attention_norm": (d,), "attention.qkv": (3 * d, d), "attention.output": (d, d)}
        parts |= {"feed_forward_norm": (d,), "feed_forward.up": (4 * d, d)}
        parts |= {"feed_forward.down": (d, 4 * d)}
        shapes |= {f"blocks.{n}.{part}": shape for part, shape in parts.items()}
    w = {name + ".bias": np.zeros(shape[0]) for name, shape in shapes.items()}
    shapes |= {"embedding": (vocabulary_size, d), "positions": (CONTEXT, d)}
    for name, shape in shapes.items():
        w[name + ".weight"] = rng.normal(0, 0.05, shape) if len(shape) == 2 else np.ones(shape)
    return {name: value.astype(np.float32) for name, value in w.items()}


def gradient_error(w, ids, targets, rng, step=1e-6):
    """Move each array in a random direction, and compare the loss's slope with the gradient's."""
    w = {name: value.astype(np.float64) for name, value in w.items()}
    grads, errors = loss_and_gradients(w, ids, targets)[1], []
    for name, value in w.items():
        direction = rng.normal(size=value.shape)
        above = loss_and_gradients(w | {name: value + step * direction}, ids, targets)[0]
        below = loss_and_gradients(w | {name: value - step * direction}, ids, targets)[0]
        errors.append(abs((above - below) / (2 * step) - np.sum(grads[name] * direction)))
    return max(errors)


def random_batch(text, size, rng):
    """Windows of the text, and the same windows one character later."""
    places = rng.integers(len(text) - CONTEXT, size=(size, 1)) + np.arange(CONTEXT)
    return text[places], text[places + 1]


def train(w, text, steps, rng):
    """AdamW, with a learning rate that rises for a tenth of the steps and then falls to 0."""
    m, v = dict.fromkeys(w, 0.0), dict.fromkeys(w, 0.0)
    for t in range(1, steps + 1):
        loss, grads = loss_and_gradients(w, *random_batch(text, BATCH, rng))
        rate = LEARNING_RATE * min(10 * t / steps, (1 - (t - 1) / steps) / 0.9)
        for name, g in grads.items():
            m[name] = 0.9 * m[name] + 0.1 * g
            v[name] = 0.99 * v[name] + 0.01 * g * g
            update = m[name] / (1 - 0.9**t) / (np.sqrt(v[name] / (1 - 0.99**t)) + 1e-8)
            decay = WEIGHT_DECAY if g.ndim == 2 else 0.0  # Gains and biases do not decay.
            w[name] -= rate * (update + decay * w[name])
        if t % 100 == 0:
            print(f"Step {t}: loss {loss:.3f}")


def sample(w, ids, length, rng):
    """Draw one token at a time, each from the last CONTEXT tokens."""
    ids = list(ids)
    for _ in range(length):
        p = gpt(w, np.array([ids[-CONTEXT:]]))[0][0, -1]
        ids.append(rng.choice(len(p), p=p))
    return ids


def main(path, steps=1000):
    rng = np.random.default_rng(0)
    characters = list(Path(path).read_text(encoding="utf-8-sig"))
    if len(characters) <= 10 * CONTEXT:
        sys.exit(f"The text needs more than {10 * CONTEXT} characters.")
    alphabet, text = np.unique(characters, return_inverse=True)
    training, held_out = np.split(text, [len(text) * 9 // 10])
    w = initial_weights(len(alphabet), rng)
    error = gradient_error(w, *random_batch(training, 1, rng), rng)
    print(f"The gradient differs from finite differences by at most {error:.0e}.")
    train(w, training, int(steps), rng)
    loss = loss_and_gradients(w, *random_batch(held_out, 100, rng))[0]
    print(f"Held-out loss: {loss:.3f} nats a character.")
    print("".join(alphabet[sample(w, held_out[:1], 300, rng)]))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__.splitlines()[0])
