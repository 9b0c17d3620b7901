"""The sizes of each model. Nothing here imports Numba, so that `--help` is quick."""

from dataclasses import dataclass

from scratchlm._settings import Settings, setting
from scratchlm.errors import SettingsError
from scratchlm.inference.decoding import Decoding

_EMBEDDING = "the size of a word's vector"
_DROPOUT = "the share of units that training drops"
_TIED = "use the embeddings as the output weights too"
_WINDOW = "how many earlier words it sees"

DYNAMIC_RATES = {"sgd": 0.3, "rms": 0.003}


@dataclass(frozen=True)
class RecurrentSettings(Settings):
    """For `rnn` and `lstm`."""

    embedding: int | None = setting(None, f"{_EMBEDDING} (default: --hidden)", at_least=1)
    hidden: int = setting(256, "the size of the hidden state", at_least=1)
    layers: int = setting(1, "how many recurrent layers to stack", at_least=1, at_most=1000)
    dropout: float = setting(0.3, _DROPOUT, at_least=0, below=1)
    tied: bool = setting(True, _TIED)
    variational: bool = setting(False, "drop the same units at every time step")
    weight_dropout: float = setting(
        0.0, "the share of recurrent weights that training drops", at_least=0, below=1
    )


@dataclass(frozen=True)
class AttentionSettings(RecurrentSettings):
    """For `attention`."""

    cell: str = setting("lstm", "the recurrent cell", choices=("lstm", "rnn"))
    window: int = setting(
        16, "how many states it attends to, the current one included", at_least=1, at_most=4096
    )


@dataclass(frozen=True)
class Seq2SeqSettings(RecurrentSettings):
    """For `seq2seq`."""

    cell: str = setting("lstm", "the recurrent cell", choices=("lstm", "rnn"))
    bidirectional: bool = setting(True, "read the source both ways, each with half of --hidden")
    attention: bool = setting(True, "let the decoder attend to the encoder's states")
    teacher_forcing: float = setting(
        1.0,
        "how often the decoder trains on the true last word, not its own guess",
        at_least=0,
        at_most=1,
    )
    max_length: int = setting(
        200, "leave out training pairs with more tokens than this on a side", at_least=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bidirectional and self.hidden % 2:
            raise SettingsError("--hidden must be even, or pass --no-bidirectional")


@dataclass(frozen=True)
class WindowSettings(Settings):
    """For `window`."""

    window: int = setting(4, _WINDOW, at_least=1, at_most=100)
    embedding: int | None = setting(
        None, f"{_EMBEDDING} (default: --hidden; with --hidden 0, words are one-hot)", at_least=1
    )
    hidden: int = setting(256, "the size of a hidden layer; 0 for none", at_least=0)
    layers: int = setting(1, "how many hidden layers", at_least=0, at_most=1000)
    dropout: float = setting(0.3, _DROPOUT, at_least=0, below=1)
    tied: bool = setting(True, _TIED)


@dataclass(frozen=True)
class LogBilinearSettings(Settings):
    """For `logbilinear`."""

    window: int = setting(4, _WINDOW, at_least=1, at_most=100)
    embedding: int = setting(200, _EMBEDDING, at_least=1)
    dropout: float = setting(0.3, _DROPOUT, at_least=0, below=1)
    tied: bool = setting(True, _TIED)


@dataclass(frozen=True)
class AutoencoderSettings(Settings):
    """For `autoencoder`."""

    hidden: int = setting(32, "the size of a word's code", at_least=1)


@dataclass(frozen=True)
class MaxentSettings(Settings):
    """For `maxent`."""

    order: int = setting(3, "the longest n-gram that is a feature", at_least=1, at_most=100)
    prior_variance: float = setting(4.0, "σ² of the Gaussian prior; 0 for no prior", at_least=0)


@dataclass(frozen=True)
class Translating(Settings):
    """How `translate` chooses tokens. It is greedy, unless asked to search or to sample."""

    beam: int | None = setting(None, "search with this many hypotheses", at_least=1)
    length_penalty: float = setting(
        1.0, "a beam ranks by log p / length to this power", at_least=0, at_most=10
    )
    temperature: float | None = setting(None, "sample, dividing the logits by this", at_least=0)
    top_k: int | None = setting(None, "sample among the k likeliest tokens", at_least=1)
    top_p: float | None = setting(
        None, "sample among the fewest tokens that hold this probability", above=0, at_most=1
    )
    max_tokens: int | None = setting(
        None, "the longest translation (default: twice the source, and 50)", at_least=1
    )
    unk: bool = setting(True, "allow <unk> in the output")
    seed: int | None = setting(None, "makes a sample repeatable", at_least=0)

    def decoding(self) -> Decoding:
        """The same choices, for one call of `decode`."""
        temperature = self.temperature
        if temperature is None:
            temperature = 1.0 if self.top_k or self.top_p else 0.0
        return Decoding(
            temperature=temperature,
            top_k=self.top_k,
            top_p=self.top_p,
            beam=self.beam,
            unk=self.unk,
        )


@dataclass(frozen=True)
class CacheSettings(Settings):
    """For a neural cache."""

    size: int = setting(500, "how many tokens it remembers", at_least=1, at_most=20_000)
    sharpness: float = setting(0.3, "θ, which multiplies the similarities", at_least=0, at_most=100)
    weight: float = setting(0.1, "λ, the cache's share of the probability", at_least=0, below=1)


@dataclass(frozen=True)
class DynamicSettings(Settings):
    """For dynamic evaluation."""

    dynamic_lr: float | None = setting(
        None,
        f"the learning rate of --dynamic (default: {DYNAMIC_RATES['sgd']} for sgd, "
        f"{DYNAMIC_RATES['rms']} for rms)",
        above=0,
    )
    dynamic_bptt: int = setting(20, "tokens between its steps", at_least=1, at_most=1000)
    dynamic_rule: str = setting(
        "sgd",
        "rms scales each weight's step, and draws it back to its trained value",
        choices=tuple(DYNAMIC_RATES),
    )
