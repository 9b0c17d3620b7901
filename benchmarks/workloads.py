"""The standard workloads of `neural.py`."""

from typing import NamedTuple

import numpy as np

THREADS, LR, CLIP = 2, 1.0, 0.25
GPT_LR, GPT_DECAY, GPT_CLIP = 1e-3, 0.1, 1.0


class Workload(NamedTuple):
    cell: str
    layers: int
    hidden: int
    dropout: float
    batch: int
    bptt: int
    characters: bool

    @property
    def sizes(self):
        return {
            "layers": self.layers,
            "hidden": self.hidden,
            "dropout": self.dropout,
            "tied": False,
        }


class GPT(NamedTuple):
    layers: int
    hidden: int
    heads: int
    words: int
    batch: int
    context: int

    @property
    def sizes(self):
        sizes = {name: getattr(self, name) for name in ("layers", "hidden", "heads", "context")}
        return sizes | {"style": "gpt2", "dropout": 0.0}

    def batches(self):
        """Random ids, without the special tokens. Shape: (4, context + 1, batch)."""
        return np.random.default_rng(0).integers(3, self.words, (4, self.context + 1, self.batch))


WORKLOADS = {
    "word-small": Workload("LSTM", 2, 200, 0.2, 20, 35, characters=False),
    "word-medium": Workload("LSTM", 2, 650, 0.5, 20, 35, characters=False),
    "char-lstm": Workload("LSTM", 2, 256, 0.1, 40, 50, characters=True),
    "char-gru": Workload("GRU", 2, 256, 0.1, 40, 50, characters=True),
    "char-rnn": Workload("RNN", 1, 128, 0.0, 16, 32, characters=True),
    "gpt-tiny": GPT(4, 128, 4, 65, 12, 64),
    "gpt-small": GPT(4, 256, 4, 8192, 8, 256),
    "gpt2-124m": GPT(12, 768, 12, 50_257, 4, 64),
}
JOBS = {
    **{name: ("train", name) for name in WORKLOADS},
    "sample-word-small": ("sample", "word-small"),
    "sample-char-lstm": ("sample", "char-lstm"),
    "eval-word-small": ("eval", "word-small"),
}
