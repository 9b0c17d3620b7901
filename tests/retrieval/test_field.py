from itertools import chain

from hypothesis import given, strategies as st

from scratchlm.retrieval.analyzer import Analyzer
from scratchlm.retrieval.field import Field


def check(texts, analyze):
    field, expected = Field.build(texts, analyze), [analyze(text) for text in texts]
    assert field.words == list(dict.fromkeys(chain(*expected)))
    assert [[field.words[w] for w in field.document(d)] for d in range(len(texts))] == expected
    assert field.lengths.tolist() == [len(terms) for terms in expected]


@given(st.lists(st.text("ab \t\n\x0b\x1c\0\u00a0ÿ-.") | st.text(), min_size=1))
def test_numbering_in_the_kernel_equals_analysing_each_text(texts):
    check(texts, str.split)
    check(texts, Analyzer(stop_words=["a"]).terms)


def test_pieces_that_share_a_bucket_or_a_prefix_stay_apart():
    numbers = [str(n) for n in range(5000)]
    check([" ".join(reversed(numbers)), "", " ".join(numbers)], str.split)
