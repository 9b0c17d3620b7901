from itertools import product

import numpy as np
import pytest

from scratchlm import score_sentences
from scratchlm.apps.lattice import Arc, best_path
from scratchlm.text.vocabulary import EOS


@pytest.mark.parametrize("seed", range(10))
def test_the_search_finds_what_trying_every_path_does(ngram, seed):
    rng = np.random.default_rng(seed)
    model = ngram(text=[" ".join(rng.choice(list("abcd"), 4)) for _ in range(30)])
    lattice = [
        [
            Arc(model.vocabulary.id(w), f"{w} ", -rng.random(), i + 1)
            for w in rng.choice(list("abcd"), 2)
        ]
        for i in range(4)
    ]
    totals = {}
    for path in product(*lattice):
        text = "".join(arc.text for arc in path)
        total = score_sentences(model, text)[0] + sum(arc.log_prob for arc in path)
        totals[text] = max(total, totals.get(text, -np.inf))
    assert best_path(model, [*lattice, [Arc(EOS, "", 0.0, 5)]]) == max(totals, key=totals.get)
