"""Scoring compressed JSON Lines into compressed JSON Lines, beside a loop over KenLM's module.

    python benchmarks/filtering.py [--rounds N] [--folder DIR] [--copies N] [--lines N]

Both sides are whole processes that use every core, the same 5-gram and gzip's level 1. KenLM gets
its probing file, a process for each core, and a shard at a time. It gives only the log-probability,
the tokens and the perplexity, since counting unknown words would make it several times slower.
KenLM's `build_binary` must be on PATH: docs/ngram.md says how to build it.
"""

import argparse
import gzip
import json
import lzma
import math
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

from harness import alternate, data_folder, print_row, python, ratio, run

TRAINING_LINES = 80_000
SHARDS = 8


def prepare(folder):
    """Train on the start of `large`, and save the model for both sides."""
    if (folder / "lm.probing").exists():
        return
    with lzma.open(data_folder() / "large" / "enwiki15m.txt.xz") as file:
        lines = file.readlines()
    (folder / "train.txt").write_bytes(b"".join(lines[:TRAINING_LINES]))
    (folder / "rest.txt").write_bytes(b"".join(lines[TRAINING_LINES:]))
    options = ["--order", 5, "--tokenizer", "whitespace", "-o", folder / "lm.npz"]
    python("-m", "scratchlm", "train", "ngram", folder / "train.txt", *options)
    python("-m", "scratchlm", "export", folder / "lm.npz", folder / "lm.arpa")
    run("build_binary", "probing", folder / "lm.arpa", folder / "lm.probing")


def write_shards(folder, copies, lines_in_record):
    """The rest of `large` as records, several times over."""
    shards = folder / f"shards-{copies}-{lines_in_record}"
    if not shards.exists():
        shards.mkdir()
        lines = (folder / "rest.txt").read_text(encoding="utf-8").splitlines()
        starts = range(0, len(lines), lines_in_record)
        records = [{"id": i, "text": "\n".join(lines[i : i + lines_in_record])} for i in starts]
        size = -(-len(records) // SHARDS)
        for i in range(SHARDS):
            text = "".join(json.dumps(record) + "\n" for record in records[i * size :][:size])
            (shards / f"{i}.jsonl.gz").write_bytes(gzip.compress(text.encode(), 6) * copies)
    return shards


@cache
def kenlm_model(path):
    import kenlm

    return kenlm.Model(path)


def score_shard(model_path, shard):
    score, scored = kenlm_model(model_path).score, []
    with gzip.open(shard, "rt", encoding="utf-8") as file:
        for line in file:
            record = json.loads(line)
            sentences = record["text"].split("\n")
            record["log_prob"] = log_prob = sum(map(score, sentences)) * math.log(10)
            record["tokens"] = tokens = len(record["text"].split()) + len(sentences)
            record["perplexity"] = math.exp(-log_prob / tokens)
            scored.append(json.dumps(record) + "\n")
    return gzip.compress("".join(scored).encode(), 1)


def peer(model_path, shards, output):
    with multiprocessing.Pool(len(os.sched_getaffinity(0))) as pool, Path(output).open("wb") as out:
        for data in pool.imap(partial(score_shard, model_path), sorted(Path(shards).iterdir())):
            out.write(data)


def count_agreeing_tokens(ours, theirs):
    tokens = 0
    with gzip.open(ours) as first, gzip.open(theirs) as second:
        for a, b in zip(map(json.loads, first), map(json.loads, second), strict=True):
            assert (a["id"], a["tokens"]) == (b["id"], b["tokens"])
            assert math.isclose(a["log_prob"], b["log_prob"], rel_tol=1e-4)
            tokens += a["tokens"]
    return tokens


def compare(folder, shards, rounds):
    ours, theirs = folder / "ours.jsonl.gz", folder / "theirs.jsonl.gz"
    score = partial(python, "-m", "scratchlm", "score", folder / "lm.npz", "-o", ours)
    score(shards / "0.jsonl.gz")  # Compiles the kernels, if this is their first use.
    loop = partial(python, __file__, "--peer", folder / "lm.probing", shards, theirs)
    both = alternate(partial(score, shards), loop, rounds)
    seconds = [[one.seconds for one in runs] for runs in both]
    return (
        f"{count_agreeing_tokens(ours, theirs) / 1e6:.0f}M",
        f"{statistics.median(seconds[0]):.1f} s, {max(one.peak_mb for one in both[0]):,.0f} MB",
        f"{statistics.median(seconds[1]):.1f} s",
        ratio(seconds[1], seconds[0]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keep the files here, to use again")
    parser.add_argument("--copies", type=int, default=4, help="how often the text is repeated")
    parser.add_argument("--lines", type=int, nargs="+", default=[1, 20], help="in each record")
    parser.add_argument("--peer", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer:
        peer(*args.peer)
        return
    if not shutil.which("build_binary"):
        sys.exit("Put KenLM's build_binary on PATH: see docs/ngram.md.")
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        prepare(folder)
        print_row("Lines in a record", "Tokens", "scratchlm", "KenLM", "Speed")
        print_row(*["---"] * 5)
        for lines in args.lines:
            print_row(
                lines, *compare(folder, write_shards(folder, args.copies, lines), args.rounds)
            )


if __name__ == "__main__":
    main()
