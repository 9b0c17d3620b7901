"""How well `correct` corrects, and how fast `complete` answers, on the Penn Treebank.

    python benchmarks/apps.py correct [MODEL...] [--split valid] [--lines N]
    python benchmarks/apps.py complete [MODEL...]

Without a MODEL, a Kneser-Ney 5-gram is trained on the training split. `correct` also gets one that
knows only the commonest 5,000 words, to show what happens to real words that a model lacks.

Typos: each word of two or more letters has a 5% chance of one edit. Its kind (drop, add, replace,
swap), its place and its letter are uniform. A typo that makes another known word is kept.
"""

import argparse
import random
import statistics
import string
import time
from pathlib import Path

from harness import data_folder, print_row

import scratchlm
from scratchlm.apps import complete, correct

KINDS = ("drop", "add", "replace", "swap")


def typo(word, kind, rng):
    """The word after one edit, which may leave it as it was."""
    i = rng.randrange(len(word) + (kind == "add") - (kind == "swap"))
    letter = rng.choice(string.ascii_lowercase)
    return (
        word[:i]
        + {
            "drop": word[i + 1 :],
            "add": letter + word[i:],
            "replace": letter + word[i + 1 :],
            "swap": word[i : i + 2][::-1] + word[i + 2 :],
        }[kind]
    )


def with_typos(sentences, rng):
    """Each sentence as a list of (meant, typed, the kind of typo or None)."""
    for words in sentences:
        marked = []
        for word in words:
            typed, kind = word, None
            if word.isalpha() and len(word) > 1 and rng.random() < 0.05:
                while typed == word:
                    kind = rng.choice(KINDS)
                    typed = typo(word, kind, rng)
            marked.append((word, typed, kind))
        yield marked


def with_swap(sentences, pair, rng):
    """The sentences that have a word of the pair, with one such word swapped for the other."""
    for words in sentences:
        if places := [i for i, word in enumerate(words) if word in pair]:
            i = rng.choice(places)
            marked = [(word, word, None) for word in words]
            marked[i] = words[i], pair[words[i] == pair[0]], "confusion"
            yield marked


def outcomes(model, sentences):
    """(meant, typed, kind, whether it is right after correction) for every word."""
    sentences = list(sentences)
    text = "\n".join(" ".join(typed for _, typed, _ in marked) for marked in sentences)
    words = [word for marked in sentences for word in marked]
    pairs = zip(words, correct(model, text).split(), strict=True)
    return [(*word, word[0] == corrected) for word, corrected in pairs]


def share(flags):
    flags = list(flags)
    return f"{sum(flags) / len(flags):.2%} of {len(flags):,}" if flags else "-"


def measure_correct(model, sentences, known):
    """`<unk>`, N and the like cannot be changed, so only alphabetic words count as correct ones."""
    found = outcomes(model, with_typos(sentences, random.Random(0)))
    typos = [(typed in known, kind, right) for _, typed, kind, right in found if kind]
    yield "Typos fixed", share(right for *_, right in typos)
    for name in KINDS:
        yield f"… {name}", share(right for _, kind, right in typos if kind == name)
    yield "… that make no known word", share(right for real, _, right in typos if not real)
    yield "… that make a known word", share(right for real, _, right in typos if real)
    started = time.perf_counter()
    clean = outcomes(model, ([(word, word, None) for word in words] for words in sentences))
    seconds = time.perf_counter() - started
    for name, words in [("beside typos", found), ("in clean text", clean)]:
        changed = (
            not right for w, _, kind, right in words if not kind and w.isalpha() and w != "N"
        )
        yield f"Correct words changed, {name}", share(changed)
    if model.vocabulary.tokenizer.kind != "char":
        yield from measure_unknown(model, sentences)
    for pair in [("their", "there"), ("a", "an")]:
        found = outcomes(model, with_swap(sentences, pair, random.Random(0)))
        yield f"{'/'.join(pair)} repaired", share(right for *_, kind, right in found if kind)
    yield "Words a second", f"{len(clean) / seconds:,.0f}"


def measure_unknown(model, sentences):
    """Real words that the model does not know, as they are and with a capital, as names have."""
    for name, write in [("Unknown words changed", str), ("… if capitalised", str.capitalize)]:
        marked = [
            [
                (write(w), write(w), "unknown")
                if w.isalpha() and w not in model.vocabulary
                else (w, w, None)
                for w in words
            ]
            for words in sentences
        ]
        found = outcomes(model, (words for words in marked if any(kind for *_, kind in words)))
        yield name, share(not right for *_, kind, right in found if kind)


def measure_complete(model, sentences, known):
    """200 sentences, each cut at a random word: before it, or halfway through it."""
    rng = random.Random(0)
    cuts = [(words, rng.randrange(len(words))) for words in rng.sample(sentences, 200)]
    before = ["".join(word + " " for word in words[:i]) for words, i in cuts]
    halves = [words[i][: (len(words[i]) + 1) // 2] for words, i in cuts]
    halfway = [prefix + half for prefix, half in zip(before, halves, strict=True)]
    complete(model, "the stock mar")  # Compiles kernels, and sorts the vocabulary.
    for name, prefixes, words in [
        ("Next word", before, 1),
        ("Half-typed word", halfway, 1),
        ("Three-word phrase", before, 3),
    ]:
        times = []
        for prefix in prefixes:
            started = time.perf_counter()
            complete(model, prefix, words=words)
            times.append(1000 * (time.perf_counter() - started))
        median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        yield name, f"{median:.1f} ms (95% under {slow:.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["correct", "complete"])
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--split", default="test", choices=["valid", "test"])
    parser.add_argument("--lines", type=int, help="use only the first so many")
    args = parser.parse_args()
    folder = data_folder() / "ptb"
    train = scratchlm.Corpus.from_files(folder / "train.txt", scratchlm.Tokenizer("whitespace"))
    models = {path.stem: scratchlm.load(path) for path in args.models}
    if not models:
        models["5-gram"] = scratchlm.train_ngram(train, 5)
        if args.what == "correct":
            models["5-gram of 5,000 words"] = scratchlm.train_ngram(
                train.limited(vocab_size=5000), 5
            )
    lines = (folder / f"{args.split}.txt").read_text("utf-8").splitlines()
    sentences = [line.split() for line in lines[: args.lines]]
    measure = measure_correct if args.what == "correct" else measure_complete
    columns = [dict(measure(model, sentences, train.vocabulary)) for model in models.values()]
    print_row("", *models)
    print_row(*["---"] * (len(models) + 1))
    for name in max(columns, key=len):
        print_row(name, *(column.get(name, "-") for column in columns))


if __name__ == "__main__":
    main()
