"""A recurrent language model that attends to its own recent states."""

from typing import Any, NamedTuple

import numpy as np

from scratchlm._arrays import Floats, Ids, Mask, State
from scratchlm.fused.attention import FusedAttention
from scratchlm.fused.recurrent import FUSED_LAYERS
from scratchlm.models.base import Rng, readout, recurrent_stack, word_output
from scratchlm.models.settings import AttentionSettings
from scratchlm.models.stream import StreamModel
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layers.attention import AttentionCache
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.text.batches import Batch, previous
from scratchlm.text.vocabulary import EOS, Vocabulary


class Memory(NamedTuple):
    """The cells' states, the last `window` − 1 outputs (B, ·, H), and which of those exist yet."""

    cells: State
    recent: Floats
    filled: Mask | None


class AttentionModelCache(NamedTuple):
    ids: Ids
    input_dropout: Floats | None
    rnn: Any
    attention: AttentionCache
    readout: Any


class AttentionModel(StreamModel):
    """The current state is the query. The last `window` states, itself included, are the keys.

        hₜ = cell(E[wₜ], hₜ₋₁)
        contextₜ = Σⱼ softmaxⱼ(hₜ · hⱼ / √H) hⱼ, over t − window < j ≤ t
        p(wₜ₊₁ | w₁ … wₜ) = softmax(decompress(tanh(compress([hₜ + contextₜ; E[wₜ]]))))

    `compress` is a linear layer down to E's size. `decompress` is the output layer, which is E if
    tied. The keywords are the fields of `AttentionSettings`.
    """

    kind = "attention"

    def __init__(self, vocabulary: Vocabulary, *, seed: int = 0, **settings: Any) -> None:
        sizes, rng = AttentionSettings(**settings), np.random.default_rng(seed)
        super().__init__(vocabulary, sizes)
        size, hidden = sizes.embedding or sizes.hidden, sizes.hidden
        self.embedding = Embedding(len(vocabulary), size, rng)
        self.rnn = recurrent_stack(FUSED_LAYERS[sizes.cell], hidden, sizes, rng)
        self.dropout = self.rnn.dropout
        self.attention = FusedAttention(causal=True)
        self.readout = readout(hidden + size, size, self.dropout, rng)
        self.output = word_output(self.embedding, None if sizes.tied else size, rng)

    def initial_state(self, batch: int) -> State:
        shape = (batch, self.settings.window - 1, self.settings.hidden)
        recent = np.zeros(shape, self.embedding.weight.value.dtype)
        return Memory(self.rnn.initial_state(batch), recent, np.zeros(shape[:2], bool))

    def features(self, batch: Batch, state: Any, rng: Rng) -> tuple[tuple[Floats, State], Any]:
        xs, ids = self.embedding.forward(batch.inputs)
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
        return (features, memory), AttentionModelCache(ids, input_dropout, rnn, attention, read)

    def features_backward(
        self, d_features: Floats, d_state: Any, cache: Any, grads: Gradients
    ) -> State:
        d_joined = self.readout.backward(d_features, cache.readout, grads)
        d_attended, d_xs = np.split(d_joined, [self.settings.hidden], axis=-1)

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

    def attention_weights(self, text: str) -> Floats:
        """Shape (T, T), for a text's tokens and its `</s>`. Row t is the attention from which
        token t is predicted. Column j is the state before token j, so column 0 is the start."""
        ids = np.append(self.vocabulary.encode(text), EOS)[:, None]
        _, cache = self.features(Batch(previous(ids), ids), self.initial_state(1), None)
        return cache.attention.weights[0, :, -len(ids) :]
