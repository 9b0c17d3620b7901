from itertools import product

import numpy as np
import pytest

from scratchlm import Corpus
from scratchlm.apps.lattice import Choice, best_path


@pytest.mark.parametrize("seed", range(10))
def test_the_search_finds_what_trying_every_path_does(ngram, seed):
    rng = np.random.default_rng(seed)
    model = ngram(text=[" ".join(rng.choice(list("abcd"), 4)) for _ in range(30)])

    def choice():
        text = "".join(f"{word} " for word in rng.choice(list("abcd"), rng.integers(4)))
        return Choice(tuple(model.vocabulary.encode(text).tolist()), text, -rng.random())

    slots = [[choice(), choice()] for _ in range(4)]
    slots.append([Choice((model.vocabulary.end_id,), "", 0.0)])
    totals = {}
    for path in product(*slots):
        text = "".join(one.text for one in path)
        corpus = Corpus([token for one in path for token in one.tokens], model.vocabulary)
        total = model.score(corpus).sum() + sum(one.log_prob for one in path)
        totals[text] = max(total, totals.get(text, -np.inf))
    assert best_path(model, slots, np.ndarray.item) == max(totals, key=totals.get)
