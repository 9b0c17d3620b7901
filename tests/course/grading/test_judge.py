"""What earns marks, what loses them, and what the student is told."""

import pytest

from tests.course.helpers import check, failures, feedback, solution

UNUSUAL_BUT_RIGHT = """
from dataclasses import dataclass
import math
from numpy import *
import numpy as np

EPS = 1e-12
SETTINGS = {}
SETTINGS["axis"] = -1
CALLS = []

def configure():
    global ONE
    ONE = 1
configure()

@dataclass
class Saved:
    x: Tensor
    W: object

def linear_forward(inputs, weight, bias, verbose=True):
    print("shape", inputs.shape)
    CALLS.append(1)
    return [(inputs @ weight.T + bias).tolist(), Saved(inputs, weight)]

def linear_backward(dy, saved):
    dW = zeros_like(saved.W)
    for n in range(len(dy)):
        dW += outer(dy[n], saved.x[n])
    return [np.matrix(dy) * np.matrix(saved.W), dW, list(dy.sum(0))]

def sigmoid_forward(x):
    y = ONE / (1 + np.exp(-x))
    return y, lambda dy: dy * y * (1 - y)

def sigmoid_backward(dy, closure):
    return (closure(dy),)

def tanh_forward(x):
    s, closure = sigmoid_forward(2 * x)
    return 2 * s - 1, closure

def tanh_backward(dy, closure):
    return 4 * sigmoid_backward(dy, closure)[0]

def log_softmax_forward(x):
    shifted = x - x.max(SETTINGS["axis"], keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True) + EPS), x

def log_softmax_backward(dy, x):
    return dy - np.exp(log_softmax_forward(x)[0]) * dy.sum(-1, keepdims=True)

def nll_forward(log_probs, targets):
    return -math.fsum(row[t] for row, t in zip(log_probs, targets)) / len(targets), locals()

def nll_backward(d_loss, cache):
    return -d_loss * eye(cache["log_probs"].shape[1])[cache["targets"]] / len(cache["targets"])

def attention_forward(q, k, v, mask):
    scores = einsum("bqd,bkd->bqk", q, k) / math.sqrt(q.shape[2]) - 1e9 * ~mask[:, None]
    weights = np.exp(log_softmax_forward(scores)[0])
    return weights @ v, (q, k, v, weights, q.shape[2] ** -0.5)
"""

OTHER_CONTAINERS = """
from collections import defaultdict
from fractions import Fraction
import numpy as np

def count_ngrams(sentences, n):
    counts = defaultdict(int)
    for ngram, count in plain_count(sentences, n).items():
        counts[tuple(np.array(ngram))] += np.int64(count)
    counts["never",]
    return counts

def add_k_prob(*arguments):
    return Fraction(plain_add_k(*arguments))
"""


def test_any_right_solution_earns_everything(tmp_path):
    report = check(tmp_path, "backprop", solution("backprop", UNUSUAL_BUT_RIGHT))
    assert (failures(report), report.notes) == ({}, [])
    code = solution("ngram", OTHER_CONTAINERS)
    code = code.replace("def count_ngrams(sentences:", "def plain_count(sentences:")
    code = code.replace("def add_k_prob(word:", "def plain_add_k(word:")
    assert failures(check(tmp_path, "count_ngrams add_k_prob", code)) == {}


def test_each_gradient_is_scored_and_named_apart(tmp_path):
    code = """
    def linear_backward(dy, cache):
        x, W = cache
        return np.dot(dy, W.T), dy.T @ x, dy.mean(0)

    def rnn_cell_backward(dh_next, cache):
        x, h, W_ih, W_hh, h_next = cache
        return (dh_next * (1 - h_next**2)) @ W_ih, None, None, None, None
    """
    report = check(tmp_path, "linear rnn_cell", solution("backprop", code))
    assert failures(report) == {
        "linear_backward: dx": "wrong transpose in dx",
        "linear_backward: db": "mean for a sum",
        **{f"rnn_cell_backward: {d}": "unrecognised" for d in ("dh", "dW_ih", "dW_hh", "db")},
    }
    assert "It is None" in feedback(report, "rnn_cell_backward: db")


def test_an_unknown_mistake_shows_the_smallest_failing_input(tmp_path):
    code = """
    def linear_backward(dy, cache):
        x, W = cache
        print("rows", len(dy))
        return -dy @ W, dy.T @ x * 3, dy[0]
    """
    report = check(tmp_path, "linear", solution("backprop", code))
    assert "sign is flipped" in feedback(report, "linear_backward: dx")
    assert "3 times the answer" in feedback(report, "linear_backward: dW")
    said = feedback(report, "linear_backward: db")
    for part in ("dy = array(", "W = array(", "expected db = ", "actual db = ", "rows 2"):
        assert part in said


