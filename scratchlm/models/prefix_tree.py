"""Many texts through a transformer at once, with each shared start computed only once.

The texts are sorted, and laid in one row as a tree. A mask lets a token see only its ancestors,
and its position is its depth. "the cat sat" and "the cat ran away" become:

    token     the  cat  sat  ran  away
    position  0    1    2    2    3       and "ran" does not see "sat"

So a question is read once for all its choices, nothing is padded, and the output layer runs only
where a token is scored.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.machine import keep_freed_memory, parallel_map
from scratchlm.inference.continuations import picked, shared_length
from scratchlm.inference.protocol import Continuation, Summary
from scratchlm.nn.layer import Layer, is_patched, sublayers
from scratchlm.nn.layers.self_attention import KeyValueCache, Past
from scratchlm.nn.losses.softmax_head import SoftmaxHead

_TOKENS_IN_A_TREE = 256
"""Fewer make the matrix products slow, and more waste time on masked attention."""
_MOST_TOKENS = 1280


def score_in_trees(
    network: Layer,
    head: SoftmaxHead,
    context: int,
    texts: Sequence[Continuation],
    summary: Summary | None,
) -> Iterator[tuple[int, Floats]]:
    """`score_continuations` for the texts that fit the context, each with its index.

    A user's layer or hook may expect one text in a row, so with one of those, it yields nothing.
    """
    layers = sublayers(network)
    if not all(map(_is_ours, layers)):
        return
    # An attention window counts places in the row, so the whole tree must fit in one.
    room = min(_MOST_TOKENS, *(getattr(x, "window", None) or _MOST_TOKENS for x in layers))
    fitting = [i for i, text in enumerate(texts) if len(text.ids) - 1 <= min(context, room)]
    fitting.sort(key=lambda i: texts[i].ids.tobytes())
    keep_freed_memory()  # Every tree allocates the same large arrays again.
    score = partial(_score_tree, network, head, summary)
    trees = parallel_map(score, _trees([texts[i] for i in fitting], room))
    yield from zip(fitting, (scores for tree in trees for scores in tree), strict=True)


def _is_ours(layer: Layer) -> bool:
    is_changed = is_patched(layer) or hasattr(layer, "unhooked")
    return type(layer).__module__.startswith("scratchlm.") and not is_changed


def _trees(texts: list[Continuation], room: int) -> Iterator[list[tuple[Continuation, int]]]:
    """Group the texts, each with how many inputs it shares with the one before it.

    A tree is full at its usual size plus what a new one would have to read again.
    """
    tree: list[tuple[Continuation, int]] = []
    size = 0
    for text in texts:
        inputs = text.ids[:-1]
        shared = shared_length(tree[-1][0].ids[:-1], inputs) if tree else 0
        if size >= _TOKENS_IN_A_TREE + 8 * shared or size + len(inputs) - shared > room:
            yield tree
            tree, size, shared = [], 0, 0
        tree.append((text, shared))
        size += len(inputs) - shared
    if tree:
        yield tree


def _score_tree(
    network: Any, head: SoftmaxHead, summary: Summary | None, tree: list[tuple[Continuation, int]]
) -> list[Floats]:
    size = sum(len(text.ids) - 1 - shared for text, shared in tree)
    inputs, positions = np.zeros((2, 1, size), np.int32)
    mask = np.zeros((1, size, size), bool)
    path, used, predictors = np.zeros(0, int), 0, []  # A path is a text's places in the row.
    for (ids, start, _), shared in tree:
        new = np.arange(used, used := used + len(ids) - 1 - shared)
        path = np.append(path[:shared], new)
        inputs[0, path], positions[0, path] = ids[:-1], np.arange(len(path))
        mask[0, new[:, None], path] = True  # Attention is also causal.
        predictors.append(path[start - 1 :])
    past = Past([KeyValueCache()], size)  # With one, nothing is kept for a backward pass.
    features = network.forward(inputs, past=past, mask=mask, positions=positions)[0][0]

    places, rows = np.unique(np.concatenate(predictors), return_inverse=True)
    targets = np.concatenate([text.ids[text.start :] for text, _ in tree])
    scores, blocks = np.empty((2, len(targets)), np.float64), -(-len(places) // 384)
    for block in np.array_split(np.arange(len(places)), blocks):
        log_probs, inside = head.log_probs(features[places[block]]), np.isin(rows, block)
        scores[:, inside] = picked(log_probs, rows[inside] - block[0], targets[inside], summary)
    return np.split(scores, np.cumsum([len(each) for each in predictors[:-1]], dtype=int), axis=1)
