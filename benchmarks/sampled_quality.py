"""The sampled softmax beside an adaptive one, in equal time: python benchmarks/sampled_quality.py

Each trains the default `lstm` on the Wikipedia text with 70,000 words, and is then scored exactly
on the text's end, which is held out. The adaptive softmax cannot be tied to the embeddings.
Last, the sampled softmax trains for a fixed number of steps, with and without the jump penalty.
"""

from functools import partial

import numpy as np
from adaptive_softmax import AdaptiveSoftmax
from harness import data_folder, print_row

import scratchlm

MINUTES, STEPS, WORDS, CUTS = 0.75, 3_000, 70_000, [2_000, 10_000]


class AdaptiveModel(scratchlm.LSTMModel):
    can_sample = True  # It ignores the candidates, but gets the same lazy Adam.

    def __init__(self, vocabulary):
        super().__init__(vocabulary)
        cuts = [*CUTS, len(vocabulary)]
        self.output = AdaptiveSoftmax(self.settings.hidden, cuts, np.random.default_rng(0))

    def prepare(self, data):
        self.output.start_as_unigram(data.counts())


RUNS = {
    "sampled": scratchlm.LSTMModel,
    "sampled, --no-tied": partial(scratchlm.LSTMModel, tied=False),
    "adaptive": AdaptiveModel,
}

corpus = scratchlm.Corpus.from_files(data_folder() / "large/enwiki15m.txt.xz", vocab_size=WORDS)
text, valid = corpus.split(0.003)
for name, make in RUNS.items():
    model, steps = make(corpus.vocabulary), []
    scratchlm.train(model, text, valid, max_minutes=MINUTES, callback=steps.append)
    rate = sum(step.tokens for step in steps) / steps[-1].seconds
    print_row(name, f"{rate:,.0f} tokens/s", f"{model.history[-1]['valid_perplexity']:.1f}")
for penalty in (0, 1.75):
    model = scratchlm.LSTMModel(corpus.vocabulary)
    scratchlm.train(model, text, valid, max_steps=STEPS, jump_penalty=penalty)
    print_row(f"--jump-penalty {penalty}", f"{model.history[-1]['valid_perplexity']:.1f}")
