"""How likely a model finds a text: perplexity, bits per byte, and the scores of its parts.

Every function here reduces one array: `checked_scores`, the log-probability of each token.
A text that is being scored stays text, even where it spells a special token.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from scratchlm._support.arrays import Floats, Ids, State
from scratchlm.errors import InputError, option
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.text.corpus import Corpus, Text, as_corpus
from scratchlm.text.numbering import Numbering, warn_of_unknown_words
from scratchlm.text.sentences import (
    checked_tokens,
    paid_bytes_of_each,
    sentences_of_each,
    utf8_of_each,
)

Counts = TypeVar("Counts", int, Ids)

NATS_PER_LETTER = math.log(257)
"""The spelling model draws each of a word's bytes, and then its end, from 257 equal choices."""

_TOLERANCE = 0.01
_PLACES_TO_CHECK, _TOKENS_AT_EACH_PLACE = 8, 16


@dataclass(frozen=True)
class Evaluation:
    """perplexity = exp(nats_per_token) = exp(−(1 / N) Σₜ log p(wₜ | history)).

    `tokens` is N, and counts each `</s>`. `oov` counts the tokens that were scored as `<unk>`.
    `bits_per_byte` is None for a corpus that does not know its text, such as one made from ids.
    """

    perplexity: float
    perplexity_without_oov: float
    nats_per_token: float
    tokens: int
    oov: int
    bits_per_byte: float | None


class TextScores(NamedTuple):
    """The scores of several texts, each on its own. Shapes: all (texts,)."""

    log_prob: Floats
    tokens: Ids
    oov: Ids
    perplexity: Floats
    bits_per_byte: Floats
    sentences: Ids


@dataclass(frozen=True)
class TokenScore:
    """One token in its place.

    branching_factor = 1 / p(token | history), so that its geometric mean is the perplexity.
    `exp_entropy` describes the whole distribution, and is None unless it was asked for.
    """

    token: str
    log_prob: float
    branching_factor: float
    exp_entropy: float | None = None


def evaluate(model: LanguageModel, text: Corpus | Text) -> Evaluation:
    """The perplexity and the bits per byte of a text, read as one unbroken stream."""
    corpus = as_corpus(text, require_normalized(model).vocabulary, special=False, fused=model.fused)
    return evaluation_of(checked_scores(model, corpus), corpus)


def evaluation_of(log_probs: Floats, corpus: Corpus) -> Evaluation:
    """The evaluation of a corpus whose tokens have been scored. Shape of log_probs: (N,)."""
    known, tokens = corpus.ids != corpus.vocabulary.unk_id, corpus.tokens
    oov, words = corpus.unknown_words()
    warn_of_unknown_words(oov, words, corpus.vocabulary.tokenizer, training=False)
    nats, bits = float(-log_probs.mean(dtype=np.float64)), None
    if size := corpus.text_size:
        bits = float(bits_per_byte(-nats * tokens, oov, size.unknown_bytes, size.text_bytes))
    return Evaluation(perplexity(log_probs), perplexity(log_probs[known]), nats, tokens, oov, bits)


def perplexity(log_probs: Floats) -> float:
    """exp(−(1 / N) Σₜ log pₜ). Shape of log_probs: (N,)."""
    with np.errstate(over="ignore"):
        return float(np.exp(-log_probs.mean(dtype=np.float64)))


def bits_per_byte(
    log_prob: float | Floats, oov: Counts, unknown_bytes: Counts, total_bytes: Counts
) -> Floats:
    """−log₂ p(text) / its `paid_bytes`, where an unknown word w of n bytes has

        p(w | history) = p(<unk> | history) (1 / 257)ⁿ⁺¹

    Without the second factor, which sums to 1 over all strings, nonsense would be cheap.
    """
    spelling = NATS_PER_LETTER * (unknown_bytes + oov)
    return np.divide(spelling - log_prob, math.log(2) * total_bytes)


