"""A whole LSTM language model in one file: forward, backward, gradient check, training, sampling.

    python docs/examples/lstm.py [TEXT_FILE]

The model reads a text one character at a time, and predicts the next:

    character -> embedding -> LSTM -> linear layer -> softmax -> p(next character)

It has the same loss and gradients as a one-layer `scratchlm.LSTMModel`, and needs only NumPy.

Shapes: T time steps, B texts side by side, V characters, E numbers in an embedding, H units.
In equations, ⊙ is elementwise, and side by side is a matrix product. `dx` means ∂loss/∂x.
"""

import sys
from pathlib import Path

import numpy as np

# 1. The model.


def initial_parameters(V, E, H, rng):
    def uniform(*shape):
        return rng.uniform(-1, 1, shape) / np.sqrt(H)

    return {
        "embedding": rng.normal(size=(V, E)),
        "W_x": uniform(4 * H, E),  # The three gates and the candidate are stacked in one matrix.
        "W_h": uniform(4 * H, H),
        "b": np.zeros(4 * H),
        "W_out": uniform(V, H),
        "b_out": np.zeros(V),
    }


def initial_state(params, B):
    H = params["W_h"].shape[1]
    return np.zeros((B, H)), np.zeros((B, H))


def sigmoid(z):
    return (1 + np.tanh(z / 2)) / 2  # This equals 1 / (1 + exp(−z)), and cannot overflow.


def lstm_step(params, x, h, c):
    """A memory c, and three gates that decide what to write, to forget and to show.

        z_i, z_f, z_g, z_o = x W_xᵀ + h W_hᵀ + b, cut in four
        i = σ(z_i)   f = σ(z_f)   g = tanh z_g   o = σ(z_o)
        c′ = f ⊙ c + i ⊙ g
        h′ = o ⊙ tanh c′

    Shapes: x (B, E), h and c (B, H) -> h′, c′, and a cache of what the backward step needs.
    """
    z = x @ params["W_x"].T + h @ params["W_h"].T + params["b"]
    z_i, z_f, z_g, z_o = np.split(z, 4, axis=1)
    i, f, g, o = sigmoid(z_i), sigmoid(z_f), np.tanh(z_g), sigmoid(z_o)
    c_next = f * c + i * g
    h_next = o * np.tanh(c_next)
    return h_next, c_next, (x, h, c, i, f, g, o, c_next)


def lstm_step_backward(params, dh_next, dc_next, cache, grads):
    """The chain rule through `lstm_step`, from its last line to its first. Returns dx, dh, dc.

    Going back, dc is multiplied only by f. While that gate stays open, the gradient cannot vanish.
    """
    x, h, c, i, f, g, o, c_next = cache
    squashed = np.tanh(c_next)
    dc_next = dc_next + dh_next * o * (1 - squashed**2)  # c′ also reaches the loss through h′.
    dz_i = dc_next * g * i * (1 - i)  # The derivative of σ is σ (1 − σ).
    dz_f = dc_next * c * f * (1 - f)
    dz_g = dc_next * i * (1 - g**2)  # The derivative of tanh is 1 − tanh².
    dz_o = dh_next * squashed * o * (1 - o)
    dz = np.concatenate([dz_i, dz_f, dz_g, dz_o], axis=1)
    grads["W_x"] += dz.T @ x  # Every step uses the same weights, so their gradients add up.
    grads["W_h"] += dz.T @ h
    grads["b"] += dz.sum(axis=0)
    return dz @ params["W_x"], dz @ params["W_h"], dc_next * f


def predict(params, h):
    """p = softmax(h W_outᵀ + b_out). Shapes: (B, H) -> (B, V)."""
    logits = h @ params["W_out"].T + params["b_out"]
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))  # The shift prevents overflow.
    return weights / weights.sum(axis=1, keepdims=True)


def forward(params, inputs, targets, state):
    """The cross-entropy loss: the mean of −log p(target). Shapes: inputs and targets (T, B)."""
    (h, c), loss, steps = state, 0.0, []
    for ids, target in zip(inputs, targets, strict=True):
        h, c, cache = lstm_step(params, params["embedding"][ids], h, c)
        p = predict(params, h)
        loss -= np.log(p[np.arange(len(p)), target]).sum() / targets.size
        steps.append((ids, target, h, p, cache))
    return loss, (h, c), steps


