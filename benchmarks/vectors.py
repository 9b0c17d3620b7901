"""Skip-gram and CBOW against gensim: words a second, accuracy, whole-process time and memory.

    python benchmarks/vectors.py peer             gensim's speed in each of its configurations
    python benchmarks/vectors.py speed            alternating rounds of one epoch on a slice
    python benchmarks/vectors.py full skipgram    three epochs on the whole text, once each
    python benchmarks/vectors.py full cbow

Both sides read the same unpacked file, use two threads and write word2vec's binary format.
They use 100 dimensions, window 5, 5 negatives, min count 5 and sample 1e-4, at the rate 0.025 for
skip-gram and 0.05 for CBOW. Words a second leave out reading the text, and no time has compiling.
gensim runs in `corpus_file` mode with one BLAS thread: its other configurations are within 10%.
"""

import argparse
import lzma
import statistics
import tempfile
from functools import partial
from itertools import islice, product
from pathlib import Path

from harness import alternate, data_folder, print_row, python, ratio

from scratchlm.vectors import evaluate_vectors, load_vectors

WORKER = Path(__file__).with_name("vectors_worker.py")
METHODS = ("skipgram", "cbow")
SLICE_LINES = 170_000
"""About four million words."""


def train(side, method, text, epochs, blas_threads=1):
    """One whole process. Its vectors are left beside the text."""
    output = text.with_name(f"{side}.bin")
    env = {"OPENBLAS_NUM_THREADS": str(blas_threads)} if side != "ours" else None
    return python(WORKER, side, method, text, epochs, output, env=env)


def unpack(folder, lines=None):
    """Write the text, or its first lines, and return the path and the number of words."""
    with lzma.open(data_folder() / "large/enwiki15m.txt.xz", "rb") as file:
        path, words = folder / "text.txt", 0
        with path.open("wb") as out:
            for line in islice(file, lines):
                out.write(line)
                words += len(line.split())
    return path, words


def warm_up(folder):
    """Fill Numba's cache, so that no timed run compiles, and report what that costs."""
    text, _ = unpack(folder, SLICE_LINES // 8)
    arguments = WORKER, "ours", "cbow", text, 1, folder / "ours.bin"
    cold = python(*arguments, env={"NUMBA_CACHE_DIR": str(folder / "empty-cache")})
    python(*arguments)
    print(f"Compiling, on first use only: {cold.seconds - python(*arguments).seconds:.1f} s\n")


def peer(folder, args):
    text, words = unpack(folder, SLICE_LINES // 2)
    print_row("Method", "Input", "BLAS threads", "Words/s")
    print_row(*["---"] * 4)
    for method, side, blas_threads in product(METHODS, ("gensim-file", "gensim-list"), (1, 2)):
        seconds = train(side, method, text, 1, blas_threads).result["seconds"]
        print_row(method, side, blas_threads, f"{words / seconds:,.0f}")


def speed(folder, args):
    warm_up(folder)
    text, words = unpack(folder, SLICE_LINES)
    print(f"One epoch of {words:,} words, {args.rounds} rounds, against {args.peer}\n")
    print_row("Method", "scratchlm, words/s", "gensim, words/s", "Training", "Whole process")
    print_row(*["---"] * 5)
    for method in METHODS:
        sides = (partial(train, side, method, text, 1) for side in ("ours", args.peer))
        ours, theirs = both = alternate(*sides, args.rounds)
        rates = [[words / run.result["seconds"] for run in runs] for runs in both]
        whole = ratio([run.seconds for run in theirs], [run.seconds for run in ours])
        medians = (f"{statistics.median(side):,.0f}" for side in rates)
        print_row(method, *medians, ratio(*rates), whole)


def full(folder, args):
    warm_up(folder)
    text, words = unpack(folder)
    tests = data_folder() / "analogies"
    headings = "Words/s", "Whole process, s", "Peak MB", "Analogies", "WordSim-353", "SimLex-999"
    print_row(args.method, *headings)
    print_row(*["---"] * 7)
    vocabularies = []
    runs = {side: train(side, args.method, text, 3) for side in ("ours", args.peer)}
    for side, run in runs.items():
        vectors = load_vectors(folder / f"{side}.bin")
        vocabularies.append(set(vectors))
        accuracy = evaluate_vectors(vectors, tests / "questions-words.txt")["accuracy"]
        pairs = (evaluate_vectors(vectors, tests / f"{n}.tsv") for n in ("wordsim353", "simlex999"))
        costs = (
            f"{3 * words / run.result['seconds']:,.0f}",
            f"{run.seconds:.1f}",
            round(run.peak_mb),
        )
        print_row(side, *costs, f"{accuracy:.1%}", *(f"{one['spearman']:.3f}" for one in pairs))
    assert vocabularies[0] == vocabularies[1], "the two sides trained different words"
    ours, theirs = runs.values()
    training = theirs.result["seconds"] / ours.result["seconds"]
    print_row("Ratio", f"{training:.2f}×", f"{theirs.seconds / ours.seconds:.2f}×", *[""] * 4)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = {part.__name__: part for part in (peer, speed, full)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("method", nargs="?", choices=METHODS, default=METHODS[0])
    parser.add_argument("--peer", choices=("gensim-file", "gensim-list"), default="gensim-file")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[args.part](Path(folder), args)


if __name__ == "__main__":
    main()
