"""From sentences to one array of ids, a block at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, compress, repeat
from typing import Any, NamedTuple, cast

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm._support.machine import require_memory
from scratchlm.errors import InputError
from scratchlm.text.tokenizers import BPETokenizer, WhitespaceTokenizer, WordTokenizer
from scratchlm.text.vocabulary import Vocabulary

Sentences = Iterable[str] | Iterable[list[str]]

_SENTENCES_AT_ONCE = 1 << 16
_CHARACTERS_AT_ONCE = 1 << 22
_CHARACTERS_WORTH_COMPILING = 100_000
_PEAK_BYTES_PER_TOKEN = 12


class Numbered(NamedTuple):
    """A text's ids. With V tokens in the vocabulary, the id V + i stands for `unknown[i]`."""

    ids: Ids
    unknown: list[str]

    def known_ids(self, vocabulary: Vocabulary) -> Ids:
        """The ids with `<unk>` for each unknown word, or an error if there is no `<unk>`."""
        if not self.unknown:
            return self.ids
        unk_id = np.int32(vocabulary.unknown_id(self.unknown[0]))
        return np.where(self.ids < len(vocabulary), self.ids, unk_id)


class _Numbering(dict[str | None, int]):
    """The id of each token met so far. None stands for the end of a sentence."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self[None] = vocabulary.end_id
        self.vocabulary, self.size = vocabulary, len(vocabulary)
        self.unknown: list[str] = []

    def __missing__(self, token: str) -> int:
        found = self.vocabulary.text_id(token)
        if found is None:
            found = self.size + len(self.unknown)
            self.unknown.append(token)
        self[token] = found
        return found

    def encode(self, tokens: Iterable[str | None]) -> Ids:
        return np.fromiter(map(self.__getitem__, tokens), np.int32)

    def encode_distinct(self, tokens: list[str]) -> Ids:
        """`encode` and then the end token, with no Python call for a word in the vocabulary."""
        ids = np.fromiter(map(self.vocabulary._ids.get, tokens, repeat(-1)), np.int32, len(tokens))
        others = np.flatnonzero((ids < 0) | np.isin(ids, list(self.vocabulary.special_ids)))
        ids[others] = self.encode(map(tokens.__getitem__, others.tolist()))
        return np.append(ids, np.int32(self[None]))


def number_tokens(sentences: Sentences, vocabulary: Vocabulary) -> Numbered:
    """The id of every token, with the end token after each sentence."""
    blocks: list[Numbered] = []
    for block in number_blocks(sentences, vocabulary):
        if blocks:  # Stop before a huge text has filled the memory.
            needed = _PEAK_BYTES_PER_TOKEN * sum(len(ids) for ids, _ in blocks)
            require_memory(needed, "the text so far", "use part of it")
        blocks.append(block)
    return Numbered(np.concatenate([ids for ids, _ in blocks]), block.unknown)


def number_blocks(sentences: Sentences, vocabulary: Vocabulary) -> Iterator[Numbered]:
    """`number_tokens`, for a block of sentences at a time. `unknown` is one list, which grows."""
    numbering, tokenizer = _Numbering(vocabulary), vocabulary.tokenizer
    twin, ids = _FAST_TWINS.get(type(tokenizer)), None
    for block, length in _blocks(sentences):
        ids, is_text = None, isinstance(block[0], str)
        if twin and is_text and length >= _CHARACTERS_WORTH_COMPILING:
            ids = twin(block, numbering)
        if ids is None:
            token_lists = map(tokenizer.tokenize, block) if is_text else block
            ids = numbering.encode(chain.from_iterable([*tokens, None] for tokens in token_lists))
        yield Numbered(ids, numbering.unknown)
    if ids is None:
        raise InputError("the text is empty (an iterator can be read only once)")


def _blocks(sentences: Sentences) -> Iterator[tuple[list[Any], int]]:
    """Lists of sentences, none too many or too long, each with its total length."""
    block, length = [], 0
    for sentence in sentences:
        block.append(sentence)
        length += len(sentence)
        if length >= _CHARACTERS_AT_ONCE or len(block) == _SENTENCES_AT_ONCE:
            yield block, length
            block, length = [], 0
    if block:
        yield block, length


def _encode_by_pieces(sentences: list[str], numbering: _Numbering) -> Ids | None:
    """The fast twin of tokenising each sentence, or None where it would not agree.

    No word spans a space, and most of the pieces between spaces are repeats. So a compiled loop
    finds the distinct pieces, and only those are tokenised and looked up.
    """
    from scratchlm.text.kernels import distinct_pieces, expand  # Short texts never wait for Numba.

    tokenizer = numbering.vocabulary.tokenizer
    data = np.frombuffer("\n".join([*sentences, ""]).encode("utf-8", "surrogatepass"), np.uint8)
    occurrences, spellings = distinct_pieces(data)
    joined = spellings.tobytes().decode("utf-8", "surrogatepass")
    # `<s>` and `</s>` mean one thing at a sentence's edge and another inside it, as does a newline.
    if "s>" in joined.lower() or np.count_nonzero(occurrences < 0) != len(sentences):
        return None
    pieces = joined.split(" ")[:-1]
    if tokenizer.tokenize(joined) == pieces:
        return numbering.encode_distinct(pieces)[occurrences]
    tokens: list[Sequence[str | None]] = [*map(tokenizer.tokenize, pieces), [None]]
    lengths = np.fromiter(map(len, tokens), np.intp)
    return expand(occurrences, numbering.encode(chain.from_iterable(tokens)), lengths)


def _encode_by_merges(sentences: list[str], numbering: _Numbering) -> Ids:
    """The fast twin for BPE, which makes no string for a token."""
    tokenizer = cast(BPETokenizer, numbering.vocabulary.tokenizer)
    indices, tokens = tokenizer.fast_encoder.encode(sentences), [*tokenizer.all_tokens, None]
    is_used, ids = np.zeros(len(tokens), bool), np.zeros(len(tokens), np.int32)
    is_used[indices] = True  # The vocabulary may lack the others.
    ids[is_used] = numbering.encode(compress(tokens, is_used))
    return ids[indices]


_FAST_TWINS: dict[type, Callable[[list[str], _Numbering], Ids | None]] = {
    BPETokenizer: _encode_by_merges,
    WordTokenizer: _encode_by_pieces,
    WhitespaceTokenizer: _encode_by_pieces,
}
"""By exact class, so a user's tokenizer, or a subclass of ours, runs as it is written."""
