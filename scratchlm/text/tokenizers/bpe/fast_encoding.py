"""The fast way to cut long texts: find the distinct words, and merge each of them only once."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm._support.machine import require_memory
from scratchlm.text.kernels import expand
from scratchlm.text.tokenizers.bpe import kernels
from scratchlm.text.tokenizers.bpe.alphabet import utf8

_PEAK_BYTES_PER_CHARACTER = 8


class Encoder:
    """The merges as arrays, for the compiled loops. A token is its index in `tokens`."""

    def __init__(
        self, tokens: Sequence[str], ranks: Mapping[tuple[str, str], int], split_digits: bool
    ) -> None:
        index = {token: i for i, token in enumerate(tokens)}
        rows = sorted(
            (index[left], index[right], rank, index[left + right])
            for (left, right), rank in ranks.items()
            if left in index and right in index
        )
        self.merges = np.array(rows, np.int32).reshape(-1, 4)
        self.first_row = np.searchsorted(self.merges[:, 0], np.arange(len(tokens) + 1))
        self.end, self.split_digits = len(tokens), split_digits

    def encode(self, texts: Sequence[str]) -> Ids:
        """Every text's tokens, with the index `len(tokens)` after each text."""
        occurrences, spellings, offsets = _distinct_words(texts, self.split_digits)
        tokens, lengths = kernels.merge_words(spellings, offsets, self.first_row, self.merges)
        return expand(occurrences, np.append(tokens, np.int32(self.end)), np.append(lengths, 1))


def count_words(texts: Sequence[str], split_digits: bool) -> dict[bytes, int]:
    """How often each word occurs."""
    occurrences, spellings, offsets = _distinct_words(texts, split_digits)
    counts = np.zeros(len(offsets), np.int64)  # The extra place, −1, counts the ends of texts.
    np.add.at(counts, occurrences, 1)
    joined = spellings.tobytes()
    words = (joined[start:stop] for start, stop in pairwise(offsets.tolist()))
    return dict(zip(words, counts[:-1].tolist(), strict=True))


def _distinct_words(texts: Sequence[str], split_digits: bool) -> tuple[Ids, Ids, Ids]:
    require_memory(_PEAK_BYTES_PER_CHARACTER * sum(map(len, texts)), "the text", "use part of it")
    data = np.frombuffer(b"\xff".join([*map(utf8, texts), b""]), np.uint8)
    return kernels.distinct_words(data, _character_classes(), split_digits)


@cache
def _character_classes() -> Ids:
    """The class of every Unicode character."""
    characters = np.arange(0x110000, dtype=np.uint32).view("U1")
    classes = np.full(len(characters), kernels.OTHER, np.uint8)
    classes[np.char.isspace(characters)] = kernels.SPACE
    classes[np.char.isnumeric(characters)] = kernels.DIGIT
    classes[np.char.isalpha(characters)] = kernels.LETTER
    classes[0x1C:0x20] = kernels.OTHER  # Python alone takes these control codes for spaces.
    return classes
