"""Indexing and exact top-10 search on 200,000 passages of 75 words, beside bm25s.

    python benchmarks/search_speed.py [ROUNDS]

Each side starts from strings in memory, uses one thread, and has compiled its kernels before
the clock starts. Both drop the same stop words, or none. bm25s has its Numba back end and takes
all the queries in one batch. We take one call a query, and our index's time includes weighing
the postings, which the first search does. Every top 10 of ours is checked against the scores
of all the documents, computed here straight from the equation.
"""

import json
import math
import random
import re
import sys
import tempfile
import time
from collections import Counter
from itertools import chain, islice
from pathlib import Path
from statistics import median

import numpy as np
from harness import alternate, data_folder, print_row, python, ratio

from scratchlm.retrieval import read_documents
from scratchlm.retrieval.english import FUNCTION_WORDS
from scratchlm.text.files import read_lines

PASSAGES, WORDS, QUERIES, TOP, MU = 200_000, 75, 300, 10, 500
WARM_UP = [f"warm the kernels up {i}" for i in range(TOP)]


def prepare(folder):
    """Cut the passages, and draw queries from them. Each query has a word that is no stop word."""
    lines = read_lines(data_folder() / "large" / "enwiki15m.txt.xz")
    words = chain.from_iterable(map(str.split, lines))
    passages = [" ".join(islice(words, WORDS)) for _ in range(PASSAGES)]
    generator = random.Random(0)

    def runs(length):
        while True:
            start = generator.randrange(WORDS - length)
            run = generator.choice(passages).split()[start : start + length]
            if set(run) - FUNCTION_WORDS:
                yield " ".join(run)

    questions = read_documents(data_folder() / "cranfield" / "queries.jsonl").values()
    queries = {
        "3 words": list(islice(runs(3), QUERIES)),
        "8 words": list(islice(runs(8), QUERIES)),
        "Cranfield's questions": [" ".join(re.findall(r"\w+", text)) for text in questions],
    }
    (folder / "passages.txt").write_text("\n".join(passages), encoding="utf-8")
    (folder / "queries.json").write_text(json.dumps(queries), encoding="utf-8")


def ours(stop_words):
    from scratchlm.retrieval import Index

    def build(passages):
        index = Index(passages, stop_words=stop_words)
        index.search(passages[0])
        return index

    return build, lambda index, queries: [index.search(query, top=TOP) for query in queries]


def peer(stop_words):
    import bm25s

    def build(passages):
        # Its fastest way to cut text: the passages have no punctuation, so `split` is enough.
        tokenizer = bm25s.tokenization.Tokenizer(splitter=str.split, stopwords=stop_words)
        index = bm25s.BM25(backend="numba", csc_backend="scipy")
        ids = tokenizer.tokenize(passages, return_as="tuple", show_progress=False)
        index.index(ids, show_progress=False)
        return tokenizer, index

    def search(built, queries):
        tokenizer, index = built
        ids = tokenizer.tokenize(queries, update_vocab=False, show_progress=False)
        return index.retrieve(ids, k=TOP, n_threads=1, show_progress=False)

    return build, search


def check_exact(index, queries, results):
    """Our documents have the scores that we say, and no other document scores higher."""
    wanted = {term for query in queries for term in index.analyze(query)}
    postings, lengths, total = {term: [] for term in wanted}, [], 0
    for d, text in enumerate(index.documents.values()):
        counts = Counter(index.analyze(text))
        lengths.append(counts.total())
        total += len(counts)
        for term in wanted.intersection(counts):
            postings[term] += d, counts[term]
    postings = {term: np.reshape(pairs, (-1, 2)).T for term, pairs in postings.items() if pairs}
    log_lengths = np.log(np.array(lengths) + MU)
    for query, hits in zip(queries, results, strict=True):
        scores, shares_a_term = np.zeros(len(lengths)), np.zeros(len(lengths), bool)
        for term in filter(postings.__contains__, index.analyze(query)):
            documents, tf = postings[term]
            prior = MU * len(documents) / total
            numerators = np.full(len(lengths), math.log(prior))
            numerators[documents] = np.log(tf + prior)
            scores += numerators - log_lengths
            shares_a_term[documents] = True
        ours = [hit.score for hit in hits]
        np.testing.assert_allclose(ours, np.sort(scores[shares_a_term])[::-1][:TOP], rtol=1e-12)
        np.testing.assert_allclose(ours, scores[[int(hit.id) - 1 for hit in hits]], rtol=1e-12)
        assert len({hit.id for hit in hits}) == len(hits)


def measure(side, condition, folder):
    """One side in a process of its own. The side "check" is ours, checked and not timed."""
    stop_words = sorted(FUNCTION_WORDS) if condition == "removed" else []
    build, search = (peer if side == "peer" else ours)(stop_words)
    passages = list(read_lines(Path(folder, "passages.txt")))
    sets = json.loads(Path(folder, "queries.json").read_text(encoding="utf-8"))
    search(build(WARM_UP), WARM_UP)
    started = time.perf_counter()
    index = build(passages)
    seconds = {"index": time.perf_counter() - started}
    if side == "check":
        queries = list(chain.from_iterable(sets.values()))
        check_exact(index, queries, search(index, queries))
        print(len(queries))
        return
    for name, queries in sets.items():
        passes = []
        for _ in range(3):
            started = time.perf_counter()
            search(index, queries)
            passes.append((time.perf_counter() - started) / len(queries))
        seconds[name] = median(passes)
    print(json.dumps(seconds))


def compare(condition, folder, rounds):
    def side(name):
        return lambda: python(__file__, name, condition, folder)

    runs = alternate(side("ours"), side("peer"), rounds)
    for task in runs[0][0].result:
        mine, theirs = ([run.result[task] for run in own] for own in runs)
        if task == "index":
            cells = ["Index", *(f"{median(times):.1f} s" for times in (mine, theirs))]
        else:
            cells = [f"Queries: {task}", *(f"{1 / median(t):,.0f}/s" for t in (mine, theirs))]
        print_row(condition, *cells, ratio(theirs, mine))
    peaks = (f"{max(run.peak_mb for run in own):,.0f} MB" for own in runs)
    print_row(condition, "Peak memory", *peaks, "")
    print_row(condition, "Top 10s that are exact", f"all {side('check')().result}", "", "")


def main(rounds="3"):
    print_row("Stop words", "Task", "scratchlm", "bm25s", "Speed-up")
    print_row(*["---"] * 5)
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak memory counts what its parent held, so the parent never holds the text.
        python(__file__, "prepare", folder)
        for condition in ("kept", "removed"):
            compare(condition, folder, int(rounds))


if __name__ == "__main__":
    if len(sys.argv) == 4:
        measure(*sys.argv[1:])
    elif len(sys.argv) == 3:
        prepare(Path(sys.argv[2]))
    else:
        main(*sys.argv[1:])