def score_sentences(model: LanguageModel, text: Corpus | Text) -> Floats:
    """log p of each item of a list, blank or not, `</s>` included. Shape: (items,).

    For a corpus or a single string, the items are its sentences.
    """
    vocabulary = require_language_model(model).vocabulary
    if isinstance(text, Corpus | str) or not isinstance(text, Iterable):
        corpus = as_corpus(text, vocabulary, special=False, fused=model.fused)
        return _sums(checked_scores(model, corpus, stream=False), corpus.offsets)
    if isinstance(text, Sequence) and not text:  # An empty iterator is more likely a mistake.
        return np.zeros(0)
    items, tokenizer = list[Any](text), vocabulary.tokenizer
    if all(isinstance(item, str) for item in items):
        return score_texts(model, items).log_prob
    numbering = Numbering(vocabulary, model.fused)
    ids = numbering.encode_sentences([checked_tokens(item, tokenizer) for item in items])
    return score_sentences(model, Corpus(numbering.known_ids(ids), vocabulary))


def score_texts(model: LanguageModel, texts: Iterable[str]) -> TextScores:
    """Exactly one of each score for each text.

    A text's log p is the sum over its sentences, which each start afresh. A blank text is one
    empty sentence. Perplexity and bits per byte are NaN for a model that is not `normalized`.
    """
    require_language_model(model)
    items = [] if isinstance(texts, str) else list(texts)
    if isinstance(texts, str) or not all(isinstance(item, str) for item in items):
        raise InputError("score_texts takes a list of strings: for one text, pass [text]")
    if not items:
        return TextScores(*(np.zeros(0, kind) for kind in (float, int, int, float, float, int)))
    return scores_and_tokens(model, items)[0]


def scores_and_tokens(model: LanguageModel, texts: list[str]) -> tuple[TextScores, Corpus, Floats]:
    """`score_texts`, with the tokens of all the texts in a row, and the log p of each."""
    vocabulary = model.vocabulary
    sentences, counts = sentences_of_each(texts, vocabulary.tokenizer)
    numbering = Numbering(vocabulary, model.fused)
    ids = numbering.encode_sentences(sentences)
    corpus = Corpus(numbering.known_ids(ids), vocabulary)
    log_probs = checked_scores(model, corpus, stream=False)
    bounds = corpus.offsets[np.append(0, counts.cumsum())]
    log_prob = _sums(log_probs, bounds)
    oov, unknown_bytes = _unknown_words(ids, numbering, bounds)
    log_p, tokens = log_prob if model.normalized else log_prob * np.nan, np.diff(bounds)
    with np.errstate(over="ignore"):
        perplexities = np.exp(-log_p / tokens)
    sizes = paid_bytes_of_each(sentences, vocabulary.tokenizer)
    total_bytes = np.add.reduceat(sizes, counts.cumsum() - counts)
    bits = bits_per_byte(log_p, oov, unknown_bytes, total_bytes)
    return TextScores(log_prob, tokens, oov, perplexities, bits, counts), corpus, log_probs


def _sums(log_probs: Floats, bounds: Ids) -> Floats:
    return np.add.reduceat(log_probs, bounds[:-1], dtype=np.float64)


def _unknown_words(ids: Ids, numbering: Numbering, bounds: Ids) -> tuple[Ids, Ids]:
    """Between each two bounds: the number of unknown words, and the number of their bytes."""
    vocabulary = numbering.vocabulary
    unk_id = -1 if vocabulary.unk_id is None else vocabulary.unk_id
    at = np.flatnonzero((ids >= len(vocabulary)) | (ids == unk_id))
    # The last spelling is for an <unk> that the text itself spells out.
    spellings = [*numbering.unknown, vocabulary.words[unk_id]]
    lengths = np.fromiter(map(len, utf8_of_each(spellings)), np.int64)
    letters = lengths[np.maximum(ids[at] - len(vocabulary), -1)]
    before = at.searchsorted(bounds)
    return np.diff(before), np.diff(np.append(0, letters.cumsum())[before])


def score_tokens(
    model: LanguageModel, sentence: str, *, exp_entropy: bool = False
) -> list[TokenScore]:
    """The score of each token of one sentence, `</s>` included.

    `exp_entropy` needs the whole distribution at each token, which is much slower.
    """
    vocabulary = require_language_model(model).vocabulary
    corpus = Corpus(np.append(vocabulary.encode(sentence), vocabulary.end_id), vocabulary)
    log_probs = checked_scores(model, corpus, stream=len(corpus) > 1)
    columns = token_columns(model, corpus, log_probs, [corpus.ids] if exp_entropy else [])
    return list(map(TokenScore, *(column.tolist() for column in columns.values())))


