"""Training word vectors: epochs, the learning rate's decay, and threads."""

import math
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict

import numpy as np
from tqdm import tqdm

from scratchlm._support.arrays import Ids
from scratchlm._support.machine import require_memory
from scratchlm._support.settings import suggests_keywords
from scratchlm.errors import DivergedError, InputError
from scratchlm.text.corpus import Corpus, Text, as_corpus
from scratchlm.vectors.kernels.descent import descend
from scratchlm.vectors.kernels.rows import LANES, zero_rows
from scratchlm.vectors.settings import LONGEST_SENTENCE, MIN_COUNT, VectorTraining
from scratchlm.vectors.windows import Sampler, Sentences
from scratchlm.vectors.word_vectors import WordVectors

_DIVERGED = 10 * math.log(2)
"""Ten times the loss, for each score, of vectors that know nothing."""


@suggests_keywords
def train_vectors(
    text: Corpus | Text,
    valid: Corpus | Text | None = None,
    *,
    min_count: int | None = None,
    method: str = VectorTraining.method,
    embedding: int = VectorTraining.embedding,
    window: int = VectorTraining.window,
    negative: int = VectorTraining.negative,
    sample: float | None = VectorTraining.sample,
    epochs: int = VectorTraining.epochs,
    lr: float = VectorTraining.lr,
    seed: int = VectorTraining.seed,
    threads: int | None = VectorTraining.threads,
    progress: bool = True,
) -> WordVectors:
    """Train skip-gram vectors, or with `method="cbow"` CBOW's.

    `text` and `valid` are corpora, or anything that `Corpus.from_text` takes. Without `min_count`,
    a corpus keeps its vocabulary, and other text keeps the words seen five times. `VectorTraining`
    explains the other keywords. Each epoch's loss, in nats for each word
    predicted, is in the result's `.training["history"]`.
    """
    asked = VectorTraining.pick(locals())
    if not isinstance(text, Corpus):
        text = Corpus.from_text(text, min_count=MIN_COUNT if min_count is None else min_count)
    elif min_count is not None:
        text = text.limited(min_count=min_count)
    held_out = None if valid is None else Sentences(as_corpus(valid, text.vocabulary))
    plan = asked.completed(len(text.ids))
    counts = text.counts()
    counts[list(text.vocabulary.special_ids)] = 0  # Windows skip special tokens, such as <unk>.
    if np.count_nonzero(counts) < 2:
        raise InputError("word vectors need two different words: lower --min-count, or add text")

    sentences, history = Sentences(text), []
    with (
        closing(_Trainer(counts, plan)) as trainer,
        tqdm(
            total=plan.epochs * len(text.ids),
            disable=not (progress and sys.stderr.isatty()),
            leave=False,
            unit=" tokens",
            unit_scale=True,
        ) as bar,
    ):
        if held_out is not None:
            trainer.run(held_out, 0, bar)  # Refuses an unusable validation text before training.
        for epoch in range(1, plan.epochs + 1):
            row: dict[str, float] = {
                "epoch": epoch,
                "train_loss": trainer.run(sentences, epoch, bar),
            }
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
            "lower --embedding, or raise --min-count",
        )
        self.plan, self.sampler = plan, Sampler(counts, plan)
        self.v, self.u = zero_rows(len(counts), size), zero_rows(len(counts), size)
        # v is uniform in ±1 / D. The padding, and the rows of words never seen, stay zero.
        v = self.v["numbers"]
        np.random.default_rng(plan.seed).random(dtype=np.float32, out=v)
        v -= 0.5
        v *= 2 / size
        v[:, size:] = v[counts == 0] = 0
        self.stopped = np.zeros(1, bool)
        self.pool = ThreadPoolExecutor(plan.threads)

    def run(self, sentences: Sentences, epoch: int, bar: tqdm) -> float:
        """One pass over a text, and its mean loss. Epoch 0 only measures, on fixed windows."""
        rng = np.random.default_rng([self.plan.seed, 1 + epoch])
        jobs = sentences.jobs(rng)
        tokens = [int(sentences.lengths[job].sum()) for job in jobs]
        done = (
            epoch - 1 + np.cumsum([0, *tokens], dtype=np.int64) / len(sentences.ids)
        ) / self.plan.epochs
        rates = self.plan.lr * (1 - done) if epoch else np.zeros_like(done)

        def work(
            job: Ids, rng: np.random.Generator, first: float, last: float
        ) -> tuple[float, int]:
            windows = self.sampler.draw(sentences, job, rng)
            steps = np.linspace(first, last, len(windows.words), endpoint=False, dtype=np.float32)
            around = min(2 * self.plan.window, LONGEST_SENTENCE)
            h = zero_rows(around, self.plan.embedding)
            cbow = self.plan.method == "cbow"
            return descend(self.v, self.u, windows, steps, cbow, h, self.stopped)

        # An empty job compiles the kernels here, in the one thread that Ctrl-C can interrupt.
        loss, predictions = work(jobs[0][:0], rng, 0, 0)
        results = self.pool.map(work, jobs, rng.spawn(len(jobs)), rates, rates[1:])
        for (job_loss, job_predictions), job_tokens in zip(results, tokens, strict=True):
            loss += job_loss
            predictions += job_predictions
            if not job_loss <= _DIVERGED * (1 + self.plan.negative) * job_predictions:
                raise DivergedError(
                    f"training diverged in epoch {epoch}: lower --lr from {self.plan.lr}"
                )
            bar.update(job_tokens if epoch else 0)
        if not predictions:
            raise InputError(
                f"no sentence of the {'text' if epoch else '--valid text'} has two words left to "
                "predict each other: put a sentence on each line, lower --min-count, or pass "
                "--sample 0"
            )
        return loss / predictions

    def close(self) -> None:
        """End the threads at once, even in the middle of a job."""
        self.stopped[0] = True
        self.pool.shutdown(cancel_futures=True)
