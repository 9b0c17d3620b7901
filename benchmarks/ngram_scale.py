"""N-grams where KenLM is at home: a budget of memory, ARPA files, and one call at a time.

    python benchmarks/ngram_scale.py [budget] [read] [open] [calls] [tenfold] [--folder DIR]

KenLM's `lmplz` must be on PATH, as for ngram.py. `tenfold` needs 50 GB of disk, so it runs only if
it is named. `open` needs Linux.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness import alternate, print_row, python, ratio, run
from ngram import prepare, timed

OPEN = """
import json, sys
from scratchlm.ngram import kenlm
import scratchlm, scratchlm.loading, scratchlm.inference.scoring

def private():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("RssAnon")) / 1e3

before = private()
model = {load}(sys.argv[1])
{score}
print(json.dumps(private() - before))
"""
LINE = "the history of the world"


def ours(text, output, *options):
    command = ["train", "ngram", text, "--order", 5, "--tokenizer", "whitespace", "-o", output]
    return python("-m", "scratchlm", *command, *options)


def lmplz(text, memory):
    files = ["--text", text, "--arpa", text.with_suffix(".arpa")]
    return run("lmplz", "-o", 5, "-S", memory, "-T", text.parent, *files)


def print_runs(job, runs, peers):
    seconds = [[one.seconds for one in each] for each in (runs, peers)]
    cells = [
        f"{statistics.median(times):.1f} s, {max(one.peak_mb for one in each):,.0f} MB"
        for times, each in zip(seconds, (runs, peers), strict=True)
    ]
    print_row(job, *cells, ratio(seconds[1], seconds[0]))


def within(text, memory, peer_memory, rounds):
    """From text to a saved 5-gram, as whole processes."""
    ours(
        text.with_name("ptb.train"), text.with_name("ptb.ours.arpa"), "--memory", memory
    )  # Compiles.
    written = text.with_suffix(".ours.arpa")
    npz, arpa, peer = [], [], []
    for _ in range(rounds):
        npz.append(ours(text, text.with_suffix(".npz"), "--memory", memory))
        arpa.append(ours(text, written, "--memory", memory))
        written.unlink()
        peer.append(lmplz(text, peer_memory))
    print_runs(f"{text.stem}, {memory}, to .npz", npz, peer)
    print_runs(f"{text.stem}, {memory}, to ARPA", arpa, peer)


def budget(folder, rounds):
    within(folder / "large.train", "900M", "1G", rounds)


def tenfold(folder, rounds):
    """Ten copies of the text. Each renames the words outside the 10,000 most frequent."""
    lines = (folder / "large.train").read_text(encoding="utf-8").splitlines()
    counts = Counter(word for line in lines for word in line.split())
    common = dict(counts.most_common(10_000))
    marked = "".join(
        " ".join(word if word in common else word + "\0" for word in line.split()) + "\n"
        for line in lines
    )
    with (folder / "tenfold.train").open("w", encoding="utf-8") as file:
        file.writelines(marked.replace("\0", f"_{copy}") for copy in range(10))
    del lines, marked
    within(folder / "tenfold.train", "2G", "2000000000b", rounds)


def read(folder, rounds):
    """Load lmplz's ARPA file, as whole processes."""
    programs = [
        f"import sys, {name}; {name}.{call}(sys.argv[1])"
        for name, call in (("scratchlm", "load"), ("kenlm", "Model"))
    ]
    for name in ("ptb", "large"):
        path = peers_file(folder, name)
        if name == "ptb":
            python("-c", programs[0], path)  # Compiles.
        readers = [lambda code=code, path=path: python("-c", code, path) for code in programs]
        print_runs(f"Reading {name}.arpa", *alternate(*readers, rounds))


def open_saved(folder, rounds):
    """Start Python, open the large model and score a line. Private memory is beyond the imports."""
    for load, score in [
        ("scratchlm.load", f"scratchlm.score_sentences(model, {LINE!r})"),
        ("kenlm.Model", f"model.score({LINE!r})"),
    ]:
        program, path = OPEN.format(load=load, score=score), our_file(folder, "large")
        runs = [python("-c", program, path) for _ in range(1 + rounds)][1:]
        seconds = statistics.median(one.seconds for one in runs)
        print_row(
            f"Opening with {load}", f"{seconds:.1f} s, {runs[0].result:.0f} MB private", "", ""
        )


def calls(folder, rounds):
    """The same calls on both modules. A document is 50 lines in one string."""
    import kenlm

    import scratchlm.ngram

    for name in ("ptb", "large"):
        lines = (folder / f"{name}.test").read_text(encoding="utf-8").splitlines()
        documents = [" ".join(lines[i : i + 50]) for i in range(0, len(lines), 50)]
        sentences = [line.split() for line in lines[:2000]]
        module = scratchlm.ngram.kenlm
        both = [
            (module, module.Model(our_file(folder, name))),
            (kenlm, kenlm.Model(str(peers_file(folder, name)))),
        ]
        for unit, function, items, count in [
            ("document", score_each, documents, len(documents)),
            ("line", score_each, lines, len(lines)),
            ("word", word_by_word, sentences, sum(map(len, sentences))),
        ]:
            timers = [lambda a=(function, *pair, items): timed(*a) for pair in both]
            times = [each[1:] for each in alternate(*timers, 1 + 3 * rounds)]
            cells = [f"{statistics.median(each) / count * 1e6:.2f} µs" for each in times]
            print_row(f"{name}, one {unit}", *cells, ratio(times[1], times[0]))


def score_each(module, model, texts):
    return list(map(model.score, texts))


def word_by_word(module, model, sentences):
    state, following = module.State(), module.State()
    for words in sentences:
        model.BeginSentenceWrite(state)
        for word in words:
            model.BaseScore(state, word, following)
            state, following = following, state


def our_file(folder, name):
    if not (path := folder / f"{name}.npz").exists():
        ours(path.with_suffix(".train"), path)
    return path


def peers_file(folder, name):
    if not (path := folder / f"{name}.arpa").exists():
        lmplz(path.with_suffix(".train"), "1G")
    return path


def main():
    parts = {"budget": budget, "read": read, "open": open_saved, "calls": calls, "tenfold": tenfold}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keep the files here, to use again")
    args = parser.parse_args()
    if not set(args.parts) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    if not shutil.which("lmplz"):
        sys.exit("Put KenLM's lmplz on PATH: see benchmarks/ngram.py.")
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        prepare(folder)
        print_row("Job", "scratchlm", "KenLM", "Speed")
        print_row(*["---"] * 4)
        for name in args.parts or list(parts)[:-1]:
            parts[name](folder, args.rounds)


if __name__ == "__main__":
    main()
