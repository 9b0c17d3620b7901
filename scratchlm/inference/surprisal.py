"""How surprising each word is. A word is what lies between spaces, whatever the model's tokens.

    surprisal(word) = −Σₜ log₂ p(tokenₜ | history), over the word's tokens

A subword carries the space before it. So that sum charges a word for the end of the word before
it, and never for its own: p(" can") also counts " cannot" if that is cut as " can", "not". The
correction (Oh and Schuler, 2024; Pimentel and Meister, 2024) moves each space's cost back:

    corrected = surprisal − log₂ p(a space follows | the word) + log₂ p(a space follows | history)
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm.inference.continuations import continuations_of, score_continuations, starting_with
from scratchlm.inference.protocol import LanguageModel
from scratchlm.inference.scoring import checked_texts, require_normalized
from scratchlm.text.sentences import sentences_of_each

_WORD = re.compile(r"\S+")


class WordScore(NamedTuple):
    """`word` is `text[start:end]`. Surprisals are in bits. `oov` counts its `<unk>` tokens."""

    word: str
    start: int
    end: int
    surprisal: float
    surprisal_corrected: float
    tokens: int
    oov: int


def score_words(
    model: LanguageModel, texts: Sequence[str], *, given: Sequence[str] | None = None
) -> list[list[WordScore]]:
    """The words of each text, which follows its `given` text, if any. An end token is no word."""
    vocabulary = require_normalized(model).vocabulary
    tokenizer, texts = vocabulary.tokenizer, checked_texts(texts, given)
    sentences, counts = sentences_of_each(texts, tokenizer)
    contexts, continuations = continuations_of(vocabulary, sentences, counts, given)
    is_space = np.zeros(len(vocabulary), bool)
    if not tokenizer.tokens_are_words:
        is_space = starting_with(vocabulary, " ")

    def space_follows(log_probs: Floats) -> Floats:
        return np.log(np.exp(log_probs) @ is_space.astype(log_probs.dtype))

    scored = score_continuations(model, continuations, space_follows if is_space.any() else None)
    rows = []
    for context, sentence, (ids, start, _), scores in zip(
        contexts, sentences, continuations, scored, strict=True
    ):
        context = context if tokenizer.newline_is_text else ""  # Only a subword spans the join.
        starts = np.array([first for first, _ in tokenizer.spans(context + sentence)], int)
        starts = starts[len(starts) - (len(ids) - start - 1) :] - len(context)
        bits, is_unknown = -scores / math.log(2), ids[start:] == vocabulary.unk_id
        rows.append(_words(sentence, starts, ids[start:], bits, is_space, is_unknown))
    by_sentence, results = iter(rows), []
    for text, count in zip(texts, counts.tolist(), strict=True):
        numbers = chain.from_iterable(islice(by_sentence, count))
        pairs = zip(numbers, _WORD.finditer(text), strict=False)
        results.append([WordScore(w[0], w.start(), w.end(), *values) for values, w in pairs])
    return results


def _words(
    sentence: str, starts: Ids, ids: Ids, bits: Floats, is_space: Mask, is_unknown: Mask
) -> Iterator[tuple[float, float, int, int]]:
    """Sum over each word's tokens. White space goes with the word after it.

    Shapes: starts (T,); ids (T + 1,), with the end token; bits (2, T + 1), of each token and of a
    space in its place.
    """
    ends = [word.end() for word in _WORD.finditer(sentence)]
    bounds = [0, *starts.searchsorted(ends).tolist()]
    moved = np.where(is_space[ids], bits[1], 0)
    moved[bounds[-1]] = bits[1, bounds[-1]]  # The last word ends too, whatever comes after it.
    for first, after in pairwise(bounds):
        surprisal = float(bits[0, first:after].sum())
        corrected = surprisal + float(moved[after] - moved[first])
        yield surprisal, corrected, after - first, int(is_unknown[first:after].sum())
