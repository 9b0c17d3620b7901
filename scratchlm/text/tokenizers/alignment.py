"""Finding the tokens of a user's tokenizer in the text that they came from."""

from collections.abc import Sequence

from scratchlm.text.tokenizers.rules import Span

_LONGEST_GAP = 200
"""A token is looked for only this many characters ahead, which keeps the search linear."""


def find_spans(tokens: Sequence[str], sentence: str, usual: list[Span]) -> list[Span]:
    """One span for each token, in order, found by searching from left to right in any case.

    A tokenizer may rewrite tokens, as a stemmer does, so that some are not in the sentence. If it
    gives one token for each of the `usual` spans, those are used. Otherwise a rewritten token gets
    the text between its neighbours.
    """
    text, position = _lower(sentence), 0
    found: list[Span | None] = []
    for token in map(_lower, tokens):
        start = text.find(token, position, position + _LONGEST_GAP + len(token))
        position = position if start < 0 else start + len(token)
        found.append(None if start < 0 else (start, position))
    if None in found and len(usual) == len(tokens):
        return usual
    spans, stop = [], len(text)
    for i in reversed(range(len(found))):
        before = found[i - 1] if i else (0, 0)
        spans.append(found[i] or (before[1] if before else stop, stop))
        stop = spans[-1][0]
    return spans[::-1]


def _lower(text: str) -> str:
    """Lower case, with the same length: İ alone would become two characters."""
    return text.replace("İ", "i").lower()
