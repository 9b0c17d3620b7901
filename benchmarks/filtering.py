"""Scoring compressed JSON Lines into compressed JSON Lines, beside a loop over KenLM's module.

    python benchmarks/filtering.py [--rounds N] [--folder DIR] [--copies N] [--lines N]

Both sides are whole processes that use every core, the same 5-gram and gzip's level 1. KenLM gets
its probing file, a process for each core, and a shard at a time. It runs twice: for the same five
scores as ours, and for a smaller job with no count of unknown words and no bits per byte.
KenLM's `build_binary` must be on PATH: ngram.py says how to build it.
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
from itertools import filterfalse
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
    (folder / "words.txt").write_bytes(b"\n".join(set(b"".join(lines[:TRAINING_LINES]).split())))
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
def kenlm_model(folder):
    import kenlm

    return kenlm.Model(f"{folder}/lm.probing")


@cache
def known_words(folder):
    """A set finds unknown words much faster than KenLM's `full_scores` or `in`."""
    return set(Path(folder, "words.txt").read_text(encoding="utf-8").split())


def score_shard(folder, job, shard):
    score, scored = kenlm_model(folder).score, []
    is_known = known_words(folder).__contains__ if job == "same" else None
    with gzip.open(shard, "rt", encoding="utf-8") as file:
        for line in file:
            record = json.loads(line)
            sentences, words = record["text"].split("\n"), record["text"].split()
            record["log_prob"] = log_prob = sum(map(score, sentences)) * math.log(10)
            record["tokens"] = tokens = len(words) + len(sentences)
            record["perplexity"] = math.exp(-log_prob / tokens)
            if is_known:
                unknown = list(filterfalse(is_known, words))
                spelling = math.log(257) * (len("".join(unknown).encode()) + len(unknown))
                size = len(record["text"].encode()) + 1
                record["oov"] = len(unknown)
                record["bits_per_byte"] = (spelling - log_prob) / math.log(2) / size
            scored.append(json.dumps(record) + "\n")
    return gzip.compress("".join(scored).encode(), 1)


def peer(folder, job, shards, output):
    with multiprocessing.Pool(len(os.sched_getaffinity(0))) as pool, Path(output).open("wb") as out:
        for data in pool.imap(partial(score_shard, folder, job), sorted(Path(shards).iterdir())):
            out.write(data)


def count_agreeing_tokens(ours, theirs):
    tokens = 0
    with gzip.open(ours) as first, gzip.open(theirs) as second:
        for a, b in zip(map(json.loads, first), map(json.loads, second), strict=True):
            assert (a["id"], a["tokens"], a["oov"]) == (b["id"], b["tokens"], b["oov"])
            assert math.isclose(a["bits_per_byte"], b["bits_per_byte"], rel_tol=1e-4)
            tokens += a["tokens"]
    return tokens


def compare(folder, shards, rounds):
    output = {name: folder / f"{name}.jsonl.gz" for name in ("ours", "same", "less")}
    score = partial(python, "-m", "scratchlm", "score", folder / "lm.npz", "-o", output["ours"])
    score(shards / "0.jsonl.gz")  # Compiles the kernels, if this is their first use.

    def peers():
        jobs = ("same", "less")
        return [
            python(__file__, "--peer", folder, job, shards, output[job]).seconds for job in jobs
        ]

    runs, theirs = alternate(partial(score, shards), peers, rounds)
    ours = [one.seconds for one in runs]
    return (
        f"{count_agreeing_tokens(output['ours'], output['same']) / 1e6:.0f}M",
        f"{statistics.median(ours):.1f} s, {max(one.peak_mb for one in runs):,.0f} MB",
        *(ratio(seconds, ours) for seconds in zip(*theirs, strict=True)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keep the files here, to use again")
    parser.add_argument("--copies", type=int, default=4, help="how often the text is repeated")
    parser.add_argument("--lines", type=int, nargs="+", default=[1, 20], help="in each record")
    parser.add_argument("--peer", nargs=4, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer:
        peer(*args.peer)
        return
    if not shutil.which("build_binary"):
        sys.exit("Put KenLM's build_binary on PATH: see benchmarks/ngram.py.")
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        prepare(folder)
        print_row(
            "Lines in a record",
            "Tokens",
            "scratchlm",
            "Speed, same scores",
            "Speed, perplexity only",
        )
        print_row(*["---"] * 5)
        for lines in args.lines:
            print_row(
                lines, *compare(folder, write_shards(folder, args.copies, lines), args.rounds)
            )


if __name__ == "__main__":
    main()
