"""Every command takes a folder, and what cannot be opened is refused by name."""

import json
import os
import subprocess
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer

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
        ({"model_type": "t5"}, "the architecture 't5'"),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, "scaled rotary positions"),
        ({"rope_parameters": {"rope_type": "llama3"}}, "scaled rotary positions"),
        ({"hidden_act": "relu"}, "hidden_act 'relu'"),
        ({"attention_bias": True}, "attention_bias"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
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


def test_the_hub_and_then_no_hub(folder, tmp_path):
    """A server on this machine plays the hub."""

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            name, file = self.path.split("/")[2], self.path.rpartition("/")[2]
            found = name == "tiny" and (folder / file).exists()
            body = (folder / file).read_bytes() if found else b""
            self.send_response(200 if found else 404 if name == "tiny" else 401)
            codes = {"tiny": "EntryNotFound", "gated": "GatedRepo", "wrong": "RepoNotFound"}
            headers = {
                "ETag": sha256(body).hexdigest(),
                "X-Repo-Commit": "0" * 40,
                "Content-Length": len(body),
            }
            for key, value in (headers if found else {"X-Error-Code": codes.get(name, "")}).items():
                self.send_header(key, str(value))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    program = """
import sys
from scratchlm.cli.main import main
for name in sys.argv[1:]:
    if name == "offline":
        import huggingface_hub.constants
        huggingface_hub.constants.HF_HUB_OFFLINE = True
    else:
        print(main(["info", "hf:" + name]))
"""
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        variables = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
        variables |= {
            "HF_HOME": str(tmp_path),
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        }
        names = ["a/tiny", "a/gated", "a/wrong", "offline", "a/tiny", "a/other"]
        command = [sys.executable, "-c", program, *names]
        done = subprocess.run(command, env=variables, capture_output=True, encoding="utf-8")
        server.shutdown()
    assert [line for line in done.stdout.splitlines() if line.isdecimal()] == list("01101"), (
        done.stderr
    )
    errors = [line for line in done.stderr.splitlines() if line.startswith("scratchlm: error")]
    for error, message in zip(
        errors, ["gated", "check the name", "check the network"], strict=True
    ):
        assert message in error
