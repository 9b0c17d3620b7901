"""The processes that train one model together. Without a launcher, there is just this one.

Under `mpiexec`, a job hangs when one rank waits for another that will never come. So every exchange
starts with a roll call, which a rank that has failed or is exiting still answers, with that news.
The others then raise too. A rank that is killed cannot answer, and there the launcher ends the job.
"""

import atexit
import faulthandler
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.machine import uninterrupted
from scratchlm.errors import (
    MissingExtraError,
    ScratchlmError,
    import_extra,
    install_command,
)
from scratchlm.nn.parameter import Gradients, Parameter

Value = TypeVar("Value")


class Ranks:
    """How the trainer's processes exchange values: the single-process implementation.

    `MPIRanks` is the one for several processes. All must make the same calls in the same order.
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


_SECONDS_TO_START = 120
_STANDARD_ERROR = 2
_EXITING = ScratchlmError, "the program ended early: every rank must call train"


class MPIRanks(Ranks):
    """The `size` processes that a launcher started."""

    def __init__(self, size: int) -> None:
        self._mpi = _wait_for_every_rank_to_start()
        self._world = self._mpi.COMM_WORLD.Dup()  # A script's own messages stay apart from ours.
        self.rank, self.size = self._world.rank, self._world.size
        if self.size != size:
            raise MissingExtraError(
                f"the launcher started {size} ranks, but mpi4py sees {self.size}: "
                "use the mpiexec of the MPI library that mpi4py loads"
            )
        self._buffers: Floats = np.zeros((2, self.size, 0))
        self._news: dict[int, Any] = {}
        """What went wrong on each rank that was not well at the last roll call."""
        self._shared_error: BaseException | None = None
        self._usual_hook, sys.excepthook = sys.excepthook, self._uncaught
        atexit.register(self._leave)

    def gather(self, value: Value) -> list[Value]:
        values = self._roll_call(None, value)
        for rank, (kind, message) in self._news.items():
            raise kind(f"on rank {rank}, {message}")
        return values

    def pool(
        self, shards: Sequence[Gradients], parameters: Sequence[Parameter]
    ) -> Sequence[Gradients]:
        """Sparse rows go to every rank as they are, with their ids. Dense parts are summed."""
        dense = [[grads.dense[p] for grads in shards if p in grads.dense] for p in parameters]
        sparse = [[part for grads in shards for part in grads.sparse[p]] for p in parameters]
        has_dense, parts = zip(*self.gather((list(map(bool, dense)), sparse)), strict=True)
        pooled = Gradients()
        for of_rank in parts:
            for parameter, rows in zip(parameters, of_rank, strict=True):
                pooled.sparse[parameter] += rows
        # A rank whose shard was all padding has no gradient, but it must still take part.
        if used := np.flatnonzero(np.any(has_dense, axis=0)).tolist():
            with self._exchange(), np.errstate(all="ignore"):
                pooled.dense = self._sum({parameters[i]: dense[i] for i in used})
        return [pooled]

    def _sum(self, dense: dict[Parameter, list[Floats]]) -> dict[Parameter, Floats]:
        """Lay N gradients end to end, in R slices. Rank r sums slice r and hands it round.

        So a rank sends 2 N (R − 1) / R numbers, as in MPI's own Allreduce. But that may add in
        any order, whereas this adds as threads do, and so gives the same bits.
        """
        ends = np.cumsum([parameter.value.size for parameter in dense])
        shape = (2, self.size, -(-ends[-1] // self.size))
        dtype = np.result_type(*{parameter.value.dtype for parameter in dense})
        if (self._buffers.shape, self._buffers.dtype) != (shape, dtype):
            self._buffers = np.zeros(shape, dtype)
        slices, received = self._buffers
        places = np.split(slices.reshape(-1), ends)[:-1]  # The last is padding.
        totals = {p: place.reshape(p.value.shape) for p, place in zip(dense, places, strict=True)}
        for parameter, parts in dense.items():
            _add_in_order(parts, totals[parameter])
        self._world.Alltoall(slices, received)
        _add_in_order(list(received), slices[self.rank])
        self._world.Allgather(self._mpi.IN_PLACE, slices)
        return totals

    @contextmanager
    def together(self) -> Iterator[None]:
        self._news = {}
        try:
            yield
            self.gather(None)
        except BaseException as error:
            self._shared_error = error
            if not self._news:
                self._roll_call(_as_news(error), None)
            raise

    def _roll_call(self, news: Any, value: Value) -> list[Value]:
        """Give this rank's bad news, or None, and hear the others'. Return every rank's value."""
        with self._exchange():
            answers = self._world.allgather((news, value))
            self._news = {rank: bad for rank, (bad, _) in enumerate(answers) if bad}
        return [value for _, value in answers]

    @contextmanager
    def _exchange(self) -> Iterator[None]:
        """The others cannot be told of an error in mid-exchange, so it ends the job at once."""
        with uninterrupted():
            try:
                yield
            except BaseException:
                traceback.print_exc(file=sys.__stderr__)
                self._world.Abort(1)

    def _uncaught(self, kind: Any, error: BaseException, trace: Any) -> None:
        """Keep all ranks from showing one error. An error outside `together` ends the job."""
        if error is not self._shared_error:
            self._usual_hook(kind, error, trace)
            sys.stderr.flush()
            self._world.Abort(1)
        alive = [rank for rank in range(self.size) if self._news.get(rank) != _EXITING]
        if self.rank in (alive[0], min(self._news, default=0)):  # Only there is its traceback.
            self._usual_hook(kind, error, trace)

    def _leave(self) -> None:
        """Answer until all are exiting, which also gives rank 0 time to save and to print."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        while not self._mpi.Is_finalized():
            self._roll_call(_EXITING, None)
            if list(self._news.values()) == [_EXITING] * self.size:
                return


def _wait_for_every_rank_to_start() -> Any:
    """Import MPI, which waits for ever for a rank that has exited without importing it.

    It holds Python's lock meanwhile, so the only watchdog that can run is faulthandler's.
    """
    faulthandler.dump_traceback_later(_SECONDS_TO_START, exit=True, file=_STANDARD_ERROR)
    try:
        return import_extra("mpi4py.MPI", "mpi")
    except RuntimeError as error:
        raise MissingExtraError(
            "mpi4py finds no MPI library: load your cluster's MPI module, or run "
            + install_command("mpich")
        ) from error
    finally:
        faulthandler.cancel_dump_traceback_later()


def _add_in_order(parts: Sequence[Floats], total: Floats) -> None:
    total[...] = parts[0] if parts else 0
    for part in parts[1:]:
        total += part


def _as_news(error: BaseException) -> tuple[type[BaseException], str]:
    """The class and message for other ranks to raise. The error itself may not pickle."""
    if isinstance(error, KeyboardInterrupt):
        return KeyboardInterrupt, "interrupted"
    if type(error).__module__ == ScratchlmError.__module__:
        return type(error), str(error)
    return ScratchlmError, f"{type(error).__name__}: {error}"


# Where a launcher puts a process's rank, and the number of ranks. Slurm's own variables do not
# count: it also sets them for jobs that have nothing to do with each other.
_LAUNCHERS = {
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",  # Open MPI
    "PMI_RANK": "PMI_SIZE",  # MPICH, Intel MPI, Microsoft MPI, srun --mpi=pmi2
    "PMIX_RANK": "SLURM_STEP_NUM_TASKS",  # srun --mpi=pmix
}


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
    return MPIRanks(size)
