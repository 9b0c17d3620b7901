"""The calls of KenLM's Python module, with its log₁₀ values, so that a script changes one import.

from scratchlm.ngram import kenlm

model = kenlm.Model("lm.arpa")
model.score("this is a sentence")
"""

from scratchlm.ngram.kenlm.model import Model
from scratchlm.ngram.kenlm.values import (
    ARPALoadComplain,
    Config,
    FullScoreReturn,
    LoadMethod,
    State,
)

LanguageModel = Model
"""KenLM's older name."""

__all__ = [
    "ARPALoadComplain",
    "Config",
    "FullScoreReturn",
    "LanguageModel",
    "LoadMethod",
    "Model",
    "State",
]
