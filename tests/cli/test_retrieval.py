import json
import math
import subprocess
import sys
from pathlib import Path

import pytest

FILES = {
    "gift list.txt": "Today I bought a lot of very nice Christmas presents.",
    "shop/oranges.txt": "Oranges are rich in vitamin C.\nThe shop sells oranges.",
    "sun.txt": "The sun gives vitamin D \x1b[31m",
}


@pytest.fixture(autouse=True)
def folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("docs/shop").mkdir(parents=True)
    for name, text in FILES.items():
        Path("docs", name).write_text(text)
    assert cli("index", "docs", "-o", "i.npz", "--stem", "english").status == 0


def test_search_prints_ranks_scores_and_snippets(cli):
    outcome = cli("search", "i.npz", "vitamin", "C")
    lines = outcome.out.splitlines()
    score = math.log((1 + 500 * 2 / 17) / 507) + math.log((1 + 500 / 17) / 507)
    assert lines[0] == f"1. shop/oranges.txt  ({score:.4f})"
    assert lines[1] == "   Oranges are rich in vitamin C. The shop sells oranges."
    assert lines[2].startswith("2. sun.txt")
    assert "\x1b" not in outcome.out


@pytest.mark.parametrize("method", ["mle", "jm", "dirichlet", "rm3", "positional"])
def test_every_method_explains_its_scores(cli, method):
    arguments = "search", "i.npz", "--method", method, "orange", "--explain", "--top", 1
    (result,) = cli(*arguments, "--json").json()["results"]
    assert (result["rank"], result["id"]) == (1, "shop/oranges.txt")
    assert sum(share["score"] for share in result["shares"]) == pytest.approx(result["score"])
    heading, first = map(str.split, cli(*arguments).out.splitlines()[2:4])
    assert heading == ["term", "field", "weight", "tf", "score"]
    assert (first[0], first[3]) == ("orang", "2")


def test_no_known_word_is_no_error_and_says_why(cli):
    outcome = cli("search", "i.npz", "of the")
    assert (outcome.status, outcome.out) == (0, "")
    assert "only stop words" in outcome.err


def test_stop_words(cli):
    def tokens(*flags):
        return cli("index", "docs", "-o", "j.npz", "--json", *flags).json()["tokens"]

    Path("stop.txt").write_text("ORANGES\nvitamin\n")
    assert tokens() == tokens("--stem", "english", "--no-stop-words") == 26
    assert tokens("--stem", "english") == tokens("--stop-words", "english") == 18
    assert tokens("--stem", "english", "--stop-words", "stop.txt") == 22


def test_ir_measures_reads_the_run_though_an_id_has_a_space(cli):
    ir_measures = pytest.importorskip("ir_measures")
    Path("q.txt").write_text("presents\nzebra\nvitamin D\n")
    outcome = cli("search", "i.npz", "--queries", "q.txt")
    assert "no results for 'zebra'" in outcome.err
    qrels = {"1": {"gift%20list.txt": 1}, "3": {"shop/oranges.txt": 1}}
    run = ir_measures.read_trec_run(outcome.out)
    assert ir_measures.AP.calc_aggregate(qrels, run) == (1 + 1 / 2) / 2


def test_a_run_is_1000_deep_unless_told(cli):
    Path("lines.txt").write_text("word\n" * 1200)
    Path("q.jsonl").write_text('{"_id": "q7", "text": "word"}\n')
    cli("index", "lines.txt", "-o", "j.npz")
    lines = cli("search", "j.npz", "--queries", "q.jsonl").out.splitlines()
    assert (len(lines), lines[0].split()[:4]) == (1000, ["q7", "Q0", "1", "1"])
    answer = cli("search", "j.npz", "--queries", "q.jsonl", "--top", 2, "--json").json()
    assert (answer["id"], [result["id"] for result in answer["results"]]) == ("q7", ["1", "2"])


def test_given_and_mined_concepts(cli):
    Path("lexicon.txt").write_text("buy_christmas_present\n")
    flags = "index", "docs", "-o", "j.npz", "--json", "--concepts", "lexicon.txt"
    assert cli(*flags, "--max-gap", 1).json()["commonest_concepts"] == []
    mined = cli(*flags, "--mine-concepts", "--min-count", 1).json()
    assert "buy_christmas_present" in mined["commonest_concepts"]
    assert mined["concepts"] > 10
    assert cli(*flags).json() == cli("info", "j.npz", "--json").json()
    shown = cli("search", "j.npz", "buying christmas presents", "--explain").out
    assert "buy_christmas_present  concepts" in shown


def test_standard_input(process):
    line = json.dumps({"_id": "x", "title": "हिन्दी", "text": "भाषा"})
    assert process("index", "-", "-o", "j.npz", "--json", input=line).json()["terms"] == 2


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("index bad.jsonl -o i.npz", "bad.jsonl, line 2: malformed JSON"),
        ("index missing -o i.npz", "cannot read missing"),
        ("index docs -o docs/sun.txt", "docs/sun.txt"),
        ("index i.npz -o i.npz", "also an input"),
        ("index docs -o i.npz --stem elvish", "--stem must be one of"),
        ("index docs -o i.npz --stop-words french", "cannot read french"),
        ("index docs -o i.npz --min-count 2", "add --mine-concepts"),
        ("index docs -o i.npz --max-gap 2", "add --concepts"),
        ("search i.npz", "either a QUERY or --queries"),
        ("search i.npz sun --queries bad.jsonl", "either a QUERY or --queries"),
        ("search i.npz --queries bad.jsonl", "line 2"),
        ("search i.npz --queries bad.jsonl --explain", "add --json"),
        ("search i.npz sun --top 0", "--top must be at least 1"),
        ("search i.npz sun --method jm --background-weight 1", "must be below 1"),
        ("search bad.jsonl sun", "is not an index"),
        ("search missing.npz sun", "cannot read missing.npz"),
        ("eval i.npz docs/sun.txt", "not a next-word model"),
    ],
)
def test_a_mistake_gives_one_line_and_loses_nothing(cli, command, cause):
    Path("bad.jsonl").write_text('{"_id": "1", "text": "sun"}\n{"_id": "2",\n')
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    outcome = cli(*command.split())
    assert cause in outcome.error()
    assert outcome.out == ""
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_help_imports_neither_numba_nor_scipy():
    script = "import sys, scratchlm.cli.retrieval; print({'numba', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
