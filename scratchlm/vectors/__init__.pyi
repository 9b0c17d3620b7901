from .cbow import CBOW as CBOW
from .evaluation import evaluate_vectors as evaluate_vectors
from .files import load_vectors as load_vectors, write_vectors as write_vectors
from .negative_sampling import NegativeSampling as NegativeSampling
from .skipgram import SkipGram as SkipGram
from .training import train_vectors as train_vectors
from .word_vectors import WordVectors as WordVectors
