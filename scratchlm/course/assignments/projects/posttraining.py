"""A small model of characters is pretrained and rounded to int8. LoRA then teaches it a task.

The prompt is a letter and a question mark. A right answer is a word of the text that starts with
that letter. Instruction tuning teaches the task, DPO a liking for long words, and GRPO to be right.
"""

from collections import Counter
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
from numpy import ndarray as Array
from numpy.lib.stride_tricks import sliding_window_view

from .common import Results, batch, cross_entropy, number_characters, train

BATCH, GROUP, WINDOW, WIDTH, HIDDEN, RANK = 16, 8, 4, 16, 64, 8
WORDS, LONGEST, BETA = 60, 7, 0.5
PROMPT = 2
LENGTH = PROMPT + LONGEST + 1


class Model:
    """logits = tanh(x W₁ᵀ) W₂ᵀ, where x holds fixed random vectors of the last few characters."""

    def __init__(self, yours: SimpleNamespace, tokens: int, rng: np.random.Generator) -> None:
        self.yours, self.vectors = yours, rng.normal(0, 0.5, (tokens, WIDTH))
        shapes = [(HIDDEN, WINDOW * WIDTH), (tokens, HIDDEN)]
        self.W = [rng.normal(0, 0.1, shape) for shape in shapes]
        self.A = [rng.normal(0, 0.1, (RANK, inputs)) for _, inputs in shapes]
        self.B = [np.zeros((outputs, RANK)) for outputs, _ in shapes]
        self.squares: dict[int, float] = {}

    def descend(self, w: Array, gradient: Array, lr: float) -> None:
        """A step of about lr for each weight: the gradient over its recent root mean square."""
        square = np.mean(np.square(gradient))
        self.squares[id(w)] = max(0.9 * self.squares.get(id(w), 0) + 0.1 * square, square)
        w -= lr * np.asarray(gradient) / (np.sqrt(self.squares[id(w)]) + 1e-8)

    def inputs(self, ids: Array) -> Array:
        padded = np.hstack([np.zeros((len(ids), WINDOW - 1, WIDTH)), self.vectors[ids]])
        return sliding_window_view(padded, WINDOW, axis=1).reshape(*ids.shape, -1)

    def pretrain(self, ids: Array, targets: Array, lr: float) -> float:
        """One step on W itself."""
        x = self.inputs(ids)
        h = np.tanh(x @ self.W[0].T)
        loss, d_logits = cross_entropy(h @ self.W[1].T, targets)
        dz = d_logits @ self.W[1] * (1 - h**2)
        for W, dy, layer_input in zip(self.W, (dz, d_logits), (x, h), strict=True):
            self.descend(W, np.tensordot(dy, layer_input, axes=([0, 1], [0, 1])), lr)
        return loss

    def forward(self, x: Array) -> tuple[Array, tuple]:
        z, first = self.yours.lora_forward(x, self.W[0], self.A[0], self.B[0], RANK)
        h = np.tanh(z)
        logits, second = self.yours.lora_forward(h, self.W[1], self.A[1], self.B[1], RANK)
        return np.asarray(logits), (first, h, second)

    def update(self, d_logits: Array, cache: tuple, lr: float) -> None:
        """One step on A and B. W is frozen."""
        first, h, second = cache
        dh, *top = self.yours.lora_backward(np.asarray(d_logits), second)
        _, *bottom = self.yours.lora_backward(dh * (1 - h**2), first)
        trained = (self.A[0], self.B[0], self.A[1], self.B[1])
        for w, gradient in zip(trained, (*bottom, *top), strict=True):
            self.descend(w, gradient, lr)

    def score(self, ids: Array) -> tuple[Array, Callable[[Array, float], None]]:
        """The log-probabilities of ids[:, 1:], and a function that takes a step on a gradient."""
        logits, cache = self.forward(self.inputs(ids[:, :-1]))
        shifted = logits - logits.max(axis=-1, keepdims=True)
        log_probs = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
        one_hot = ids[:, 1:, None] == np.arange(logits.shape[-1])

        def update(gradient: Array, lr: float) -> None:
            self.update(gradient[..., None] * (one_hot - np.exp(log_probs)), cache, lr)

        return (one_hot * log_probs).sum(axis=-1), update

    def sample(self, ids: Array, rng: np.random.Generator) -> Array:
        while ids.shape[1] < LENGTH:
            logits, _ = self.forward(self.inputs(ids[:, -WINDOW:])[:, -1])
            totals = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
            drawn = (totals > rng.random((len(ids), 1)) * totals[:, -1:]).argmax(axis=1)
            ids = np.column_stack([ids, drawn])
        return ids


