"""Pieces that the recurrent architectures are built from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from scratchlm._support.arrays import Rng
from scratchlm._support.settings import Settings, setting
from scratchlm.errors import SettingsError, option, quote
from scratchlm.models.base import DROPOUT_HELP, TIED_HELP
from scratchlm.models.saving import Classes, find_class
from scratchlm.nn.layers.cell import Cell
from scratchlm.nn.layers.dropout import Dropout
from scratchlm.nn.layers.gru_cell import GRUCell
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.lstm_cell import LSTMCell
from scratchlm.nn.layers.recurrent import Recurrent
from scratchlm.nn.layers.rnn_cell import RNNCell
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.layers.stack import Stack
from scratchlm.nn.layers.tanh import Tanh
from scratchlm.nn.parameter import ShapesOnly

MakeCell: TypeAlias = Callable[[int, int, Rng], Cell]
"""A cell's class, which is called as `cell(inputs, hidden, rng)`."""

CELLS: dict[str, MakeCell] = {"lstm": LSTMCell, "gru": GRUCell, "rnn": RNNCell}

EMBEDDING_HELP = "the size of a word's vector"
CELL_HELP = "the recurrent cell: lstm, gru, rnn, or a class in a `plugin` file"


@dataclass(frozen=True)
class RecurrentSettings(Settings):
    """The sizes of a stack of recurrent layers, and of the layers around it."""

    embedding: int | None = setting(None, f"{EMBEDDING_HELP} (default: `hidden`)", at_least=1)
    hidden: int = setting(256, "the size of the hidden state", at_least=1)
    layers: int = setting(1, "how many recurrent layers to stack", at_least=1, at_most=1000)
    dropout: float = setting(0.3, DROPOUT_HELP, at_least=0, below=1)
    tied: bool = setting(True, TIED_HELP)
    variational: bool = setting(False, "drop the same units at every time step")
    weight_dropout: float = setting(
        0.0, "the share of recurrent weights that training drops", at_least=0, below=1
    )

    @property
    def embedding_size(self) -> int:
        return self.embedding or self.hidden


def recurrent_stack(cell: MakeCell, hidden: int, sizes: RecurrentSettings, rng: Rng) -> Stack:
    """Layers that read embeddings. A model uses their `dropout` before and after them too."""
    return Stack(
        lambda *arguments: Recurrent(cell(*arguments)),
        sizes.embedding_size,
        hidden,
        sizes.layers,
        sizes.dropout,
        rng,
        variational=sizes.variational,
        weight_dropout=sizes.weight_dropout,
    )


def readout(inputs: int, outputs: int, dropout: Dropout, rng: Rng) -> Sequential:
    """tanh(x Uᵀ + d), and dropout: from vectors side by side to one of an embedding's size."""
    return Sequential(compress=Linear(inputs, outputs, rng), tanh=Tanh(), dropout=dropout)


def cell_name(cell: MakeCell, hidden: int) -> str:
    """The name of a cell's class, which is all that a file holds of it."""
    return (cell if isinstance(cell, type) else type(cell(hidden, hidden, ShapesOnly()))).__name__


def named_cell(cell: str | MakeCell, hidden: int) -> tuple[str, MakeCell]:
    """A cell's name and its class, from one of the two."""
    if not isinstance(cell, str):
        return next((name for name in CELLS if CELLS[name] is cell), cell_name(cell, hidden)), cell
    if cell not in CELLS:
        raise SettingsError(
            f"{option('cell')} must be one of {', '.join(CELLS)}, not {quote(cell)}"
        )
    return cell, CELLS[cell]


def find_cell(name: str, hidden: int, classes: Classes) -> Any:
    """The cell that a setting names: one of ours, `load`'s `cell=`, or a user's class."""
    if name in CELLS:
        return name
    given = classes.get("cell=")
    return given if given and cell_name(given, hidden) == name else find_class(name, classes)
