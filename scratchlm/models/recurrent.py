"""Recurrent language models. The cells' equations are in `nn/layers/`."""

from functools import partial

from scratchlm._support.arrays import Rng
from scratchlm._support.settings import suggests_keywords
from scratchlm.errors import SettingsError
from scratchlm.models.base import Seed, TrainableModel
from scratchlm.models.neural import NeuralModel
from scratchlm.models.parts import CELLS, MakeCell, RecurrentSettings, find_cell, recurrent_stack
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
    E's size, a linear layer then projects it. `RecurrentSettings` explains the keywords.

    This class takes a `cell` of your own, which is called as `cell(inputs, hidden, rng)`.
    """

    kind = "recurrent"
    network_prefix = ""

    @suggests_keywords
    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        cell: MakeCell | None = None,
        embedding: int | None = None,
        hidden: int = 256,
        layers: int = 1,
        dropout: float = 0.3,
        tied: bool = True,
        variational: bool = False,
        weight_dropout: float = 0.0,
        seed: Seed = 0,
        fused: bool = True,
    ) -> None:
        sizes = RecurrentSettings.pick(locals())
        if (cell is None) != (self.kind in CELLS):
            raise SettingsError("RecurrentModel needs cell=, and its subclasses take none")
        network = partial(recurrent_network, cell=cell or CELLS[self.kind], sizes=sizes)
        width = sizes.embedding_size if tied else hidden
        super().__init__(vocabulary, network, tied=tied, width=width, seed=seed, fused=fused)
        self.settings = sizes

    def to_record(self) -> Record:
        record = super().to_record()
        if self.kind not in CELLS:
            record.header["cell"] = type(self.rnn.layers[0].cell).__name__
        return record

    @classmethod
    def _empty(cls, vocabulary: Vocabulary, record: Record, classes: Classes) -> TrainableModel:
        name, sizes = record.header.get("cell"), record.header["settings"]
        cell = {"cell": find_cell(name, sizes["hidden"], classes)} if name else {}
        return cls(vocabulary, seed=ShapesOnly(), **cell, **sizes)


class RNNModel(RecurrentModel):
    """A recurrent language model of plain RNN cells."""

    kind = "rnn"


class GRUModel(RecurrentModel):
    """A recurrent language model of gated recurrent units."""

    kind = "gru"


class LSTMModel(RecurrentModel):
    """A recurrent language model of LSTM cells."""

    kind = "lstm"
