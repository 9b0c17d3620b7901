from .evaluation import evaluate_vectors as evaluate_vectors
from .files import load_vectors as load_vectors, write_vectors as write_vectors
from .layers import CBOW as CBOW, NegativeSampling as NegativeSampling, SkipGram as SkipGram
from .training import train_vectors as train_vectors
from .word_vectors import WordVectors as WordVectors
