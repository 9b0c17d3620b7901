"""Plot reading time against surprisal: python reading_times.py FOLDER MODEL...

FOLDER has all_stories.tok and processed_wordinfo.tsv, of the Natural Stories corpus.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import scratchlm


def read_table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def main(folder, *models):
    stories = defaultdict(list)  # An "item" is a story, and a "zone" is a word's place in it.
    for row in read_table(Path(folder, "all_stories.tok")):
        stories[row["item"]].append(row)
    texts = [" ".join(row["word"] for row in story) for story in stories.values()]
    timed = read_table(Path(folder, "processed_wordinfo.tsv"))
    times = np.array([float(row["meanItemRT"]) for row in timed])

    for name in models:
        scores, surprisal = scratchlm.score_words(scratchlm.load(name), texts), {}
        for story, words in zip(stories.values(), scores, strict=True):
            for row, word in zip(story, words, strict=True):
                surprisal[row["item"], row["zone"]] = word.surprisal_corrected
        bits = np.array([surprisal[row["item"], row["zone"]] for row in timed])
        tenths = np.array_split(bits.argsort(), 10)
        label = f"{Path(name).stem}, r = {np.corrcoef(bits, times)[0, 1]:.2f}"
        means = [(bits[some].mean(), times[some].mean()) for some in tenths]
        plt.plot(*zip(*means, strict=True), "o-", label=label)
    plt.xlabel("surprisal in bits, for each tenth of the words")
    plt.ylabel("mean reading time in ms")
    plt.legend()
    plt.savefig("reading-times.png", dpi=80)


if __name__ == "__main__":
    main(*sys.argv[1:])
