"""Training word vectors: epochs, the learning rate's decay, and threads."""

import math
import sys
from contextlib import closing
from dataclasses import asdict
from itertools import chain
from typing import Any

import numpy as np
from tqdm import tqdm

from scratchlm._support.arrays import Ids
from scratchlm._support.machine import blas_threads, parallel_map, require_memory
from scratchlm._support.progress import progress_bar
from scratchlm._support.settings import takes
from scratchlm.errors import DivergedError, InputError, option
from scratchlm.text.corpus import Corpus, Text, as_corpus
from scratchlm.vectors.kernels.descent import descend
from scratchlm.vectors.kernels.rows import LANES, zero_rows
from scratchlm.vectors.settings import LONGEST_SENTENCE, MIN_COUNT, VectorTraining
from scratchlm.vectors.windows import Sampler, Sentences
from scratchlm.vectors.word_vectors import WordVectors

_DIVERGED = 10 * math.log(2)
"""Ten times the loss, for each score, of vectors that know nothing."""


@takes(VectorTraining)
def train_vectors(
    text: Corpus | Text,
    valid: Corpus | Text | None = None,
    *,
    min_count: int | None = None,
    progress: bool = True,
    **options: Any,
) -> WordVectors:
    """Train skip-gram vectors, or with `method="cbow"` CBOW's.

    `text` and `valid` are corpora, or anything that `Corpus.from_text` takes. Without `min_count`,
    a corpus keeps its vocabulary, and other text keeps the words seen five times. Each epoch's
    loss, in nats for each word predicted, is in the result's `.training["history"]`.
    """
    asked = VectorTraining(**options)
    if not isinstance(text, Corpus):
        text = Corpus.from_text(text, min_count=MIN_COUNT if min_count is None else min_count)
    elif min_count is not None:
        text = text.limited(min_count=min_count)
    held_out = None if valid is None else Sentences(as_corpus(valid, text.vocabulary))
    plan = asked.completed(len(text.ids))
    counts = text.counts()
    counts[list(text.vocabulary.special_ids)] = 0  # Windows skip special tokens, such as <unk>.
    if np.count_nonzero(counts) < 2:
        cure = f"lower {option('min_count')}, or add text"
        raise InputError(f"word vectors need two different words: {cure}")

    sentences, trainer, history = Sentences(text), _Trainer(counts, plan), []
    total = plan.epochs * len(text.ids)
    with progress_bar("training", total, " tokens", show=progress, unit_scale=True) as bar:
        if held_out is not None:
            trainer.run(held_out, 0, bar)  # Refuses an unusable validation text before training.
        for epoch in range(1, plan.epochs + 1):
            row = {"epoch": epoch, "train_loss": trainer.run(sentences, epoch, bar)}
            line = f"epoch {epoch}: training loss {row['train_loss']:.4f}"
            if held_out is not None:
                row["valid_loss"] = trainer.run(held_out, 0, bar)
                line += f", validation loss {row['valid_loss']:.4f}"
            history.append(row)
            if progress:
                bar.write(line, file=sys.stderr)

    trained = WordVectors(text.vocabulary, trainer.v["numbers"][:, : plan.embedding])
    chosen = asdict(plan)
    trained.training = {"method": chosen.pop("method"), "settings": chosen, "history": history}
    return trained


class _Trainer:
    """The two matrices, and the threads that update them.

    The threads take no locks (Hogwild!; Niu, Recht, Ré and Wright, 2011). Two seldom write to one
    row at one moment, and a step lost that way is small beside the noise of SGD.
    """

    def __init__(self, counts: Ids, plan: VectorTraining) -> None:
        size = plan.embedding
        require_memory(
            3 * 4 * len(counts) * (size + LANES),
            f"training {len(counts):,} vectors of size {size:,}",
            f"lower {option('embedding')}, or raise {option('min_count')}",
        )
        self.plan, self.sampler = plan, Sampler(counts, plan)
        self.v, self.u = zero_rows(len(counts), size), zero_rows(len(counts), size)
        # v is uniform in ±1 / D. The padding, and the rows of words never seen, stay zero.
        v = self.v["numbers"]
        np.random.default_rng(plan.seed).random(dtype=np.float32, out=v)
        v -= 0.5
        v *= 2 / size
        v[:, size:] = v[counts == 0] = 0

    def run(self, sentences: Sentences, epoch: int, bar: tqdm) -> float:
        """One pass over a text, and its mean loss. Epoch 0 only measures, on fixed windows."""
        rng = np.random.default_rng([self.plan.seed, 1 + epoch])
        jobs = sentences.jobs(rng, self.plan)
        tokens = [int(sentences.lengths[job].sum()) for job in jobs]
        done = (epoch - 1 + np.cumsum([0.0, *tokens]) / len(sentences.ids)) / self.plan.epochs
        rates = self.plan.lr * (1 - done) if epoch else np.zeros_like(done)
        rngs = rng.spawn(len(jobs))

        def work(i: int) -> tuple[float, int]:
            windows = self.sampler.draw(sentences, jobs[i], rngs[i])
            first, last = rates[i : i + 2]
            steps = np.linspace(first, last, len(windows.words), endpoint=False, dtype=np.float32)
            around = min(2 * self.plan.window, LONGEST_SENTENCE)
            h = zero_rows(around, self.plan.embedding)
            return descend(self.v, self.u, windows, steps, self.plan.method == "cbow", h)

        loss, predictions = 0.0, 0
        # The first job compiles the kernels, in the one thread that Ctrl-C can interrupt.
        results = chain([work(0)], others := parallel_map(work, range(1, len(jobs))))
        with blas_threads(self.plan.threads or 1), closing(others):  # type: ignore[type-var]
            for (job_loss, job_predictions), job_tokens in zip(results, tokens, strict=True):
                loss, predictions = loss + job_loss, predictions + job_predictions
                if not job_loss <= _DIVERGED * (1 + self.plan.negative) * job_predictions:
                    cure = f"lower {option('lr')} from {self.plan.lr}"
                    raise DivergedError(f"training diverged in epoch {epoch}: {cure}")
                bar.update(job_tokens if epoch else 0)
        if not predictions:
            raise InputError(
                f"no sentence of the {'text' if epoch else 'validation text'} has two words left "
                f"to predict each other: put a sentence on each line, lower {option('min_count')}, "
                f"or pass {option('sample', 0)}"
            )
        return loss / predictions
