"""PTB test perplexity for each smoothing method, and what pruning costs.

python benchmarks/ngram_smoothing.py
"""

import warnings

from harness import data_folder, print_row

from scratchlm import Corpus, Tokenizer, evaluate
from scratchlm.errors import ScratchlmWarning
from scratchlm.ngram import NgramCounts, train_ngram

METHODS = ["kneser-ney", "absolute", "katz", "jelinek-mercer", "witten-bell", "add-k"]
SMALLER = [{}, {"cutoffs": [0, 0, 1]}, {"prune": 1e-7}, {"prune": 1e-6}, {"prune": 1e-5}]


def main():
    warnings.simplefilter("ignore", ScratchlmWarning)
    ptb = data_folder() / "ptb"
    train = Corpus.from_files(ptb / "train.txt", Tokenizer("whitespace"))
    valid = Corpus.from_files(ptb / "valid.txt", vocabulary=train.vocabulary)
    test = Corpus.from_files(ptb / "test.txt", vocabulary=train.vocabulary)
    counts = {order: NgramCounts(train, order) for order in (2, 3, 5)}

    print_row("Smoothing", *(f"Order {order}" for order in counts))
    print_row(*["---"] * 4)
    for smoothing in METHODS:
        models = (train_ngram(each, smoothing=smoothing, valid=valid) for each in counts.values())
        print_row(smoothing, *(f"{evaluate(model, test).perplexity:.2f}" for model in models))

    print()
    print_row("Order 5 with", "kneser-ney", "katz")
    print_row(*["---"] * 3)
    for settings in SMALLER:
        cells = []
        for smoothing in ("kneser-ney", "katz"):
            model = train_ngram(counts[5], smoothing=smoothing, **settings)
            size = sum(row["count"] for row in model.describe()["ngrams"])
            cells.append(f"{evaluate(model, test).perplexity:.1f} from {size:,} n-grams")
        print_row(settings or "everything", *cells)


if __name__ == "__main__":
    main()
