import csv
import datetime
import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import scratchlm
from scratchlm.inference import filtering
from scratchlm.ngram import train_ngram

LINES = ["the cat sat", "the dog sat on the cat", "xqzt vbnm qwrtp", "a dog, a cat"]
RECORDS = [{"id": i, "text": text} for i, text in enumerate([*LINES, "", "the cat\nsat"])]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corpus = scratchlm.Corpus.from_text(LINES[:2] + LINES[3:])
    train_ngram(corpus, 2, smoothing="witten-bell").save("m.npz")
    (tmp_path / "lines.txt").write_text("\n".join(LINES))
    (tmp_path / "shards").mkdir()
    for i in range(3):
        write_records(f"shards/{i}.jsonl.gz", RECORDS[2 * i : 2 * i + 2])


def write_records(path, records):
    with gzip.open(path, "wt") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def rows(outcome):
    assert outcome.status == 0, outcome.err
    return [json.loads(line) for line in outcome.out.splitlines()]


def test_eval_gives_one_result_in_every_container(cli, tmp_path):
    write_records("a.jsonl.gz", [{"body": "\n".join(LINES[:2])}, *({"body": x} for x in LINES[2:])])
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "body"), *enumerate(LINES)])
    plain = cli("eval", "m.npz", "lines.txt", "--json").json()
    assert plain["oov"] == 3
    for name in ("a.jsonl.gz", "a.csv"):
        assert cli("eval", "m.npz", name, "--field", "body", "--json").json() == plain
    assert "'body'" in cli("eval", "m.npz", "a.jsonl.gz").error()


def test_each_record_keeps_its_fields_and_its_place(cli, monkeypatch):
    monkeypatch.setattr(filtering, "_CHARACTERS_AT_ONCE", 1)
    summary = cli("score", "m.npz", "shards", "-o", "out.jsonl.gz", "--json").json()
    assert (summary["documents"], summary["kept"]) == (6, 6)
    with gzip.open("out.jsonl.gz") as file:
        scored = list(map(json.loads, file))
    assert [{"id": row["id"], "text": row["text"]} for row in scored] == RECORDS
    assert [row["tokens"] for row in scored] == [4, 7, 4, 6, 1, 5]
    for record, line in zip(scored, rows(cli("score", "m.npz", "lines.txt")), strict=False):
        assert line.pop("line") == record.pop("id") + 1
        assert line == record


def test_limits_keep_only_what_passes(cli):
    scored = rows(cli("score", "m.npz", "shards"))
    assert max(scored, key=lambda row: row["bits_per_byte"])["text"] == LINES[2]
    for name in ("perplexity", "bits_per_byte"):
        limit = sorted(row[name] for row in scored)[2]
        kept = rows(cli("score", "m.npz", "shards", f"--max-{name.replace('_', '-')}", limit))
        assert kept == [row for row in scored if row[name] <= limit]


def test_a_field_with_the_name_of_a_score_is_not_lost(cli):
    write_records("a.jsonl.gz", [{"text": "a \ud83d", "tokens": "mine", "original_tokens": 1}])
    outcome = cli("score", "m.npz", "a.jsonl.gz")
    (row,) = rows(outcome)
    assert (row["tokens"], row["original_tokens"], row["original_original_tokens"]) == (
        3,
        1,
        "mine",
    )
    assert row["text"] == "a \ufffd"
    assert "already have a field 'tokens'" in outcome.err


def test_parquets_own_types_become_json(cli):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    record = {"text": "a", "day": datetime.date(2020, 1, 2), "x": float("nan"), "raw": b"\0"}
    parquet.write_table(arrow.Table.from_pylist([record]), "a.parquet")
    (row,) = rows(cli("score", "m.npz", "a.parquet"))
    assert (row["day"], row["x"], row["raw"]) == ("2020-01-02", None, "AA==")


def test_a_failure_leaves_the_output_as_it_was(cli, tmp_path):
    (tmp_path / "out.jsonl").write_text("before")
    write_records("shards/3.jsonl.gz", [{"text": "a"}, {"txt": "b"}])
    assert "3.jsonl.gz, line 2" in cli("score", "m.npz", "shards", "-o", "out.jsonl").error()
    assert (tmp_path / "out.jsonl").read_text() == "before"
    assert "JSON Lines" in cli("score", "m.npz", "shards", "-o", "out.tsv").error()
    assert "lost" in cli("score", "m.npz", "shards", "-o", "shards/0.jsonl.gz").error()


