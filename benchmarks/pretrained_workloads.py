"""The sizes and the clock that both sides of `pretrained.py` use."""

import json
import time
from pathlib import Path

THREADS, SECONDS = 2, 2.0
PROMPT, NEW_TOKENS = "The history of the steam engine begins", 64
TEXT_TOKENS = 512


def opening(path):
    """Enough of a file for every job."""
    return Path(path).read_text(encoding="utf-8")[:60_000]


def report(work, **checks):
    """Repeat `work(i)`, which returns its number of tokens. Print the rate, and the checks."""
    tokens, calls, started = 0, 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < SECONDS:
        calls += 1
        tokens += work(calls)
    print(json.dumps({"rate": tokens / elapsed, **checks}))
