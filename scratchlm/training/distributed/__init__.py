"""Training in several processes, under `mpiexec`."""