class Task:
    """The examples. Each row of `ids` is a prompt, a word, and line ends up to one length."""

    def __init__(self, text: str) -> None:
        self.characters, self.text = number_characters(f"{text}?\n")
        words = [word for word in text.split() if word.isalpha() and len(word) > 2] or text.split()
        self.words = [word for word, _ in Counter(w[:LONGEST] for w in words).most_common(WORDS)]
        lines = (f"{word[0]}?{word}".ljust(LENGTH, "\n") for word in self.words)
        self.ids = np.array([[*map(self.characters.index, line)] for line in lines])
        self.right = set(self.read(self.ids))

    def mask(self, ids: Array) -> Array:
        """True for the answer and for the first line end, which closes it."""
        is_end = ids == self.characters.index("\n")
        return (np.arange(LENGTH) >= PROMPT) & (is_end.cumsum(axis=1) - is_end == 0)

    def read(self, ids: Array) -> list[str]:
        return ["".join(self.characters[i] for i in row).partition("\n")[0] for row in ids]

    def rewards(self, ids: Array) -> Array:
        return np.array([float(line in self.right) for line in self.read(ids)])


def main(yours: SimpleNamespace, text: str, steps: int, rng: np.random.Generator) -> Results:
    task = Task(text)
    model = Model(yours, len(task.characters), rng)

    def examples(count: int) -> Array:
        return rng.integers(len(task.words), size=count)

    def stage(name: str, step: Callable[[int], float], reports: str = "loss") -> Results:
        """Train, and then try 500 prompts."""
        means = [result["loss"] for result in train(step, steps)]
        yield {"stage": name, f"first {reports}": means[0], f"last {reports}": means[-1]}
        ids = model.sample(task.ids[examples(500), :PROMPT], rng)
        lines = task.read(ids)
        length = sum(map(len, lines)) / len(lines) - PROMPT
        right, shown = float(task.rewards(ids).mean()), " | ".join(lines[:5])
        yield {"right": right, "letters": round(length, 1), "answers": shown}

    def pretraining(t: int) -> float:
        return model.pretrain(*batch(task.text, BATCH, LENGTH, rng), 0.02 * (1.1 - t / steps))

    def instruction_tuning(t: int) -> float:
        ids = task.ids[examples(BATCH)]
        logits, cache = model.forward(model.inputs(ids))
        loss, loss_cache = yours.masked_loss_forward(logits, ids, task.mask(ids))
        model.update(yours.masked_loss_backward(1.0, loss_cache), cache, 0.03 * (1.1 - t / steps))
        return loss

    def dpo(t: int) -> float:
        """Of two answers to one prompt, the longer is chosen."""
        letters, pairs = task.ids[:, 0], []
        for i in examples(BATCH // 2):
            j = rng.choice(np.flatnonzero(letters == letters[i]))
            pairs.append((i, j) if len(task.words[i]) >= len(task.words[j]) else (j, i))
        sides = np.transpose(pairs)
        ids = task.ids[sides.ravel()]
        log_probs, update = model.score(ids)
        answers, masks = np.split(log_probs, 2), np.split(task.mask(ids)[:, 1:], 2)
        loss, cache = yours.dpo_forward(*answers, *masks, *reference[sides], BETA)
        update(np.vstack(yours.dpo_backward(1.0, cache)), 0.0003)
        return loss

    def grpo(t: int) -> float:
        ids = model.sample(task.ids[examples(4).repeat(GROUP), :PROMPT], rng)
        rewards = task.rewards(ids)
        advantages = np.ravel(yours.group_advantages(rewards.reshape(-1, GROUP)))
        (log_probs, update), mask = model.score(ids), task.mask(ids)[:, 1:]
        _, cache = yours.policy_loss_forward(log_probs, log_probs, advantages, mask)
        update(np.asarray(yours.policy_loss_backward(1.0, cache)), 0.002)
        return rewards.mean()

    yield {"task": "after a letter and ?, write a common word of the text that starts with it"}
    yield from stage("pretraining", pretraining)
    exact, _ = model.score(task.ids)
    model.W = [np.asarray(q) * np.reshape(s, (-1, 1)) for q, s in map(yours.quantize_int8, model.W)]
    change = abs(model.score(task.ids)[0] - exact).mean()
    yield {"stage": "int8", "mean change of a log-probability": round(float(change), 3)}
    yield from stage("instruction tuning", instruction_tuning)
    reference = (model.score(task.ids)[0] * task.mask(task.ids)[:, 1:]).sum(axis=1)
    yield from stage("DPO for longer words", dpo)
    yield from stage("GRPO", grpo, "reward")
