import gc
import json
import math
import subprocess
import sys

import pytest

import scratchlm
from scratchlm._support import machine
from scratchlm.ngram.settings import SMOOTHINGS
from scratchlm.text.files import read_lines
from tests.contract import HELD_OUT, TEXT


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.txt").write_text(TEXT)
    (tmp_path / "valid.txt").write_text(HELD_OUT)


@pytest.fixture
def train(cli):
    return lambda *options: cli("train", "ngram", "train.txt", "-o", "lm.npz", "--json", *options)


@pytest.mark.parametrize("smoothing", SMOOTHINGS[:-2])
def test_train_evaluate_and_export(smoothing, train, cli):
    trained = train("--smoothing", smoothing, "--valid", "valid.txt", "--seed", 1, "--threads", 2)
    assert (trained.json()["order"], trained.json()["smoothing"]) == (3, smoothing)
    assert cli("export", "lm.npz", "lm.arpa.gz").status == 0
    for model in ("lm.npz", "lm.arpa.gz"):
        result = cli("eval", model, "valid.txt", "--json").json()
        assert result["perplexity"] == pytest.approx(trained.json()["valid_perplexity"], rel=1e-5)
        assert result["oov"] == 1


def test_score_generate_and_info(train, cli):
    train("--order", 2, "--smoothing", "mle")
    last = json.loads(cli("score", "lm.npz", "train.txt").out.splitlines()[-1])
    assert last["log_prob"] == pytest.approx(math.log(3 / 4 * 1 / 5))
    written = cli("generate", "lm.npz", "--prompt", "ran", "--max-tokens", 3, "--temperature", 0)
    assert written.out == "ran to the mat\n"
    assert "smoothing: mle" in cli("info", "lm.npz").out


def test_every_setting_arrives(train):
    options = ["--smoothing", "jelinek-mercer", "--lambdas", 0.9, 0.4, "--cutoffs", 0, 0, 1]
    result = train(*options, "--order", 4, "--prune", 1e-9, "--closed-vocabulary").json()
    assert (result["lambdas"], result["cutoffs"]) == ([0.9, 0.4, 0.4, 0.4], [0, 0, 1, 1])
    assert (result["prune"], result["closed_vocabulary"]) == (1e-9, True)
    train("--smoothing", "add-k", "--k", 0.5, "--order", 1, "--vocab-size", 1)
    assert scratchlm.load("lm.npz").prob("the") == pytest.approx((5 + 0.5) / (24 + 0.5 * 3))


def test_the_same_text_gives_the_same_bytes(train, tmp_path):
    train()
    first = (tmp_path / "lm.npz").read_bytes()
    (tmp_path / "train.txt").write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig").strip())
    assert "warning: the counts of order" in train().err
    assert (tmp_path / "lm.npz").read_bytes() == first


def test_an_infinite_perplexity_is_explained(train, cli):
    train("--smoothing", "mle")
    outcome = cli("eval", "lm.npz", "valid.txt", "--json")
    assert outcome.json()["perplexity"] is None
    assert '"dog sat on" in sentence 1 has probability 0' in outcome.err


def test_stupid_backoff_has_no_perplexity_and_no_arpa(train, cli):
    trained = train("--smoothing", "stupid-backoff", "--valid", "valid.txt")
    assert "valid_perplexity" not in trained.json()
    assert "no perplexity" in cli("eval", "lm.npz", "valid.txt").error()
    assert "ARPA cannot express" in cli("export", "lm.npz", "lm.arpa").error()


@pytest.mark.parametrize(
    "options", [["--order", 0], ["--k", 2], ["--threads", 0], ["--cutoffs", 1]]
)
def test_a_bad_setting_is_named_and_nothing_is_written(options, train, tmp_path):
    assert options[0] in train(*options).error()
    assert not (tmp_path / "lm.npz").exists()


