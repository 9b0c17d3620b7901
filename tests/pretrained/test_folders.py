"""Every command takes a folder, and what cannot be opened is refused by name."""

import json

import pytest

import scratchlm
from tests.contract import HELD_OUT, TEXT


def test_the_commands_take_a_folder(cli, folder, tmp_path):
    text, nbest, ngram = tmp_path / "t", tmp_path / "nbest", tmp_path / "ngram"
    text.write_text(TEXT + HELD_OUT)
    nbest.write_text("1\t-1\tthe cat\n1\t-2\tthe dog\n")
    for command in (
        ["info", folder],
        ["eval", folder, text],
        ["score", folder, text],
        ["generate", folder, "--max-tokens", 5, "--repetition-penalty", 1.3],
        ["complete", folder, "the c"],
        ["correct", folder, text],
        ["rescore", folder, nbest],
        ["tokenize", folder, text],
        ["train", "ngram", text, "--vocab-from", folder, "-o", ngram],
        ["mix", folder, ngram, "--valid", text, "-o", tmp_path / "mixed"],
        ["eval", tmp_path / "mixed", text],
        ["explain", folder, "--text", "the cat sat", "-o", tmp_path / "page.html"],
    ):
        done = cli(*command)
        assert done.status == 0, (command, done.err)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"intermediate_size": 6}, "has the shape"),
        ({"num_hidden_layers": 2}, "lacks the tensor"),
        ({"tie_word_embeddings": False}, "lacks the tensor lm_head"),
        ({"vocab_size": 9}, "vocab_size of 9"),
        ({"num_hidden_layers": 1000, "intermediate_size": 10**7}, "memory"),
    ],
)
def test_a_setting_is_never_ignored(cli, folder, change, message):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    assert message in cli("info", folder).error()


@pytest.mark.parametrize(
    ("file", "replacement", "message"),
    [
        ("model.safetensors", "pytorch_model.bin", "pickle"),
        ("tokenizer.json", "tokenizer.model", "SentencePiece"),
        ("config.json", "notes.txt", "has no config.json"),
        ("model.safetensors", None, "truncated"),
        ("config.json", None, "truncated"),
    ],
)
def test_a_file_that_cannot_be_used(cli, folder, file, replacement, message):
    if replacement:
        (folder / file).rename(folder / replacement)
    else:
        (folder / file).write_bytes((folder / file).read_bytes()[:-9])
    assert message in cli("info", folder).error()


def test_what_a_folder_cannot_hold_is_refused_before_it_is_made(cli, saved, tmp_path):
    words = scratchlm.TransformerModel(scratchlm.Vocabulary(["a"]), hidden=8, layers=1)
    words.save(tmp_path / "words.npz")
    assert "--tokenizer bpe" in cli("export", tmp_path / "words.npz", f"{tmp_path}/out/").error()
    assert "LSTMModel" in cli("export", saved / "lstm.npz", f"{tmp_path}/out/").error()
    assert not (tmp_path / "out").exists()
