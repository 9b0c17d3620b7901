"""The manual's worked examples that need a corpus: python benchmarks/examples.py [NAME...]

small_text   docs/transformer.md: the default transformer and a trigram, on tiny Shakespeare
fine_tuning  docs/pretrained.md: distilgpt2 with LoRA
sentiment    docs/extending.md: that page's own script, on SST-2
whole_tasks  docs/measuring.md: Pythia-70M on all of ARC-Easy and LAMBADA
"""

import argparse
import re
import tempfile
from pathlib import Path

from harness import data_folder, print_row, python, scratchlm
from texts import shakespeare

DISTILGPT2, TASKS = "hf:distilbert/distilgpt2", data_folder() / "tasks"


def small_text(folder):
    (plays, tenth), model, trigram = shakespeare(folder), folder / "a.npz", folder / "b.npz"
    command = "train", "transformer", plays, "--tokenizer", "bpe", "-o", model
    scratchlm(*command, "--max-steps", 1)  # This compiles the kernels.
    print_row("Training", f"{scratchlm(*command).seconds / 60:.1f} min")
    scratchlm("train", "ngram", plays, "--order", 3, "--vocab-from", model, "-o", trigram)
    for name, path in ("Transformer", model), ("Trigram", trigram):
        loss = scratchlm("eval", path, tenth).result["bits_per_byte"]
        print_row(name, f"{loss:.2f} bits per byte")


def fine_tuning(folder):
    (plays, tenth), unseen, bard = shakespeare(folder), folder / "unseen.txt", folder / "bard.npz"
    unseen.write_bytes(tenth.read_bytes()[-12_000:])
    flags = "--init", DISTILGPT2, "--lora", 8, "--max-steps", 50, "-o", bard
    print_row("Training", f"{scratchlm('train', 'transformer', plays, *flags).seconds:.0f} s")
    print(python("-m", "scratchlm", "compare", DISTILGPT2, bard, "--text", unseen).output)


def sentiment(folder):
    page = (Path(__file__).parents[1] / "docs/extending.md").read_text("utf-8")
    script = folder / "sentiment.py"
    script.write_text(re.search(r"sentiment.py <<'END'\n(.*?)\nEND", page, re.S)[1], "utf-8")
    print(python(script, DISTILGPT2, TASKS / "sst2_train.tsv", TASKS / "sst2_dev.tsv").output)


def whole_tasks(_):
    for task in ("arc_easy", "lambada"):
        found = scratchlm("accuracy", "hf:EleutherAI/pythia-70m", TASKS / f"{task}.jsonl").result
        print_row(task, f"{found['accuracy']:.1%}", "{:.1%} to {:.1%}".format(*found["interval"]))


EXAMPLES = {job.__name__: job for job in (small_text, fine_tuning, sentiment, whole_tasks)}
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("names", nargs="*", default=list(EXAMPLES), metavar="NAME")
for name in parser.parse_args().names:
    print(f"{name}:", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        EXAMPLES[name](Path(folder))
