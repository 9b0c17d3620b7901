"""train, eval, score, generate, info and translate, as a user types them."""

import json
import math
import os

import pytest

import scratchlm
from scratchlm.fused.kernels.registers import HAS_BFLOAT16
from scratchlm.training.recipes import RECIPES
from tests.contract import HELD_OUT, TEXT

TINY = ["--max-steps", 3, "--batch-size", 4]


@pytest.fixture
def text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "held.txt").write_text(HELD_OUT)
    (tmp_path / "text.txt").write_text(TEXT * 10 + "The once\n")
    return "text.txt"


@pytest.fixture
def model(cli, text):
    cli(
        "train", "lstm", text, "-o", "model.npz", "--hidden", 4, "--lowercase", *TINY, "--json"
    ).json()
    return "model.npz"


@pytest.mark.parametrize("kind", ["maxent", "logbilinear", "window", "rnn", "lstm", "attention"])
def test_each_kind_trains_and_is_used(cli, text, kind):
    trained = cli("train", kind, text, "-o", "m", "--valid", "held.txt", *TINY, "--json")
    assert "tokens/s" in trained.err
    result = cli("eval", "m", "held.txt", "--json").json()
    assert list(result) == [
        "perplexity",
        "perplexity_without_oov",
        "nats_per_token",
        "tokens",
        "oov",
        "bits_per_byte",
    ]
    assert (result["tokens"], result["oov"]) == (22, 1)
    assert result["perplexity"] == pytest.approx(trained.json()["valid_perplexity"])
    assert cli("generate", "m", "--prompt", "the cat", "--top-k", 2).out.startswith("the cat")
    assert cli("info", "m", "--json").json()["kind"] == kind
    assert "valid perplexity" in cli("info", "m").out


def test_a_size_that_a_kind_lacks_is_accepted_with_a_warning(cli, text):
    flags = ["--embedding", 5, "--hidden", 7, "--no-tied", "--bptt", 3]
    trained = cli("train", "logbilinear", text, "-o", "m", *flags, *TINY)
    warnings = [line.split()[1] for line in trained.err.splitlines() if "no effect" in line]
    assert (trained.status, warnings) == (0, ["--hidden", "--bptt"])
    assert scratchlm.load("m").settings.embedding == 5


def test_an_autoencoder_says_that_it_predicts_no_next_word(cli, text):
    trained = cli("train", "autoencoder", text, "-o", "m", "--batch-size", 16, "--json").json()
    assert trained["reconstruction_accuracy"] > 0.8
    for command in (["eval", "m", text], ["score", "m", text], ["generate", "m"]):
        assert "not a next-word model" in cli(*command).error()


def test_score_numbers_its_lines_and_starts_each_afresh(cli, model, tmp_path):
    (tmp_path / "lines.txt").write_text('The cat\n\n"é" </s>\nthe cat', encoding="utf-8")
    rows = list(map(json.loads, cli("score", model, "--per-token", "lines.txt").out.splitlines()))
    assert [(row["line"], row["tokens"]) for row in rows] == [(1, 3), (3, 8), (4, 3)]
    assert rows[1]["text"] == '"é" </s>'
    assert rows[0]["log_prob"] == pytest.approx(rows[2]["log_prob"])
    tokens = rows[0]["per_token"]
    assert math.fsum(token["log_prob"] for token in tokens) == pytest.approx(rows[0]["log_prob"])
    assert all(1 < token["branching_factor"] < 15 for token in tokens)


@pytest.mark.parametrize(
    ("flags", "kept"), [([], False), (["--min-count", 1], True), (["--vocab-size", 99], True)]
)
def test_words_seen_once_are_unknown_unless_asked_for(cli, text, flags, kept):
    assert cli("train", "rnn", text, "-o", "m", "--hidden", 2, *TINY, *flags).status == 0
    assert ("once" in scratchlm.load("m").vocabulary) == kept


def test_a_model_can_be_thrown_away(cli, text):
    assert cli("train", "rnn", text, "-o", os.devnull, *TINY, "--json").json()["step"] == 3


def test_a_vocabulary_can_be_shared(cli, model):
    assert cli("train", "rnn", "held.txt", "-o", "m", "--vocab-from", model, *TINY).status == 0
    assert scratchlm.load("m").vocabulary == scratchlm.load(model).vocabulary


