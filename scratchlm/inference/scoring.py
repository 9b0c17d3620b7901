"""How likely a model finds a text: perplexity, bits per byte, and the scores of its parts.

Every function here reduces one array: `checked_scores`, the log-probability of each token.
A text that is being scored stays text, even where it spells a special token.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from scratchlm._support.arrays import Floats, Ids
from scratchlm.errors import InputError, option
from scratchlm.inference.continuations import continuations_of, score_continuations
from scratchlm.inference.normalization import checked_scores, distributions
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


def scores_end(model: LanguageModel, end: bool | None) -> bool:
    """By default `</s>` is scored, but not a token that ends a document: few lines are one."""
    return (
        not require_language_model(model).vocabulary.tokenizer.newline_is_text
        if end is None
        else end
    )


def score_sentences(
    model: LanguageModel, text: Corpus | Text, *, end: bool | None = None
) -> Floats:
    """log p of each item of a list, blank or not. `scores_end` explains `end`. Shape: (items,).

    For a corpus or a single string, the items are its sentences.
    """
    vocabulary = require_language_model(model).vocabulary
    if isinstance(text, Corpus | str) or not isinstance(text, Iterable):
        corpus = as_corpus(text, vocabulary, special=False, fused=model.fused)
        log_probs = checked_scores(model, corpus, stream=False)
        return _sums(log_probs, corpus, corpus.offsets, scores_end(model, end))
    if isinstance(text, Sequence) and not text:  # An empty iterator is more likely a mistake.
        return np.zeros(0)
    items, tokenizer = list[Any](text), vocabulary.tokenizer
    if all(isinstance(item, str) for item in items):
        return score_texts(model, items, end=end).log_prob
    numbering = Numbering(vocabulary, model.fused)
    ids = numbering.encode_sentences([checked_tokens(item, tokenizer) for item in items])
    return score_sentences(model, Corpus(numbering.known_ids(ids), vocabulary), end=end)


def score_texts(
    model: LanguageModel,
    texts: Iterable[str],
    *,
    given: Sequence[str] | None = None,
    end: bool | None = None,
) -> TextScores:
    """Exactly one of each score for each text, which follows its `given` text, if any.

    A text's log p is the sum over its sentences, which each start afresh. A blank text is one
    empty sentence. Perplexity and bits per byte are NaN for a model that is not `normalized`.
    """
    require_language_model(model)
    if not (items := checked_texts(texts, given)):
        return TextScores(*(np.zeros(0, kind) for kind in (float, int, int, float, float, int)))
    return scores_and_tokens(model, items, given, scores_end(model, end))[0]


def checked_texts(texts: Iterable[str], given: Sequence[str] | None) -> list[str]:
    """The texts as a list, or an error unless they and any given texts are lists of strings."""
    items = list(texts)
    if isinstance(texts, str) or not all(
        isinstance(item, str) for item in [*items, *(given or ())]
    ):
        raise InputError("this takes a list of strings: for one text, pass [text]")
    if given is not None and (isinstance(given, str) or len(given) != len(items)):
        raise InputError(f"given must be a list with a string for each of the {len(items)} texts")
    return items


def scores_and_tokens(
    model: LanguageModel, texts: list[str], given: Sequence[str] | None, end: bool
) -> tuple[TextScores, Corpus, Floats]:
    """`score_texts`, with the tokens of all the texts in a row, and the log p of each."""
    vocabulary, tokenizer = model.vocabulary, model.vocabulary.tokenizer
    sentences, counts = sentences_of_each(texts, tokenizer)
    numbering = Numbering(vocabulary, model.fused)
    ids = numbering.encode_sentences(sentences)
    if given is None:
        corpus = Corpus(numbering.known_ids(ids), vocabulary)
        log_probs = checked_scores(model, corpus, stream=False)
    else:
        _, continuations = continuations_of(vocabulary, sentences, counts, given)
        corpus = Corpus(np.concatenate([c.ids[c.start :] for c in continuations]), vocabulary)
        log_probs = np.hstack(score_continuations(model, continuations))[0]
        ids = corpus.ids if tokenizer.newline_is_text else ids  # A subword may span the join.
    bounds = corpus.offsets[np.append(0, counts.cumsum())]
    log_prob, tokens = _sums(log_probs, corpus, bounds, end), np.diff(bounds) - (not end) * counts
    oov, unknown_bytes = _unknown_words(ids, numbering, bounds)
    sizes = paid_bytes_of_each(sentences, tokenizer)
    if not end:  # The end token pays for a byte, unless a newline has.
        sizes -= [not sentence.endswith("\n") for sentence in sentences]
    total_bytes = np.add.reduceat(sizes, counts.cumsum() - counts)
    log_p = log_prob if model.normalized else log_prob * np.nan
    with np.errstate(all="ignore"):  # Without its end, a blank text has no tokens.
        perplexities = np.exp(-log_p / tokens)
        bits = bits_per_byte(log_p, oov, unknown_bytes, total_bytes)
    return TextScores(log_prob, tokens, oov, perplexities, bits, counts), corpus, log_probs


def _sums(log_probs: Floats, corpus: Corpus, bounds: Ids, end: bool) -> Floats:
    log_probs = log_probs if end else np.where(corpus.ids == corpus.vocabulary.end_id, 0, log_probs)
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
    model: LanguageModel, sentence: str, *, exp_entropy: bool = False, end: bool | None = None
) -> list[TokenScore]:
    """The score of each token of one sentence. `scores_end` explains `end`.

    `exp_entropy` needs the whole distribution at each token, which is much slower.
    """
    vocabulary = require_language_model(model).vocabulary
    corpus = Corpus(np.append(vocabulary.encode(sentence), vocabulary.end_id), vocabulary)
    log_probs = checked_scores(model, corpus, stream=len(corpus) > 1)
    columns = token_columns(model, corpus, log_probs, [corpus.ids] if exp_entropy else [])
    scores = list(map(TokenScore, *(column.tolist() for column in columns.values())))
    return scores if scores_end(model, end) else scores[:-1]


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
