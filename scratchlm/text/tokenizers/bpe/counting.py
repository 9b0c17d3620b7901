"""Counting the words of a stream of texts, which is all that BPE needs to know of them."""

from collections import Counter
from collections.abc import Iterable, Iterator

from scratchlm.errors import InputError
from scratchlm.text.tokenizers.bpe.alphabet import utf8
from scratchlm.text.tokenizers.bpe.pretokenize import split_words

_CHARACTERS_AT_ONCE = 1 << 23
_CHARACTERS_WORTH_COMPILING = 100_000
_MOST_BYTES = 1 << 22
"""How long the distinct words may be in all. That is about 450,000 English words."""


def count_words(texts: Iterable[str], split_digits: bool, fused: bool) -> Counter[bytes]:
    """How often each word occurs, in memory that does not grow with the texts.

    When there are too many distinct words, the rarest are forgotten. They hardly affect a merge.
    """
    counts: Counter[bytes] = Counter()
    for block in _blocks(texts):
        if fused and sum(map(len, block)) > _CHARACTERS_WORTH_COMPILING:
            from scratchlm.text.tokenizers.bpe import fast_encoding

            counts.update(fast_encoding.count_words(block, split_digits))
        else:
            counts.update(utf8(word) for text in block for word in split_words(text, split_digits))
        if (excess := sum(map(len, counts)) - _MOST_BYTES) > 0:
            for word in sorted(counts, key=counts.__getitem__)[:-1]:
                del counts[word]
                if (excess := excess - len(word)) <= 0:
                    break
    return counts


def _blocks(texts: Iterable[str]) -> Iterator[list[str]]:
    block, length = [], 0
    for text in texts:
        if not isinstance(text, str):
            raise InputError("bpe learns from text, not from lists of tokens: pass strings")
        block.append(text)
        if (length := length + len(text) + 1) >= _CHARACTERS_AT_ONCE:
            yield block
            block, length = [], 0
    yield block
