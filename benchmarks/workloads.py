"""The standard workloads, and the clock that both sides of `neural.py` use."""

import json
import time
from typing import NamedTuple

THREADS, LR, CLIP = 2, 1.0, 0.25
SECONDS = 2.0


class Workload(NamedTuple):
    cell: str
    layers: int
    hidden: int
    dropout: float
    batch: int
    bptt: int
    characters: bool

    def flops(self, job):
        """Of the textbook's matrix products, for one token. Training does each three times."""
        gates, words = (
            {"RNN": 1, "GRU": 3, "LSTM": 4}[self.cell],
            (67 if self.characters else 10_001),
        )
        weights = self.hidden * (2 * gates * self.hidden * self.layers + words)
        return 2 * weights * (3 if job == "train" else 1)

    @property
    def sizes(self):
        return {
            "layers": self.layers,
            "hidden": self.hidden,
            "dropout": self.dropout,
            "tied": False,
        }


WORKLOADS = {
    "word-small": Workload("LSTM", 2, 200, 0.2, 20, 35, characters=False),
    "word-medium": Workload("LSTM", 2, 650, 0.5, 20, 35, characters=False),
    "char-lstm": Workload("LSTM", 2, 256, 0.1, 40, 50, characters=True),
    "char-gru": Workload("GRU", 2, 256, 0.1, 40, 50, characters=True),
    "char-rnn": Workload("RNN", 1, 128, 0.0, 16, 32, characters=True),
}
JOBS = {
    **{name: ("train", name) for name in WORKLOADS},
    "sample-word-small": ("sample", "word-small"),
    "sample-char-lstm": ("sample", "char-lstm"),
    "eval-word-small": ("eval", "word-small"),
}


def report(check, work, seconds=SECONDS):
    """Repeat `work(i)`, which returns its number of tokens. Print the rate, and the check."""
    tokens, calls, started = 0, 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        tokens += work(calls)
        calls += 1
    print(json.dumps({"rate": tokens / elapsed, "check": check}))
