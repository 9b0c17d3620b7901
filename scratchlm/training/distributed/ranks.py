"""The processes that train one model together. Without a launcher, there is just this one."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from scratchlm.nn.gradients import Gradients
from scratchlm.nn.parameter import Parameter

Value = TypeVar("Value")


class Ranks:
    """How the trainer's processes exchange values: the single-process implementation.

    `mpi.py` has the one for several processes. All must make the same calls in the same order.
    """

    rank, size = 0, 1

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, in the order of the ranks."""
        return [value]

    def first(self, function: Callable[[], Value]) -> Value:
        """Call a function on rank 0 alone, and give every rank its result."""
        results: list[Any] = self.gather(None if self.rank else function())
        return results[0]

    def pool(
        self, shards: Sequence[Gradients], parameters: Sequence[Parameter]
    ) -> Sequence[Gradients]:
        """From this rank's gradients, to gradients whose sum is that over all the ranks."""
        return shards

    def together(self) -> AbstractContextManager[None]:
        """A block that ends on all ranks or on none: an error in one is raised in all."""
        return nullcontext()


ALONE = Ranks()
