import json

import pytest

import scratchlm
from scratchlm.text.tokenizer_json import write_tokenizer_json


@pytest.fixture
def tokenize(cli, tmp_path):
    def run(model, text, name="a.txt"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        outcome = cli("tokenize", model, tmp_path / name)
        assert outcome.status == 0, outcome.err
        return [json.loads(line) for line in outcome.out.splitlines()]

    return run


def test_each_line_gets_its_tokens_and_ids(tokenize, saved, tmp_path):
    vocabulary = scratchlm.load(saved / "bpe.npz").vocabulary
    write_tokenizer_json(vocabulary, tmp_path / "tokenizer.json")
    for model in (saved / "bpe.npz", tmp_path / "tokenizer.json"):
        rows = tokenize(model, "the mat\n\né\n")
        assert [row["tokens"] for row in rows] == [["the", " mat"], [], ["<0xC3>", "<0xA9>"]]
        assert vocabulary.decode(rows[0]["ids"]) == "the mat"


def test_a_record_keeps_its_newlines(tokenize, saved):
    (row,) = tokenize(saved / "bpe.npz", '{"text": "the\\n</s>"}\n', "a.jsonl")
    assert row["tokens"] == ["the", "\n", "<", "/", "s", ">"]


def test_an_unknown_word_is_shown_as_the_model_sees_it(tokenize, saved):
    assert tokenize(saved / "ngram.npz", "xyzzy\n") == [{"tokens": ["<unk>"], "ids": [0]}]


def test_a_file_with_no_tokenizer_is_refused(cli, saved):
    assert "has no tokenizer" in cli("tokenize", saved / "index.npz").error()


def test_a_tokenizer_from_a_plugin_is_trained_with_saved_and_loaded(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("new york,rome\n")
    (tmp_path / "mine.py").write_text(
        "from scratchlm import Tokenizer\n"
        "class Commas(Tokenizer):\n"
        "    def tokenize(self, sentence):\n"
        "        return sentence.split(',')\n"
    )
    plugin = ["--plugin", "mine.py"]
    assert cli("train", "ngram", "a.txt", "--tokenizer", "Commas", *plugin, "-o", "m").status == 0
    assert cli("tokenize", "m", "a.txt", *plugin).json()["tokens"] == ["new york", "rome"]
    assert "class Commas" in cli("tokenize", "m", "a.txt").error()


def test_text_that_cannot_be_cut_is_an_error_with_its_line(cli, tmp_path):
    vocabulary = scratchlm.Vocabulary(["a"], unk=None)
    scratchlm.WindowModel(vocabulary, hidden=2).save(tmp_path / "m.npz")
    (tmp_path / "a.txt").write_text("a\nb\n")
    assert "a.txt, line 2: " in cli("tokenize", tmp_path / "m.npz", tmp_path / "a.txt").err
