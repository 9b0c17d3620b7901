"""Bytes exchanged in a step against its compute time, on PTB: python benchmarks/mpi.py [RANKS]"""

import json
import pickle
import shutil
import statistics
import sys
import time
from pathlib import Path

from harness import data_folder, print_row, python, run

import scratchlm
from scratchlm.training.distributed.ranks import join_ranks

SIZES = {"hidden": 200, "layers": 2, "dropout": 0.2}
ROWS_PER_RANK = (10, 40)
WARM_UP, STEPS = 1, 5
LINK_MB_PER_MS, CLUSTERS = 1.25, (4, 16, 64)  # 10 Gbit/s


class Meter:
    """Stands in for the ranks' communicator, and counts the bytes that this rank receives."""

    def __init__(self, ranks):
        self._world, ranks._world = ranks._world, self
        self.bytes = self.dense_bytes = 0
        self.counting = True

    def __getattr__(self, name):
        return getattr(self._world, name)

    def allgather(self, value):
        values = self._world.allgather(value)
        if self.counting:
            others = values[: self.rank] + values[self.rank + 1 :]
            self.bytes += sum(len(pickle.dumps(other, protocol=5)) for other in others)
        return values

    def Alltoall(self, sent, received):
        self._count_slices(received)
        self._world.Alltoall(sent, received)

    def Allgather(self, sent, received):
        self._count_slices(received)
        self._world.Allgather(sent, received)

    def _count_slices(self, received):
        self.bytes += received[1:].nbytes
        self.dense_bytes += received[1:].nbytes


def measure(corpus, softmax, batch_size, threads, meter):
    """The median milliseconds of a step, and the bytes of one more."""
    model, times, counts = scratchlm.LSTMModel(corpus.vocabulary, **SIZES), [], []

    def callback(step):
        times.append(time.perf_counter())
        if meter:
            counts.append((meter.dense_bytes, meter.bytes - meter.dense_bytes))
            meter.counting = step.step == WARM_UP + STEPS  # Counting takes time.

    settings = {"softmax": softmax, "batch_size": batch_size, "threads": threads}
    settings |= {"max_steps": WARM_UP + STEPS + 1, "valid_fraction": 0}
    scratchlm.train(model, corpus, callback=callback, progress=False, **settings)
    ms = 1e3 * statistics.median(times[i] - times[i - 1] for i in range(WARM_UP, WARM_UP + STEPS))
    dense, rest = (b - a for a, b in zip(*counts[-2:], strict=True)) if meter else (0, 0)
    return {"ms": ms, "dense": dense / 1e6, "rest": rest / 1e6}


def worker(threads):
    ranks = join_ranks()
    meter = Meter(ranks) if ranks.size > 1 else None
    tokenizer = scratchlm.Tokenizer("whitespace")
    corpus = scratchlm.Corpus.from_files(data_folder() / "ptb/train.txt", tokenizer)
    results = [
        measure(corpus, softmax, rows * ranks.size * threads, threads, meter)
        for softmax in ("full", "sampled")
        for rows in ROWS_PER_RANK
    ]
    if ranks.rank == 0:
        print(json.dumps(results))


def share_of_compute(ms, dense, sparse, ranks):
    """Calculated from the megabytes that one of two ranks receives: see docs/cluster.md."""
    received = dense * 2 * (ranks - 1) / ranks + sparse * (ranks - 1)
    return f"{ms / (ms + received / LINK_MB_PER_MS):.0%}"


def main(count):
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    alone = python(__file__, "worker", 1).result
    threads = python(__file__, "worker", count).result
    ranks = run(mpiexec, "-n", count, sys.executable, __file__, "worker", 1).result
    clusters = CLUSTERS if count == 2 else ()
    headings = ["Softmax", "Rows a rank", "Dense, MB", "Sparse and state, MB", "Compute, ms"]
    print_row(*headings, f"{count} ranks, ms", f"{count} threads, ms", *clusters)
    print_row(*["---"] * (7 + len(clusters)))
    cases = [(softmax, rows) for softmax in ("full", "sampled") for rows in ROWS_PER_RANK]
    for case, one, ours, peer in zip(cases, alone, ranks, threads, strict=True):
        times = (f"{side['ms']:.1f}" for side in (one, ours, peer))
        shares = (share_of_compute(one["ms"], ours["dense"], ours["rest"], r) for r in clusters)
        print_row(*case, f"{ours['dense']:.2f}", f"{ours['rest']:.2f}", *times, *shares)


if __name__ == "__main__":
    if sys.argv[1:2] == ["worker"]:
        worker(int(sys.argv[2]))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 2)
