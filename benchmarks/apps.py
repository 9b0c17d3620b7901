"""How well `correct` and `rescore` choose, and how fast `complete` answers.

    python benchmarks/apps.py correct|complete|sample [MODEL...] [--split valid] [--lines N]
    python benchmarks/apps.py domain|lone|rescore [MODEL...] [--lines N]

The first three read the Penn Treebank, with a Kneser-Ney 5-gram of its training split. `correct`
also gets one that knows only the commonest 5,000 words, to show what happens to real words that a
model lacks. `complete` also gets an LSTM.

The others use a trigram of Wikipedia. `domain` corrects a text of another kind than the model's:
LAMBADA's passages from novels. `lone` corrects the misspellings in codespell's dictionary one at a
time, beside a corrector that takes the commonest nearest word. `rescore` hides each of Multi30k's
test captions among four copies of it that have a wrong word.

Each MODEL adds a column, and --text names another text.

Typos: each word of two or more letters has a 5% chance of one edit. Its kind (drop, add, replace,
swap), its place and its letter are uniform. A typo that makes another known word is kept.
For their/there and a/an, one such word is swapped in each sentence that has any. The channel's
constants were chosen on the validation split, and those for another domain on *Persuasion*.
"""

import argparse
import importlib.resources
import json
import random
import statistics
import string
import time
from pathlib import Path

from harness import data_folder, print_row
from texts import wikipedia

import scratchlm
from scratchlm.apps import complete, correct, rescore
from scratchlm.apps.channel import slip_probability

KINDS = ("drop", "add", "replace", "swap")
WIKIPEDIA_LINES = 80_000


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


def with_typos(sentences, rng, rate=0.05):
    """Each sentence as a list of (meant, typed, the kind of typo or None)."""
    for words in sentences:
        marked = []
        for word in words:
            typed, kind = word, None
            if word.isalpha() and len(word) > 1 and rng.random() < rate:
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
    started = time.process_time()
    clean = outcomes(model, ([(word, word, None) for word in words] for words in sentences))
    seconds = time.process_time() - started
    for name, words in [("beside typos", found), ("in clean text", clean)]:
        changed = (
            not right for w, _, kind, right in words if not kind and w.isalpha() and w != "N"
        )
        yield f"Correct words changed, {name}", share(changed)
    if model.vocabulary.tokenizer.tokens_are_words:
        yield from measure_unknown(model, sentences)
    for pair in [("their", "there"), ("a", "an")]:
        found = outcomes(model, with_swap(sentences, pair, random.Random(0)))
        yield f"{'/'.join(pair)} repaired", share(right for *_, kind, right in found if kind)
    yield "Words a CPU second", f"{len(clean) / seconds:,.0f}"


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


