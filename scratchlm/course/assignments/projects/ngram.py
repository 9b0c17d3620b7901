"""Character n-gram models: compare the smoothing methods, and then write with a 5-gram."""

from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import numpy as np

from .common import Results, draw


def main(yours: SimpleNamespace, text: str, steps: int, rng: np.random.Generator) -> Results:
    """Counting needs no steps."""
    sentences = [[*line] for line in text.lower().splitlines()]
    common = {c for c, _ in Counter(text.lower().replace("\n", "")).most_common(32)}
    sentences = [[c for c in sentence if c in common] for sentence in sentences]
    held_out, sentences = sentences[::10], [s for i, s in enumerate(sentences) if i % 10]
    vocabulary = [*sorted(common), "</s>", "<unk>"]

    bigrams = Counter(yours.count_ngrams(sentences, 2))
    pairs = {pair for sentence in held_out for pair in pairwise(["<s>", *sentence, "</s>"])}
    for name, prob, number in (
        ("add-k", yours.add_k_prob, 1.0),
        ("interpolation", yours.interpolated_prob, 0.9),
        ("back-off", yours.backoff_prob, 0.75),
        ("Kneser-Ney", yours.kneser_ney_prob, 0.75),
    ):
        probs = {(h, w): prob(w, (h,), bigrams, vocabulary, number) for h, w in pairs}
        yield {"bigram": name, "perplexity": round(float(yours.perplexity(held_out, probs)), 3)}

    counts = Counter(yours.count_ngrams(sentences, 5))
    for is_greedy in (True, False, False, False):
        written = ["<s>"]
        while written[-1] != "</s>" and len(written) < 90:
            context, choices = tuple(written[-4:]), vocabulary[:-1]
            if is_greedy:
                scores = [
                    yours.stupid_backoff_score(w, context, counts, vocabulary) for w in choices
                ]
            else:
                scores = [
                    yours.interpolated_prob(w, context, counts, vocabulary, 0.97) for w in choices
                ]
            written.append(choices[int(np.argmax(scores)) if is_greedy else draw(scores, rng)])
        yield {"likeliest" if is_greedy else "sample": "".join(written[1:]).removesuffix("</s>")}
