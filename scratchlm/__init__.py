"""Language models from scratch, from n-gram counts to LSTMs with attention.

The names below, and those that the packages among them offer, are the public interface.
"""

from typing import TYPE_CHECKING

from scratchlm._lazy import lazy_exports

__version__ = "0.1.0"

if TYPE_CHECKING:
    from scratchlm import errors as errors, ngram as ngram, nn as nn
    from scratchlm.inference.decoding import generate as generate
    from scratchlm.inference.protocol import LanguageModel as LanguageModel
    from scratchlm.inference.scoring import (
        evaluate as evaluate,
        score_sentences as score_sentences,
        score_tokens as score_tokens,
    )
    from scratchlm.inference.mixture import Mixture as Mixture, mix as mix
    from scratchlm.loading import load as load
    from scratchlm.models.recurrent import (
        LSTMModel as LSTMModel,
        RecurrentModel as RecurrentModel,
        RNNModel as RNNModel,
    )
    from scratchlm.text.corpus import Corpus as Corpus
    from scratchlm.text.tokenizer import Tokenizer as Tokenizer
    from scratchlm.text.vocabulary import Vocabulary as Vocabulary
    from scratchlm.training.trainer import train as train

__getattr__, __dir__, __all__ = lazy_exports(__name__)
