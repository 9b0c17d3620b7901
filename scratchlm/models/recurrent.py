"""Recurrent language models. The cells' equations are in `nn/layers/`."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._arrays import Floats, Ids, State
from scratchlm.errors import ModelFileError, SettingsError
from scratchlm.fused import sampling
from scratchlm.fused.lookup import Lookup, lookup_pays
from scratchlm.fused.recurrent import LSTM, RNN, FusedRecurrent
from scratchlm.models.base import Rng, TrainableModel, recurrent_stack, word_output
from scratchlm.models.settings import RecurrentSettings
from scratchlm.models.stream import StreamModel
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layers.cell import Cell
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.recurrent import Recurrent
from scratchlm.storage import Record
from scratchlm.text.batches import Batch
from scratchlm.text.vocabulary import Vocabulary


class InputsCache(NamedTuple):
    ids: Ids
    dropout: Floats | None
    is_lookup: bool


class RecurrentModelCache(NamedTuple):
    inputs: InputsCache
    rnn: Any
    output_dropout: Floats | None
    projected: Floats | None


class RecurrentModel(StreamModel):
    """hₜ = cell(E[wₜ], hₜ₋₁), and p(wₜ₊₁ | w₁ … wₜ) = softmax(hₜ Wᵀ + b).

    Dropout falls on the embeddings, between layers and on h. If tied, W is E. Where h is not of
    E's size, a linear layer then projects it. The keywords are the fields of `RecurrentSettings`.

    This class takes a `cell` of your own, which is called as `cell(inputs, hidden, rng)`.
    """

    kind = "recurrent"
    fused: ClassVar[type[FusedRecurrent] | None] = None

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        cell: Callable[[int, int, Rng], Cell] | None = None,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        if (cell is None) == (self.fused is None):
            raise SettingsError("RecurrentModel needs cell=, and RNNModel and LSTMModel take none")
        sizes, rng = RecurrentSettings(**settings), np.random.default_rng(seed)
        size, hidden = sizes.embedding or sizes.hidden, sizes.hidden
        super().__init__(vocabulary, sizes)
        make_layer = self.fused or (lambda *arguments: Recurrent(cell(*arguments)))  # type: ignore[misc]
        self.embedding = Embedding(len(vocabulary), size, rng)
        self.rnn = recurrent_stack(make_layer, hidden, sizes, rng)
        self.dropout = self.rnn.dropout
        self.projection = Linear(hidden, size, rng) if sizes.tied and size != hidden else None
        self.output = word_output(self.embedding, None if sizes.tied else hidden, rng)

    def initial_state(self, batch: int) -> State:
        return self.rnn.initial_state(batch)

    def advance(self, state: State, ids: ArrayLike) -> State:
        h, memory = self.rnn.step(self.embedding.forward(ids)[0], state[1])
        return (self.projection.forward(h)[0] if self.projection else h), memory

    def _fused_sample(
        self, state: State, settings: Any, rng: np.random.Generator
    ) -> list[int] | None:
        # The kernel knows these two classes, and nothing of what a subclass may have changed.
        is_known = type(self) in (RNNModel, LSTMModel) and len(state[1]) <= sampling.MOST_LAYERS
        return sampling.sample(self, state, settings, rng) if is_known else None

    def features(self, batch: Batch, state: State, rng: Rng) -> tuple[tuple[Floats, State], Any]:
        xs, inputs = self._inputs(batch.inputs, rng)
        (hs, state), rnn = self.rnn.forward(xs, state, None, rng)
        hs, output_dropout = self.dropout.forward(hs, rng)
        hs, projected = self.projection.forward(hs) if self.projection else (hs, None)
        return (hs, state), RecurrentModelCache(inputs, rnn, output_dropout, projected)

    def features_backward(
        self, d_features: Floats, d_state: State, cache: Any, grads: Gradients
    ) -> State:
        if self.projection:
            d_features = self.projection.backward(d_features, cache.projected, grads)
        d_hs = self.dropout.backward(d_features, cache.output_dropout, grads)
        d_xs, d_state = self.rnn.backward((d_hs, d_state), cache.rnn, grads)
        self._inputs_backward(d_xs, cache.inputs, grads)
        return d_state

    def _inputs(self, ids: Ids, rng: Rng) -> tuple[Any, InputsCache]:
        """dropout(E[ids]), or a `Lookup` that stands for it, which is faster to project."""
        table, p = self.embedding.weight.value, 0.0 if rng is None else self.dropout.p
        is_lookup = bool(self.fused) and lookup_pays(len(table), ids.size, p)
        if is_lookup and p == 0:
            return Lookup(table, ids), InputsCache(ids, None, is_lookup)
        xs, ids = self.embedding.forward(ids)
        xs, scale = self.dropout.forward(xs, rng)
        inputs = Lookup(table / (1 - p), ids, np.asarray(scale == 0)) if is_lookup else xs
        return inputs, InputsCache(ids, scale, is_lookup)

    def _inputs_backward(self, d_xs: Floats, cache: InputsCache, grads: Gradients) -> None:
        ids, scale, is_lookup = cache
        if is_lookup:
            grads.add(self.embedding.weight, d_xs if scale is None else d_xs / (1 - self.dropout.p))
        else:
            self.embedding.backward(self.dropout.backward(d_xs, scale, grads), ids, grads)

    def to_record(self) -> Record:
        record = super().to_record()
        if self.fused is None:
            record.header["cell"] = type(self.rnn.layers[0].cell).__name__
        return record

    @classmethod
    def _untrained(cls, vocabulary: Vocabulary, record: Record, user_code: Any) -> TrainableModel:
        if cls.fused is not None:
            return cls(vocabulary, **record.header["settings"])
        name = record.header["cell"]
        if "cell" in user_code:
            model = cls(vocabulary, cell=user_code["cell"], **record.header["settings"])
            if type(model.rnn.layers[0].cell).__name__ == name:
                return model
        raise ModelFileError(
            f"this model is built on a cell of your own, {name}, and a file holds no code: "
            f"open it from Python with scratchlm.load(path, cell={name})"
        )


class RNNModel(RecurrentModel):
    """A recurrent language model of plain RNN cells."""

    kind = "rnn"
    fused = RNN


class LSTMModel(RecurrentModel):
    """A recurrent language model of LSTM cells."""

    kind = "lstm"
    fused = LSTM
