"""Cutting data into the arrays of one training step."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm.errors import InputError, SettingsError, option
from scratchlm.text.corpus import Corpus

_LONGEST_PERMUTATION = 1 << 22
_READ_AHEAD, _MOST_SHARDS = 1024, 64


@dataclass(frozen=True)
class Batch:
    """B rows of `inputs` (B, T), and the `targets` (B, T) that follow each input.

    `weights` (B, T) says how much each target counts: 0 for padding or a prompt. None is all 1.
    An example is `rows_per_example` rows in a row, and `labels` has an entry for each example.
    If `continues`, each row goes on from the same row of the batch before.
    `reference` (B, T) has the targets' log-probabilities before training, if the objective asks.
    A translator also gets a `source` (B, S), with a mask that is false for its padding.
    """

    inputs: Ids
    targets: Ids
    weights: Floats | None = None
    rows_per_example: int = 1
    labels: NDArray[Any] | None = None
    continues: bool = False
    source: Ids | None = None
    source_mask: Mask | None = None
    reference: Floats | None = None

    @property
    def mask(self) -> Mask | None:
        """True at the targets that count, or None if they all do."""
        return None if self.weights is None else self.weights != 0

    @property
    def tokens(self) -> int:
        """The number of targets that count."""
        return self.targets.size if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def examples(self) -> int:
        """E, the number of examples."""
        return len(self.targets) // self.rows_per_example

    def totals(self, log_probs: Floats) -> Floats:
        """Σₜ weightₜ log_probsₜ for each row. Shapes: (B, T) -> (E, rows_per_example)."""
        weighted = log_probs if self.weights is None else self.weights * log_probs
        return weighted.reshape(self.examples, self.rows_per_example, -1).sum(axis=-1)

    def totals_backward(self, d_totals: Floats) -> Floats:
        """The gradient of `totals`' argument: each row's gradient, times each target's weight."""
        weights = np.ones(self.targets.shape) if self.weights is None else self.weights
        return (np.reshape(d_totals, -1) * weights.T).T


@dataclass(frozen=True)
class Epoch:
    """One pass over the data. Step i is on the examples `choose(i)`, and `gather` reads them.

    Any `gather_in_parts` reads them as several small batches, which need less memory than one.
    """

    steps: int
    choose: Callable[[int], Ids]
    gather: Callable[[Ids], Batch]
    gather_in_parts: Callable[[Ids], list[Batch]] | None = None

    def batch(self, i: int) -> Batch:
        """The whole of batch i."""
        return self.gather(self.choose(i))

    def shard(self, i: int, k: int, shards: int) -> list[Batch]:
        """Every `shards`-th example of batch i, from the k-th, in any number of batches.

        So no example is ever split, and each thread or rank reads only its own.
        """
        if not len(chosen := self.choose(i)[k::shards]):
            return []
        return self.gather_in_parts(chosen) if self.gather_in_parts else [self.gather(chosen)]


def batches(corpus: Corpus, batch_size: int, context: int, *, seed: int = 0) -> Iterator[Batch]:
    """Endless batches of random windows of a corpus, for a training loop of your own.

    Each has `inputs` and `targets` of the shape (batch_size, context). The text is read as a ring.
    """
    if min(batch_size, context) < 1:
        raise SettingsError("batch_size and context must be at least 1")
    rng = np.random.default_rng(seed)
    return (
        _windows(corpus, rng.integers(corpus.tokens, size=batch_size), context) for _ in count()
    )


