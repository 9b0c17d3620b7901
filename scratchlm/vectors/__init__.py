"""Word vectors: training them, asking them questions, and their files."""

from typing import TYPE_CHECKING

from scratchlm._lazy import lazy_exports

if TYPE_CHECKING:
    from scratchlm.vectors.cbow import CBOW as CBOW
    from scratchlm.vectors.evaluation import evaluate_vectors as evaluate_vectors
    from scratchlm.vectors.files import load_vectors as load_vectors, write_vectors as write_vectors
    from scratchlm.vectors.negative_sampling import NegativeSampling as NegativeSampling
    from scratchlm.vectors.skipgram import SkipGram as SkipGram
    from scratchlm.vectors.training import train_vectors as train_vectors
    from scratchlm.vectors.word_vectors import WordVectors as WordVectors

__getattr__, __dir__, __all__ = lazy_exports(__name__)