def backward(params, steps):
    """Backpropagation through time: the gradient of the loss for every parameter."""
    grads = {name: np.zeros_like(value) for name, value in params.items()}
    dh = dc = 0.0  # Nothing comes after the last step.
    for ids, target, h, p, cache in reversed(steps):
        # The softmax and the logarithm together have a simple gradient: p − one_hot(target).
        d_logits = p.copy()
        d_logits[np.arange(len(p)), target] -= 1
        d_logits /= len(steps) * len(p)
        grads["W_out"] += d_logits.T @ h
        grads["b_out"] += d_logits.sum(axis=0)
        dh = dh + d_logits @ params["W_out"]  # h feeds both the prediction and the next step.
        dx, dh, dc = lstm_step_backward(params, dh, dc, cache, grads)
        np.add.at(grads["embedding"], ids, dx)  # Unlike +=, this counts a repeated id each time.
    return grads


# 2. The gradient check. A wrong backward pass often still learns, only worse, so test it first.


def gradient_error(rng, epsilon=1e-5):
    """In a tiny model, the largest gap between dw and (loss(w + ε) − loss(w − ε)) / 2ε."""
    params = initial_parameters(V=5, E=3, H=4, rng=rng)
    inputs, targets = rng.integers(5, size=(2, 6, 2))
    batch = inputs, targets, initial_state(params, B=2)
    grads, worst = backward(params, forward(params, *batch)[2]), 0.0
    for name, weights in params.items():
        for index, w in np.ndenumerate(weights.copy()):
            weights[index] = w + epsilon
            above = forward(params, *batch)[0]
            weights[index] = w - epsilon
            below = forward(params, *batch)[0]
            weights[index] = w
            worst = max(worst, abs((above - below) / (2 * epsilon) - grads[name][index]))
    return worst


# 3. Training.


def batches(ids, B, T):
    """Cut a text into B long columns, and yield (inputs, targets) for T rows at a time."""
    columns = ids[: len(ids) // B * B].reshape(B, -1).T
    for t in range(0, len(columns) - 1, T):
        rows = columns[t : t + T + 1]
        yield rows[:-1], rows[1:]  # Each target is the character after its input.


def train(params, ids, steps, B=16, T=32, learning_rate=0.01):
    """Adam: follow the gradient's running mean m, scaled by its root mean square √v."""
    m, v = dict.fromkeys(params, 0.0), dict.fromkeys(params, 0.0)
    step = 0
    while step < steps:  # Each round is an epoch.
        state = initial_state(params, B)
        for inputs, targets in list(batches(ids, B, T))[: steps - step]:
            # The state goes on to the next batch, but the gradient stops: it is truncated at T.
            loss, state, cache = forward(params, inputs, targets, state)
            step += 1
            for name, grad in backward(params, cache).items():
                m[name] = 0.9 * m[name] + 0.1 * grad
                v[name] = 0.999 * v[name] + 0.001 * grad**2
                mean, square = m[name] / (1 - 0.9**step), v[name] / (1 - 0.999**step)
                params[name] -= learning_rate * mean / (np.sqrt(square) + 1e-8)
            if step % 100 == 0:
                print(f"step {step}: training loss {loss:.3f}")


# 4. Using the model.


def sample(params, first_id, length, rng):
    """Write by drawing each character from the prediction, and reading it as the next input."""
    (h, c), ids = initial_state(params, B=1), [first_id]
    for _ in range(length):
        h, c, _ = lstm_step(params, params["embedding"][ids[-1:]], h, c)
        p = predict(params, h)[0]
        ids.append(rng.choice(len(p), p=p))
    return ids


def main(text, steps=1000):
    if len(text) < 100:
        sys.exit("This text is too short to learn from.")
    rng = np.random.default_rng(0)
    error = gradient_error(rng)
    print(f"gradient check: the largest error is {error:.1e}")
    assert error < 1e-8

    characters, ids = np.unique(list(text), return_inverse=True)
    training, held_out = np.split(ids, [len(ids) - min(len(ids) // 10, 5000)])
    params = initial_parameters(V=len(characters), E=32, H=128, rng=rng)
    train(params, training, steps)

    loss, _, _ = forward(params, held_out[:-1, None], held_out[1:, None], initial_state(params, 1))
    print(f"held-out perplexity {np.exp(loss):.2f}, among {len(characters)} characters")
    print("".join(characters[sample(params, ids[0], 400, rng)]))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        main(Path(sys.argv[1]).read_text(encoding="utf-8-sig"))
    else:  # Python's own manual is always at hand.
        from pydoc_data.topics import topics

        main("\n".join(topics.values()))