def stream_epoch(corpus: Corpus, batch_size: int, bptt: int) -> Epoch:
    """Cut a text into `batch_size` long rows, and read them side by side, `bptt` at a time.

    Each row goes on in the next batch, so a recurrent state can be carried over.
    The last few tokens, fewer than `batch_size`, are left out.
    """
    length = corpus.tokens // batch_size
    if length < 2:
        raise InputError(
            f"the text is too short: its {corpus.tokens} training tokens cannot fill a batch of "
            f"{batch_size} rows; add text, or lower {option('batch_size')}"
        )

    first_places, span = length * np.arange(batch_size), bptt * math.ceil(_READ_AHEAD / bptt)

    @lru_cache(_MOST_SHARDS)
    def read_ahead(starts: tuple[int, ...]) -> Batch:
        """Several batches' worth of a shard's rows. For a small model, each read counts."""
        return _windows(corpus, np.array(starts), min(span, length - starts[0] % length))

    def gather(starts: Ids) -> Batch:
        t = int(starts[0]) % length % span
        ahead, steps = read_ahead(tuple((starts - t).tolist())), np.s_[:, t : t + bptt]
        weights = None if ahead.weights is None else ahead.weights[steps]
        return Batch(ahead.inputs[steps], ahead.targets[steps], weights, continues=True)

    return Epoch(-(-length // bptt), lambda i: first_places + i * bptt, gather)


def window_epoch(corpus: Corpus, batch_size: int, context: int, rng: np.random.Generator) -> Epoch:
    """Cut a text into windows of `context` tokens, and take them in a random order.

    The text is read as a ring, from a random place, so that each epoch cuts it differently.
    """
    length, offset = min(context, corpus.tokens), rng.integers(corpus.tokens)

    def gather(windows: Ids) -> Batch:
        return _windows(corpus, offset + 1 + length * windows, length)

    return shuffled_epoch(-(-corpus.tokens // length), batch_size, rng, gather)


def shuffled_epoch(
    examples: int, batch_size: int, rng: np.random.Generator, gather: Callable[[Ids], Batch]
) -> Epoch:
    """Independent examples in a random order. `gather` takes their numbers.

    A permutation of very many would fill memory. So it is then a permutation of lanes, where lane j
    holds the examples j, j + lanes, j + 2 lanes and so on. Each round takes one from every lane.
    """
    depth = math.ceil(examples / _LONGEST_PERMUTATION)
    order = rng.permutation(examples // depth)
    lanes, in_rounds = len(order), depth * len(order)

    def choose(i: int) -> Ids:
        places = np.arange(i * batch_size, min((i + 1) * batch_size, examples))
        rounds, turns = np.divmod(places, lanes)
        lane = order[(turns + rounds**2) % lanes]  # Each round starts at another turn.
        shuffled = lane + lanes * ((rounds + lane) % depth)
        return np.where(places < in_rounds, shuffled, places)

    return Epoch(-(-examples // batch_size), choose, gather)


def bucketed_epoch(
    lengths: Ids, batch_size: int, rng: np.random.Generator, gather: Callable[[Ids], Batch]
) -> Epoch:
    """Examples in batches of similar length, which need little padding, in a random order."""
    # The noise makes new batches each epoch. Without any, a batch would teach one length.
    order = np.argsort(lengths + 4 * rng.random(len(lengths)), kind="stable")
    starts = rng.permutation(np.arange(0, len(order), batch_size))
    return Epoch(len(starts), lambda i: order[starts[i] : starts[i] + batch_size], gather)


def groups_by_length(lengths: Ids, tokens: int) -> Iterator[Ids]:
    """Yield groups of sentence numbers. Each pads to about `tokens` tokens, or is one sentence."""
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        group, order = np.split(order, [max(tokens // lengths[order[0]], 1)])
        yield group


def padded(sentences: Sequence[NDArray[Any]]) -> tuple[NDArray[Any], Mask]:
    """Sentences as the rows of an array (B, longest), and a mask that is false for padding.

    Each sentence is padded with its own last token.
    """
    lengths = np.fromiter(map(len, sentences), int)[:, None]
    steps = np.arange(lengths.max())
    places = lengths.cumsum(axis=0) - lengths + np.minimum(steps, lengths - 1)
    return np.concatenate(sentences)[places], steps < lengths


def after(first_id: int, targets: Ids) -> Ids:
    """The input before each target, in rows (..., T) that each follow the token `first_id`."""
    return np.insert(targets[..., :-1], 0, first_id, axis=-1)


def _windows(corpus: Corpus, starts: Ids, length: int) -> Batch:
    """The rows whose first targets are at these places."""
    ids, weights = corpus.take(starts - 1, length + 1), corpus.take_weights(starts, length)
    return Batch(ids[:, :-1], ids[:, 1:], weights)
