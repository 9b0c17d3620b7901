"""What every benchmark shares: separate processes, run in turn, compared by their median ratio.

A machine's speed drifts, so only the ratio of two neighbouring runs means anything.
"""

import itertools
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

LAUNCHER = r"""
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
sys.stderr.write(f"\n{time.perf_counter() - started}\n{usage.ru_maxrss}")
sys.exit(status != 0)
"""


class Run(NamedTuple):
    """One whole process."""

    seconds: float
    peak_mb: float
    output: str
    errors: str

    @property
    def result(self):
        """The JSON on the last line that it printed."""
        return json.loads(self.output.splitlines()[-1])


def data_folder():
    """The folder of corpora that SCRATCHLM_DATA names."""
    if not Path(os.environ.get("SCRATCHLM_DATA", "")).joinpath("ptb").is_dir():
        sys.exit("Set SCRATCHLM_DATA to the folder of corpora: see docs/corpora.md.")
    return Path(os.environ["SCRATCHLM_DATA"])


def precisions():
    """Those in which a peer should be timed. bfloat16 is fast only with instructions for it."""
    from scratchlm.fused.kernels.registers import HAS_BFLOAT16

    return ["float32", "bfloat16"] if HAS_BFLOAT16 else ["float32"]


def run(*command, env=None):
    """Run a command to its end, with these variables added to the environment. POSIX only.

    A child's peak memory starts from its parent's, so a small new process starts the command.
    """
    launch = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
    done = subprocess.run(launch, capture_output=True, text=True, env=os.environ | (env or {}))
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    errors, seconds, peak = done.stderr.rsplit("\n", 2)
    return Run(float(seconds), _megabytes(int(peak)), done.stdout, errors)


def python(*arguments, env=None):
    """Run this Python."""
    return run(sys.executable, *arguments, env=env)


def scratchlm(*arguments):
    """Run one of our commands, whose `result` is then what it printed."""
    return python("-m", "scratchlm", *arguments, "--json")


class Worker:
    """A Python process that has warmed up, and then works only when it is asked: see `serve`."""

    def __init__(self, *arguments, env=None):
        command, pipe = list(map(str, [sys.executable, *arguments])), subprocess.PIPE
        environment = {**os.environ, **(env or {})}
        self.child = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)
        self.check, self.peak_mb = self._answer(), None

    def rate(self, seconds=1.5):
        """Tokens a second, over at least this long."""
        print(seconds, file=self.child.stdin, flush=True)
        rate, self.peak_mb = self._answer()
        time.sleep(0.25)  # OpenMP's threads spin for a while, which would slow the other side.
        return rate

    def close(self):
        self.child.communicate()

    def _answer(self):
        return json.loads(self.child.stdout.readline() or sys.exit(f"{self.child.args} failed"))


def serve(check, work):
    """The other end of a `Worker`. `work(i)` is repeated, and returns its number of tokens."""
    print(json.dumps(check), flush=True)
    calls = itertools.count()
    for seconds in map(float, sys.stdin):
        tokens, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds:
            tokens += work(next(calls))
        peak = _megabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        print(json.dumps([tokens / elapsed, peak]), flush=True)


def _megabytes(maxrss):
    return maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def alternate(ours, peer, rounds):
    """Call two functions in turn, and return the two lists of their results."""
    pairs = [(ours(), peer()) for _ in range(rounds)]
    return [first for first, _ in pairs], [second for _, second in pairs]


def ratio(numerators, denominators):
    """The median of the paired ratios, with their range: "1.42× (1.38 to 1.47)"."""
    ratios = [a / b for a, b in zip(numerators, denominators, strict=True)]
    return f"{statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"


def print_row(*cells):
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)