@pytest.mark.parametrize("name", RECIPES)
def test_flags_override_a_recipe(cli, text, name):
    recipe = RECIPES[name]
    sides = [text, "--target", text] if recipe.kind == "seq2seq" else [text]
    assert cli("train", recipe.kind, *sides, "-o", "m", "--recipe", name, *TINY).status == 0
    info = cli("info", "m", "--json").json()
    assert info["settings"].items() >= recipe.model.items()
    overridden = {"batch_size": 4, "max_steps": TINY[TINY.index("--max-steps") + 1]}
    overridden |= {} if HAS_BFLOAT16 else {"precision": "float32"}
    assert info["training"].items() >= {**recipe.training, **overridden}.items()


def test_translation(cli, text, model, tmp_path):
    (tmp_path / "pairs.tsv").write_text("a b\tB A\nb\tB\n\tlost\n" * 10)
    trained = cli(
        "train",
        "seq2seq",
        "pairs.tsv",
        "-o",
        "m",
        "--hidden",
        16,
        "--lr",
        0.05,
        "--epochs",
        40,
        "--valid-fraction",
        0,
    )
    assert "warning: dropped 10 pairs with a blank side" in trained.err
    (tmp_path / "in.txt").write_text("b\n\na b\n")
    (tmp_path / "out.txt").write_text("B\n\nB A\n")
    assert cli("translate", "m", "in.txt", "--beam", 2).out == "B\n\nB A\n"
    result = cli("eval", "m", "in.txt", "--target", "out.txt", "--json").json()
    assert (result["tokens"], result["dropped_pairs"], "bleu" in result) == (5, 1, True)
    assert "--target" in cli("eval", "m", "in.txt").error()
    assert "has 3 lines and text.txt has 41" in cli("eval", "m", "in.txt", "--target", text).error()
    assert "scratchlm translate" in cli("generate", "m").error()
    assert "does not translate" in cli("translate", model, "in.txt").error()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train lstm missing.txt -o m", "cannot read missing.txt"),
        ("train lstm model.npz -o m", "model.npz is"),
        ("train lstm held.txt -o m", "too short"),
        ("train lstm text.txt -o m --encoding klingon", "--encoding klingon"),
        ("train lstm text.txt -o m --dropout 1", "--dropout must be below 1"),
        ("train lstm text.txt -o m --hidden x", "--hidden"),
        ("train lstm text.txt -o m --hidden 9999999", "memory"),
        ("train lstm text.txt -o m --hid 3", "unrecognized"),
        ("train lstm missing.txt -o no/m", "cannot write no/m"),
        ("train lstm text.txt -o text.txt", "also an input"),
        ("train maxent text.txt -o m --softmax sampled", "--softmax full"),
        ("train lstm text.txt -o model.npz --optimizer sgd --lr 1e30", "diverged"),
        ("train gpt text.txt -o m", "invalid choice"),
        ("eval missing.npz text.txt", "cannot read missing.npz"),
        ("eval text.txt model.npz", "text.txt"),
        ("generate model.npz --top-p 2", "--top-p must be at most 1"),
        ("export model.npz out.onnx", ".arpa"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(cli, model, tmp_path, command, message):
    before = {name: (tmp_path / name).read_bytes() for name in (model, "text.txt")}
    assert message in cli(*command.split()).error()
    assert all((tmp_path / name).read_bytes() == content for name, content in before.items())
    assert not (tmp_path / "m").exists()


def test_fine_tuning_keeps_the_sizes_and_reports_unknown_words(cli, saved, tmp_path):
    (tmp_path / "new.txt").write_text("the zebra sat on a cat\n" * 30)
    tune = [tmp_path / "new.txt", "--init", saved / "lstm.npz", "-o", tmp_path / "m", "--json"]
    done = cli("train", "lstm", *tune, "--dropout", 0, "--lr", 0.05, "--batch-size", 2)
    assert "lacks 16.7% of the text's tokens" in done.err
    assert done.json()["valid_perplexity"] < done.json()["initial_valid_perplexity"]
    assert cli("info", tmp_path / "m", "--json").json()["settings"]["dropout"] == 0
    assert "leave out --hidden" in cli("train", "lstm", *tune, "--hidden", 99).error()
    assert "use train lstm" in cli("train", "gru", *tune).error()


def test_the_demo(cli):
    result = cli("demo", "--max-steps", 40, "--json").json()
    ngram, lstm, mix = (row["perplexity"] for row in result["models"])
    assert result["gradients_passed"]
    assert mix <= min(ngram, lstm) < 100
    assert all(row["sample"].startswith("The value of") for row in result["models"])
