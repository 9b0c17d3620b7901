"""How training divides among cores: python benchmarks/cores.py [NAME...]

The serial share s is the part of a step that is outside the kernels which the team shares. It is
measured on one thread. By Amdahl's law, n cores are then at most 1 / (s + (1 − s) / n) times as
fast as one. That bound is calculated: it leaves out the memory's bandwidth, and waiting.
"""

import argparse
import statistics
import time
from functools import cache

import numpy as np
from harness import alternate, print_row, python, ratio
from workloads import CLIP, GPT, GPT_CLIP, GPT_DECAY, GPT_LR, LR, WORKLOADS

import scratchlm
from scratchlm._support.jit import kernel
from scratchlm.fused import matmul
from scratchlm.fused.kernels import thread_pool
from scratchlm.text.batches import Batch, Epoch
from scratchlm.training.stepper import Stepper

SECONDS_TO_START_A_KERNEL = 10e-6
"""This much of every call counts as serial. It also covers the loops too small to share."""

shared_seconds = []


def timed(function):
    def call(*arguments):
        started = time.perf_counter()
        function(*arguments)
        shared_seconds.append(time.perf_counter() - started - SECONDS_TO_START_A_KERNEL)

    return call


def time_the_shared_kernels():
    """Those are the products, every `shared` loop that is imported later, and the time loops."""
    matmul._compiled = cache(lambda kind, compiled=matmul._compiled: timed(compiled(kind)))
    thread_pool.kernel = lambda function: timed(kernel(function))
    from scratchlm.fused.kernels import lstm

    lstm.forward, lstm.backward = timed(lstm.forward), timed(lstm.backward)


def build(workload):
    """The model, its optimiser, and a batch of random ids."""
    is_gpt = isinstance(workload, GPT)
    words = workload.words if is_gpt else 65 if workload.characters else 10_000
    vocabulary = scratchlm.Vocabulary(map(str, range(words - 3)))
    if is_gpt:
        model = scratchlm.TransformerModel(vocabulary, **workload.sizes)
        optimizer = scratchlm.nn.Adam(model, GPT_LR, weight_decay=GPT_DECAY, clip=GPT_CLIP)
    else:
        model = getattr(scratchlm, f"{workload.cell}Model")(vocabulary, **workload.sizes)
        optimizer = scratchlm.nn.SGD(model, LR, clip=CLIP)
    shape = workload.batch, 1 + (workload.context if is_gpt else workload.bptt)
    return model, optimizer, np.random.default_rng(0).integers(3, words, shape)


def measure(model, optimizer, ids, threads):
    """The mean time of a step, and its serial share, over at least half a second."""
    epoch = Epoch(
        1, lambda i: np.arange(len(ids)), lambda some: Batch(ids[some, :-1], ids[some, 1:])
    )
    with Stepper(model, optimizer, threads) as stepper:
        stepper.reset(len(ids))
        shared_seconds.clear()
        steps, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < 0.5:
            stepper.step(epoch, [0], (steps,))
            steps += 1
    return elapsed / steps, 1 - sum(shared_seconds) / elapsed


def speed(workload):
    model, optimizer, ids = run = build(workload)
    measure(*run, 1)  # This compiles, and touches the memory.
    share = statistics.median(measure(*run, 1)[1] for _ in range(3))
    bounds = (f"{1 / (share + (1 - share) / cores):.1f}×" for cores in (8, 16))
    one_row = model, optimizer, ids[:1]
    times = alternate(lambda: measure(*one_row, 1)[0], lambda: measure(*one_row, 2)[0], 3)
    return f"{share:.1%}", *bounds, ratio(*times)


def memory(name):
    one, eight = (python(__file__, name, "--steps-on", threads).peak_mb for threads in (1, 8))
    return f"{one:,.0f} and {eight:,.0f}: {eight / one:.2f}×"


if __name__ == "__main__":
    usual = ["word-small", "word-medium", "char-lstm", "gpt-tiny", "gpt-small", "gpt2-124m"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=usual, metavar="NAME")
    parser.add_argument("--steps-on", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.steps_on:
        run = build(WORKLOADS[args.names[0]])
        for _ in range(2):
            measure(*run, args.steps_on)
    else:
        time_the_shared_kernels()
        titles = "Serial share", "Bound, 8 cores", "16 cores", "One row, 2 threads against 1"
        print_row("Workload", *titles, "Peak MB, 1 and 8 threads")
        print_row(*["---"] * 6)
        for name in args.names:
            print_row(name, *speed(WORKLOADS[name]), memory(name))
