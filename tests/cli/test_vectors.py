import gzip
import json
import signal
import subprocess
import sys
from argparse import Namespace

import pytest
from numpy.testing import assert_array_equal

import scratchlm
from scratchlm.cli.options import open_vectors
from scratchlm.vectors import train_vectors, write_vectors
from tests.vectors.test_word_vectors import ROYAL
from tests.vectors.texts import knows_the_topics, topic_lines


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.txt").write_text("\n".join([*topic_lines(1000), "rare cat0"]))
    ROYAL.save("royal.npz")
    return tmp_path


@pytest.mark.parametrize("method", ["skipgram", "cbow"])
def test_training_is_the_librarys(cli, folder, method):
    settings = {"embedding": 9, "window": 3, "negative": 4, "sample": 0.1, "epochs": 2, "lr": 0.04}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    outcome = cli("train", method, "text.txt", "-o", "v.npz", "--valid=text.txt", "--json", *flags)
    assert outcome.json()["settings"] == {**settings, "seed": 0, "threads": 1}
    assert "epoch 2: training loss" in outcome.err and "validation loss" in outcome.err
    expected = train_vectors((folder / "text.txt").read_text(), method=method, **settings)
    assert_array_equal(scratchlm.load("v.npz").vectors, expected.vectors)
    assert cli("info", "v.npz", "--json").json()["method"] == method


@pytest.mark.parametrize(
    "flags, kept", [([], False), (["--min-count=1"], True), (["--vocab-size=40"], True)]
)
def test_rare_words_are_dropped_unless_the_user_sets_a_limit(cli, flags, kept):
    assert cli("train", "cbow", "text.txt", "-o", "v.npz", *flags).status == 0
    assert ("rare" in scratchlm.load("v.npz")) == kept


@pytest.mark.parametrize(
    "name, start", [("v.vec", b"32 100\n"), ("v.bin", b"32 100\n"), ("v", b"PK")]
)
def test_the_outputs_name_picks_its_format(cli, folder, name, start):
    assert cli("train", "skipgram", "text.txt", "-o", name).status == 0
    assert (folder / name).read_bytes().startswith(start)
    assert knows_the_topics(open_vectors(name, Namespace()))


@pytest.mark.parametrize("name", ["royal.npz", "royal.vec", "royal.bin"])
def test_questions_get_the_same_answers_from_every_kind_of_file(cli, name):
    if name != "royal.npz":
        assert cli("export", "royal.npz", name).status == 0
    lines = cli("vectors", "similar", name, "king", "--top", 1).out.splitlines()
    assert [line.split() for line in lines] == [["word", "cosine"], ["male", "0.8"]]
    answers = cli("vectors", "analogy", name, "king", "male", "female", "--json").json()
    assert [answer["word"] for answer in answers] == ["queen", "apple"]


def test_a_neural_model_answers_every_question(cli, folder):
    model = scratchlm.LSTMModel(ROYAL.vocabulary, hidden=3)
    ROYAL.initialize(model)
    model.save("lstm.npz")
    assert cli("vectors", "similar", "lstm.npz", "king", "--json").json()[0]["word"] == "male"
    assert "queen" in cli("vectors", "analogy", "lstm.npz", "king", "male", "female", "--top=1").out
    (folder / "a.txt").write_text("male female king queen\na b c d\n")
    (folder / "s.txt").write_text("king male 9\nking queen 3\n")
    lines = cli("vectors", "eval", "lstm.npz", "a.txt", "s.txt", "--json").out.splitlines()
    analogies, pairs = map(json.loads, lines)
    assert (analogies["file"], analogies["accuracy"], analogies["coverage"]) == ("a.txt", 1, 0.5)
    assert pairs["spearman"] == pytest.approx(1)
    assert "coverage: 0.5" in cli("vectors", "eval", "lstm.npz", "a.txt").out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_vectors_have_an_encoding_of_their_own(cli, folder, encoding):
    write_vectors(ROYAL, "royal.vec")
    (folder / "royal.vec").write_text((folder / "royal.vec").read_text(), encoding)
    (folder / "a.txt").write_text("male female king queen\n", "utf-16")
    flags = ("--encoding", "utf-16", "--model-encoding", encoding, "--json")
    assert cli("vectors", "eval", "royal.vec", "a.txt", *flags).json()["accuracy"] == 1
    assert cli("vectors", "similar", "royal.vec", "king", "--encoding", encoding).status == 0


@pytest.mark.parametrize(
    "command, message",
    [
        ("vectors similar royal.npz kng", "did you mean 'king'"),
        ("vectors similar royal.npz king --top 0", "--top must be"),
        ("vectors similar absent.npz king", "cannot read absent.npz"),
        ("vectors similar text.txt king", "text.txt, line 1"),
        ("vectors analogy royal.npz king male", "PLUS"),
        ("vectors eval royal.npz text.txt", "text.txt, line 1"),
        ("train cbow absent.txt -o v.npz --window 0", "--window must be at least 1"),
        ("train cbow text.txt -o v.npz --min-count 9999", "lower --min-count"),
        ("train cbow text.txt -o v.npz --lr 9", "lower --lr"),
        ("train cbow text.txt -o text.txt", "also an input"),
        ("generate royal.npz", "not a next-word model"),
    ],
)
def test_a_mistake_gets_one_line(cli, folder, command, message):
    assert message in cli(*command.split()).error()
    assert not (folder / "v.npz").exists()


def test_a_counted_model_has_no_vectors(cli):
    assert cli("train", "ngram", "text.txt", "-o", "ngram.npz", "--order", 1).status == 0
    assert "has no word vectors" in cli("vectors", "similar", "ngram.npz", "cat0").error()
    assert "has no word vectors" in cli("export", "ngram.npz", "v.vec").error()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to one process")
def test_ctrl_c_ends_training_and_keeps_the_old_file(folder):
    before = (folder / "royal.npz").read_bytes()
    command = "-m scratchlm train skipgram text.txt -o royal.npz --threads 2 --epochs 1000000000"
    with subprocess.Popen(
        [sys.executable, *command.split()],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A shell's & ignores it.
    ) as child:
        try:
            assert any(line.startswith("epoch 1:") for line in child.stderr)
            child.send_signal(signal.SIGINT)
            _, err = child.communicate(timeout=60)
        finally:
            child.kill()
    assert (child.returncode, err.splitlines()[-1]) == (130, "scratchlm: interrupted")
    assert (folder / "royal.npz").read_bytes() == before


def test_training_honours_the_outputs_suffix(cli, tmp_path):
    (tmp_path / "t.txt").write_text("the cat sat on the mat\n" * 20)
    command = ("train", "cbow", tmp_path / "t.txt", "--epochs", 1, "--embedding", 4, "-o")
    assert cli(*command, tmp_path / "v.vec.gz").status == 0
    assert gzip.decompress((tmp_path / "v.vec.gz").read_bytes()).startswith(b"5 4\nthe ")
    refused = cli(*command, tmp_path / "v.arpa")
    assert "would not be a .arpa file" in refused.error()
    assert "epoch" not in refused.err
