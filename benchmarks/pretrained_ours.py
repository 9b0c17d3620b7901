"""scratchlm's side of `pretrained.py`."""

import json
import sys

import numpy as np
from pretrained_workloads import (
    NEW_TOKENS,
    PROMPT,
    TEXT_TOKENS,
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


if __name__ == "__main__":
    model = scratchlm.load(sys.argv[2])
    {job.__name__: job for job in (generate, score)}[sys.argv[1]](*sys.argv[3:])
