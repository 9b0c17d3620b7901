"""`RecurrentSequential`, with two shortcuts for the usual recurrent language model."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, Ids, Rng, State
from scratchlm.fused import sampling
from scratchlm.fused.dropout import FusedDropout
from scratchlm.fused.linear import FusedLinear
from scratchlm.fused.lookup import Lookup, lookup_is_faster
from scratchlm.fused.recurrent import GRU, LSTM, RNN
from scratchlm.fused.softmax import FusedSoftmaxHead
from scratchlm.nn.layer import Layer, runs_as
from scratchlm.nn.layers.dropout import Dropout
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.sequential import RecurrentSequential, layers_in
from scratchlm.nn.layers.stack import Stack
from scratchlm.nn.layers.variational_dropout import VariationalDropout
from scratchlm.nn.parameter import Gradients

_DROPOUTS: set[type] = {FusedDropout, VariationalDropout}
_USUAL: dict[str, set[type]] = {
    "embedding": {Embedding},
    "input_dropout": _DROPOUTS,
    "rnn": {Stack},
    "dropout": _DROPOUTS,
    "projection": {FusedLinear},
}
"""The layers that the shortcuts know, in order. The projection may be left out."""


class LookupEmbeddingCache(NamedTuple):
    ids: Ids
    scale: Floats | None
    is_lookup: bool


class LookupEmbedding(Layer):
    """dropout(E[ids]), or a `Lookup` that stands for it where that is faster to project."""

    def __init__(self, embedding: Embedding, dropout: Dropout) -> None:
        self.embedding, self.dropout = embedding, dropout

    def forward(self, ids: Ids, rng: Rng = None) -> tuple[Floats | Lookup, LookupEmbeddingCache]:
        table, p = self.embedding.weight.value, 0.0 if rng is None else self.dropout.p
        is_lookup = lookup_is_faster(len(table), ids.size, p)
        if is_lookup and p == 0:
            return Lookup(table, ids), LookupEmbeddingCache(ids, None, is_lookup)
        xs, ids = self.embedding.forward(ids)
        xs, scale = self.dropout.forward(xs, rng)
        inputs = Lookup(table / (1 - p), ids, np.asarray(scale == 0)) if is_lookup else xs
        return inputs, LookupEmbeddingCache(ids, scale, is_lookup)

    def backward(self, d_xs: Floats, cache: LookupEmbeddingCache, grads: Gradients) -> None:
        ids, scale, is_lookup = cache
        if is_lookup:
            grads.add(self.embedding.weight, d_xs if scale is None else d_xs / (1 - self.dropout.p))
        else:
            self.embedding.backward(self.dropout.backward(d_xs, scale, grads), ids, grads)


class FusedRecurrentSequential(RecurrentSequential):
    """The same function as `RecurrentSequential`. It also has a twin of the sampling loop."""

    embedding: Embedding
    input_dropout: Dropout

    def sample_in_one_kernel(
        self,
        output: FusedSoftmaxHead,
        state: State,
        count: int,
        temperature: float,
        banned: list[int],
        rng: np.random.Generator,
    ) -> list[int] | None:
        """The next `count` tokens, or None if the kernel does not know these layers."""
        is_known = self._is_usual() and len(self.rnn.layers) <= sampling.MOST_LAYERS
        if not (is_known and runs_as(output, FusedSoftmaxHead) and output.is_plain_matrix()):
            return None
        weights = sampling.Weights(self.embedding, self.rnn, vars(self).get("projection"), output)
        return sampling.sample(weights, state, count, temperature, banned, rng)

    def _in_order(self, ran: Container[str] = ()) -> dict[str, Layer]:
        layers = layers_in(self)
        if ("input_dropout" in layers and "input_dropout" not in ran) if ran else self._is_usual():
            layers["embedding"] = LookupEmbedding(self.embedding, self.input_dropout)
            del layers["input_dropout"]
        return layers

    def _is_usual(self) -> bool:
        layers = layers_in(self)
        recurrent = getattr(layers["rnn"], "layers", ())
        return (
            list(layers) in (list(_USUAL), list(_USUAL)[:-1])
            and all(runs_as(layer, *_USUAL[name]) for name, layer in layers.items())
            and {type(layer) for layer in recurrent} in ({RNN}, {GRU}, {LSTM})
            and all(runs_as(layer, type(layer)) and layer.uses_kernels() for layer in recurrent)
        )