def test_ranks_share_the_files_and_write_the_same_bytes(cli, tmp_path):
    pytest.importorskip("mpi4py")
    if not shutil.which("mpiexec"):
        pytest.skip("there is no mpiexec")
    assert cli("score", "m.npz", "shards", "-o", "one.jsonl.gz").status == 0
    command = [sys.executable, "-m", "scratchlm", "score", "m.npz", "shards", "-o", "two.jsonl.gz"]
    subprocess.run(["mpiexec", "-n", "2", *command], check=True, stdin=subprocess.DEVNULL)
    assert (tmp_path / "two.jsonl.gz").read_bytes() == (tmp_path / "one.jsonl.gz").read_bytes()
    assert not list(tmp_path.glob(".*"))


def test_exp_entropy_is_given_only_on_request(cli):
    usual, more = (
        rows(cli("score", "m.npz", "lines.txt", flag))[0]["per_token"][0]
        for flag in ("--per-token", "--exp-entropy")
    )
    assert more.pop("exp_entropy") > 1
    assert list(more) == list(usual) == ["token", "log_prob", "branching_factor", "order"]


def test_a_translation_refuses_dynamic_evaluation(cli, saved):
    assert "--dynamic" in cli("eval", saved / "seq2seq.npz", "lines.txt", "--dynamic").error()


def test_generate_writes_whole_new_lines(cli):
    lines = cli("generate", "m.npz", "--count", 30, "--new-only", "shards", "--seed", 0).out
    assert len(lines.splitlines()) == 30
    assert not set(lines.splitlines()) & {*LINES, ""}


def test_the_output_is_strict_json_whatever_the_input(cli):
    Path("a.jsonl").write_text('{"text": "a", "n": NaN}\n{"text": "a\tb", "n": 1e999}\n')
    lines = cli("score", "m.npz", "a.jsonl").out.splitlines()
    assert [json.loads(line, parse_constant=int)["n"] for line in lines] == [None, None]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_forked_workers_give_the_same_file(cli, monkeypatch):
    assert cli("score", "m.npz", "shards", "-o", "threads.csv.gz").status == 0
    monkeypatch.setattr(filtering, "_BYTES_WORTH_FORKING", 0)
    monkeypatch.setattr(filtering, "can_fork", lambda: True)
    monkeypatch.setattr(filtering, "parallel_map", None)
    assert cli("score", "m.npz", "shards", "-o", "forked.csv.gz").status == 0
    first, second = (
        gzip.decompress(Path(f"{n}.csv.gz").read_bytes()) for n in ("threads", "forked")
    )
    assert first == second
    assert len(list(csv.DictReader(first.decode("utf-8-sig").splitlines(True)))) == len(RECORDS)


@pytest.mark.parametrize(
    "odd",
    [
        *(
            "",
            '{"text": null}',
            '{"Text": "a"}',
            '{"text": "a", "oov": NaN}',
            '{"text": "\\ud800"}',
        ),
        *('{"text": "a"} 1', '["text"]', '{"text": 1}', '{"text": "a", "oov": 1}'),
        '{"text": "a", "b": %s}' % ("[" * 101 + "]" * 101),
    ],
)
def test_a_block_that_is_parsed_at_once_gives_what_its_records_give(cli, monkeypatch, odd):
    Path("a.jsonl").write_text('{"text": "the cat"}\n' * 3 + odd + '\n{"text": "a"}\n')
    monkeypatch.setattr(filtering, "_CHARACTERS_AT_ONCE", 100)
    fast = cli("score", "m.npz", "a.jsonl")
    monkeypatch.setattr(filtering, "texts_at_once", lambda *_: None)
    assert cli("score", "m.npz", "a.jsonl").out == fast.out
    assert fast.status == 0 or "line 4" in fast.error()


def test_a_patched_model_is_not_forked(monkeypatch):
    monkeypatch.setattr(filtering, "_BYTES_WORTH_FORKING", 0)
    monkeypatch.setattr(filtering, "can_fork", lambda: True)
    model, calls = scratchlm.load("m.npz"), []
    score = model.score
    model.score = lambda corpus, stream: calls.append(1) or score(corpus, stream=stream)
    scratchlm.score_files(model, "lines.txt", "out.jsonl")
    assert calls
