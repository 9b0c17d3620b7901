import subprocess
import sys
import unicodedata

import pytest
from hypothesis import given, strategies as st

from scratchlm.errors import SettingsError
from scratchlm.retrieval.analyzer import Analyzer
from scratchlm.retrieval.english import FUNCTION_WORDS


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Vitamin C, please!", "vitamin c please"),
        ("boundary-layer snake_case _so_ and/or", "boundary layer snake case so and or"),
        ("Newton’s DON'T l'eau O'Shea 'tis", "newton 's don't l eau o shea tis"),
        ("pi is 3.14, not 1,000.", "pi is 3.14 not 1,000"),
        ("हिन्दी भाषा।", "हिन्दी भाषा"),
        (unicodedata.normalize("NFD", "Café naïve Việt"), "café naïve việt"),
        ("ﬁnal hy\u00adphen Acme™ a\u00a0b", "final hyphen acme a b"),
        ("<s> ... -- ' \u0301", "s"),
    ],
)
def test_terms(text, terms):
    assert Analyzer().terms(text) == terms.split()


def test_an_english_stemmer_drops_function_words_unless_told_otherwise():
    text = "The flows don't need Newton's vitamin D"
    assert Analyzer("english").terms(text) == ["flow", "need", "newton", "vitamin", "d"]
    assert Analyzer("english", []).terms(text)[:3] == ["the", "flow", "don't"]
    assert Analyzer("german").terms("die Häuser was") == ["die", "haus", "was"]


def test_a_users_stop_words_are_spelled_as_the_text_is():
    analyzer = Analyzer(stop_words=["THE", "cafe\u0301", "Don’t", "’d"])
    assert analyzer.terms("The café, don't; I'd d") == ["i", "d"]


def test_the_built_in_list_works_as_a_users_own():
    assert 170 <= len(FUNCTION_WORDS) <= 190
    assert Analyzer(stop_words=sorted(FUNCTION_WORDS)).stop_words == FUNCTION_WORDS
    words = [f"it{word}" if word[0] == "'" else word for word in FUNCTION_WORDS]
    assert Analyzer(stop_words="english").terms(" ".join(words)) == []


@given(st.text("aTtsn1 \n\u00a0\x1c'’-_.,é\u0301\u00adİ½ि") | st.text())
def test_each_term_has_its_span(text):
    analyzer = Analyzer(stop_words=["a"])
    spelled = [unicodedata.normalize("NFKC", text[i:j]).lower() for i, j in analyzer.spans(text)]
    assert len(spelled) == len(analyzer.terms(text))
    assert [word[0].replace("’", "'") for word in spelled] == [t[0] for t in analyzer.terms(text)]


def test_wrong_settings_are_refused():
    with pytest.raises(SettingsError, match=r"one of .*english.*not 'klingon'"):
        Analyzer("klingon").terms("word")
    with pytest.raises(SettingsError, match="or a list"):
        Analyzer(stop_words="the")


def test_only_stemming_and_concepts_need_the_extra():
    script = """
import sys
sys.modules["Stemmer"] = sys.modules["simplemma"] = None
from scratchlm.retrieval import Index, Lexicon
print(Index(["the cat", "a dog"], stop_words="english").search("Dog")[0].id)
for options in {"stem": "english"}, {"lexicon": Lexicon(["black cat"])}:
    try:
        Index(["cats"], **options)
    except ImportError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    found, *errors = done.stdout.splitlines()
    assert found == "2"
    assert [error.endswith("pip install PyStemmer simplemma") for error in errors] == [True, True]
