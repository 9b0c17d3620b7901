"""scratchlm's side of `pretrained.py`."""

import json
import sys

import numpy as np
from pretrained_workloads import (
    BATCH,
    LR,
    NEW_TOKENS,
    PROMPT,
    RANK,
    STEPS,
    TEXT_TOKENS,
    THREADS,
    opening,
    report,
)

import scratchlm
from scratchlm.inference.decoding import Decoding
from scratchlm.inference.engine import decode


def generate(given=None):
    prompt = model.vocabulary.encode(PROMPT)

    def write():
        return decode(model, model.read(prompt), Decoding(NEW_TOKENS, temperature=0))

    ids, state, check = json.loads(given) if given else write(), model.read(prompt), []
    for token in ids:
        check.append(float(model.log_probs(state)[0, token]))
        state = model.advance(state, [token])
    report(lambda _: len(write()), ids=ids, check=check)


def texts(path, length):
    """Rows of this many tokens, of which the last is the end token."""
    ids = model.vocabulary.encode(opening(path))
    rows = ids[: len(ids) - len(ids) % (length - 1)].reshape(-1, length - 1)
    return np.insert(rows, length - 1, model.vocabulary.end_id, axis=1)


def score(path):
    corpora = [scratchlm.Corpus(ids, model.vocabulary) for ids in texts(path, TEXT_TOKENS)]
    check = model.score(corpora[0]).tolist()
    report(lambda i: len(model.score(corpora[i % len(corpora)])), check=check)


def lora(path):
    from scratchlm.adaptation.lora import with_lora
    from scratchlm.text.batches import Batch, Epoch
    from scratchlm.training.stepper import Stepper, useful_threads

    adapted, rows = with_lora(model, RANK, np.random.default_rng(0)), texts(path, STEPS + 1)

    epoch = Epoch(
        len(rows) // BATCH,
        lambda i: np.arange(BATCH * i, BATCH * (i + 1)),
        lambda chosen: Batch(rows[chosen, :-1], rows[chosen, 1:]),
    )
    threads = min(THREADS, useful_threads(adapted, epoch.batch(0)))
    with Stepper(adapted, scratchlm.nn.Adam(adapted, LR, clip=1), threads) as stepper:
        stepper.reset(BATCH)
        loss, _ = stepper.step(epoch, [0], (0,))
        report(lambda i: stepper.step(epoch, [i], (i,)) and BATCH * STEPS, check=loss)


if __name__ == "__main__":
    model = scratchlm.load(sys.argv[2])
    {job.__name__: job for job in (generate, score, lora)}[sys.argv[1]](*sys.argv[3:])