def token_columns(
    model: LanguageModel, corpus: Corpus, log_probs: Floats, texts: Iterable[Ids]
) -> dict[str, NDArray[Any]]:
    """The fields of `TokenScore` for every token. `exp_entropy` needs the corpus as `texts`."""
    distinct, places = np.unique(corpus.ids, return_inverse=True)
    labels = np.array(model.vocabulary.labels(distinct), object)[places]
    with np.errstate(over="ignore"):
        factors = np.exp(-log_probs, dtype=np.float64)
    columns = {"token": labels, "log_prob": log_probs, "branching_factor": factors}
    if entropies := [exp_entropy_of(row) for ids in texts for row in distributions(model, ids)]:
        columns["exp_entropy"] = np.array(entropies)
    return columns


def distributions(model: LanguageModel, ids: Ids, state: State | None = None) -> Iterator[Floats]:
    """Yield the log-probabilities (V,) from which each token is predicted, after any `state`."""
    state = model.start() if state is None else state
    yield model.log_probs(state)[0]
    for token in ids[:-1]:
        state = model.advance(state, [token])
        yield model.log_probs(state)[0]


def checked_scores(model: LanguageModel, corpus: Corpus, *, stream: bool = True) -> Floats:
    """`model.score`, with a check that the probabilities of a user's class sum to 1.

    A model that breaks that rule can have any perplexity, however low. Every distribution that is
    used is checked. A model with its own `score` computes none, so it is checked where it gave its
    highest score, and at a few places spread through the text.
    """
    if not model.normalized or type(model).__module__.startswith("scratchlm."):
        return model.score(corpus, stream=stream)
    if type(model).score is LanguageModel.score:
        model.check_vocabulary(corpus)
        texts = [corpus.ids] if stream else corpus
        return np.concatenate([_checked_steps(model, ids) for ids in texts])
    scores = model.score(corpus, stream=stream)
    places = np.linspace(0, len(scores) - 1, _PLACES_TO_CHECK, dtype=int)
    for place in {int(scores.argmax()), *places.tolist()}:
        start = corpus.offsets[corpus.offsets.searchsorted(place, side="right") - 1]
        state = model.read(corpus.ids[start:place])
        _checked_steps(model, corpus.ids[place : place + _TOKENS_AT_EACH_PLACE], state)
    if not scores.max() <= _TOLERANCE:
        raise _not_normalized(model, f"score gives a token the log-probability {scores.max():.3g}")
    return scores


def _checked_steps(model: LanguageModel, ids: Ids, state: State | None = None) -> Floats:
    """log p of each token, or an error unless Σᵥ p(v | history) = 1 at every step."""
    scores = []
    for token, log_probs in zip(ids, distributions(model, ids, state), strict=True):
        with np.errstate(over="ignore"):
            total = np.exp(log_probs).sum(dtype=np.float64)
        if not abs(total - 1) <= _TOLERANCE:
            problem = f"log_probs gives a row whose exponentials sum to {total:.4g}"
            raise _not_normalized(model, problem)
        scores.append(log_probs[token])
    return np.array(scores, np.float64)


def _not_normalized(model: LanguageModel, problem: str) -> InputError:
    return InputError(
        f"the probabilities of {type(model).__name__} do not sum to 1 ({problem}): return natural "
        "logarithms, after a log-softmax, or set normalized = False if they are only scores"
    )


def exp_entropy_of(log_probs: Floats) -> float:
    """exp(−Σᵥ pᵥ log pᵥ): how many equally likely words would leave a model as unsure.

    Shape of log_probs: (V,).
    """
    possible = log_probs[log_probs > -np.inf].astype(np.float64)
    possible -= np.logaddexp.reduce(possible)  # Stupid back-off's scores do not sum to 1.
    return float(np.exp(-np.exp(possible) @ possible))


def require_normalized(model: LanguageModel) -> LanguageModel:
    """Return the model, or say that it has no perplexity."""
    if not require_language_model(model).normalized:
        raise InputError(
            "this model gives scores that do not sum to 1, so it has no perplexity: "
            f"use the log_prob of its scores, or train with another {option('smoothing')}"
        )
    return model
