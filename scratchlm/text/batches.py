"""Cutting a corpus into the arrays of one training step."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Ids, Mask, map_leaves
from scratchlm.errors import InputError


class Batch(NamedTuple):
    """Arrays whose last axis is the batch: `inputs` (T, B), and the `targets` (T, B) to predict.

    `mask` is false at the targets that are padding, and None if there are none. A translator also
    gets a `source` (S, B), with a mask of its own.
    """

    inputs: Ids
    targets: Ids
    mask: Mask | None = None
    source: Ids | None = None
    source_mask: Mask | None = None

    @property
    def tokens(self) -> int:
        """The number of targets that are not padding."""
        return self.targets.size if self.mask is None else int(np.count_nonzero(self.mask))

    def shard(self, k: int, shards: int) -> "Batch":
        """Every `shards`-th member of the batch, from the k-th."""
        return map_leaves(lambda array: None if array is None else array[..., k::shards], self)


class Epoch(NamedTuple):
    """One pass over the data: `batch(i)` for each i below `steps`."""

    steps: int
    batch: Callable[[int], Batch]


def stream_epoch(ids: Ids, batch_size: int, bptt: int) -> Epoch:
    """Cut a text into `batch_size` long columns, and read them side by side, `bptt` at a time.

    Each column goes on in the next batch, so a recurrent state can be carried over.
    The last few tokens, fewer than `batch_size`, are left out.
    """
    length = len(ids) // batch_size
    if length < 2:
        raise InputError(
            f"the text is too short: its {len(ids)} training tokens cannot fill a batch of "
            f"{batch_size} rows; add text, or lower --batch-size"
        )
    inputs, targets = (
        row[: length * batch_size].reshape(batch_size, length).T for row in (previous(ids), ids)
    )

    def batch(i: int) -> Batch:
        return Batch(inputs[i * bptt : (i + 1) * bptt], targets[i * bptt : (i + 1) * bptt])

    return Epoch(-(-length // bptt), batch)


def window_epoch(ids: Ids, batch_size: int, context: int, rng: np.random.Generator) -> Epoch:
    """Cut a text into windows of `context` tokens, and take them in a random order.

    The text is read as a ring, from a random place, so that each epoch cuts it differently.
    """
    length, offset = min(context, len(ids)), rng.integers(len(ids))

    def batch(windows: Ids) -> Batch:
        tokens = ids.take(offset + length * windows + np.arange(length + 1)[:, None], mode="wrap")
        return Batch(tokens[:-1], tokens[1:])

    return shuffled_epoch(-(-len(ids) // length), batch_size, rng, batch)


def previous(ids: Ids) -> Ids:
    """The token before each one, along the first axis.

    A text ends with the end token, and that same token comes before its first.
    """
    return np.roll(ids, 1, axis=0)


def padded(sentences: Sequence[Ids]) -> tuple[Ids, Mask]:
    """Sentences as the columns of an array (longest, B), and a mask that is false for padding.

    Each sentence is padded with its own last token, which is the end token.
    """
    lengths = np.fromiter(map(len, sentences), int)
    steps = np.arange(lengths.max())[:, None]
    places = lengths.cumsum() - lengths + np.minimum(steps, lengths - 1)
    return np.concatenate(sentences)[places], steps < lengths


def groups_by_length(lengths: Ids, tokens: int) -> Iterator[Ids]:
    """Yield groups of sentence numbers. Each pads to about `tokens` tokens, or is one sentence."""
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        group, order = np.split(order, [max(tokens // lengths[order[0]], 1)])
        yield group


def shuffled_epoch(
    examples: int, batch_size: int, rng: np.random.Generator, make_batch: Callable[[Ids], Batch]
) -> Epoch:
    """Independent examples in a random order. `make_batch` takes their numbers."""
    order = rng.permutation(examples)

    def batch(i: int) -> Batch:
        return make_batch(order[i * batch_size : (i + 1) * batch_size])

    return Epoch(-(-examples // batch_size), batch)


def bucketed_epoch(
    sources: Sequence[Ids], targets: Sequence[Ids], batch_size: int, rng: np.random.Generator
) -> Epoch:
    """Pairs in batches of similar length, which need little padding, in a random order."""
    lengths = [np.fromiter(map(len, side), int) for side in (sources, targets)]
    # The noise makes new batches each epoch. Without any, a batch would teach one length.
    order = np.argsort(lengths[0] + lengths[1] + 4 * rng.random(len(sources)), kind="stable")
    starts = rng.permutation(np.arange(0, len(order), batch_size))

    def batch(i: int) -> Batch:
        group = order[starts[i] : starts[i] + batch_size]
        return pair_batch([sources[n] for n in group], [targets[n] for n in group])

    return Epoch(len(starts), batch)


def pair_batch(sources: Sequence[Ids], targets: Sequence[Ids]) -> Batch:
    """Sentence pairs, with each true target token as the input for the next."""
    columns, mask = padded(targets)
    return Batch(previous(columns), columns, mask, *padded(sources))
