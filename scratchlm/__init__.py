"""Language models from scratch, from n-gram counts to transformers.

The names below, and those that the packages among them offer, are the public interface.
"""

from typing import TYPE_CHECKING

from scratchlm._lazy import lazy_exports
from scratchlm._machine import hide_false_matmul_warnings

__version__ = "0.1.0"

if TYPE_CHECKING:
    from scratchlm import (
        apps as apps,
        course as course,
        errors as errors,
        explain as explain,
        ngram as ngram,
        nn as nn,
        retrieval as retrieval,
        vectors as vectors,
    )
    from scratchlm.adaptation.cache import NeuralCache as NeuralCache
    from scratchlm.adaptation.dynamic import evaluate_dynamically as evaluate_dynamically
    from scratchlm.inference.decoding import generate as generate
    from scratchlm.inference.filtering import score_files as score_files
    from scratchlm.inference.lines import generate_lines as generate_lines
    from scratchlm.inference.mixture import Mixture as Mixture, mix as mix
    from scratchlm.inference.protocol import LanguageModel as LanguageModel
    from scratchlm.inference.scoring import (
        evaluate as evaluate,
        score_sentences as score_sentences,
        score_texts as score_texts,
        score_tokens as score_tokens,
    )
    from scratchlm.loading import load as load
    from scratchlm.models.attention import AttentionModel as AttentionModel
    from scratchlm.models.autoencoder import Autoencoder as Autoencoder
    from scratchlm.models.logbilinear import LogBilinearModel as LogBilinearModel
    from scratchlm.models.maxent.model import MaxentModel as MaxentModel
    from scratchlm.models.neural import NeuralModel as NeuralModel
    from scratchlm.models.quantized import quantize as quantize
    from scratchlm.models.recurrent import (
        GRUModel as GRUModel,
        LSTMModel as LSTMModel,
        RecurrentModel as RecurrentModel,
        RNNModel as RNNModel,
    )
    from scratchlm.models.seq2seq.model import Seq2SeqModel as Seq2SeqModel
    from scratchlm.models.seq2seq.translation import (
        evaluate_translation as evaluate_translation,
        translate as translate,
    )
    from scratchlm.models.transformer import TransformerModel as TransformerModel
    from scratchlm.models.window import WindowModel as WindowModel
    from scratchlm.ngram.estimation import train_ngram as train_ngram
    from scratchlm.ngram.model import NgramModel as NgramModel
    from scratchlm.pretrained.writing import save_pretrained as save_pretrained
    from scratchlm.text.corpus import Corpus as Corpus
    from scratchlm.text.parallel import ParallelCorpus as ParallelCorpus
    from scratchlm.text.tokenizer_json import (
        read_tokenizer_json as read_tokenizer_json,
        write_tokenizer_json as write_tokenizer_json,
    )
    from scratchlm.text.tokenizers import BPETokenizer as BPETokenizer, Tokenizer as Tokenizer
    from scratchlm.text.vocabulary import Vocabulary as Vocabulary
    from scratchlm.training.trainer import train as train

__getattr__, __dir__, __all__ = lazy_exports(__name__)
hide_false_matmul_warnings()
