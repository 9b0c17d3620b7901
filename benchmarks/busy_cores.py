"""Sampling with and without a spare core, against one thread: python benchmarks/busy_cores.py

It needs Linux, where it keeps to two cores. Other processes then take none, one or both of them.
"""

import os
import subprocess
import sys
import time
from functools import partial

from harness import alternate, print_row, ratio
from threadpoolctl import threadpool_limits

import scratchlm

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
model = scratchlm.LSTMModel(scratchlm.Vocabulary([f"w{i}" for i in range(10_000)]), hidden=200)


def seconds(threads, calls, tokens):
    with threadpool_limits(threads):
        started = time.perf_counter()
        for _ in range(calls):
            scratchlm.generate(model, max_tokens=tokens)
        return time.perf_counter() - started


seconds(2, 1, 1000)
print_row("Busy processes", "Time for 1,500 tokens, against one thread's", "For 30 × 50 tokens")
for count in range(3):
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        times = [
            alternate(partial(seconds, 2, *work), partial(seconds, 1, *work), rounds=9)
            for work in [(1, 1500), (30, 50)]
        ]
        print_row(count, *(ratio(*pair) for pair in times))
    finally:
        for process in busy:
            process.kill()
            process.wait()
