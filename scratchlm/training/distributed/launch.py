"""Finding out whether a launcher, such as `mpiexec`, started this process among others."""

import os
from functools import cache

from scratchlm.training.distributed.ranks import ALONE, Ranks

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
    from scratchlm.training.distributed.mpi import MPIRanks

    return MPIRanks(size)
