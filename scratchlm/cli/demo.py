"""`demo` and `sample`: a first look that needs no files."""

import textwrap
from argparse import Namespace
from typing import Any

import numpy as np

import scratchlm
from scratchlm.cli.options import add_json, print_json, table
from scratchlm.cli.parser import OutputFolder, Parser
from scratchlm.course.chapters import notebooks
from scratchlm.text.sample import sample_text, write_sample

_PROMPT = "The value of"


def add_demo(parser: Parser) -> None:
    parser.add_argument("--max-steps", type=int, metavar="N", help="cut the LSTM's training short")
    add_json(parser)
    parser.set_defaults(run=_demo)


def _demo(args: Namespace) -> int:
    def say(text: object) -> None:
        if not args.json:
            print(text, flush=True)

    say("1. The LSTM's hand-written backward pass, against finite differences:\n")
    layer, rng = scratchlm.nn.Recurrent(scratchlm.nn.LSTMCell(3, 4)), np.random.default_rng(0)
    report = scratchlm.nn.check_gradients(layer, rng.normal(size=(5, 2, 3)), layer.initial_state(2))
    say(report)

    say("\n2. Training on the language reference that ships with Python:\n")
    text = sample_text()
    corpus = scratchlm.Corpus.from_text(text["train"], min_count=2)
    ngram = scratchlm.train_ngram(corpus, order=3)
    lstm = scratchlm.LSTMModel(corpus.vocabulary, hidden=128)
    scratchlm.train(
        lstm, corpus, text["valid"], batch_size=12, lr=0.01, epochs=10, max_steps=args.max_steps
    )
    models: dict[str, Any] = {"Kneser-Ney trigram": ngram, "LSTM": lstm}
    models["their mix"] = scratchlm.mix([ngram, lstm], text["valid"])

    say("\n3. Perplexity on held-out text (lower is better):\n")
    rows = [
        {"model": name, "perplexity": round(scratchlm.evaluate(model, text["test"]).perplexity, 1)}
        for name, model in models.items()
    ]
    say("\n".join(table(rows)))

    say(f'\n4. Samples that go on from "{_PROMPT}":')
    for row, model in zip(rows, models.values(), strict=True):
        row["sample"] = sample = scratchlm.generate(
            model, _PROMPT, max_tokens=40, temperature=0.7, unk=False, seed=0
        )
        say(f"\n{row['model']}:\n{textwrap.indent(textwrap.fill(sample, 88), '  ')}")
    say("\nNext: scratchlm train lstm YOUR_TEXT.txt -o model.npz")
    if args.json:
        print_json({"gradients_passed": report.passed, "models": rows})
    return 0 if report else 1


def add_sample(parser: Parser) -> None:
    parser.add_argument(
        "folder", type=OutputFolder, metavar="DIR", help="gets train.txt, valid.txt and test.txt"
    )
    parser.add_argument(
        "--notebooks", action="store_true", help="also write the learning path as Jupyter notebooks"
    )
    add_json(parser)
    parser.set_defaults(run=_sample)


def _sample(args: Namespace) -> None:
    paths = list(map(str, write_sample(args.folder, notebooks() if args.notebooks else None)))
    if args.json:
        print_json({"files": paths})
    else:
        print(*paths, sep="\n")
