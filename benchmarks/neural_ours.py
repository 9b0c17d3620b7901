"""scratchlm's side of `neural.py`."""

import sys
from pathlib import Path

import numpy as np
from workloads import CLIP, LR, THREADS, WORKLOADS, report

import scratchlm
from scratchlm.text.batches import stream_epoch
from scratchlm.training.stepper import Stepper, useful_threads


def build():
    with np.load(folder / "weights.npz") as weights:
        words = map(str, range(len(weights["output.bias"]) - 3))
        kind = getattr(scratchlm, f"{workload.cell}Model")
        model = kind(scratchlm.Vocabulary(words), **workload.sizes)
        model.load_state_dict(weights)
    return model


def train():
    model, epoch = build(), stream_epoch(ids["train"], workload.batch, workload.bptt)
    threads = min(THREADS, useful_threads(model, epoch.batch(0)))

    def step(i):
        stepper.step(epoch.batch(i % (epoch.steps - 1)), (i,))
        return workload.batch * workload.bptt

    with Stepper(model, scratchlm.nn.SGD(model, LR, clip=CLIP), threads) as stepper:
        stepper.reset(workload.batch)
        model.dropout.p = model.rnn.dropout.p = 0.0  # Without noise, the two sides agree.
        check = [stepper.step(epoch.batch(i), (i,)) for i in range(2)]
        model.dropout.p = model.rnn.dropout.p = workload.dropout
        step(2)  # Dropout's kernels may have to compile.
        report(check, step)


def sample():
    model = build()

    def write(i):
        scratchlm.generate(model, max_tokens=200, seed=i)
        return 200

    write(0)
    report(model.log_probs(model.start())[0, 2:12].tolist(), write)


def evaluate():
    model = build()
    scratchlm.evaluate(model, "0 1 2")
    corpus, check = scratchlm.Corpus(ids["test"], model.vocabulary), []

    def read(i):
        check.append(scratchlm.evaluate(model, corpus).nats_per_token)
        return len(corpus.ids)

    report(check, read, seconds=0.01)


if __name__ == "__main__":
    workload, folder = WORKLOADS[sys.argv[2]], Path(sys.argv[3])
    ids = dict(np.load(folder / "ids.npz"))
    {"train": train, "sample": sample, "eval": evaluate}[sys.argv[1]]()
