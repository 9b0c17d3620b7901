"""Separate examples, for an objective that looks at whole texts and not at one long stream."""

import copy
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scratchlm._support.arrays import Floats, Ids, checked_ids
from scratchlm.errors import InputError
from scratchlm.text.batches import Batch, Epoch, groups_by_length, padded, shuffled_epoch
from scratchlm.text.vocabulary import Vocabulary

_TOKENS_IN_A_PART = 640
"""Enough for fast matrix products. A step's examples are read in parts, to bound the memory."""


@dataclass(frozen=True)
class Example:
    """One or more rows of ids that an objective sees together, and any label that it needs.

    Each row has a weight for each id. A row's first id is only read, so its weight is not used.
    """

    rows: tuple[Ids, ...]
    weights: tuple[Floats, ...]
    label: ArrayLike = 0

    @classmethod
    def from_text(
        cls, vocabulary: Vocabulary, prompt: str, *completions: str, label: ArrayLike = 0
    ) -> "Example":
        """A row for each completion, after the prompt. Only the completion's tokens count."""
        start = vocabulary.encode(prompt, special=True)
        if vocabulary.starts_prompts or not len(start):
            start = np.insert(start, 0, vocabulary.first_id)
        rows = [np.append(start, vocabulary.encode(text, special=True)) for text in completions]
        weights = [(np.arange(len(row)) >= len(start)).astype(np.float32) for row in rows]
        return cls(tuple(rows), tuple(weights), label)


class Examples:
    """A list of examples, with what the trainer needs of any data. `tokens` counts the targets.

    `notes` are lines for the trainer to show. `too_long` counts the records that were left out.
    """

    def __init__(self, examples: Iterable[Example], vocabulary: Vocabulary) -> None:
        self.examples, self.vocabulary = list(examples), vocabulary
        for number, example in enumerate(self.examples):
            self._check(example, f"example {number}")
        self.notes: list[str] = []
        self.too_long = 0
        self._measure()

    def _measure(self) -> None:
        self.lengths = np.array([max(map(len, each.rows)) - 1 for each in self.examples])
        """The number of inputs in each example's longest row."""
        self.tokens = int(self.counts().sum())

    def __len__(self) -> int:
        return len(self.examples)

    def __repr__(self) -> str:
        return f"<{len(self):,} examples, with {self.tokens:,} targets>"

    def counts(self) -> Ids:
        """How often each word of the vocabulary is a target. Shape: (V,)."""
        targets = [
            row[1:][weights[1:] != 0]
            for example in self.examples
            for row, weights in zip(example.rows, example.weights, strict=True)
        ]
        return np.bincount(np.concatenate(targets), minlength=len(self.vocabulary))

    def unknown_words(self) -> tuple[int, int]:
        """How many ids are `<unk>`, and how many there are in all."""
        ids = np.concatenate([row[1:] for example in self.examples for row in example.rows])
        return int(np.count_nonzero(ids == self.vocabulary.unk_id)), len(ids)

    def checksum(self, start: int = 0) -> int:
        """The CRC-32 of everything in the examples, going on from `start`."""
        for example in self.examples:
            for values in (*example.rows, *example.weights, example.label):
                start = zlib.crc32(_as_bytes(np.asarray(values)), start)
        return start

    def shuffled(self, rng: np.random.Generator) -> "Examples":
        """The same examples in a random order."""
        return self._chosen(rng.permutation(len(self)))

    def split(self, fraction: float, *, spread: bool = False) -> tuple["Examples", "Examples"]:
        """(The rest, this fraction): the last examples, or with `spread` some from all over."""
        held, numbers = max(round(len(self) * fraction), 1), np.arange(len(self))
        if held >= len(self):
            raise InputError(f"cannot split {fraction:.0%} from {len(self)} examples: add more")
        held_out = (
            np.linspace(len(self) - 1, 0, held, False, dtype=int) if spread else numbers[-held:]
        )
        return self._chosen(np.setdiff1d(numbers, held_out)), self._chosen(np.sort(held_out))

    def epoch(self, batch_size: int, rng: np.random.Generator) -> Epoch:
        """Steps of `batch_size` random examples. Those of about one length are read together."""
        epoch = shuffled_epoch(len(self), batch_size, rng, self.batch)
        return replace(
            epoch, gather_in_parts=lambda numbers: [*self._parts(numbers, _TOKENS_IN_A_PART)]
        )

    def in_batches(self, tokens: int) -> Iterator[Batch]:
        """Every example once, in batches of about this many tokens."""
        return self._parts(np.arange(len(self)), tokens)

    def largest_batch(self, batch_size: int) -> Batch:
        """A batch of the largest shape that a step reads at once, to plan memory and threads."""
        rows, longest = len(self.examples[0].rows), int(self.lengths.max())
        examples = min(max(_TOKENS_IN_A_PART // (rows * longest), 1), batch_size)
        ids = np.zeros((examples * rows, longest), np.int32)
        return Batch(ids, ids, rows_per_example=rows)

    def _parts(self, numbers: Ids, tokens: int) -> Iterator[Batch]:
        sizes = self.lengths[numbers] * len(self.examples[0].rows)
        return (self.batch(numbers[group]) for group in groups_by_length(sizes, tokens))

    def batch(self, numbers: Iterable[int]) -> Batch:
        """These examples, padded to one length."""
        chosen = [self.examples[number] for number in numbers]
        ids, is_text = padded([row for example in chosen for row in example.rows])
        weights, _ = padded([row for example in chosen for row in example.weights])
        labels = np.array([example.label for example in chosen])
        weights = (weights * is_text).astype(np.float32)[:, 1:]
        return Batch(ids[:, :-1], ids[:, 1:], weights, len(chosen[0].rows), labels)

    def _chosen(self, numbers: Ids) -> "Examples":
        chosen = copy.copy(self)
        chosen.examples = [self.examples[number] for number in numbers]
        chosen._measure()
        return chosen

    def _check(self, example: Example, name: str) -> None:
        if not isinstance(example, Example):
            raise InputError(f"{name} is a {type(example).__name__}, and not an Example")
        if not 0 < len(example.rows) == len(self.examples[0].rows):
            raise InputError(f"{name} has {len(example.rows)} rows: all need the same, at least 1")
        if [*map(len, example.rows)] != [*map(len, example.weights)]:
            raise InputError(f"{name} must have one weight for each id")
        for row, weights in zip(example.rows, example.weights, strict=True):
            checked_ids(row, len(self.vocabulary))
            if not np.any(weights[1:]):
                raise InputError(f"{name} has a row with no token to learn")


def _as_bytes(values: NDArray[Any]) -> bytes:
    is_numeric = values.dtype.kind in "biuf"
    return values.astype("<f8").tobytes() if is_numeric else repr(values.tolist()).encode()