def test_a_backward_pass_that_fits_a_wrong_forward_pass_is_not_punished_twice(tmp_path):
    code = solution(
        "backprop",
        """
        def tanh_forward(x):
            return np.sin(x), x

        def tanh_backward(dy, x):
            return dy * np.cos(x)

        def linear_forward(x, W, b):
            return x @ W + b, (x, W)

        def linear_backward(dy, cache):
            x, W = cache
            return dy @ W.T, x.T @ dy, dy.mean(0)
        """,
    )
    code = code.replace("z_i, z_f, z_g, z_o =", "z_f, z_i, z_g, z_o =")
    code = code.replace("[dz_i, dz_f,", "[dz_f, dz_i,").replace("1 / np.sqrt(q.shape[-1])", "1")
    code = code.replace("x - x.max(axis=-1, keepdims=True)", "x")
    assert failures(check(tmp_path, "linear tanh log_softmax lstm_cell attention", code)) == {
        "linear_forward: y": "missing transpose",
        "linear_backward: db": "mean for a sum",
        "tanh_forward: y": "unrecognised",
        "log_softmax_forward: y": "unstable softmax",
        "lstm_cell_forward: h_next": "swapped gates i and f",
        "lstm_cell_forward: c_next": "swapped gates i and f",
        "attention_forward: context": "missing 1/√D",
    }


def test_a_known_mistake_is_never_taken_for_a_trivial_pair(tmp_path):
    code = solution("vectors").replace("W_out[", "W_in[").replace("at(dW_out", "at(dW_in")
    report = check(tmp_path, "skipgram", code)
    assert failures(report) == {"skipgram_forward: loss": "one table for both"}


def test_a_trivial_pair_earns_nothing(tmp_path):
    code = """
import numpy as np
def linear_forward(x, W, b): return np.zeros((len(x), len(W))), (x, W, b)
def linear_backward(dy, cache): return tuple(0 * x for x in cache)
def tanh_forward(x): return x, None
def tanh_backward(dy, cache): return dy
def sigmoid_forward(x): return np.ones_like(x), None
def sigmoid_backward(dy, cache): return 0 * dy
def lstm_cell_forward(x, h, c, *rest): return h, c, (x, *rest)
def lstm_cell_backward(dh, dc, cache): return 0 * cache[0], dh, dc, *(0 * w for w in cache[1:])
def attention_forward(q, k, v, mask): return q * q, (q, k)
def attention_backward(d, cache): return 2 * cache[0] * d, 0 * cache[1], 0 * cache[1]
"""
    assert check(tmp_path, "linear tanh sigmoid lstm_cell attention", code).score == 0


def test_habits_that_give_right_numbers_are_noticed(tmp_path):
    code = """
    def linear_forward(x, W, b):
        global saved
        saved = x, W
        return x @ W.T + b, None

    def linear_backward(dy, cache):
        return dy @ saved[1], dy.T @ saved[0], dy.sum(0)

    def log_softmax_forward(x):
        x -= np.logaddexp.reduce(x, axis=-1, keepdims=True)
        return x, x

    def tanh_backward(dy, cache):
        dy *= 1 - cache[1] ** 2
        return dy

    def sigmoid_forward(x):
        y = sigmoid(x).astype(np.float32)
        return y, (x, y)
    """
    report = check(tmp_path, "linear log_softmax tanh sigmoid", solution("backprop", code))
    assert failures(report) == {
        "linear_backward: dx": "cache kept in a global",
        "linear_backward: dW": "cache kept in a global",
        "log_softmax_forward: y": "mutated input",
        "tanh_backward: dx": "mutated input",
        "sigmoid_forward: y": "float32",
        "sigmoid_backward: dx": "float32",
    }
    assert "changed dy," in feedback(report, "tanh_backward")


@pytest.mark.parametrize(
    ("exercise", "code"),
    [
        ("tanh", "return dy * (np.tanh(cache[0] + 1e-6) - np.tanh(cache[0] - 1e-6)) / 2e-6"),
        ("tanh", "h = 1e-5; return dy * (np.tanh(cache[0] + h) - cache[1]) / h"),
        ("sigmoid", "return dy * (sigmoid(cache[0] + 1e-6) - sigmoid(cache[0] - 1e-6)) * 5e5"),
        (
            "embedding",
            """ids, W = cache
    bumps = np.eye(W.size).reshape(-1, *W.shape)
    loss = lambda W: (embedding_forward(ids, W)[0] * dy).sum()
    return np.reshape([loss(W + bump) - loss(W) for bump in bumps], W.shape)""",
        ),
    ],
)
def test_finite_differences_earn_nothing(exercise, code, tmp_path):
    backward = f"def {exercise}_backward(dy, cache):\n    {code}"
    report = check(tmp_path, exercise, solution("backprop", backward))
    assert (report.score, set(failures(report).values())) == (1, {"finite differences"})


def test_the_wrong_form_of_a_result_is_explained(tmp_path):
    code = """
    def tanh_forward(x):
        return np.tanh(x)

    def sigmoid_backward(dy, cache):
        return object()

    def linear_backward(dy, cache):
        return dy @ cache[1], [[1], [2, 3]], dy.sum(0, keepdims=True)
    """
    report = check(tmp_path, "tanh sigmoid linear", solution("backprop", code))
    assert "must return 2 values (y, cache)" in feedback(report, "tanh_forward")
    assert "needs the cache" in feedback(report, "tanh_backward")
    assert "<object object>" in feedback(report, "sigmoid_backward")
    assert "shape (1, 2), not (2,)" in feedback(report, "linear_backward: db")
    assert report.score == 3
