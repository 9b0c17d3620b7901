"""Warnings that a text does not suit the way in which it is being read."""

import warnings
from collections.abc import Sequence
from itertools import pairwise

from scratchlm.errors import ScratchlmWarning
from scratchlm.text.tokenizers import Tokenizer

_LARGE_SHARE = 0.25
_ENOUGH_TO_JUDGE = 10


def warn_of_unknown_words(
    unknown: int, words: int, tokenizer: Tokenizer, *, training: bool
) -> None:
    """Warn if a quarter of a text's words are `<unk>`. `words` does not count end tokens."""
    if unknown < max(_LARGE_SHARE * words, _ENOUGH_TO_JUDGE):
        return
    if training:
        cure = "raise --vocab-size, lower --min-count, or leave out --vocab-from"
    else:
        cure = "compare bits per byte instead, and check that the model was trained on such text"
    if tokenizer.tokens_are_words:
        cure = (
            "for a list of names, or for text without spaces such as Chinese, train with "
            f"--tokenizer char. Otherwise {cure}"
        )
    warnings.warn(
        f"{unknown / words:.0%} of the text's tokens ({unknown:,} of {words:,}) are not in the "
        f"vocabulary and become <unk>, so perplexity is misleading: {cure}",
        ScratchlmWarning,
        stacklevel=3,
    )


def suggest_paragraphs(lines: Sequence[str], tokenizer: Tokenizer) -> None:
    """Warn if lines that are read as sentences are hard-wrapped.

    Wrapped text has blank lines between its paragraphs. Inside one, the lines are all nearly as
    long as the longest, and few of them end where a sentence does.
    """
    if tokenizer.unit != "line" or tokenizer.keep_blank_lines or not tokenizer.tokens_are_words:
        return
    lines = [line.rstrip() for line in lines]
    inner = sorted((line for line, after in pairwise(lines) if line and after), key=len)
    if len(inner) < _ENOUGH_TO_JUDGE or all(lines):
        return
    width = len(inner[len(inner) * 9 // 10])
    wrapped = sum(len(line) > 0.8 * width and line[-1] not in ".!?" for line in inner)
    if 55 <= width <= 130 and wrapped > 0.6 * len(inner):
        warnings.warn(
            f"the text seems to be hard-wrapped at about {width} characters, and each line is "
            "read as a sentence: to join the lines, pass --unit paragraph",
            ScratchlmWarning,
            stacklevel=3,
        )
