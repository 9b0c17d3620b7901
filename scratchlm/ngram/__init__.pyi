from . import kenlm as kenlm
from .arpa import read_arpa as read_arpa, write_arpa as write_arpa
from .counts import NgramCounts as NgramCounts
from .estimation import DiskCorpus as DiskCorpus, train_ngram as train_ngram
from .merging import merge_ngrams as merge_ngrams
from .model import NgramModel as NgramModel
