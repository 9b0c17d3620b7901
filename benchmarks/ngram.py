"""N-gram training and scoring, beside KenLM and NLTK.

    python benchmarks/ngram.py [train] [score] [nltk] [--rounds N] [--folder DIR]

KenLM's `lmplz` and `build_binary` must be on PATH. They need CMake and Boost (program-options,
system, thread and test). Build them outside this project:

    pip download --no-deps --no-binary kenlm kenlm && tar xf kenlm-*.tar.gz
    cmake -S kenlm-*/ -B kenlm-build && cmake --build kenlm-build -j 2
    export PATH="$PWD/kenlm-build/bin:$PATH"

`large` is the Wikipedia text without its last 10,000 lines, which are its test set.
Each corpus gives a 5-gram. Both programs read the same uncompressed file and cut it at whitespace.
"""

import argparse
import lzma
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import alternate, data_folder, print_row, python, ratio, run

import scratchlm
from scratchlm import Corpus, Tokenizer
from scratchlm.ngram import train_ngram

HELD_OUT = 10_000


def prepare(folder):
    """Write each corpus's training and test text, unless they are there."""
    if (folder / "large.test").exists():
        return
    data = data_folder()
    for part in ("train", "test"):  # lmplz refuses a literal <unk>.
        text = (data / "ptb" / f"{part}.txt").read_bytes()
        (folder / f"ptb.{part}").write_bytes(text.replace(b"<unk>", b"UNKWORD"))
    with lzma.open(data / "large" / "enwiki15m.txt.xz") as file:
        lines = file.readlines()
    (folder / "tenth.train").write_bytes(b"".join(lines[: (len(lines) - HELD_OUT) // 10]))
    (folder / "large.train").write_bytes(b"".join(lines[:-HELD_OUT]))
    (folder / "large.test").write_bytes(b"".join(lines[-HELD_OUT:]))


def train_ours(stem):
    options = ["--order", 5, "--tokenizer", "whitespace", "-o", f"{stem}.npz"]
    return python("-m", "scratchlm", "train", "ngram", f"{stem}.train", *options)


def train_kenlm(stem):
    files = ["--text", f"{stem}.train", "--arpa", f"{stem}.arpa"]
    return run("lmplz", "-o", 5, "-S", "1G", "-T", stem.parent, *files)


def train(folder, rounds):
    """From text to a saved model, as whole processes."""
    train_ours(folder / "ptb")  # Compiles the kernels, if this is their first use.
    print_row("Corpus", "scratchlm", "lmplz", "Speed")
    print_row(*["---"] * 4)
    for stem in (folder / "ptb", folder / "tenth", folder / "large"):
        both = alternate(lambda s=stem: train_ours(s), lambda s=stem: train_kenlm(s), rounds)
        seconds = [[one.seconds for one in runs] for runs in both]
        cells = [
            f"{statistics.median(times):.1f} s, {max(one.peak_mb for one in runs):,.0f} MB"
            for times, runs in zip(seconds, both, strict=True)
        ]
        print_row(stem.name, *cells, ratio(seconds[1], seconds[0]))


def build_models(stem):
    """Make whichever of the two model files is missing."""
    if not stem.with_suffix(".npz").exists():
        train_ours(stem)
    if not stem.with_suffix(".probing").exists():
        if not stem.with_suffix(".arpa").exists():
            train_kenlm(stem)
        run("build_binary", "probing", f"{stem}.arpa", f"{stem}.probing")


def timed(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def score(folder, rounds):
    """Each sentence's score from a list of strings, with the model loaded, on one thread."""
    print_row(
        "Corpus", "From text", "KenLM", "Speed", "From ids", "One distribution",
        "Perplexity (KenLM's)", "File (probing)",
    )  # fmt: skip
    print_row(*["---"] * 8)
    for stem in (folder / "ptb", folder / "large"):
        build_models(stem)
        score_one(stem, 5 * rounds)


def score_one(stem, rounds):
    import kenlm

    model, peer = scratchlm.load(f"{stem}.npz"), kenlm.Model(f"{stem}.probing")
    lines = stem.with_suffix(".test").read_text(encoding="utf-8").splitlines()
    corpus = Corpus.from_text(lines, vocabulary=model.vocabulary)
    tokens = len(corpus.ids)
    perplexity = scratchlm.evaluate(model, corpus).perplexity
    peer_perplexity = 10 ** (-sum(map(peer.score, lines)) / tokens)
    ours, theirs = alternate(
        lambda: timed(scratchlm.score_sentences, model, lines),
        lambda: timed(lambda: list(map(peer.score, lines))),
        rounds,
    )
    from_ids = [timed(model.score, corpus) for _ in range(rounds)]
    rates = [f"{tokens / statistics.median(s) / 1e6:.1f}M/s" for s in (ours, theirs, from_ids)]
    states = [model.read(corpus.ids[:t]) for t in range(1000)]
    model.log_probs(states[0])
    distribution = statistics.mean(timed(model.log_probs, state) for state in states)
    sizes = [stem.with_suffix(suffix).stat().st_size / 1e6 for suffix in (".npz", ".probing")]
    print_row(
        stem.name, *rates[:2], ratio(theirs, ours), rates[2], f"{distribution * 1e3:.3f} ms",
        f"{perplexity:.2f} ({peer_perplexity:.2f})", f"{sizes[0]:.0f} MB ({sizes[1]:.0f} MB)",
    )  # fmt: skip


def nltk(folder, rounds):
    """A Kneser-Ney trigram on PTB, in this process. NLTK is slow enough to run only once."""
    from nltk.lm import KneserNeyInterpolated
    from nltk.lm.preprocessing import padded_everygram_pipeline

    lines = (folder / "ptb.train").read_text(encoding="utf-8").splitlines()
    words = (folder / "ptb.test").read_text(encoding="utf-8").split()[:32]
    questions = [(words[t], words[t - 2 : t]) for t in range(2, len(words))]
    peer = KneserNeyInterpolated(3)

    def fit():
        return train_ngram(Corpus.from_text(lines, Tokenizer("whitespace")), order=3)

    def fit_peer():
        peer.fit(*padded_everygram_pipeline(3, [line.split() for line in lines]))

    model = fit()
    print_row("", "To fit", "Single probabilities")
    print_row(*["---"] * 3)
    for name, fitter, ask in (("scratchlm", fit, model.prob), ("NLTK", fit_peer, peer.score)):
        seconds = timed(fitter)
        rate = len(questions) / sum(timed(ask, *question) for question in questions)
        print_row(name, f"{seconds:.1f} s", f"{rate:,.0f}/s")


def main():
    parts = {"train": train, "score": score, "nltk": nltk}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keep the 4 GB of files here, to use again")
    args = parser.parse_args()
    if not set(args.parts) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    if args.parts != ["nltk"] and not (shutil.which("lmplz") and shutil.which("build_binary")):
        sys.exit("Put KenLM's lmplz and build_binary on PATH: see benchmarks/ngram.py.")
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        prepare(folder)
        for name in args.parts or parts:
            parts[name](folder, args.rounds)
            print()


if __name__ == "__main__":
    main()
