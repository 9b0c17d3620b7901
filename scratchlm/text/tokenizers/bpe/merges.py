"""Byte-pair encoding itself (Sennrich et al., 2016): learning merges, and applying them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise


def learn_merges(words: Mapping[bytes, int], most: int, min_count: int) -> list[tuple[int, int]]:
    """Repeatedly join the most frequent pair of neighbouring tokens into a new token.

    `words` counts each word of the text. Tokens 0 to 255 are the bytes, and merge i makes token
    256 + i. Of equally frequent pairs, the one with the lowest numbers wins.
    """
    spellings = [list(word) for word in words]
    merges: list[tuple[int, int]] = []
    while len(merges) < most:
        counts: Counter[tuple[int, int]] = Counter()
        for tokens, count in zip(spellings, words.values(), strict=True):
            for pair in pairwise(tokens):
                counts[pair] += count
        if max(counts.values(), default=0) < min_count:
            break
        best = max(sorted(counts), key=counts.__getitem__)
        spellings = [_replace(tokens, best, 256 + len(merges)) for tokens in spellings]
        merges.append(best)
    return merges


def _replace(tokens: list[int], pair: tuple[int, int], new: int) -> list[int]:
    """Put the new token wherever the pair is, from left to right."""
    result: list[int] = []
    for token in tokens:
        if result and (result[-1], token) == pair:
            result[-1] = new
        else:
            result.append(token)
    return result


def apply_merges(word: Sequence[str], ranks: Mapping[tuple[str, str], int]) -> list[str]:
    """Cut one word into tokens: start from its bytes, and join the pair that was learned first.

    `ranks` gives each merge's place in the order of learning.
    """
    tokens = list(word)
    while len(tokens) > 1:
        rank, i = min((ranks.get(pair, math.inf), i) for i, pair in enumerate(pairwise(tokens)))
        if rank == math.inf:
            break
        tokens[i : i + 2] = [tokens[i] + tokens[i + 1]]
    return tokens
