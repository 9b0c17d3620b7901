"""scratchlm's side of `neural.py`. Its arguments are the job, workload, folder and precision."""

import sys
from pathlib import Path

import numpy as np
from harness import serve
from workloads import CLIP, GPT, GPT_CLIP, GPT_DECAY, GPT_LR, LR, THREADS, WORKLOADS

import scratchlm
from scratchlm.text.batches import Batch, Epoch, stream_epoch
from scratchlm.training.stepper import Stepper, useful_threads


def build():
    with np.load(folder / "weights.npz") as weights:
        words = map(str, range(len(weights["output.bias"]) - 3))
        kind = getattr(scratchlm, f"{workload.cell}Model")
        model = kind(scratchlm.Vocabulary(words), **workload.sizes)
        model.load_state_dict(weights)
    return model


def train():
    model = build()
    corpus = scratchlm.Corpus(ids["train"], model.vocabulary)
    epoch = stream_epoch(corpus, workload.batch, workload.bptt)
    threads = min(THREADS, useful_threads(model, epoch.batch(0)))

    def step(i):
        stepper.step(epoch, [i % (epoch.steps - 1)], (i,))
        return workload.batch * workload.bptt

    with Stepper(
        model, scratchlm.nn.SGD(model, LR, clip=CLIP), threads, precision=precision
    ) as stepper:
        stepper.reset(workload.batch)
        model.dropout.p = model.rnn.dropout.p = 0.0  # Without noise, the two sides agree.
        check = [stepper.step(epoch, [i], (i,))[:2] for i in range(2)]
        model.dropout.p = model.rnn.dropout.p = workload.dropout
        step(2)  # Dropout's kernels may have to compile.
        serve(check, step)


def train_gpt():
    """It also writes the first weights, for PyTorch."""
    vocabulary = scratchlm.Vocabulary(map(str, range(workload.words - 3)))
    model = scratchlm.TransformerModel(vocabulary, **workload.sizes)
    np.savez(folder / "weights.npz", **{n: p.value for n, p in model.network.parameters().items()})
    rows, size = np.hstack(list(workload.batches())).T.copy(), workload.batch
    epoch = Epoch(
        len(rows) // size,
        lambda i: np.arange(i * size, (i + 1) * size),
        lambda chosen: Batch(rows[chosen, :-1], rows[chosen, 1:]),
    )
    optimizer = scratchlm.nn.Adam(model, GPT_LR, weight_decay=GPT_DECAY, clip=GPT_CLIP)

    def step(i):
        stepper.step(epoch, [i % epoch.steps], (i,))
        return workload.batch * workload.context

    with Stepper(model, optimizer, THREADS, precision=precision) as stepper:
        stepper.reset(workload.batch)
        serve([stepper.step(epoch, [i], (i,))[:2] for i in range(2)], step)


def sample():
    model = build()

    def write(i):
        scratchlm.generate(model, max_tokens=200, seed=i)
        return 200

    write(0)
    serve(model.log_probs(model.start())[0, 2:12].tolist(), write)


def evaluate():
    model = build()
    corpus = scratchlm.Corpus(ids["test"], model.vocabulary)

    def read(i):
        scratchlm.evaluate(model, corpus)
        return len(corpus.ids)

    serve(scratchlm.evaluate(model, corpus).nats_per_token, read)


if __name__ == "__main__":
    workload, folder, precision = WORKLOADS[sys.argv[2]], Path(sys.argv[3]), sys.argv[4]
    if isinstance(workload, GPT):
        train_gpt()
    else:
        ids = dict(np.load(folder / "ids.npz"))
        {"train": train, "sample": sample, "eval": evaluate}[sys.argv[1]]()