def test_a_text_too_large_for_memory_goes_to_disk_or_is_refused_unread(
    train, tmp_path, monkeypatch
):
    (tmp_path / "train.txt").write_text(TEXT * 600)
    expected = train().json(), (tmp_path / "lm.npz").read_bytes()
    monkeypatch.setattr(machine, "memory_limit", lambda: 2.001e8)
    monkeypatch.setattr("scratchlm.ngram.disk.runs.require_room", lambda tokens: None)
    outcome = train()
    assert "sorted runs on disk" in outcome.err
    assert (outcome.json(), (tmp_path / "lm.npz").read_bytes()) == expected
    monkeypatch.delattr("scratchlm.text.corpus.Corpus.from_files")
    assert "train on part of the text" in train("--smoothing", "katz").error()


@pytest.mark.parametrize("name", ["lm.npz", "lm.arpa"])
def test_a_budget_changes_no_byte_and_leaves_no_file(name, train, tmp_path):
    options = ["-o", name, "--valid", "valid.txt", "--cutoffs", 0, 0, 1]
    expected = train(*options).json(), (tmp_path / name).read_bytes()
    outcome = train(*options, "--memory", "0.5GiB", "--temp-dir", ".")
    assert (outcome.json(), (tmp_path / name).read_bytes()) == expected
    assert "3-grams" in outcome.err and "--memory" not in outcome.err
    assert "--memory is too small" in train(*options, "--memory", "10M").err
    gc.collect()  # On Windows, a file has a name until it is closed, or its process ends.
    assert {path.name for path in tmp_path.iterdir()} == {name, "train.txt", "valid.txt"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--memory", "1000"], "such as 900M"),
        (["--memory", "0G"], "such as 900M"),
        (["--memory", "1G", "--prune", 1e-7], "--prune needs all the n-grams in memory"),
        (["--memory", "1G", "--smoothing", "katz"], "katz needs all"),
        (["--memory", "1G", "--smoothing", "absolute"], "without --discount"),
        (["--memory", "1G", "--smoothing", "jelinek-mercer", "--valid", "valid.txt"], "--lambdas"),
        (["--temp-dir", "missing"], "cannot write missing"),
    ],
)
def test_what_cannot_be_done_on_disk_is_refused_unread(options, message, train, tmp_path):
    (tmp_path / "train.txt").unlink()
    assert message in train(*options).error()


def test_help_waits_for_nothing_heavy():
    check = "import sys, scratchlm.cli.ngram, scratchlm.cli.mix; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.parametrize("name", ["lm.arpa", "lm.arpa.gz", "LM.ARPA.XZ"])
def test_an_output_named_arpa_is_arpa(name, train, cli):
    expected = train("--valid", "valid.txt").json()["valid_perplexity"]
    assert train("-o", name).json()["output"] == name
    assert list(read_lines(name))[1] == "\\data\\"
    assert cli("eval", name, "valid.txt", "--json").json()["perplexity"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "lm.arpa", "--smoothing", "mle"], "ARPA cannot express mle"),
        (["-o", "lm.arpa", "--tokenizer", "bpe"], "ARPA cannot express a bpe model"),
        (["-o", "lm.arpa", "--tokenizer", "char"], "ARPA cannot express the token ' '"),
        (["-o", "lm.bin"], "would not be a .bin file"),
    ],
)
def test_a_format_that_cannot_be_written_is_refused_before_counting(
    options, message, train, monkeypatch
):
    monkeypatch.delattr("scratchlm.ngram.estimation.train_ngram")
    assert message in train(*options).error()


def test_a_kenlm_binary_is_refused_with_its_cure(cli, tmp_path):
    (tmp_path / "lm.bin").write_bytes(b"mmap lm http://kheafield.com/code format version 5\n\0\0")
    assert "KenLM binary: use the ARPA file" in cli("eval", "lm.bin", "valid.txt").error()


def test_a_large_share_of_unknown_words_is_reported(train):
    assert "become <unk>" in train("--vocab-size", 1).err
    assert "<unk>" not in train().err
