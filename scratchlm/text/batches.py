"""Cutting a corpus into the arrays of one training step."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scratchlm._arrays import Ids, Mask
from scratchlm.errors import InputError
from scratchlm.nn.losses.activation_penalty import ActivationPenalty
from scratchlm.nn.losses.sampled_softmax import Candidates
from scratchlm.text.vocabulary import BOS, EOS

PAD = BOS
"""`<s>` is never a target, so it can mark padding."""


class Batch(NamedTuple):
    """Ids whose last axis is the batch: `inputs` (T, B), and the `targets` (T, B) to predict.

    The trainer may add the `candidates` of a sampled softmax, and a `penalty` on the features.
    """

    inputs: Ids
    targets: Ids
    source: Ids | None = None
    candidates: Candidates | None = None
    penalty: ActivationPenalty | None = None

    @property
    def mask(self) -> Mask:
        """False at the targets that are padding."""
        return self.targets != PAD

    def shard(self, k: int, shards: int) -> "Batch":
        """Every `shards`-th member of the batch, from the k-th."""
        inputs, targets = self.inputs[..., k::shards], self.targets[..., k::shards]
        source = None if self.source is None else self.source[..., k::shards]
        return self._replace(inputs=inputs, targets=targets, source=source)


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


def previous(ids: Ids) -> Ids:
    """The token before each one, along the first axis. `</s>` comes before the first."""
    return np.insert(ids[:-1], 0, EOS, axis=0)


def padded(sentences: Sequence[Ids]) -> Ids:
    """Sentences as the columns of an array (longest, B), with PAD after each."""
    columns = np.full((max(map(len, sentences)), len(sentences)), PAD, np.int32)
    for b, sentence in enumerate(sentences):
        columns[: len(sentence), b] = sentence
    return columns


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
    """Pairs in batches of like length, which need little padding, in a random order."""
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
    columns = padded(targets)
    return Batch(previous(columns), columns, padded(sources))
