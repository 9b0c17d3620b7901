"""What each recipe reaches, and in how many minutes: python benchmarks/recipes.py [NAME...]

Each row runs the commands of docs/results.md, as whole processes. A run of one step comes first,
so that no time includes compiling. `mixing` and `gradients` use the models of other rows, and train
those that are not yet in --folder.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from harness import data_folder, print_row, scratchlm
from texts import shakespeare

from scratchlm import Example, load
from scratchlm.explain import explain
from scratchlm.training.recipes import RECIPES

PTB, MULTI30K = data_folder() / "ptb", data_folder() / "multi30k"


def train(recipe, model, *arguments):
    """Train, and return how long that took."""
    command = ["train", RECIPES[recipe].kind, *arguments, "--recipe", recipe]
    scratchlm(*command, "--max-steps", 1, "-o", model.with_name("one-step.npz"))
    return f"{scratchlm(*command, '-o', model).seconds / 60:.2f} min"


def perplexities(model, *flags, texts=("valid", "test")):
    results = [scratchlm("eval", model, PTB / f"{text}.txt", *flags).result for text in texts]
    return [f"{result['perplexity']:.1f}" for result in results]


def penn_treebank(recipe, folder):
    model = folder / f"{recipe}.npz"
    minutes = train(recipe, model, PTB / "train.txt", "--valid", PTB / "valid.txt")
    print_row(recipe, minutes, *perplexities(model))


def trained(recipe, folder):
    if not (model := folder / f"{recipe}.npz").exists():
        penn_treebank(recipe, folder)
    return model


def gradients(_, folder):
    """The figures of "An RNN beside an LSTM" in docs/explain.md."""
    text = (PTB / "test.txt").read_text("utf-8")
    for recipe in ("ptb-lstm", "ptb-rnn"):
        page = explain(load(trained(recipe, folder)), text, max_tokens=200)
        (decay,) = page["gradient"].decay.values()
        print_row(recipe, f"{decay[19]:.1%} of the gradient's norm after 20 steps")


def mixing(_, folder):
    long = trained("ptb-long", folder)
    kn, cached, mix = folder / "kn.npz", folder / "cached.npz", folder / "mix.npz"
    valid = "--valid", PTB / "valid.txt"
    scratchlm("train", "ngram", PTB / "train.txt", "--order", 5, "--vocab-from", long, "-o", kn)
    scratchlm("mix", long, kn, *valid, "-o", mix)
    print_row("The Kneser-Ney 5-gram", *perplexities(mix))
    scratchlm("cache", long, *valid, "--size", 2000, "-o", cached)
    print_row("A neural cache", *perplexities(cached))
    scratchlm("mix", cached, kn, *valid, "-o", mix)
    print_row("Both", *perplexities(mix))
    dynamic = "--dynamic", "--dynamic-rule", "rms", "--dynamic-lr", 0.0005
    print_row("Both, and dynamic evaluation", "", *perplexities(mix, *dynamic, texts=["test"]))


def characters(recipe, folder):
    (plays, tenth), model = shakespeare(folder), folder / f"{recipe}.npz"
    minutes = train(recipe, model, plays)
    loss = scratchlm("eval", model, tenth).result["nats_per_token"]
    cells = [f"{loss:.2f} nats a character"]
    if recipe == "shakespeare-nanogpt":
        cells.append(f"{in_separate_windows(load(model), tenth):.2f} in separate windows")
    print_row(recipe, minutes, *cells)


def in_separate_windows(model, path):
    """The loss as nanoGPT measures it: each window starts with no context."""
    ids, size = model.vocabulary.encode(path.read_text("utf-8")), model.settings.context
    windows = np.lib.stride_tricks.sliding_window_view(ids, size + 1)[::size]
    examples = [Example((row,), (np.ones(len(row), np.float32),)) for row in windows]
    total = sum(log_probs.sum() for log_probs, _ in model.scored(model.dataset(examples)))
    return -total / windows[:, 1:].size


def translation(name, folder):
    (recipe, *flags), model = name.split(), folder / "de-en.npz"
    texts = MULTI30K / "train.de", "--target", MULTI30K / "train.en"
    valid = "--valid", MULTI30K / "val.de", "--valid-target", MULTI30K / "val.en"
    minutes = train(recipe, model, *texts, *valid, *flags)
    test = MULTI30K / "test2016.de", "--target", MULTI30K / "test2016.en"
    print_row(name, minutes, f"BLEU {scratchlm('eval', model, *test).result['bleu']:.1f}")


ROWS = {
    **{name: penn_treebank for name in RECIPES if name.startswith("ptb")},
    "mixing": mixing,
    "gradients": gradients,
    **{name: characters for name in RECIPES if name.startswith("shakespeare")},
    **dict.fromkeys(["multi30k", "multi30k --no-attention", "multi30k-best"], translation),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", default=list(ROWS), metavar="NAME", help=", ".join(ROWS))
parser.add_argument("--folder", type=Path, help="keep the models here")
args = parser.parse_args()
with tempfile.TemporaryDirectory() as temporary:
    folder = args.folder or Path(temporary)
    folder.mkdir(parents=True, exist_ok=True)
    for name in args.names:
        ROWS[name](name, folder)
