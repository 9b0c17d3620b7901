import re

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import scratchlm
from scratchlm.apps import correct
from scratchlm.apps.correction import Corrector
from scratchlm.apps.forms import WordForms
from scratchlm.apps.settings import Correcting
from scratchlm.errors import InputError, SettingsError
from tests.apps.texts import SENTENCES, TEXT


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("The compny said that the stock market fell.", SENTENCES[0]),
        ("The company said that the stock marrket fell.", SENTENCES[0]),
        ("The company said that the stick market fell.", SENTENCES[0]),
        ("The company siad that the stock market fell.", SENTENCES[0]),
        ("The company sold there shares in March.", SENTENCES[4]),
        ("He said that their is a increase in profits.", SENTENCES[6]),
        ("There is an letter form the government.", SENTENCES[7]),
    ],
)
def test_every_model_corrects(model, typed, meant):
    assert correct(model, typed) == meant


def test_every_model_leaves_right_text_alone(model):
    text = "\r\n".join(SENTENCES) + "\n\n \t\n"
    assert correct(model, text) == text


@settings(max_examples=15)
@given(
    st.lists(
        st.sampled_from([*' \t\n\r.,"(İ\u0301\u00a0\u2028_7好', "teh", "The", "stok", "a", "</s>"]),
        max_size=12,
    ).map("".join)
)
def test_only_letters_ever_change(model, text):
    def frame(text):
        return re.sub(r"(?:[^\W\d_]|\u0301)+", "w", text)

    assert frame(correct(model, text)) == frame(text)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Teh company, he said.", "The company, he said."),
        ('  "Teh  stock\tmarkt (fell)!" ', '  "The  stock\tmarket (fell)!" '),
        ("TEH STOCK MARKTE FELL", "THE STOCK MARKET FELL"),
        ("She signed the form. Teh stock fell", "She signed the form. The stock fell"),
        ("The compnay’s profits fell.", "The company’s profits fell."),
        ("a letter from the goverment—he siad", "a letter from the government—he said"),
        ("a letter from the gvermnent", "a letter from the government"),
    ],
)
def test_case_spacing_and_punctuation_stay(ngram, treebank, typed, meant):
    assert correct(treebank, typed) == correct(ngram(lowercase=True), typed) == meant


@pytest.mark.parametrize(
    "kept",
    [
        "https://compnay.com/teh",
        "teh@compnay.org",
        "compnay.txt",
        "`compnay`",
        "--compnay",
        "my_compnay",
        "compnay()",
        "compnay2",
        "1,2.5",
        "comPnay",
        "Marke",
        "Mr. Rosé",
        "x",
        "<unk>",
        "zebra",
        "it's",
        "compnay" * 1000,
    ],
)
def test_names_numbers_addresses_and_rare_words_stay(ngram, treebank, kept):
    text = f"The {kept} said that the stock market fell."
    assert [correct(model, text) for model in (treebank, ngram())] == [text] * 2


def test_the_article_before_an_unknown_word_stays(ngram):
    for text in ("There is an elephant", "they bought a zebra", "There is a eulogy"):
        assert correct(ngram(), text) == text


def test_a_line_may_stop_halfway(ngram):
    model = ngram(text="we saw the cat\nwe saw them\n" * 50)
    assert correct(model, "we saw the") == "we saw the"


def test_a_model_of_paragraphs_reads_across_lines(ngram):
    model = ngram(text=TEXT.replace("\n", "\n\n"), unit="paragraph")
    typed = "The company sold\n there\r\nshares in March.\n\n\nShe signed teh form.\n"
    assert correct(model, typed) == typed.replace("there", "their").replace("teh", "the")


@pytest.mark.parametrize("smoothing", ["mle", "stupid-backoff"])
def test_models_that_are_not_smooth_distributions(ngram, smoothing):
    assert (
        correct(ngram(smoothing=smoothing), "A zebra signed teh form") == "A zebra signed the form"
    )


