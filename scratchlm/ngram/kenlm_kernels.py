"""One compiled call for a word, and one for a sentence, so that Python adds little to either."""

import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import kernel
from scratchlm.ngram.kernels import UNSEEN, find_child, score
from scratchlm.ngram.spellings import MISSING, Spellings, hashed, index, look_up

_UNKNOWN, _START, _END = range(3)
_LOG10_E = 1 / np.log(10)
_LOG_ZERO = -99 * np.log(10)
"""ARPA files put −99 for log₁₀ 0."""


@kernel
def step(
    word: Ids,
    first_child: Ids,
    log_prob: Floats,
    log_backoff: Floats,
    contexts: tuple[int, ...],
    token: int,
) -> tuple[float, int, tuple[int, ...]]:
    """log₁₀ p of one token, the length of the n-gram that gave it, and the next contexts.

    `contexts[i]` is the node of the last i + 1 words. It is UNSEEN if the trie lacks them, or if
    they can change no score, since nothing follows them and their back-off weight is 1.
    """
    node, length = 1 + token, 1
    log_p, backed_off, following = log_prob[index(node)], 0.0, contexts
    for i in range(len(contexts)):
        matters = 0 < node < len(log_backoff) and (
            first_child[index(node)] < first_child[index(node + 1)] or log_backoff[index(node)] != 0
        )
        following = tuple_setitem(following, i, node if matters else UNSEEN)
        node = UNSEEN
        if 0 < contexts[i] < len(log_backoff):  # A state from another model stays in bounds.
            node = find_child(word, first_child, contexts[i], token)
            if node == UNSEEN:
                backed_off += log_backoff[index(contexts[i])]
            else:
                log_p, backed_off, length = log_prob[index(node)], 0.0, i + 2
    return (backed_off + (_LOG_ZERO if log_p == -np.inf else log_p)) * _LOG10_E, length, following


@kernel
def score_sentence(
    word: Ids,
    first_child: Ids,
    log_prob: Floats,
    log_backoff: Floats,
    order: int,
    data: Ids,
    starts: Ids,
    keys: Ids,
    slots: Ids,
    text: bytes,
    bos: bool,
    eos: bool,
) -> float:
    """log₁₀ p of UTF-8 text, cut at ASCII whitespace. It is −inf if a token has probability 0."""
    found = np.empty((len(text) // 2 + 1, 3), np.uint64)
    count, start, digest = 0, 0, index(0)
    for i in range(len(text) + 1):
        byte = text[index(i)] if i < len(text) else 32
        if byte > 32 or not (byte == 32 or 9 <= byte <= 13):
            digest = hashed(digest, byte)
            continue
        if i > start:
            found[count, 0], found[count, 1], found[count, 2] = start, i, digest
            count += 1
        start, digest = i + 1, index(0)
    ids = np.empty(count + 1, np.int32)
    look_up(Spellings(data, starts, keys, slots), text, found, ids[:count])
    for i in range(count):
        ids[i] = _UNKNOWN if ids[i] == MISSING else ids[i]
    ids[count] = _END
    first, nowhere = np.int64(_START if bos else UNSEEN), np.int64(UNSEEN)
    table = word, first_child, log_prob, log_backoff, 0.0
    scores = score(*table, order, ids[: count + eos], int(first), int(nowhere))
    return scores.sum() * _LOG10_E
