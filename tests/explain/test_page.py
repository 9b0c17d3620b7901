"""Which views a page has, and what its HTML may hold."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, strategies as st

import scratchlm
from scratchlm.adaptation.cache import NeuralCache
from scratchlm.errors import InputError, MissingExtraError, ScratchlmWarning, SettingsError
from scratchlm.explain import explain
from scratchlm.explain.markup import label
from scratchlm.explain.passage import Passage
from scratchlm.vectors import WordVectors
from tests.explain.helpers import MARKUP, TEXT, LeakyCell, Parsed

PREDICTS = "tokens next_word"
RECURS = f"{PREDICTS} gates gradient embeddings model"


@pytest.mark.parametrize(
    ("kind", "settings", "views"),
    [
        ("MaxentModel", {}, f"{PREDICTS} model"),
        ("LogBilinearModel", {"embedding": 1}, f"{PREDICTS} embeddings model"),
        ("WindowModel", {"hidden": 0}, f"{PREDICTS} model"),
        ("WindowModel", {"hidden": 4}, f"{PREDICTS} embeddings model"),
        ("Autoencoder", {"hidden": 4}, "embeddings model"),
        ("RNNModel", {"hidden": 1}, RECURS),
        ("RecurrentModel", {"hidden": 4, "cell": LeakyCell}, RECURS),
        ("AttentionModel", {"hidden": 4, "window": 1}, RECURS.replace("gates", "attention gates")),
    ],
)
def test_each_kind_has_its_views(corpus, kind, settings, views):
    model = getattr(scratchlm, kind)(corpus.vocabulary, **settings)
    page = explain(model, TEXT)
    sections = [tag["id"] for name, tag in Parsed(page.html()).tags if name == "section"]
    assert list(page) == sections == views.split()
    assert list(explain(model)) == list(explain(model, "cat")) == sections


def test_parts_and_compared_models_have_views_of_their_own(ngram, lstm, rnn):
    nested = scratchlm.mix([scratchlm.mix([ngram, rnn]), lstm])
    page = explain(nested, iter(TEXT.splitlines()), compare=[lstm, lstm])
    assert {"part1.part1.backoff", "part1.part2.gates", "part2.training"} < set(page)
    assert page["compare2.tokens"].perplexity == page["part2.tokens"].perplexity
    assert len(page["gradient"].decay) == 4
    with pytest.raises(KeyError, match="tokens, next_word"):
        page["gates"]


def test_a_neural_cache_shows_the_model_under_it_too(lstm):
    cache = NeuralCache(lstm, size=4)
    page = explain(cache, TEXT)
    for name, model in [("tokens", cache), ("base.tokens", lstm)]:
        expected = scratchlm.evaluate(model, TEXT).perplexity
        assert page[name].perplexity == pytest.approx(expected, rel=1e-5)
    assert {"gradient", "base.gates", "base.training"} < set(page)
    assert "Base (lstm): Surprise" in Parsed(page.html()).texts


def test_a_language_model_of_ones_own(translator):
    page = explain(translator.given("die katze"), "the cat")
    assert list(page) == ["tokens", "next_word", "model"]
    assert "perplexity" in page.html()


def test_word_vectors_of_one_word_have_no_map():
    assert list(explain(WordVectors(["a"], [[1.0]]))) == ["model"]
    assert explain(WordVectors(["a", "b", "c"], [[1.0], [0], [1]]))["embeddings"].words == [
        "a",
        "c",
    ]


def test_without_a_text_the_page_says_that_it_is_a_sample(ngram):
    page = explain(ngram)
    assert "sample" in page.notices[0]
    assert page.notices[0] in Parsed(page.html()).texts


def test_a_long_text_is_cut_with_a_notice_and_not_read_on(ngram):
    page = explain(ngram, itertools.repeat("the cat sat"))
    assert len(page["tokens"].tokens) == 500
    assert "limit of 500 tokens" in "".join(Parsed(page.html()).texts)
    assert explain(ngram, "the cat sat", max_tokens=4).notices == []


def test_one_token_is_enough(lstm):
    page = explain(lstm, TEXT, max_tokens=1)
    assert "gradient" not in page
    assert Parsed(page.html()).data["surprise"]["words"][0][0] == "the"


def test_a_wide_model_shows_the_units_that_fit_in_two_megabytes(corpus):
    model = scratchlm.LSTMModel(corpus.vocabulary, embedding=2, hidden=600)
    page = explain(scratchlm.mix([model, model]), [TEXT] * 20, max_tokens=200)
    html = page.html()
    assert len(html.encode()) < 2e6
    assert "546 of each layer's 600 units" in "".join(Parsed(html).texts)
    assert page["part2.gates"].values["cell"].shape == (1, 200, 600)


@pytest.mark.filterwarnings("error")
def test_text_stays_text_and_nothing_is_fetched():
    corpus = scratchlm.Corpus.from_text(MARKUP, scratchlm.Tokenizer("whitespace"))
    models = [
        scratchlm.train_ngram(corpus, smoothing="witten-bell"),
        scratchlm.AttentionModel(corpus.vocabulary, hidden=4),
    ]
    page = explain(
        scratchlm.mix(models), MARKUP, name=MARKUP + "\udcff", compare={MARKUP: models[1]}
    )
    found = Parsed(page.html().encode().decode())
    assert {label(token) for token in MARKUP.split()} < set(found.texts)
    assert {"#ffffff", 'id="text_1"', "$x^$"} < set(Parsed(page["part2.attention"]._svg()).texts)
    assert "\u202e" not in "".join(found.texts)
    names = [name for name, _ in found.tags]
    assert "img" not in names
    assert sum(name == "script" and not tag for name, tag in found.tags) == 1
    for _, attributes in found.tags:
        assert not any(name.startswith("on") for name in attributes)
        for link in (attributes.get(name) for name in ("href", "xlink:href", "src")):
            assert link is None or link.startswith(("#", "data:"))
    assert "://" not in page.html()


@given(st.text("ab <>/sUNKİe\u0301.'\t\u0338=", max_size=20), st.booleans())
@example("a <UNK> b", True)
@pytest.mark.parametrize("kind", ["word", "whitespace", "char"])
def test_a_passage_has_the_corpuss_tokens(kind, sentence, lowercase):
    tokenizer = scratchlm.Tokenizer(kind, lowercase)
    passage = Passage.of_sentence(sentence, tokenizer, 100)
    assert passage.tokens == [*tokenizer.tokenize(sentence), "</s>"]


@given(st.text("a ’\n猫😀\u200d\u0301🇯🏽", min_size=1, max_size=12))
def test_byte_level_tokens_share_out_the_text(sentence):
    *words, _ = Passage.of_sentence(sentence, scratchlm.BPETokenizer(merges=()), 100)
    assert "".join(word.typed for word in words) == sentence
    assert not any("<0x" in word.marked for word in words)


def test_a_translators_own_bytes_are_shown_as_text():
    vocabulary = scratchlm.Corpus.from_text("a", scratchlm.Tokenizer("bpe")).vocabulary
    words = Passage.of_ids(vocabulary.encode("a’b").tolist(), vocabulary)
    assert "".join(word.typed for word in words) == "a’b"


def test_words_keep_their_case_and_spacing():
    model = scratchlm.train_ngram(
        scratchlm.Corpus.from_text("a b", scratchlm.Tokenizer(lowercase=True)), smoothing="add-k"
    )
    assert "A <script>, B </s>" in "".join(Parsed(explain(model, "A <script>, B").html()).texts)


def test_equal_pages_have_equal_bytes_whatever_matplotlibs_style(lstm, tmp_path):
    style = pytest.importorskip("matplotlib.style")
    explain(lstm, TEXT).save(tmp_path / "page.html")
    with style.context("dark_background"):
        assert explain(lstm, TEXT).html().encode() == (tmp_path / "page.html").read_bytes()


def test_a_notebook_gets_the_page_or_one_view_in_a_frame(ngram):
    page = explain(ngram, TEXT)
    ((name, frame),) = Parsed(page._repr_html_()).tags
    assert (name, frame["srcdoc"]) == ("iframe", page.html())
    ((_, frame),) = Parsed(page["tokens"]._repr_html_()).tags
    assert list(Parsed(frame["srcdoc"]).data) == ["surprise"]


@pytest.mark.filterwarnings("error")
def test_without_matplotlib_each_plot_says_how_to_install_it(lstm, ngram, monkeypatch):
    for name in ("matplotlib", "matplotlib.figure", "matplotlib.style"):
        monkeypatch.setitem(sys.modules, name, None)
    page = explain(lstm, TEXT)
    with pytest.warns(ScratchlmWarning, match="pip install matplotlib") as warned:
        found = Parsed(page.html())
    assert len({(str(w.message), w.filename, w.lineno) for w in warned}) == 1  # So it shows once.
    assert sum("needs matplotlib" in text for text in found.texts) == 3
    assert not any(sys.executable in text for text in found.texts)
    assert "gates" in found.data
    with pytest.raises(MissingExtraError):
        page["training"].figure()
    assert "[plot]" not in explain(ngram, TEXT).html()


def test_mistakes_are_named(ngram, lstm, translator):
    for text, cause in [(" \n", "empty"), (Path("a.txt"), "is a path"), ([1], "must be a string")]:
        for model in (ngram, translator):
            with pytest.raises(InputError, match=cause):
                explain(model, text)
    with pytest.raises(InputError, match=r"scratchlm\.load"):
        explain("model.npz", TEXT)
    with pytest.raises(InputError, match="not a next-word model"):
        explain(ngram, TEXT, compare=translator)
    with pytest.raises(SettingsError, match="compare"):
        explain(translator, TEXT, compare=ngram)
    with pytest.raises(SettingsError, match="target is for"):
        explain(ngram, TEXT, target=TEXT)
    with pytest.raises(SettingsError, match="at most 5000"):
        explain(ngram, TEXT, max_tokens=5001)
    diverged = lstm.astype(np.float32)
    diverged.output.bias.value[3] = np.nan
    with pytest.raises(InputError, match="not numbers"):
        explain(diverged, TEXT)
