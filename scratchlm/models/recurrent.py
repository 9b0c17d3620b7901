"""Recurrent language models. The cells' equations are in `nn/layers/`."""

from functools import partial
from typing import Any

from scratchlm._support.arrays import Rng
from scratchlm._support.settings import takes
from scratchlm.errors import SettingsError
from scratchlm.models.base import Seed
from scratchlm.models.neural import NeuralModel
from scratchlm.models.parts import (
    CELLS,
    MakeCell,
    RecurrentSettings,
    cell_name,
    find_cell,
    recurrent_stack,
)
from scratchlm.models.saving import Classes
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.sequential import RecurrentSequential
from scratchlm.nn.parameter import ShapesOnly
from scratchlm.storage import Record
from scratchlm.text.vocabulary import Vocabulary


def recurrent_network(
    words: int, cell: MakeCell, sizes: RecurrentSettings, rng: Rng
) -> RecurrentSequential:
    """ids -> embedding -> dropout -> recurrent layers -> dropout -> (projection) -> features."""
    size, hidden = sizes.embedding_size, sizes.hidden
    embedding = Embedding(words, size, rng)
    rnn = recurrent_stack(cell, hidden, sizes, rng)
    last = {"projection": Linear(hidden, size, rng)} if sizes.tied and size != hidden else {}
    return RecurrentSequential(
        embedding=embedding, input_dropout=rnn.dropout, rnn=rnn, dropout=rnn.dropout, **last
    )


class RecurrentModel(NeuralModel):
    """hₜ = cell(E[wₜ], hₜ₋₁), and p(wₜ₊₁ | w₁ … wₜ) = softmax(hₜ Wᵀ + b).

    Dropout falls on the embeddings, between layers and on h. If tied, W is E. Where h is not of
    E's size, a linear layer then projects it.

    This class takes a `cell` of your own, which is called as `cell(inputs, hidden, rng)`.
    """

    kind = "recurrent"
    network_prefix = ""
    settings: RecurrentSettings
    network: RecurrentSequential

    @takes(RecurrentSettings)
    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        cell: MakeCell | None = None,
        seed: Seed = 0,
        fused: bool = True,
        **options: Any,
    ) -> None:
        sizes = RecurrentSettings(**options)
        if (cell is None) != (self.kind in CELLS):
            raise SettingsError("RecurrentModel needs cell=, and its subclasses take none")
        cell = cell or CELLS[self.kind]
        network = partial(recurrent_network, cell=cell, sizes=sizes)
        width = sizes.embedding_size if sizes.tied else sizes.hidden
        super().__init__(vocabulary, network, tied=sizes.tied, width=width, seed=seed, fused=fused)
        self.settings, self.classes = sizes, {"cell=": cell}

    def header(self) -> dict[str, Any]:
        name = cell_name(self.classes["cell="], self.settings.hidden)
        return super().header() | ({} if self.kind in CELLS else {"cell": name})

    @classmethod
    def _empty(cls, vocabulary: Vocabulary, record: Record, classes: Classes) -> "RecurrentModel":
        name, sizes = record.header.get("cell"), record.header["settings"]
        cell = {"cell": find_cell(name, sizes["hidden"], classes)} if name else {}
        return cls(vocabulary, seed=ShapesOnly(), fused=False, **cell, **sizes)


class RNNModel(RecurrentModel):
    """A recurrent language model of plain RNN cells."""

    kind = "rnn"


class GRUModel(RecurrentModel):
    """A recurrent language model of gated recurrent units."""

    kind = "gru"


class LSTMModel(RecurrentModel):
    """A recurrent language model of LSTM cells."""

    kind = "lstm"