def measure_domain(model, sentences, known):
    """The text as it is, and then its first third with typos at two rates."""
    clean = outcomes(model, ([(word, word, None) for word in words] for words in sentences))
    yield "Words changed in clean text", share(not right for *_, right in clean)
    for rate in (0.05, 0.005):
        part = sentences[: len(sentences) // 3] if rate > 0.01 else sentences
        found = outcomes(model, with_typos(part, random.Random(0), rate))
        yield f"Typos fixed, at {rate:.1%}", share(right for *_, kind, right in found if kind)
        changed = (not right for *_, kind, right in found if not kind)
        yield f"Other words changed, at {rate:.1%}", share(changed)


def measure_sample(model, sentences, known):
    """One pass with many typos, for a model that is too slow for the others."""
    started = time.process_time()
    found = outcomes(model, with_typos(sentences, random.Random(0), 0.15))
    yield "Words a CPU second", f"{len(found) / (time.process_time() - started):,.0f}"
    yield "Typos fixed", share(right for *_, kind, right in found if kind)
    yield "Other words changed", share(not right for *_, kind, right in found if not kind)


def commonest_nearest(typed, words):
    """Norvig's corrector: a known word stays; any other becomes the commonest of the nearest."""
    for slips in (0, 1, 2):
        for word in words:
            near = abs(len(word) - len(typed)) <= slips and len(set(word) ^ set(typed)) <= 2 * slips
            if near and (word == typed or slip_probability(word, typed, slips)):
                return word
    return typed


def measure_lone(model, sentences, known):
    """Only misspellings of one known word count."""
    pairs = [words[0].split("->") for words in sentences if len(words) == 1]
    pairs = [
        (a, b) for a, b in pairs if (a + b).isalpha() and a.islower() and b in model.vocabulary
    ]
    yield "correct", share(correct(model, typed) == meant for typed, meant in pairs)
    words = model.vocabulary.words
    yield "Commonest nearest word", share(commonest_nearest(a, words) == b for a, b in pairs)


def measure_rescore(model, sentences, known):
    """Each wrong copy has one word replaced by another word of the text. All scores are 0."""
    rng, nbest, references = random.Random(0), [], {}
    everything = [word for words in sentences for word in words if word.isalpha()]
    for key, words in enumerate(words for words in sentences if len(words) > 4):
        references[key] = " ".join(words)
        for i in (rng.randrange(len(words)) for _ in range(4)):
            nbest.append((key, 0, " ".join([*words[:i], rng.choice(everything), *words[i + 1 :]])))
        nbest.append((key, 0, references[key]))
    best = rescore(model, nbest).best
    yield "Right line chosen", share(best[key] == text for key, text in references.items())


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


MEASURES = {
    "correct": measure_correct,
    "complete": measure_complete,
    "domain": measure_domain,
    "sample": measure_sample,
    "lone": measure_lone,
    "rescore": measure_rescore,
}


def our_models(what, treebank):
    if what in ("domain", "lone", "rescore"):
        text = b"\n".join(wikipedia()[:WIKIPEDIA_LINES]).decode()
        corpus = scratchlm.Corpus.from_text(text)
        return {"Trigram": scratchlm.train_ngram(corpus, 3)}
    models = {"5-gram": scratchlm.train_ngram(treebank, 5)}
    if what == "correct":
        fewer_words = treebank.limited(vocab_size=5000)
        models["5-gram of 5,000 words"] = scratchlm.train_ngram(fewer_words, 5)
    if what == "complete":
        models["LSTM"] = scratchlm.LSTMModel(treebank.vocabulary, hidden=200, layers=2)
        scratchlm.train(models["LSTM"], treebank, max_steps=200, valid_fraction=0, progress=False)
    return models


def usual_lines(what, split):
    if what == "domain":
        passages = map(json.loads, lines_of(data_folder() / "tasks/lambada.jsonl"))
        return [f"{passage['context']} {passage['continuation']}" for passage in passages]
    if what == "lone":
        return lines_of(importlib.resources.files("codespell_lib") / "data/dictionary.txt")
    name = "multi30k/test2016.en" if what == "rescore" else f"ptb/{split}.txt"
    return lines_of(data_folder() / name)


def lines_of(path):
    return path.read_text("utf-8-sig").splitlines()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=MEASURES)
    parser.add_argument("--text", type=Path)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--split", default="test", choices=["valid", "test"])
    parser.add_argument("--lines", type=int, help="use only the first so many")
    args = parser.parse_args()
    tokenizer = scratchlm.Tokenizer("whitespace")
    train = scratchlm.Corpus.from_files(data_folder() / "ptb/train.txt", tokenizer)
    models = our_models(args.what, train)
    models |= {Path(path).stem: scratchlm.load(path) for path in args.models}
    lines = lines_of(args.text) if args.text else usual_lines(args.what, args.split)
    if args.what == "lone":  # Such a list is in alphabetical order.
        random.Random(0).shuffle(lines)
    sentences = [line.split() for line in lines[: args.lines]]
    measure = MEASURES[args.what]
    columns = [dict(measure(model, sentences, train.vocabulary)) for model in models.values()]
    print_row("", *models)
    print_row(*["---"] * (len(models) + 1))
    for name in max(columns, key=len):
        print_row(name, *(column.get(name, "-") for column in columns))


if __name__ == "__main__":
    main()
