"""The processes that train one model together. Without a launcher, there is just this one."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, TypeVar

from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Parameter

Value = TypeVar("Value")

# Where a launcher puts a process's rank, and the number of ranks. Slurm's own variables do not
# count: it also sets them for jobs that have nothing to do with each other.
_LAUNCHERS = {
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",  # Open MPI
    "PMI_RANK": "PMI_SIZE",  # MPICH, Intel MPI, Microsoft MPI, srun --mpi=pmi2
    "PMIX_RANK": "SLURM_STEP_NUM_TASKS",  # srun --mpi=pmix
}


class Ranks:
    """What the trainer asks of its processes, as a lone process answers. `mpi.py` has the rest.

    Every rank must make the same calls in the same order.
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


def launched_as() -> tuple[int, int]:
    """This process's rank and the number of ranks, found without importing MPI."""
    for names in _LAUNCHERS.items():
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return int(rank), int(size)
    return 0, 1


@cache
def join_ranks() -> Ranks:
    """Meet the other processes, if a launcher started any."""
    _, size = launched_as()
    if size <= 1:
        return ALONE
    from scratchlm.training.distributed.mpi import MPIRanks

    return MPIRanks(size)
