"""The reference model, which is the model as it was before training. DPO and GRPO compare with it.

With LoRA it is the same frozen weights without the new updates, so it needs no memory of its own.
"""

import copy
import zlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.machine import blas_threads
from scratchlm.errors import InputError
from scratchlm.models.base import Dataset, TrainableModel
from scratchlm.text.batches import Batch
from scratchlm.text.examples import Examples


class Reference:
    """A model that training does not change, and the number of threads to run it on."""

    def __init__(self, model: TrainableModel, threads: int) -> None:
        self.model, self.threads = model, threads

    @classmethod
    def of(cls, start: TrainableModel, trained: TrainableModel, threads: int) -> "Reference":
        """The model `start` as it is now. It is copied if it is the one that will be trained."""
        vocabulary = {id(start.vocabulary): start.vocabulary}
        return cls(copy.deepcopy(start, vocabulary) if trained is start else start, threads)

    def added_to(self, data: Dataset) -> Examples:
        """The same examples, with `reference` in their batches, unless they see to that already."""
        if not isinstance(data, Examples):
            raise InputError("this objective trains on records or examples, and not on plain text")
        return data if hasattr(data, "reference") else ReferencedExamples(data, self)

    def log_probs(self, batch: Batch) -> Floats:
        """log p of each target, and 0 where its weight is 0. Shape: (B, T)."""
        with blas_threads(self.threads):
            return self.model.forward(batch)[0][0]

    def checksum(self, start: int) -> int:
        """Of the weights, so that a run does not resume with another reference."""
        for parameter in self.model.distinct_parameters().values():
            start = zlib.crc32(np.ascontiguousarray(parameter.stored).data, start)
        return start


class ReferencedExamples(Examples):
    """Examples whose batches have `reference`. It is computed once, when an example is first used.

    Each example is read alone, so that its values are the same bits in a run that has resumed.
    """

    def __init__(self, examples: Examples, reference: Reference) -> None:
        vars(self).update(vars(examples))
        self.reference, self._known = reference, dict[int, Floats]()

    def batch(self, numbers: Iterable[int]) -> Batch:
        batch = super().batch(numbers := list(numbers))
        reference = np.zeros((batch.examples, batch.rows_per_example, batch.targets.shape[1]))
        for rows, number in zip(reference, numbers, strict=True):
            if (key := id(self.examples[number])) not in self._known:
                self._known[key] = self.reference.log_probs(super().batch([number]))
            rows[:, : self.lengths[number]] = self._known[key]
        return replace(batch, reference=reference.reshape(batch.targets.shape))

    def checksum(self, start: int = 0) -> int:
        return self.reference.checksum(super().checksum(start))
