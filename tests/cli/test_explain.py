import gzip
import subprocess
import sys

import pytest

import scratchlm
from tests.explain import helpers
from tests.explain.helpers import PAIRS, TEXT, TRAIN, LeakyCell, Parsed


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my text.txt").write_text(TEXT)
    (tmp_path / "train.txt").write_text(TRAIN)
    scratchlm.train_ngram(TRAIN, smoothing="witten-bell").save("ngram.npz")
    return tmp_path


@pytest.fixture
def explain(cli):
    return lambda *arguments: cli("explain", *arguments, "-o", "page.html", "--json")


@pytest.fixture
def vocabulary():
    return scratchlm.Corpus.from_text(TRAIN).vocabulary


def test_a_file_gives_evals_numbers(explain, cli, folder):
    result = explain("ngram.npz", "my text.txt").json()
    expected = cli("eval", "ngram.npz", "my text.txt", "--json").json()
    assert result["views"] == ["tokens", "next_word", "backoff", "model"]
    assert (result["tokens"], result["notices"]) == (expected["tokens"], [])
    assert result["perplexity"] == pytest.approx(expected["perplexity"])
    assert "zebra" in Parsed((folder / "page.html").read_text("utf-8")).texts


@pytest.mark.parametrize("settings", [{"kind": "bpe"}, {"unit": "paragraph"}, {"kind": "char"}])
def test_explain_compare_and_eval_read_a_text_alike(explain, cli, folder, settings):
    corpus = scratchlm.Corpus.from_text(TRAIN, scratchlm.Tokenizer(**settings))
    scratchlm.train_ngram(corpus, smoothing="witten-bell").save("m.npz")
    files = {
        "ended.txt": "the cat\n\nsat on\nthe mat\n",
        "unended.txt": "the cat\nsat",
        "records.jsonl": '{"text": "the cat\\n"}\n{"text": "a dog\\nsat"}\n',
        "separated.txt": "the cat\n<|endoftext|>\na dog\n",
        "two/a.txt": "the cat\n",
        "two/b.txt": "a dog\n",
    }
    (folder / "two").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    for name in {name.partition("/")[0] for name in files}:
        expected = cli("eval", "m.npz", name, "--json").json()
        (row,) = cli("compare", "m.npz", "--text", name, "--json").json()
        for found in (explain("m.npz", name).json(), row):
            assert found["tokens"] == expected["tokens"], name
            assert found["perplexity"] == pytest.approx(expected["perplexity"]), name


def test_several_models_read_one_pipe(process, cli, folder):
    (folder / "copy.npz").write_bytes((folder / "ngram.npz").read_bytes())
    rows = process("compare", "ngram.npz", "copy.npz", "--text", "-", "--json", input=TEXT).json()
    expected = cli("eval", "ngram.npz", "my text.txt", "--json").json()
    assert [row["perplexity"] for row in rows] == [expected["perplexity"]] * 2


def test_a_file_as_people_save_it_gives_the_same_page(explain, folder):
    explain("ngram.npz", "my text.txt").json()
    expected = (folder / "page.html").read_bytes()
    windows = TEXT.replace("\n", " \r\n\r\n")
    (folder / "a.gz").write_bytes(gzip.compress(windows.encode("utf-8-sig")))
    (folder / "b").write_bytes(windows.encode("utf-16"))
    for arguments in (["a.gz"], ["b", "--encoding", "utf-16"], ["--text", TEXT], [TEXT]):
        explain("ngram.npz", *arguments).json()
        assert (folder / "page.html").read_bytes() == expected
    assert "--encoding" in explain("ngram.npz", "b").error()


def test_standard_input(process):
    done = process("explain", "ngram.npz", "-", "-o", "page.html", "--json", input="the cat")
    assert done.json()["tokens"] == 3


def test_a_sentence_is_taken_as_text_and_never_silently(explain):
    done = explain("ngram.npz", "The cat and/or dog sat.")
    assert done.json()["tokens"] == 9
    assert "taken as text" in done.err
    assert explain("ngram.npz", "the cat " * 200).json()["tokens"] == 401
    assert explain("ngram.npz", "--text", "train.txt").json()["tokens"] == 4


@pytest.mark.parametrize("name", ["trian.txt", "cat", "my txet.txt", "./my text", "/my text", ""])
def test_a_mistyped_name_is_refused(explain, folder, name):
    assert "--text" in explain("ngram.npz", name).error()
    assert not (folder / "page.html").exists()


def test_notices_go_to_standard_error_too(explain):
    assert "sample" in explain("ngram.npz").err
    assert "limit of 4 tokens" in explain("ngram.npz", TEXT, "--max-tokens", 4).err


def test_an_rnn_beside_an_lstm(explain, vocabulary, folder):
    scratchlm.LSTMModel(vocabulary, hidden=4).save("a.npz")
    scratchlm.RNNModel(vocabulary, hidden=4).save("b.npz")
    assert "gradient" in explain(folder / "a.npz", TEXT, "--compare", "b.npz").json()["views"]
    html = (folder / "page.html").read_text("utf-8")
    plot = html.partition('id="gradient"')[2].partition("</svg>")[0]
    assert {"a.npz (lstm)", "b.npz (rnn)"} < set(Parsed(plot).texts)
    assert folder.name not in html


