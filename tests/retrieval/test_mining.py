import math
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given, strategies as st

from scratchlm.retrieval import Lexicon, mine_concepts


def test_pairs_then_triples_in_their_dictionary_forms():
    documents = [
        f"Word{i} bought the Christmas presents, word{i + 10} word{i + 20}." for i in range(5)
    ] + ["Christmas present"]
    concepts = mine_concepts(documents)
    assert concepts == ["christmas_present", "buy_christmas", "buy_christmas_present"]
    text = "today I bought a lot of very nice Christmas presents"
    assert sorted(Lexicon(concepts).find(text)) == sorted(concepts)


@pytest.mark.parametrize(
    "documents",
    [["hot, dog."] * 9, ["hot not dog"] * 9, ["hot", "dog"] * 9, ["hot dog"] * 4, [""], ["the"]],
)
def test_nothing_is_mined_across_a_barrier_or_below_the_count(documents):
    assert mine_concepts(documents) == []


@given(
    st.lists(st.lists(st.sampled_from(["cat", "dog", "fox", "owl"]), max_size=12), min_size=1),
    st.integers(1, 3),
    st.sampled_from([-0.51, -0.013, 0.11]),
)
def test_mining_equals_counting_by_hand(documents, min_count, min_npmi):
    counts = Counter((word,) for d in documents for word in d)
    total = counts.total()
    counts.update(pair for d in documents for pair in pairwise(d))
    counts.update(run for d in documents for run in zip(d, d[1:], d[2:], strict=False))

    def passes(run):
        joint, x, y = (counts[part] / total for part in (run, run[:-1], run[-1:]))
        strong = math.log(joint / (x * y)) / -math.log(joint) >= min_npmi
        return strong and counts[run] >= min_count and (len(run) == 2 or passes(run[:2]))

    found = mine_concepts(map(" ".join, documents), min_count=min_count, min_npmi=min_npmi)
    assert sorted(found) == sorted("_".join(run) for run in counts if len(run) > 1 and passes(run))
