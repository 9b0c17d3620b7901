"""`training`: from backpropagation through time to beam search.

The library's optimiser clips and steps in one call, so clipping and the SGD step take their
answers from the model solution, which a test holds equal to it.
"""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from scratchlm import nn
from scratchlm._support.arrays import Floats, Ids, Mask, State
from scratchlm.course.assignments import known_mistakes
from scratchlm.course.assignments.drawing import (
    EXTREME,
    Rng,
    cell_weights,
    dimensions,
    normal,
    padding_mask,
)
from scratchlm.course.assignments.exercise import Outputs
from scratchlm.course.assignments.layers import LayerCache, backward, cell, forward
from scratchlm.course.assignments.solutions.training import clip_gradients, sgd_step
from scratchlm.inference import decoding
from scratchlm.inference.protocol import LanguageModel
from scratchlm.nn.layers.log_softmax import log_softmax
from scratchlm.text.vocabulary import Vocabulary

_UNK, _START, _END = range(3)
"""The ids of `<unk>`, `<s>` and `</s>` in these exercises, as in any vocabulary of words."""


def rnn_forward(xs: Floats, h0: Floats, W_ih: Floats, W_hh: Floats, b: Floats) -> Outputs:
    """hs[t] = tanh(xs[t] W_ihᵀ + hs[t − 1] W_hhᵀ + b), where h0 stands before hs[0].

    Shapes: xs (T, B, in), h0 (B, H), W_ih (H, in), W_hh (H, H), b (H,) -> hs (T, B, H).
    """
    hs, _, cache = forward(nn.Recurrent(cell(nn.RNNCell, W_ih, W_hh, b)), xs, (h0,))
    return hs, cache


def rnn_backward(dhs: Floats, cache: LayerCache) -> tuple[Floats, ...]:
    """Backpropagation through time. dhs[t] is what the loss sends straight to hs[t].

    Shapes: dhs (T, B, H) -> each gradient has the shape of its input.
    """
    return backward((dhs, (np.zeros_like(dhs[0]),)), cache)


def sample_with_temperature(logits: Floats, temperature: float, u: float) -> tuple[Floats, int]:
    """probs = softmax(logits / temperature). The temperature may be as low as 0.001.

    u is a random number from [0, 1), drawn for you. The token is the first index at which the
    running sum of probs is above u.

    Shapes: logits (V,) -> probs (V,), and the token, an integer.
    """
    probs = np.exp(log_softmax(logits / temperature))
    return probs, int(np.count_nonzero(probs.cumsum() <= u))


def decoder_loss(
    targets: Ids,
    memory: Floats,
    mask: Mask,
    h0: Floats,
    E: Floats,
    W_ih: Floats,
    W_hh: Floats,
    b: Floats,
    W_out: Floats,
) -> tuple[Floats, Floats]:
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
    inputs = np.vstack([np.full_like(targets[0], _START), targets[:-1]])
    hs, _ = rnn_forward(E[inputs], h0, W_ih, W_hh, b)
    context, _ = nn.Attention().forward(hs.swapaxes(0, 1), memory, memory, mask)
    log_probs = log_softmax(np.concatenate([hs, context.swapaxes(0, 1)], axis=-1) @ W_out.T)
    return log_probs, nn.NegativeLogLikelihood().forward(log_probs, targets)[0]


def beam_search(log_probs: Floats, width: int, max_tokens: int) -> tuple[list[int], float]:
    """Search a bigram model, in which log_probs[v, w] = log p(w | v), from <s> (id 1).

    A hypothesis's score is the sum of its tokens' log-probabilities. At each of max_tokens steps,
    extend every live hypothesis by every token whose log-probability is not −∞, and keep the best
    width − (the number finished so far). A kept one that ends in </s> (id 2) is finished.

    Return the best finished hypothesis, or the best live one if none has finished.
    Its tokens are a list of ids, without <s>, and with </s> if it has finished.

    Shapes: log_probs (V, V).
    """
    model, settings = _Bigrams(log_probs), decoding.Decoding(max_tokens, beam=width)
    return decoding.beam_search(model, model.start(), settings, one_sentence=True)[0]


class _Bigrams(LanguageModel):
    def __init__(self, table: Floats) -> None:
        self.vocabulary = Vocabulary(map(str, range(_END + 1, len(table))))
        self._table = table

    def start(self, batch: int = 1) -> State:
        return (np.full(batch, _START),)

    def log_probs(self, state: State) -> Floats:
        return self._table[state[0]]

    def advance(self, state: State, ids: ArrayLike) -> State:
        return (np.asarray(ids),)