def test_versus_adds_patching(explain, vocabulary, folder):
    scratchlm.TransformerModel(vocabulary, hidden=8, layers=1, heads=2).save("m.npz")
    assert explain("m.npz", "the cat", "--versus", "the dog").json()["views"][0] == "patching"
    expected = (folder / "page.html").read_bytes()
    (folder / "other.txt").write_bytes("the dog \r\n\r\n".encode("utf-8-sig"))
    for arguments in (["--versus", "other.txt"], ["--versus-text", "the dog"]):
        explain("m.npz", "the cat", *arguments).json()
        assert (folder / "page.html").read_bytes() == expected
    assert (
        "2 (the|cat) and 3 (a|dog|sat)"
        in explain("m.npz", "the cat", "--versus", "a dog sat").error()
    )
    assert "--versus-text" in explain("m.npz", "the cat", "--versus", "otehr.txt").error()
    assert "--versus is for" in explain("ngram.npz", "the cat", "--versus", "the dog").error()


def test_a_translator(explain, folder):
    pairs = scratchlm.ParallelCorpus.from_pairs(PAIRS)
    scratchlm.Seq2SeqModel(pairs.source.vocabulary, pairs.target.vocabulary, hidden=4).save("m.npz")
    (folder / "target").write_text("the dog sits\n")
    result = explain("m.npz", "der hund", "--target", "target").json()
    assert (result["views"][0], result["tokens"]) == ("alignment", 4)
    assert explain("m.npz", "--text", "hund", "--target-text", "dog").json()["tokens"] == 2
    (folder / "pairs.tsv").write_text("source\ttarget\nder hund\tthe dog sits\n")
    assert explain("m.npz", "pairs.tsv").json() == result | {"notices": []}
    assert "--target-text" in explain("m.npz", "der hund", "--target", "tagret").error()
    assert "standard input" in explain("m.npz", "-", "--target", "-").error()


def test_every_other_kind_of_file(explain, cli, saved, vocabulary):
    assert cli("export", "ngram.npz", "m.arpa").status == 0
    assert "backoff" in explain("m.arpa", TEXT).json()["views"]
    assert "part1.tokens" in explain(saved / "mixture.npz").json()["views"]
    assert explain(saved / "vectors.npz").json()["views"] == ["embeddings", "training", "model"]
    assert cli("export", saved / "vectors.npz", "m.bin").status == 0
    assert "only adds words" in explain("m.bin", TEXT).json()["notices"][0]
    assert "search --explain" in explain(saved / "index.npz").error()
    scratchlm.RecurrentModel(vocabulary, cell=LeakyCell, hidden=2).save("own.npz")
    assert "--plugin" in explain("own.npz").error()
    assert "gates" in explain("own.npz", TEXT, "--plugin", helpers.__file__).json()["views"]


def test_no_input_is_overwritten(cli, folder):
    (folder / "notes.html").write_text(TEXT)
    assert "also an input" in cli("explain", "ngram.npz", "notes.html", "-o", "notes.html").error()
    assert "also an input" in cli("stats", "notes.html", "-o", "notes.html").error()
    assert "end it in .html" in cli("explain", "ngram.npz", "-o", "train.txt").error()
    assert "end it in .html" in cli("explain", "ngram.npz", "-o", "grades.csv").error()
    assert "only one" in cli("explain", "ngram.npz", "a b", "--text", "c", "-o", "x.html").error()
    assert (folder / "notes.html").read_text() == TEXT


def test_stats(cli):
    result = cli("stats", "train.txt", "--valid", "my text.txt", "--order", 2, "--json").json()
    assert (result["sentences"], result["tokens"], result["types"]) == (4, 24, 10)
    assert result["coverage"] == [{"vocab_size": 10, "share": 1.0}]
    assert result["unseen"] == [{"order": 1, "share": 1 / 15}, {"order": 2, "share": 3 / 15}]
    assert "tokens: 37\n" in cli("stats", "train.txt", "my text.txt").out
    assert "tokens: 45\n" in cli("stats", "my text.txt", "--tokenizer", "char").out


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.HTML", b"<!doctype")])
def test_the_plots_name_picks_its_format(cli, folder, name, start):
    assert cli("stats", "train.txt", "-o", name).status == 0
    assert (folder / name).read_bytes().startswith(start)
    assert ".svg" in cli("stats", "train.txt", "-o", "plot.doc").error()


def test_only_the_plot_of_stats_needs_matplotlib(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert cli("stats", "train.txt").status == 0
    assert "pip install matplotlib" in cli("stats", "train.txt", "-o", "plot.png").error()


def test_help_imports_nothing_heavy():
    heavy = "{'numba', 'scipy', 'matplotlib'} & set(sys.modules)"
    program = f"import sys, scratchlm.cli.explain; print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
