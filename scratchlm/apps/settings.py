"""The settings of `complete`, `correct` and `rescore`."""

from dataclasses import dataclass

from scratchlm._support.settings import Settings, setting
from scratchlm.inference.prompts import TRUNCATE_HELP


@dataclass(frozen=True)
class Completing(Settings):
    """How many suggestions to make, and how long."""

    top: int = setting(5, "how many suggestions", at_least=1, at_most=1000)
    words: int = setting(1, "how many words in each", at_least=1, at_most=100)
    truncate_prompt: bool = setting(False, TRUNCATE_HELP)


@dataclass(frozen=True)
class Correcting(Settings):
    """How ready to be to change a word."""

    error_rate: float = setting(
        0.02, "the share of words expected to be wrong; less changes fewer", above=0, at_most=0.5
    )
    real_words: bool = setting(True, "also change words that the model knows")
    adapt: bool = setting(True, "expect fewer mistakes once the text so far has had few")


@dataclass(frozen=True)
class Rescoring(Settings):
    """total = score + weight × (log p − unknown_penalty × unknown) + length_bonus × words."""

    weight: float = setting(1.0, "multiplies the model's log-probability", at_least=0)
    length_bonus: float = setting(0.0, "added for each word")
    unknown_penalty: float = setting(
        10.0, "taken from the log-probability for each unknown token", at_least=0
    )
    tune: bool = setting(False, "choose the weight and the bonus that suit the references best")
