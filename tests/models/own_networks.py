"""A user's own classes, which use only public names. The command line runs this as a plugin."""

import numpy as np

from scratchlm import NextToken, Tokenizer, nn


class TinyGPT(nn.Layer):
    """No state, and a bounded context."""

    def __init__(self, words, rng, size=6, context=4, causal=True):
        self.context = context
        self.embedding = nn.Embedding(words, size, rng)
        self.positions = nn.Embedding(context, size, rng)
        self.attention = nn.Attention(causal=causal)
        self.output = nn.Sequential(up=nn.Linear(size, size, rng), noise=nn.Dropout(0.1))

    def forward(self, ids, rng=None):
        x, ids = self.embedding.forward(ids)
        p, places = self.positions.forward(np.arange(ids.shape[1]))
        mixed, attention = self.attention.forward(x + p, x + p, x + p)
        y, output = self.output.forward(x + p + mixed, rng)
        return y, (ids, places, attention, output)

    def backward(self, dy, cache, grads):
        ids, places, attention, output = cache
        dx = self.output.backward(dy, output, grads)
        dx = dx + sum(self.attention.backward(dx, attention, grads))
        self.embedding.backward(dx, ids, grads)
        self.positions.backward(dx.sum(axis=0), places, grads)


class Bigram(nn.Embedding):
    """No state, and nothing said about its context."""

    def __init__(self, words, rng):
        super().__init__(words, 5, rng)


class RunningMean(nn.Layer):
    """A state: h′ = (h + E[w]) / 2."""

    def __init__(self, words, rng):
        self.embedding = nn.Embedding(words, 5, rng)

    def initial_state(self, batch):
        return (np.zeros((batch, 5), self.embedding.weight.value.dtype),)

    def forward(self, ids, state):
        (xs, ids), (h,) = self.embedding.forward(ids), state
        hs = [h := (h + x) / 2 for x in xs]
        return (np.stack(hs), (h,)), ids

    def backward(self, d_output, ids, grads):
        d_hs, (dh,) = d_output
        d_xs = [dh := (dh + d) / 2 for d in d_hs[::-1]]
        self.embedding.backward(np.stack(d_xs[::-1]), ids, grads)
        return (dh,)


class PlainCell(nn.RNNCell):
    pass


class Pairs(Tokenizer):
    def tokenize(self, sentence):
        return [sentence[i : i + 2] for i in range(0, len(sentence), 2)]


def mean_loss(model, text):
    """What validation would report."""
    return NextToken().validate(model.scored(model.dataset(text)))["loss"]