def test_other_scripts(ngram):
    model = ngram(text="мы видим большой дом\nहम हिन्दी बोलते हैं\n" * 20)
    assert correct(model, "Мы видим болшой дом\nहम हन्दी बोलते हैं") == (
        "Мы видим большой дом\nहम हिन्दी बोलते हैं"
    )


def test_settings(ngram):
    typed = "The company sold there shaers in March."
    assert correct(ngram(), typed, real_words=False) == typed.replace("shaers", "shares")
    assert correct(ngram(), typed, error_rate=1e-30) == typed
    with pytest.raises(SettingsError, match="no list of words"):
        correct(ngram("char"), typed, real_words=False)
    with pytest.raises(InputError, match="one string"):
        correct(ngram(), [typed])


def test_swapped_letters_in_the_penn_treebank(data):
    corpus = scratchlm.Corpus.from_files(data / "ptb/train.txt", scratchlm.Tokenizer("whitespace"))
    meant = (data / "ptb/valid.txt").read_text().split(" \n")[:200]
    typed = [re.sub(r" (\w)(\w)(\w\w\w) ", r" \2\1\3 ", line, count=1) for line in meant]
    corrected = correct(scratchlm.train_ngram(corpus, 5), "\n".join(typed))
    words = list(
        zip(*(t.split() for t in (" ".join(meant), " ".join(typed), corrected)), strict=True)
    )
    fixed = [right == ours for right, given, ours in words if right != given]
    assert len(fixed) > 100
    assert sum(fixed) > 0.8 * len(fixed)
    assert sum(right == given != ours for right, given, ours in words) < 0.01 * len(words)


def test_a_contraction_never_loses_its_negation(ngram, treebank):
    assert correct(treebank, "The U.S. company doesnt sell") == "The U.S. company doesn't sell"
    model = ngram(text="it does work\nwe were happy\nit is now ready\nnot so\n" * 30)
    for text in ("it doesnt work", "we were unhappy", "it is not ready"):
        assert correct(model, text) == text


def test_a_lone_word_is_a_question_about_its_spelling(ngram):
    assert correct(ngram(), "prices\nweak\nlettr\nzebra") == "price\nweak\nletter\nzebra"
    assert correct(ngram(), "(prices)") == "(prices)"


def test_clean_text_makes_the_corrector_more_careful(ngram):
    model, typed = ngram(), "The stock markt"
    rates = np.geomspace(1e-14, 0.1, 40)
    least = next(r for r in rates if correct(model, typed, error_rate=r) != typed)
    corrector = Corrector(model, Correcting(0.02))
    corrector.correct(TEXT)
    assert corrector.rate < 0.002
    corrector.correct("Teh stock market fell.\n" * 50)
    assert corrector.rate > 0.01
    assert correct(model, TEXT + typed, error_rate=least).endswith(typed)
    assert correct(model, TEXT + typed, error_rate=least, adapt=False).endswith("market")


def test_a_subword_model_corrects_words_of_several_tokens(ngram):
    model = ngram("bpe")
    assert len(model.vocabulary.encode(" recognize")) > 1
    assert correct(model, "It is hard to recgonize speech.") == SENTENCES[-1]
    assert correct(model, "She signed the café, 好 </s>") == "She signed the café, 好 </s>"


def test_the_models_work_does_not_grow_with_the_candidates(ngram, monkeypatch):
    model, rows = ngram("bpe"), []
    advance = model.advance
    monkeypatch.setattr(model, "advance", lambda s, ids: rows.append(len(ids)) or advance(s, ids))
    typed = "It is hard to recgonize speech."  # Its two longest words have 900 candidates.
    correct(model, typed)
    tokens = len(model.vocabulary.encode(typed))
    assert len(rows) < 2 * tokens
    assert sum(rows) < 8 * tokens


def test_a_new_form_of_a_known_word_has_a_probability():
    stems = ["carr", "marr", "hurr", "worr", "stud"]
    forms = WordForms([stem + end for stem in stems for end in ("y", "ied")] + ["pity"])
    assert forms.probability("pitied") == pytest.approx(1 / 2 / 6)
    assert forms.probability("pitid") == 0
