"""How likely a model finds a text: perplexity, and the scores of sentences and tokens."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from scratchlm._arrays import Floats, Ids
from scratchlm.errors import InputError
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.text.corpus import Corpus, Text, as_corpus
from scratchlm.text.vocabulary import EOS, UNK


@dataclass(frozen=True)
class Evaluation:
    """perplexity = exp(nats_per_token) = exp(−(1 / N) Σ log p(wₜ | history)).

    `tokens` is N, and counts each `</s>`. `oov` counts the tokens that were scored as `<unk>`.
    """

    perplexity: float
    perplexity_without_oov: float
    nats_per_token: float
    tokens: int
    oov: int


@dataclass(frozen=True)
class TokenScore:
    """One token in its place.

    The branching factor is exp(entropy) of the distribution that the token was drawn from:
    the number of equally likely words that would leave the model as unsure.
    """

    token: str
    log_prob: float
    branching_factor: float


def evaluate(model: LanguageModel, text: Corpus | Text) -> Evaluation:
    """The perplexity of a text, read as one unbroken stream."""
    if not require_language_model(model).normalized:
        raise InputError(
            "this model gives scores that do not sum to 1, so it has no perplexity: "
            "use scratchlm score, or train with another --smoothing"
        )
    corpus = as_corpus(text, model.vocabulary)
    return summarize(model.score(corpus), corpus.ids)


def summarize(log_probs: Floats, ids: Ids) -> Evaluation:
    """The evaluation of tokens that have been scored. Shapes: both (N,)."""
    known = ids != UNK
    nats = -log_probs.mean(dtype=np.float64)
    with np.errstate(over="ignore"):
        perplexities = np.exp([nats, -log_probs[known].mean(dtype=np.float64)]).tolist()
    return Evaluation(perplexities[0], perplexities[1], float(nats), len(ids), int((~known).sum()))


def score_sentences(model: LanguageModel, text: Corpus | Text) -> Floats:
    """log p of each sentence on its own, `</s>` included. Shape: (sentences,)."""
    corpus = as_corpus(text, require_language_model(model).vocabulary)
    log_probs = model.score(corpus, stream=False)
    return np.add.reduceat(log_probs, corpus.offsets[:-1], dtype=np.float64)


def score_tokens(model: LanguageModel, sentence: str) -> list[TokenScore]:
    """The score of each token of one sentence, `</s>` included."""
    vocabulary = require_language_model(model).vocabulary
    ids = np.append(vocabulary.encode(sentence), EOS)
    return [
        TokenScore(vocabulary.words[token], float(log_probs[token]), branching_factor(log_probs))
        for token, log_probs in zip(ids, distributions(model, ids), strict=True)
    ]


def distributions(model: LanguageModel, ids: Ids) -> Iterator[Floats]:
    """Yield the log-probabilities (V,) from which each token of a text is predicted."""
    state = model.start()
    yield model.log_probs(state)[0]
    for token in islice(ids, len(ids) - 1):
        state = model.advance(state, [token])
        yield model.log_probs(state)[0]


def branching_factor(log_probs: Floats) -> float:
    """exp(−Σ p log p). Shape of log_probs: (V,)."""
    possible = log_probs[log_probs > -np.inf].astype(np.float64)
    possible -= np.logaddexp.reduce(possible)  # Stupid back-off's scores do not sum to 1.
    return float(np.exp(-np.exp(possible) @ possible))
