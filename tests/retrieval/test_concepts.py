import math
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, strategies as st

from scratchlm.errors import InputError, ScratchlmWarning, SettingsError
from scratchlm.retrieval import ConceptModel, Index, Lexicon
from tests.retrieval.dense import Dense, assert_top

PRESENT = "buy_christmas_present"


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("today I bought a lot of very nice Christmas presents", 1),
        ("BUYING CHRISTMAS PRESENTS", 1),
        ("She buys his Christmas-present; I'll buy Christmas presents", 2),
        ("I bought\nChristmas presents", 1),
        ("I bought three big red Christmas presents", 0),
        ("I bought no Christmas presents", 0),
        ("I bought what weren’t Christmas presents", 0),
        ("I bought milk. Christmas presents can wait", 0),
        ("What I bought\n\nChristmas presents", 0),
        ("Christmas presents I bought", 0),
        ("", 0),
    ],
)
def test_gapped_matching(text, count):
    assert Lexicon([PRESENT]).find(text) == [PRESENT] * count


def test_the_method_is_general():
    lexicon = Lexicon(["catch mouse", "go_to_school", "went schools", "not good"])
    text = "Cats caught some small mice as the children went to their schools, which is not so good"
    assert lexicon.find(text) == ["catch_mouse", "go_to_school", "not_good"]
    assert lexicon.find("it is good") == []


NOUNS = ["cat", "dog", "fox"]


@given(
    st.lists(st.lists(st.sampled_from(NOUNS), min_size=1, max_size=3).map(tuple), unique=True),
    st.lists(st.sampled_from([*NOUNS, *NOUNS, "owl", "the", ",", "never"]), max_size=12),
    st.integers(0, 3),
)
def test_the_trie_equals_trying_every_subsequence(concepts, text, max_gap):
    words = [word for word in text if word != "the"]
    expected = {
        (places[0], "_".join(concept))
        for concept in concepts
        for places in combinations(range(len(words)), len(concept))
        if tuple(words[i] for i in places) == concept
        and all(j - i - 1 <= max_gap for i, j in pairwise(places))
        and not {",", "never"} & set(words[places[0] : places[-1]])
    }
    found = Lexicon(map("_".join, concepts), max_gap=max_gap).find(" ".join(text))
    assert sorted(found) == sorted(concept for _, concept in expected)


def test_a_lexicon_that_cannot_work_is_named():
    with pytest.raises(InputError, match="list of strings"):
        Lexicon("ice_cream")
    with pytest.raises(SettingsError, match="max_gap must be at least 0"):
        Lexicon(["ice_cream"], max_gap=-1)
    with pytest.warns(ScratchlmWarning, match="1 of the concepts, such as 'of_the'"):
        assert Lexicon(["of the", "ice cream"]).concepts == ("ice_cream",)


def test_the_concept_unigram_model():
    lexicon = Lexicon(["ice_cream", "hot_dog", "apple_pie", "hot dogs"])
    documents = ["Ice creams, and a hot dog", "ice cream"]
    model = ConceptModel(lexicon, documents)
    assert model.probabilities == {"ice_cream": 3 / 6, "hot_dog": 2 / 6, "apple_pie": 1 / 6}
    assert model.log_prob("apple pies or ice cream") == pytest.approx(math.log(1 / 6 * 3 / 6))
    assert model.log_prob("soup") == 0
    assert ConceptModel(lexicon, documents, add=0).log_prob("apple pie") == -math.inf
    with pytest.raises(InputError, match="no concept"):
        ConceptModel(lexicon, ["soup"])
    with pytest.raises(SettingsError, match="at least 0"):
        ConceptModel(lexicon, documents, add=-1)


DOCUMENTS = ["presents for christmas buy", "buy nice christmas presents", "hot dog", "buy hot tea"]


@pytest.mark.parametrize("method", ["jm", "dirichlet"])
def test_concepts_are_a_second_field(method):
    index = Index(DOCUMENTS, lexicon=Lexicon([PRESENT, "hot_dog"]))
    query = "buy christmas presents"
    words = Dense([d.split() for d in DOCUMENTS])
    tf, length, p_c = np.array([0, 1, 0, 0]), words.lengths[:, 0], 1 / 13
    if method == "jm":
        p_word, p_concept = words.jm(0.7), 0.3 * tf / length + 0.7 * p_c
    else:
        p_word, p_concept = words.dirichlet(500), (tf + 500 * p_c) / (length + 500)
    scores = {
        key: score + 0.2 * math.log(p_concept[int(key) - 1])
        for key, score in words.scores(p_word, words.counts(query.split())).items()
    }
    assert_top(index.search(query, method=method, concept_weight=0.2, explain=True), scores, 10)
    assert index.search(query, method=method, concept_weight=0)[0].id == "1"


@pytest.mark.parametrize("method", ["jm", "dirichlet", "rm3", "positional"])
def test_a_concept_lifts_a_document_and_finds_one_that_shares_no_word(method):
    index = Index(["mice caught", "caught mice"], lexicon=Lexicon(["catch_mouse"]))
    for query in ("caught mice", "catching a mouse"):
        hit = index.search(query, method=method, explain=True, snippets=True)[0]
        assert (hit.id, hit.snippet) == ("2", "caught mice")
        assert hit.shares[-1][:4] == ("catch_mouse", "concepts", 0.15, 1)
        assert sum(share.score for share in hit.shares) == pytest.approx(hit.score)


def test_a_lexicon_that_matches_nothing_changes_nothing():
    with pytest.warns(ScratchlmWarning, match="no concept was found"):
        index = Index(DOCUMENTS, lexicon=Lexicon(["ice_cream"]))
    assert index.search("hot ice cream") == Index(DOCUMENTS).search("hot ice cream")
