"""N-gram models: counting, smoothing, pruning, merging, ARPA files, and KenLM's calls."""

from typing import TYPE_CHECKING

from scratchlm._lazy import lazy_exports

if TYPE_CHECKING:
    from scratchlm.ngram import kenlm as kenlm
    from scratchlm.ngram.arpa import read_arpa as read_arpa, write_arpa as write_arpa
    from scratchlm.ngram.counts import NgramCounts as NgramCounts
    from scratchlm.ngram.estimation import train_ngram as train_ngram
    from scratchlm.ngram.merging import merge_ngrams as merge_ngrams
    from scratchlm.ngram.model import NgramModel as NgramModel
    from scratchlm.text.disk_corpus import DiskCorpus as DiskCorpus

__getattr__, __dir__, __all__ = lazy_exports(__name__)
