"""The sizes of each model. Nothing here imports Numba, so that `--help` is quick."""

from dataclasses import dataclass

from scratchlm._settings import Settings, setting

_EMBEDDING = "the size of a word's vector"
_DROPOUT = "the share of units that training drops"
_TIED = "use the embeddings as the output weights too"


@dataclass(frozen=True)
class RecurrentSettings(Settings):
    """For `rnn` and `lstm`."""

    embedding: int | None = setting(None, f"{_EMBEDDING} (default: --hidden)", at_least=1)
    hidden: int = setting(256, "the size of the hidden state", at_least=1)
    layers: int = setting(1, "how many recurrent layers to stack", at_least=1, at_most=1000)
    dropout: float = setting(0.3, _DROPOUT, at_least=0, below=1)
    tied: bool = setting(True, _TIED)
