"""Word error rate: the words to substitute, insert and delete, over the words of the reference."""

from collections.abc import Iterable, Sequence

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm.apps.reading import fold
from scratchlm.errors import InputError


def word_error_rate(references: str | Iterable[str], hypotheses: str | Iterable[str]) -> float:
    """Σ errors / Σ reference words, of one sentence or of several. Case does not count."""
    right, guessed = ([x] if isinstance(x, str) else list(x) for x in (references, hypotheses))
    if len(right) != len(guessed):
        raise InputError(
            f"there are {len(right)} references for {len(guessed)} hypotheses: give one for each"
        )
    errors = sum(int(word_errors(r, [h])[0]) for r, h in zip(right, guessed, strict=True))
    return errors / count_words(right)


def count_words(references: Iterable[str]) -> int:
    """The denominator of the rate."""
    if words := sum(len(reference.split()) for reference in references):
        return words
    raise InputError("the references have no words, so there is no error rate: give their text")


def word_errors(reference: str, hypotheses: Sequence[str]) -> Ids:
    """Each hypothesis's edit distance from the reference, in words. Shape: (hypotheses,).

    With d[i, j] for the first i words of the reference and the first j of a hypothesis:

        d[i, j] = min(d[i−1, j−1] + (the words differ), d[i−1, j] + 1, d[i, j−1] + 1)

    One row i is computed at a time, for all the hypotheses at once.
    """
    right = fold(reference).split()
    numbers = {word: i for i, word in enumerate(right)}
    guesses = [[numbers.get(word, -1) for word in fold(text).split()] for text in hypotheses]
    lengths = list(map(len, guesses))
    padded = np.array([guess + [-1] * (max(lengths) - len(guess)) for guess in guesses])
    j = np.arange(max(lengths) + 1)
    d = np.tile(j, (len(guesses), 1))
    for i, word in enumerate(right, 1):
        d[:, 1:] = np.minimum(d[:, :-1] + (padded != numbers[word]), d[:, 1:] + 1)
        d[:, 0] = i
        d = np.minimum.accumulate(d - j, axis=1) + j  # The third term, all along the row.
    return d[np.arange(len(guesses)), lengths]
