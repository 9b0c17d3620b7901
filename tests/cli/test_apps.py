import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.apps.texts import TEXT

RIGHT, WRONG = "It is hard to recognize speech.", "It is hard to wreck a nice beach."


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    Path("train.txt").write_text(TEXT)
    Path("nbest.txt").write_text(f"u1\t-10\t{WRONG}\nu1\t-11\t{RIGHT}\n")
    Path("references.txt").write_text(RIGHT)
    assert cli("train", "ngram", "train.txt", "-o", "model.npz").status == 0


def test_complete(cli):
    lines = cli("complete", "model.npz", "The stock ", "--top", 2).out.splitlines()
    assert [line.split(None, 1)[1] for line in lines] == ["The stock market", "The stock price"]
    best = cli("complete", "model.npz", "It is ha", "--words", 2, "--json").json()["completions"][0]
    assert best == {"text": "hard to", "rest": "rd to", "probability": pytest.approx(1, abs=0.1)}
    assert "--words must be" in cli("complete", "model.npz", "The", "--words", 0).error()


def test_correct_gives_a_line_for_each_line(cli):
    Path("typed.txt").write_bytes("\r\n She  signed teh form. \r\n\r\ncafé".encode("cp1252"))
    command = ("correct", "model.npz", "typed.txt", "--encoding", "cp1252")
    assert cli(*command).out == "\n She  signed the form. \n\ncafé\n"
    assert json.loads(cli(*command, "--json").out.splitlines()[1]) == {
        "line": 2,
        "text": " She  signed teh form. ",
        "corrected": " She  signed the form. ",
        "changes": [{"from": "teh", "to": "the"}],
    }
    assert "--encoding" in cli(*command[:3]).error()
    Path("typed.txt").write_text("")
    assert cli(*command) == (0, "", "")


def test_correct_reads_standard_input(process):
    assert process("correct", "model.npz", input="Teh stock market").out == "The stock market\n"


def test_rescore_writes_what_it_reads(cli):
    assert cli("rescore", "model.npz", "nbest.txt").out.split("\t")[::2] == ["u1", RIGHT + "\n"]
    both = cli("rescore", "model.npz", "nbest.txt", "--top", 5).out
    assert both.count("\n") == 2
    Path("again.txt").write_text(both)
    assert cli("rescore", "model.npz", "again.txt", "--top", 5, "--weight", 0).out == both


def test_rescore_with_references(cli):
    command = ("rescore", "model.npz", "nbest.txt", "--references", "references.txt", "--weight", 0)
    assert "Word error rate: 66.67% (before: 66.67%, oracle: 0.00%)" in cli(*command).err
    tuned = cli(*command, "--tune", "--json").json()
    assert (tuned["word_error_rate"], tuned["word_error_rate_before"]) == (0, 4 / 6)
    assert [(row["id"], row["text"]) for row in tuned["best"]] == [("u1", RIGHT)]
    flags = cli(*command, "--tune").err.splitlines()[0].split()[-2:]
    assert cli(*command, *flags, "--json").json() == tuned


def test_rescore_mistakes(cli):
    assert "--references" in cli("rescore", "model.npz", "nbest.txt", "--tune").error()
    assert "--top" in cli("rescore", "model.npz", "nbest.txt", "--top", 0).error()
    Path("references.txt").write_text(f"U1\t{RIGHT}")
    command = ("rescore", "model.npz", "nbest.txt", "--references", "references.txt")
    assert "'u1' has no reference" in cli(*command).error()
    assert "train.txt, line 1" in cli("rescore", "model.npz", "train.txt").error()


@pytest.mark.parametrize("command", ["complete", "correct", "rescore"])
def test_a_file_that_is_no_language_model(cli, saved, command):
    assert "not a next-word model" in cli(command, saved / "index.npz", "nbest.txt").error()


def test_help_does_not_wait_for_numba():
    code = "import sys, scratchlm.cli.apps; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_correct_gives_a_line_for_each_record(cli):
    texts = ["She signed teh form.\nThe stock markt fell.", "", "Teh stock"]
    Path("a.jsonl").write_text("".join(json.dumps({"body": text}) + "\n" for text in texts))
    Path("b.csv").write_text("n,body\n1,the stock markt\n")
    command = ("correct", "model.npz", "a.jsonl", "b.csv", "--field", "body")
    right = ["She signed the form. The stock market fell.", "", "The stock", "the stock market"]
    assert cli(*command).out.splitlines() == right
    rows = list(map(json.loads, cli(*command, "--json").out.splitlines()))
    assert rows[0]["corrected"] == "She signed the form.\nThe stock market fell."
    assert (len(rows), rows[3]["file"], rows[3]["line"]) == (4, "b.csv", 2)


def test_rescore_reads_records(cli):
    rows = [{"id": "u1", "score": -10, "guess": WRONG}, {"id": "u1", "score": -11, "guess": RIGHT}]
    Path("n.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("r.jsonl").write_text(json.dumps({"id": "u1", "guess": RIGHT}))
    plain = cli("rescore", "model.npz", "nbest.txt", "--references", "references.txt")
    assert (
        cli("rescore", "model.npz", "n.jsonl", "--references", "r.jsonl", "--field", "guess")
        == plain
    )
    assert "choose among" in cli("rescore", "model.npz", "n.jsonl").error()
