"""How to train word vectors. Nothing here imports Numba, so that `--help` is quick."""

from dataclasses import dataclass, replace

from scratchlm._support.machine import usable_cores
from scratchlm._support.settings import Settings, setting

MIN_COUNT = 5
"""Unless the user limits the vocabulary: a rarer word has too few contexts to learn from."""

LONGEST_SENTENCE = 1000
"""A longer one is cut into pieces, which can then be shuffled and shared among threads."""

_SAMPLE = 1e-4
_SAMPLE_COUNT = 100
_TOKENS_PER_THREAD = 250_000


@dataclass(frozen=True)
class VectorTraining(Settings):
    """The settings of `train_vectors`."""

    method: str = setting("skipgram", "the loss", choices=("skipgram", "cbow"))
    embedding: int = setting(100, "the size of each vector", at_least=1, at_most=4096)
    window: int = setting(
        5, "the most words of context on each side", at_least=1, at_most=LONGEST_SENTENCE
    )
    negative: int = setting(5, "negative samples for each true word", at_least=1, at_most=100)
    sample: float | None = setting(
        None,
        "subsample words more frequent than this share of the text; 0 keeps all "
        f"(default: {_SAMPLE}, or {_SAMPLE_COUNT} / tokens if that is more)",
        at_least=0,
        at_most=1,
    )
    epochs: int = setting(5, "passes over the text", at_least=1)
    lr: float = setting(
        0.05, "the first learning rate, which decays linearly to 0", above=0, at_most=100
    )
    seed: int = setting(0, "for the first vectors and every random draw", at_least=0)
    threads: int | None = setting(
        None,
        "only 1 is exactly reproducible (default: chosen automatically, from the size of the text)",
        at_least=1,
        at_most=1024,
    )

    def completed(self, tokens: int) -> "VectorTraining":
        """These settings, with the defaults filled in that depend on the length of the text."""
        # At word2vec's usual 1e-4, a short text would lose nearly all of its words.
        sample = min(max(_SAMPLE, _SAMPLE_COUNT / tokens), 1)
        threads = min(max(tokens // _TOKENS_PER_THREAD, 1), usable_cores(), 1024)
        return replace(
            self,
            sample=sample if self.sample is None else self.sample,
            threads=self.threads or threads,
        )
