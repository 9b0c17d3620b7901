"""From sentences to one array of ids, a block at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from scratchlm._arrays import Ids
from scratchlm._machine import require_memory
from scratchlm.errors import InputError
from scratchlm.text.tokenizer import END, Tokenizer

Sentences = Iterable[str] | Iterable[list[str]]
Encode = Callable[[Iterable[str]], Ids]

_SENTENCES_AT_ONCE = 1 << 16
_CHARACTERS_WORTH_COMPILING = 100_000
_PEAK_BYTES_PER_TOKEN = 12


def number_tokens(sentences: Sentences, tokenizer: Tokenizer, encode: Encode) -> Ids:
    """The id of every token, with `</s>` after each sentence."""
    blocks: list[Ids] = []
    remaining: Iterator[Any] = iter(sentences)
    while block := list(islice(remaining, _SENTENCES_AT_ONCE)):
        if blocks:  # Stop before a huge text has filled the memory.
            needed = _PEAK_BYTES_PER_TOKEN * sum(map(len, blocks))
            require_memory(needed, "the text so far", "use part of it")
        is_text = isinstance(block[0], str)
        ids = _encode_by_pieces(block, tokenizer, encode) if is_text else None
        if ids is None:
            token_lists = map(tokenizer.tokenize, block) if is_text else block
            ids = encode(chain.from_iterable([*tokens, END] for tokens in token_lists))
        blocks.append(ids)
    if not blocks:
        raise InputError("the text is empty (an iterator can be read only once)")
    return np.concatenate(blocks)


def _encode_by_pieces(sentences: list[str], tokenizer: Tokenizer, encode: Encode) -> Ids | None:
    """The fast twin of tokenising each sentence, or None where it would not pay or not agree.

    No word spans a space, and most of the pieces between spaces are repeats. So a compiled loop
    finds the distinct pieces, and only those are tokenised and looked up.
    """
    text = "\n".join([*sentences, ""])
    if tokenizer.kind == "char" or len(text) < _CHARACTERS_WORTH_COMPILING:
        return None
    from scratchlm.text.kernels import distinct_pieces, expand  # Short texts never wait for Numba.

    data = np.frombuffer(text.encode("utf-8", "surrogatepass"), np.uint8)
    occurrences, spellings = distinct_pieces(data)
    joined = spellings.tobytes().decode("utf-8", "surrogatepass")
    # `<s>` and `</s>` mean one thing at a sentence's edge and another inside it, as does a newline.
    if "s>" in joined.lower() or np.count_nonzero(occurrences < 0) != len(sentences):
        return None
    pieces = joined.split(" ")[:-1]
    if tokenizer.tokenize(joined) == pieces:
        return encode([*pieces, END])[occurrences]
    tokens = [*map(tokenizer.tokenize, pieces), [END]]
    lengths = np.fromiter(map(len, tokens), np.intp)
    return expand(occurrences, encode(chain.from_iterable(tokens)), lengths)
