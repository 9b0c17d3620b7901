"""How training divides among cores: python benchmarks/cores.py [NAME...]

The serial share s is the part of a step that is outside the kernels which the team shares. It is
profiled on one thread. By Amdahl's law, n cores are then at most 1 / (s + (1 − s) / n) times as
fast as one. That bound is calculated: it leaves out the memory's bandwidth, and waiting.
"""

import argparse
import cProfile
import pstats
import time

import numpy as np
from harness import alternate, print_row, python, ratio
from workloads import CLIP, GPT, GPT_CLIP, GPT_DECAY, GPT_LR, LR, WORKLOADS

import scratchlm
from scratchlm.text.batches import Batch, Epoch
from scratchlm.training.stepper import Stepper

SHARED = ("thread_pool.py:_launch", "multiply_together", "lstm.py:forward", "lstm.py:backward")
SECONDS_TO_START_A_KERNEL = 10e-6
"""This much of every call counts as serial. It also covers the loops too small to share."""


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


def seconds(model, optimizer, ids, threads, profile=None):
    """The mean time of a step, over at least 0.3 s."""
    epoch = Epoch(
        1, lambda i: np.arange(len(ids)), lambda some: Batch(ids[some, :-1], ids[some, 1:])
    )
    with Stepper(model, optimizer, threads) as stepper:
        stepper.reset(len(ids))
        steps, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < 0.3:
            step = profile.runcall if profile else lambda function, *inputs: function(*inputs)
            step(stepper.step, epoch, [0], (steps,))
            steps += 1
    return elapsed / steps


def serial_share(*run):
    seconds(*run, 1, profile := cProfile.Profile())
    stats, shared = pstats.Stats(profile), 0.0
    for (path, _, function), (calls, _, own_time, *_) in stats.stats.items():
        if any(name in f"{path}:{function}" for name in SHARED):
            shared += own_time - calls * SECONDS_TO_START_A_KERNEL
    return 1 - shared / stats.total_tt


def speed(workload):
    model, optimizer, ids = run = build(workload)
    seconds(*run, 1)  # This compiles, and touches the memory.
    share = serial_share(*run)
    bounds = (f"{1 / (share + (1 - share) / cores):.1f}×" for cores in (8, 16))
    one_row = model, optimizer, ids[:1]
    times = alternate(lambda: seconds(*one_row, 1), lambda: seconds(*one_row, 2), 3)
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
            seconds(*run, args.steps_on)
    else:
        titles = "Serial share", "Bound, 8 cores", "16 cores", "One row, 2 threads against 1"
        print_row("Workload", *titles, "Peak MB, 1 and 8 threads")
        print_row(*["---"] * 6)
        for name in args.names:
            print_row(name, *speed(WORKLOADS[name]), memory(name))
