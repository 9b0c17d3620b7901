"""A bigram model given as a table: the least that the protocol asks for."""

import numpy as np

from scratchlm import LanguageModel, Vocabulary


class Table(LanguageModel):
    def __init__(self, rows, tokenizer=None):
        self.vocabulary = Vocabulary([w for row in rows.values() for w in row], tokenizer)
        self.table = np.full((len(self.vocabulary),) * 2, -np.inf)
        for before, row in rows.items():
            for word, p in row.items():
                self.table[self.vocabulary.id(before), self.vocabulary.id(word)] = np.log(p)

    def start(self, batch=1):
        return (np.full(batch, self.vocabulary.id("</s>")),)

    def log_probs(self, state):
        return self.table[state[0]]

    def advance(self, state, ids):
        return (np.asarray(ids),)


GARDEN_PATH = {
    "</s>": {"a": 0.5, "b": 0.4, "<unk>": 0.1},
    "a": {"a": 0.3, "b": 0.3, "</s>": 0.4},
    "b": {"</s>": 0.9, "a": 0.1},
    "<unk>": {"</s>": 1.0},
}
"""The likeliest first word, a, does not start the likeliest sentence, b."""
