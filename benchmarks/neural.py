"""Training, sampling and evaluation beside PyTorch: python benchmarks/neural.py [NAME...]

Both sides start from the same weights and ids, in float32 on two threads, with SGD, clipping at
0.25, a full softmax and untied weights. PyTorch is tried with oneDNN on and off and on one
thread, and gets the fastest. Each process warms up before it is timed, and reports values that
both sides must share: two steps' losses and gradient norms, log-probabilities, or the perplexity.
"""

import argparse
import statistics
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from harness import alternate, data_folder, print_row, python, ratio
from threadpoolctl import threadpool_info
from workloads import JOBS, WORKLOADS

HERE = Path(__file__).parent
PEER_SETTINGS = [("on", 2), ("off", 2), ("off", 1)]  # oneDNN, and threads.
# With oneDNN off and each weight stored by columns, which on some CPUs samples far faster.
SAMPLING_SETTINGS = [("transposed", 2), ("transposed", 1)]
ENVIRONMENT = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def describe_machine(size=2400):
    """Print the rate of one large product in NumPy, and the instructions that each side uses.

    A variable such as OPENBLAS_CORETYPE can hold one side alone to AVX2, which this shows.
    """
    square = np.ones((size, size), np.float32)
    seconds = min(timeit.repeat(lambda: square @ square, number=1, repeat=20))
    blas = next(found for found in threadpool_info() if found["user_api"] == "blas")
    import torch

    print(f"The best matrix product runs at {2e-9 * size**3 / seconds:.0f} GFLOP/s.")
    print(f"NumPy uses {blas['internal_api']} for {blas.get('architecture', 'this CPU')},", end=" ")
    print(f"and PyTorch uses {torch.backends.cpu.get_cpu_capability()}.")


def prepare(workload, folder):
    """Write the ids and the first weights that both sides read."""
    import scratchlm

    path, kind = ("ptb/train.txt", "whitespace")
    if workload.characters:
        path, kind = ("shakespeare/input.txt", "char")
    corpus = scratchlm.Corpus.from_files(data_folder() / path, scratchlm.Tokenizer(kind))
    test = scratchlm.Corpus.from_files(data_folder() / "ptb/test.txt", vocabulary=corpus.vocabulary)
    model = getattr(scratchlm, f"{workload.cell}Model")(corpus.vocabulary, **workload.sizes)
    model.output.bias.value[1] = -30  # <s> is never predicted. This tells PyTorch.
    np.savez(folder / "weights.npz", **model.state_dict())
    np.savez(folder / "ids.npz", train=corpus.ids, test=test.ids)


def compare(name, rounds, env):
    job, workload = JOBS[name]
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own: a child's peak memory starts from its parent's.
        python(__file__, "--prepare", workload, folder)
        ours = partial(python, HERE / "neural_ours.py", job, workload, folder, env=env)
        peer = partial(python, HERE / "neural_torch.py", job, workload, folder, env=env)
        # Each is tried twice, so that a slow moment does not rule out the best.
        choices = PEER_SETTINGS + (SAMPLING_SETTINGS if job == "sample" else [])
        best = max(choices * 2, key=lambda settings: peer(*settings).result["rate"])
        runs = alternate(ours, partial(peer, *best), rounds)
    np.testing.assert_allclose(*(side[0].result["check"] for side in runs), rtol=2e-3)
    rates = [[run.result["rate"] for run in side] for side in runs]
    memory = [[run.peak_mb for run in side] for side in runs]
    print_row(
        name,
        *(f"{statistics.median(side):,.0f}" for side in rates),
        ratio(*rates),
        f"{statistics.median(rates[0]) * WORKLOADS[workload].flops(job) / 1e9:.0f}",
        " and ".join(f"{statistics.median(side):.0f}" for side in memory),
        ratio(*memory),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(JOBS), metavar="NAME")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--prepare", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--describe", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.prepare:
        prepare(WORKLOADS[args.prepare[0]], Path(args.prepare[1]))
    elif args.describe:
        describe_machine()
    else:
        env = ENVIRONMENT | (AVX2 if args.avx2 else {})
        print(python(__file__, "--describe", env=env).output)
        print_row(
            "Workload", "scratchlm tokens/s", "PyTorch", "Ratio", "GFLOP/s", "Peak MB", "Memory"
        )
        print_row(*["---"] * 7)
        for name in args.names:
            compare(name, args.rounds, env)
