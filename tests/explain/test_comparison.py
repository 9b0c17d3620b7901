import math

import pytest

import scratchlm
from scratchlm import Corpus, Tokenizer
from scratchlm.explain import compare, explain
from tests.contract import HELD_OUT, TEXT


def test_the_table_has_evals_figures(cli, saved, tmp_path):
    text, letters, page = tmp_path / "t", tmp_path / "&lt.npz", tmp_path / "page.html"
    text.write_text(HELD_OUT)
    cli("train", "ngram", text, "--tokenizer", "char", "--smoothing", "witten-bell", "-o", letters)
    models = [letters, saved / "lstm.npz", saved / "mixture.npz"]
    done = cli("compare", *models, "--text", text, "--json", "-o", page)
    for row, model in zip(done.json(), models, strict=True):
        assert row.items() >= cli("eval", model, text, "--json").json().items()
        assert (row["model"], row["parameters"] > 0) == (str(model), True)
    assert "Only bits per byte" in done.err
    html = page.read_text(encoding="utf-8")
    assert "&amp;lt.npz" in html
    assert tmp_path.name not in html
    assert "Only bits per byte" not in cli("compare", *models[1:2] * 2, "--text", text).err


@pytest.mark.parametrize("kind", ["word", "char", "bpe"])
def test_the_words_costs_add_up_to_the_texts(kind):
    line = "the dog sat on a tan mat"
    model = scratchlm.train_ngram(Corpus.from_text(TEXT, Tokenizer(kind)), smoothing="witten-bell")
    page = compare({"a": model, "b": model}, line)
    end = scratchlm.score_tokens(model, line, end=True)[-1].log_prob / math.log(2)
    size = Corpus.from_text(line, vocabulary=model.vocabulary).text_size.text_bytes
    assert page["differences"].words == line.split()
    total = page["table"].rows[0]["bits_per_byte"] * size
    assert page["differences"].bits["a"].sum() - end == pytest.approx(total, rel=1e-5)


@pytest.mark.parametrize("text", ["the cat sat\non a mat\n", "the cat sat\non a mat"])
def test_python_keeps_a_last_newline_as_evaluate_does(text):
    model = scratchlm.train_ngram(Corpus.from_text(TEXT, Tokenizer("bpe")), smoothing="witten-bell")
    expected = pytest.approx(scratchlm.evaluate(model, text).perplexity)
    for given in (text, text.splitlines(keepends=True)):
        assert compare([model], given)["table"].rows[0]["perplexity"] == expected
        assert explain(model, given)["tokens"].perplexity == expected


@pytest.mark.parametrize("blank", ["\n", " "])
def test_blanks_before_the_text_hide_no_word(ngram, blank):
    page = compare([ngram, ngram], blank * 4000 + "the zebra.")
    assert page["differences"].words == ["the", "zebra."]
    assert page["differences"].unknown["model 1"].tolist() == [False, True]


def test_models_of_one_name_are_numbered_and_no_folder_is_shown(cli, ngram, tmp_path):
    paths = [tmp_path / "alice" / "m.npz", tmp_path / "m.npz", tmp_path / "other.npz"]
    paths[0].parent.mkdir()
    for path in paths:
        ngram.save(path)
    (tmp_path / "t").write_text(HELD_OUT)
    page = tmp_path / "page.html"
    for command in (
        ["compare", *paths, "--text", tmp_path / "t"],
        ["explain", paths[0], tmp_path / "t", "--compare", paths[1], "--compare", paths[2]],
    ):
        assert cli(*command, "-o", page).status == 0
        html = page.read_text(encoding="utf-8")
        assert all(name in html for name in ("m.npz #1", "m.npz #2", "other.npz"))
        assert not any(folder in html for folder in ("alice", tmp_path.name))


def test_an_explain_page_says_when_perplexities_do_not_compare(ngram, lstm):
    other = scratchlm.train_ngram("the cat", smoothing="witten-bell")
    assert explain(ngram, "the cat", compare=lstm).notices == []
    assert "Only bits per byte" in explain(ngram, "the cat", compare=other).notices[0]