def _rnn(rng: Rng, size: int) -> Outputs:
    batch, steps, inputs, hidden = dimensions(rng, size, 4)
    xs, h0 = normal(rng, steps, batch, inputs), normal(rng, batch, hidden, scale=0.5)
    return xs, h0, *cell_weights(rng, inputs, hidden)


def _arrays(rng: Rng, size: int) -> list[Floats]:
    return [normal(rng, *shape) for shape in [(2,), (2, 3), (4,), (3, 2, 2)][: (size + 2) // 2]]


def _clipping(rng: Rng, size: int) -> Outputs:
    grads = _arrays(rng, size)
    _, norm = clip_gradients(grads, np.inf)
    return grads, float(np.ceil(norm * (2 if size % 3 == 0 else 0.4) * 100) / 100)


def _sgd(rng: Rng, size: int) -> Outputs:
    lr = float(rng.choice([0.1, 0.25, 0.5]))
    return _arrays(rng, size), _arrays(rng, size), lr, 0.0 if size == 1 else 0.1


def _sampling(rng: Rng, size: int) -> Outputs:
    logits = normal(rng, min(size, 4) + 1)
    temperature = float(rng.choice([0.5, 0.8, 1.5, 2.0]))
    if size >= EXTREME:
        logits, temperature = logits + 5, 0.001
    # Each token gets its turn, and u lies well inside its stretch, safe from any rounding.
    if size == EXTREME + 1:  # The first token's probability is exactly 0, and so is u.
        logits[0] = round(logits.min() - 2, 2)
        return logits, temperature, 0.0
    probs, _ = sample_with_temperature(logits, temperature, 0)
    token = rng.choice(np.flatnonzero(probs > 0.001))
    return logits, temperature, round(float(probs[:token].sum() + probs[token] * 0.37), 5)


def _decoder(rng: Rng, size: int) -> Outputs:
    batch, steps, source, width, hidden = dimensions(rng, size, 5)
    words = max(batch, steps, source, width, hidden) + 2
    return (
        rng.integers(_END, words, size=(steps, batch)),
        normal(rng, batch, source, hidden),
        padding_mask(rng, batch, source),
        normal(rng, batch, hidden, scale=0.5),
        normal(rng, words, width),
        *cell_weights(rng, width, hidden),
        normal(rng, words, 2 * hidden),
    )


def _beam(rng: Rng, size: int) -> Outputs:
    """From size 3, draw until the search finishes, and with a better answer than a greedy one."""
    if size == 6:
        return _narrowing_table(rng), 2, 4
    words, width, max_tokens = 5 + size // 4, min(size, 3), min(1 + size, 5)
    while True:
        logits = rng.normal(0, 1.5, (words, words))
        logits[:, [_UNK, _START]] = logits[_START, _END] = -np.inf
        table = log_softmax(logits)
        if size == 7:  # The beam is wider than the choice of tokens, and nothing can finish.
            return table, words, 1
        found, greedy = (beam_search(table, beam, max_tokens)[0] for beam in (width, 1))
        # Two orders of the same bigrams would tie, and rounding would pick between them.
        is_clear = size == 1 or len(set(found)) == len(found)
        if is_clear and (size < 3 or (found != greedy and found[-1] == _END)):
            return table, width, max_tokens


def _narrowing_table(rng: Rng) -> Floats:
    """`a </s>` wins in a beam of 2. One that did not narrow would find the better `a c d </s>`."""
    a, b, c, d = rng.permutation(4) + _END + 1
    weights = rng.uniform(0.01, 0.02, (_END + 5, _END + 5))
    weights[[_START, a, a, c, c, d], [a, c, _END, b, d, _END]] = [1, 0.7, 0.2, 0.52, 0.44, 1]
    logits = np.log(weights)
    logits[:, [_UNK, _START]] = logits[_START, _END] = -np.inf
    return log_softmax(logits)


_exercise = partial(known_mistakes.exercise, "training")

EXERCISES = [
    _exercise(rnn_forward, _rnn, "hs", rnn_backward, "dxs, dh0, dW_ih, dW_hh, db"),
    _exercise(clip_gradients, _clipping, "clipped, norm"),
    _exercise(sgd_step, _sgd, "new_params"),
    _exercise(sample_with_temperature, _sampling, "probs, token"),
    _exercise(decoder_loss, _decoder, "log_probs, loss"),
    _exercise(beam_search, _beam, "tokens, score"),
]
