import pytest
from hypothesis import given, strategies as st

from scratchlm.apps.reading import reader_of


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("The company, he said.", "the company he said"),
        ('("U.S."), 1,200.5', "u.s. N"),
        ("The company’s price doesn't", "the company 's price does n't"),
        ("<s> the <unk> </s> zebra — fell </s>", "the <unk> <unk> <unk> fell"),
    ],
)
def test_prose_is_read_as_a_tokenised_corpus_has_it(treebank, text, tokens):
    vocabulary = treebank.vocabulary
    assert vocabulary.tokens(reader_of(vocabulary).ids(text)) == tokens.split()


def test_the_case_as_written_comes_first(ngram):
    vocabulary = ngram().vocabulary
    ids = reader_of(vocabulary).ids("The the YORK 13")
    assert vocabulary.tokens(ids) == ["The", "the", "York", "<unk>"]


@pytest.mark.parametrize("kind", ["word", "whitespace", "char"])
@given(text=st.text(st.sampled_from("anİé\u0301ß ',.<>"), max_size=12))
def test_known_text_gets_the_models_own_ids(ngram, kind, text):
    vocabulary = ngram(kind, f"x {text}\n{text}", order=1, lowercase=True).vocabulary
    assert reader_of(vocabulary).ids(text) == vocabulary.encode(text).tolist()
