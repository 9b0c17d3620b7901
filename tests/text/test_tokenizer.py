import copy
import pickle
import unicodedata
from dataclasses import replace

import pytest
from hypothesis import given, settings, strategies as st

from scratchlm import Tokenizer
from scratchlm.errors import SettingsError


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don't stop, it’s well-known!", ["Don't", "stop", ",", "it’s", "well-known", "!"]),
        ("a <unk> b<unk>", ["a", "<unk>", "b", "<unk>"]),
        ("3.14, 1,000 at 9:30...", ["3.14", ",", "1,000", "at", "9:30", "..."]),
        ("मैं हिन्दी बोलता हूँ।", ["मैं", "हिन्दी", "बोलता", "हूँ", "।"]),
        ("re\u0301sume\u0301 q\u0323\u0307x", ["résumé", "q\u0323\u0307x"]),
        ("می\u200cخواهم", ["می\u200cخواهم"]),
        ("no\u00a0break\ttab", ["no", "break", "tab"]),
        ("</s>", ["<", "/", "s", ">"]),
    ],
)
def test_word_tokens(text, tokens):
    assert Tokenizer().tokenize(text) == tokens


@pytest.mark.parametrize(
    "text", ['He said, "it costs $5 (or 10%)." Really?', "“Yes,” she said; 'no' too.", "मैं हूँ।"]
)
def test_words_are_joined_back_readably(text):
    assert Tokenizer().join(Tokenizer().tokenize(text)) == text


def test_whitespace_drops_the_markers_around_a_sentence_only():
    tokenizer = Tokenizer("whitespace")
    assert tokenizer.tokenize(" <s> a, </s> b </s>") == ["a,", "<unk>", "b"]
    assert tokenizer.join(["a", ",", "</s>", "b"]) == "a ,\nb"


def test_ascii_whitespace_cuts_as_kenlm_does():
    tokenizer = Tokenizer("ascii_whitespace")
    assert tokenizer.tokenize("<s> a\u00a0b\te\u0301\x1c") == ["a\u00a0b", "e\u0301\x1c"]
    assert tokenizer.spans("a\u00a0b c") == [(0, 3), (4, 5)]
    assert list(tokenizer.sentences(["\u00a0", " \t"])) == [(1, "\u00a0")]


def test_every_character_counts():
    tokenizer = Tokenizer("char", lowercase=True)
    assert tokenizer.tokenize(" E\u0301\t") == [" ", "é", "\t"]
    assert list(tokenizer.sentences(["a", "", "b"])) == [(1, "a"), (2, ""), (3, "b")]


def test_sentences_keep_their_line_numbers():
    lines = ["a", " b ", " ", "", "c"]
    assert list(Tokenizer().sentences(lines)) == [(1, "a"), (2, " b "), (5, "c")]
    assert list(Tokenizer(unit="paragraph").sentences(lines)) == [(1, "a b"), (5, "c")]
    assert len(list(Tokenizer(keep_blank_lines=True).sentences(lines))) == 5


@settings(max_examples=300)
@given(
    st.text("aB1 .,'-_<>\t\u0301\u0338\u0930\u093f\u1100\u1161İ=") | st.text(),
    st.sampled_from(["word", "whitespace", "char"]),
    st.booleans(),
)
def test_spans_point_at_the_tokens_in_the_text_as_typed(text, kind, lowercase):
    tokenizer = Tokenizer(kind, lowercase)
    tokens = tokenizer.tokenize(text)
    assert tokens == tokenizer.tokenize(unicodedata.normalize("NFD", text))
    for token, (start, end) in zip(tokens, tokenizer.spans(text), strict=True):
        assert token.casefold() in tokenizer.normalize(text[start:end]).casefold()


def test_impossible_settings_are_refused():
    with pytest.raises(SettingsError, match="one of word, whitespace"):
        Tokenizer("unigram")
    with pytest.raises(SettingsError, match="keep_blank_lines"):
        Tokenizer(unit="paragraph", keep_blank_lines=True)


@pytest.mark.parametrize("kind", ["word", "whitespace", "char"])
def test_a_tokenizer_is_a_value(kind):
    tokenizer = Tokenizer(kind, True)
    assert tokenizer.kind == kind
    twins = [
        Tokenizer(kind=kind, lowercase=True),
        replace(Tokenizer(lowercase=True), kind=kind),
        replace(Tokenizer("char"), kind=kind, lowercase=True),
        pickle.loads(pickle.dumps(tokenizer)),
        copy.deepcopy(tokenizer),
    ]
    assert {tokenizer, *twins} == {tokenizer}
    assert {type(twin) for twin in twins} == {type(tokenizer)}
    assert tokenizer != Tokenizer(kind)


@given(st.lists(st.text("e\u0323\u0301\u0f73\u0344\u093f!=\u0338", min_size=30), max_size=3))
def test_sorting_long_runs_of_marks_first_changes_nothing(runs):
    text = "é".join(run.replace("e", "") for run in runs)
    assert Tokenizer().normalize(text) == unicodedata.normalize("NFC", text)


def test_a_long_run_of_marks_is_one_word():
    """In quadratic time this takes minutes."""
    (word,) = Tokenizer().tokenize("q" + "\u0301\u0323" * 150_000)
    assert word == "q" + "\u0323" * 150_000 + "\u0301" * 150_000


@pytest.mark.parametrize("kind", ["word", "whitespace", "char"])
def test_streaming_equals_joining(kind):
    tokenizer = Tokenizer(kind)
    tokens = [*tokenizer.tokenize('so", he said'), "</s>", *tokenizer.tokenize("(no).")]
    pieces = list(tokenizer.stream(tokens, after='a\n"just'))
    assert len(pieces) == len(tokens)
    before = tokenizer.tokenize('"just')
    assert tokenizer.join(before) + "".join(pieces) == tokenizer.join(before + tokens)


def test_a_long_line_is_streamed_in_few_pieces():
    """Joining the line again for each token would take quadratic time."""
    tokens = ['"', "a", ",", "b"] * 2500 + ["c"]
    pieces = list(Tokenizer().stream(tokens))
    assert "".join(pieces) == Tokenizer().join(tokens)
    assert len(tokens) <= len(pieces) <= len(tokens) + 1
    assert sum(map(bool, pieces)) < 1500
