"""A recurrent language model that attends to its own recent states."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from scratchlm._support.arrays import Cache, Floats, Ids, Mask, Rng, State
from scratchlm._support.settings import setting, takes
from scratchlm.models.base import Seed
from scratchlm.models.neural import NeuralModel
from scratchlm.models.parts import (
    CELL_HELP,
    MakeCell,
    RecurrentSettings,
    find_cell,
    named_cell,
    readout,
    recurrent_stack,
)
from scratchlm.models.saving import Classes
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.attention import Attention, AttentionCache
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.parameter import Gradients
from scratchlm.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class AttentionSettings(RecurrentSettings):
    """The sizes of an `AttentionModel`."""

    cell: str = setting("lstm", CELL_HELP)
    window: int = setting(
        16, "how many states it attends to, the current one included", at_least=1, at_most=4096
    )


class Memory(NamedTuple):
    """The cells' states, the last `window` − 1 outputs (B, ·, H), and which of those exist yet."""

    cells: State
    recent: Floats
    filled: Mask | None


class AttentionNetworkCache(NamedTuple):
    ids: Ids
    input_dropout: Floats | None
    rnn: Cache
    attention: AttentionCache
    readout: Cache


class AttentionNetwork(Layer):
    """The current state is the query. The last `window` states, itself included, are the keys.

        hₜ = cell(E[wₜ], hₜ₋₁)
        contextₜ = Σⱼ softmaxⱼ(hₜ · hⱼ / √H) hⱼ, over t − window < j ≤ t
        featuresₜ = tanh([hₜ + contextₜ; E[wₜ]] Uᵀ + d), which has the size of an embedding

    Shapes: ids (T, B), memory -> (features (T, B, D), the next memory).
    """

    def __init__(self, words: int, cell: MakeCell, sizes: AttentionSettings, rng: Rng) -> None:
        size, hidden = sizes.embedding_size, sizes.hidden
        self.window, self.hidden = sizes.window, hidden
        self.embedding = Embedding(words, size, rng)
        self.rnn = recurrent_stack(cell, hidden, sizes, rng)
        self.dropout = self.rnn.dropout
        self.attention = Attention(causal=True)
        self.readout = readout(hidden + size, size, self.dropout, rng)

    def initial_state(self, batch: int) -> State:
        shape = (batch, self.window - 1, self.hidden)
        recent = np.zeros(shape, self.embedding.weight.value.dtype)
        return Memory(self.rnn.initial_state(batch), recent, np.zeros(shape[:2], bool))

    def forward(
        self, ids: Ids, state: Memory, rng: Rng = None
    ) -> tuple[tuple[Floats, State], AttentionNetworkCache]:
        xs, ids = self.embedding.forward(ids)
        xs, input_dropout = self.dropout.forward(xs, rng)
        (hs, cells), rnn = self.rnn.forward(xs, state.cells, None, rng)

        queries, steps = hs.swapaxes(0, 1), len(hs)  # Attention puts the batch first.
        keys = np.concatenate([state.recent, queries], axis=1)
        exists = np.concatenate([state.filled, np.ones(queries.shape[:2], bool)], axis=1)
        in_window = ~np.tri(steps, keys.shape[1], -1, dtype=bool)  # Query t's starts at key t.
        context, attention = self.attention.forward(
            queries, keys, keys, exists[:, None] & in_window
        )

        joined = np.concatenate([hs + context.swapaxes(0, 1), xs], axis=-1)
        features, read = self.readout.forward(joined, rng)
        memory = Memory(cells, keys[:, steps:], exists[:, steps:])
        return (features, memory), AttentionNetworkCache(ids, input_dropout, rnn, attention, read)

    def backward(
        self, d_output: tuple[Floats, Memory], cache: AttentionNetworkCache, grads: Gradients
    ) -> State:
        d_features, d_state = d_output
        d_joined = self.readout.backward(d_features, cache.readout, grads)
        d_attended, d_xs = np.split(d_joined, [self.hidden], axis=-1)

        d_context, steps = d_attended.swapaxes(0, 1), len(d_features)
        d_queries, d_keys, d_values = self.attention.backward(d_context, cache.attention, grads)
        d_keys = d_keys + d_values
        d_keys[:, steps:] += d_state.recent
        d_recent, d_new_keys = d_keys[:, :-steps], d_keys[:, -steps:]

        d_hs = d_attended + (d_queries + d_new_keys).swapaxes(0, 1)
        d_inputs, d_cells = self.rnn.backward((d_hs, d_state.cells), cache.rnn, grads)
        d_xs = self.dropout.backward(d_xs + d_inputs, cache.input_dropout, grads)
        self.embedding.backward(d_xs, cache.ids, grads)
        return Memory(d_cells, d_recent, None)

    def activations(self, cache: AttentionNetworkCache) -> dict[str, Floats]:
        weights = cache.attention.weights[0, :, -len(cache.ids) :]
        return {**self.rnn.activations(cache.rnn), "attention": weights}


class AttentionModel(NeuralModel):
    """p(wₜ₊₁ | w₁ … wₜ) = softmax(featuresₜ Wᵀ + b), with the features of `AttentionNetwork`.

    If tied, W is E. `cell` is a name or your own class.
    """

    kind = "attention"
    network_prefix = ""
    settings: AttentionSettings
    network: AttentionNetwork

    @takes(AttentionSettings)
    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        cell: str | MakeCell = "lstm",
        seed: Seed = 0,
        fused: bool = True,
        **options: Any,
    ) -> None:
        name, make_cell = named_cell(cell, AttentionSettings(**options).hidden)
        sizes = AttentionSettings(cell=name, **options)
        network, width = (
            partial(AttentionNetwork, cell=make_cell, sizes=sizes),
            sizes.embedding_size,
        )
        super().__init__(vocabulary, network, tied=sizes.tied, width=width, seed=seed, fused=fused)
        self.settings, self.classes = sizes, {"cell=": make_cell}

    @classmethod
    def keywords(cls, settings: Mapping[str, Any], classes: Classes) -> dict[str, Any]:
        sizes = AttentionSettings(**settings)
        return {**settings, "cell": find_cell(sizes.cell, sizes.hidden, classes)}

    def attention_weights(self, text: str) -> Floats:
        """Shape (T, T), for a text's tokens and its `</s>`. Row t is the attention from which
        token t is predicted. Column j is the state before token j, so column 0 is the start."""
        inputs = np.append(self.vocabulary.first_id, self.vocabulary.encode(text))
        return self.activations_of(inputs)["attention"]
