"""Scoring many continuations with a transformer, in rows that `packing.py` lays out as trees.

A question is read once for all its choices, nothing is padded, and the last feed-forward layer and
the output layer run only where a token is scored.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.machine import keep_freed_memory, parallel_map
from scratchlm.inference.continuations import picked, shared_length
from scratchlm.inference.protocol import Continuation, Summary
from scratchlm.models.packing import longest_packed_row, pack
from scratchlm.nn.layer import Layer, readable_class
from scratchlm.nn.layers.self_attention import KeyValueCache, Past
from scratchlm.nn.layers.transformer_block import TransformerBlock
from scratchlm.nn.losses.softmax_head import SoftmaxHead

_TOKENS_IN_A_TREE = 320
"""Fewer make the matrix products slow, and more waste time on masked attention."""

_TOKENS_WORTH_PACKING = 128
"""With so many, it pays to copy the weights into the order that suits a product, as BLAS does."""


def score_in_trees(
    network: Layer,
    head: SoftmaxHead,
    context: int,
    texts: Sequence[Continuation],
    summary: Summary | None,
) -> Iterator[tuple[int, Floats]]:
    """`score_continuations` for the texts that fit the context, each with its index."""
    room = longest_packed_row(network)
    fitting = [i for i, text in enumerate(texts) if len(text.ids) - 1 <= min(context, room)]
    fitting.sort(key=lambda i: texts[i].ids.tobytes())
    keep_freed_memory()  # Every tree allocates the same large arrays again.
    score = partial(_score_tree, network, head, summary)
    trees = parallel_map(score, _trees([texts[i] for i in fitting], room))
    yield from zip(fitting, (scores for tree in trees for scores in tree), strict=True)


def _trees(texts: list[Continuation], room: int) -> Iterator[list[Continuation]]:
    """Group sorted texts. A tree is full at its usual size plus what a new one would read again."""
    tree: list[Continuation] = []
    size = 0
    for text in texts:
        inputs = text.ids[:-1]
        shared = shared_length(tree[-1].ids[:-1], inputs) if tree else 0
        if size >= _TOKENS_IN_A_TREE + 8 * shared or size + len(inputs) - shared > room:
            yield tree
            tree, size, shared = [], 0, 0
        tree.append(text)
        size += len(inputs) - shared
    if tree:
        yield tree


def _score_tree(
    network: Any, head: SoftmaxHead, summary: Summary | None, tree: list[Continuation]
) -> list[Floats]:
    inputs, positions, mask, paths = pack([text.ids[:-1] for text in tree])
    predictors = [path[text.start - 1 :] for path, text in zip(paths, tree, strict=True)]
    places, rows = np.unique(np.concatenate(predictors), return_inverse=True)
    targets = np.concatenate([text.ids[text.start :] for text in tree])
    scores, blocks = np.empty((2, len(targets)), np.float64), -(-len(places) // 512)

    network = _with_features_at(network, places)
    past = Past([KeyValueCache()], inputs.size)  # With one, nothing is kept for a backward pass.
    with _products(head, inputs.size):
        features = network.forward(inputs, past=past, mask=mask, positions=positions)[0][0]
    for block in np.array_split(np.arange(len(places)), blocks):
        with _products(head, len(block)):
            log_probs, inside = head.log_probs(features[places[block]]), np.isin(rows, block)
        scores[:, inside] = picked(log_probs, rows[inside] - block[0], targets[inside], summary)
    return np.split(scores, np.cumsum([len(each) for each in predictors[:-1]], dtype=int), axis=1)


def _products(head: SoftmaxHead, tokens: int) -> AbstractContextManager[None]:
    """Within this block, a fused model multiplies many tokens as it would in training."""
    if tokens < _TOKENS_WORTH_PACKING or readable_class(head) is type(head):
        return nullcontext()
    from scratchlm.fused.matmul import precision  # It imports Numba.

    return precision("float32")


def _with_features_at(network: Any, places: Ids) -> Any:
    """A copy of a transformer, over the same weights, whose features are right only at `places`."""
    if not (network.blocks and isinstance(network.blocks[-1], TransformerBlock)):
        return network
    network, last = copy.copy(network), copy.copy(network.blocks[-1])
    last.feed_forward = _OnlyAt(last.feed_forward, places)
    network.blocks = [*network.blocks[:-1], last]
    return network


class _OnlyAt(Layer):
    """A feed-forward layer that gives zeros at the other places. Shapes: x and y (1, N, D)."""

    def __init__(self, layer: Layer, places: Ids) -> None:
        self.layer, self.places = layer, places

    def forward(self, x: Floats) -> tuple[Floats, None]:
        y = np.zeros_like(x)
        y[:, self.places] = self.layer.forward(x[:, self.places])[0]
        return y, None
