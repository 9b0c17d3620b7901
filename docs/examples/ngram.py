"""A whole n-gram language model in one file: count, smooth, check, evaluate and sample.

    python docs/examples/ngram.py [TEXT_FILE]

A language model gives the probability of each word w after a history h. An n-gram model keeps
only the last n − 1 words of the history, and estimates p(w | h) from counts. Most n-grams of a new
text were never counted, so the real work is smoothing: leaving some probability for them.

This is interpolated modified Kneser-Ney smoothing (Chen and Goodman, 1998). It gives the same
probabilities as `scratchlm train ngram --tokenizer whitespace`, and needs only Python itself.
"""

import math
import random
import sys
from collections import Counter, defaultdict
from pathlib import Path

START, END, UNKNOWN = "<s>", "</s>", "<unk>"


# 1. Text. Each line is a sentence, and white space separates its words.


def read_sentences(text):
    return [line.split() for line in text.splitlines() if line.strip()]


# 2. Counting. `counts[n][h][w]` is the count of the n-gram hw, where h is a tuple of n − 1 words.


def count_ngrams(sentences, order):
    """Count the n-grams of every length up to `order`.

    START lets the model learn how sentences begin. END is predicted like any other word, so that
    the model also learns when to stop.
    """
    counts = {n: defaultdict(Counter) for n in range(1, order + 1)}
    for sentence in sentences:
        words = (START, *sentence, END)
        for t in range(1, len(words)):
            for n in range(1, min(order, t + 1) + 1):
                counts[n][words[t - n + 1 : t]][words[t]] += 1
    return counts


def adjust_counts(counts):
    """Kneser and Ney's idea: below the top order, count an n-gram's distinct preceding words.

    "Francisco" is frequent, but it follows only "San". A lower order is asked only about histories
    that the higher one knows badly, and after such a history "Francisco" is a poor guess.
    """
    order = max(counts)
    adjusted = {n: defaultdict(Counter) for n in range(1, order)}
    for n in range(1, order):
        for history, followers in counts[n + 1].items():
            for word in followers:
                adjusted[n][history[1:]][word] += 1
        for history, followers in counts[n].items():
            if history[:1] == (START,):  # Nothing precedes START, so these keep their counts.
                adjusted[n][history] = followers
    return {**adjusted, order: counts[order]}


# 3. Smoothing. Take a discount from every count, and share it out by the next lower order.


def estimate_discounts(table):
    """What to take from a count of 0, 1, 2, and 3 or more. tₖ n-grams have the count k.

    Y = t₁ / (t₁ + 2 t₂)        Dₖ = k − (k + 1) Y tₖ₊₁ / tₖ
    """
    t = Counter(count for followers in table.values() for count in followers.values())
    if t[1] and t[2] and t[3]:
        y = t[1] / (t[1] + 2 * t[2])
        discounts = [k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3)]
        if min(discounts) > 0:
            return [0, *discounts]
    return [0, 0.5, 1, 1.5]  # The text is too small to estimate them.


class KneserNey:
    """With a(hw) for an adjusted count, and h′ for the history h without its first word:

        p(w | h) = (a(hw) − D(a(hw))) / Σᵥ a(hv) + γ(h) p(w | h′)
        γ(h)     = Σᵥ D(a(hv)) / Σᵥ a(hv)

    γ(h) is exactly the share that the discounts took, so the probabilities sum to 1.
    Below the unigrams, every word is equally likely.
    """

    def __init__(self, sentences, order=3):
        self.order = order
        self.vocabulary = {word for sentence in sentences for word in sentence} | {END, UNKNOWN}
        self.discounted = {}  # For each history, the first term of p(w | h) for each seen word.
        self.gamma = {}
        for table in adjust_counts(count_ngrams(sentences, order)).values():
            discounts = estimate_discounts(table)
            for history, followers in table.items():
                total = sum(followers.values())
                taken = {word: discounts[min(a, 3)] for word, a in followers.items()}
                self.discounted[history] = {w: (a - taken[w]) / total for w, a in followers.items()}
                self.gamma[history] = sum(taken.values()) / total

    def prob(self, word, history):
        """p(word | history). The history is a tuple of the sentence's words so far."""
        p = 1 / len(self.vocabulary)
        for length in range(min(len(history), self.order - 1) + 1):
            h = history[len(history) - length :]
            if h in self.gamma:  # A history that was never seen leaves p to the lower order.
                p = self.discounted[h].get(word, 0) + self.gamma[h] * p
        return p


# 4. Using the model.


def perplexity(model, sentences):
    """exp(−(1 / N) Σₜ log p(wₜ | history)), over N tokens.

    The model is as unsure as if it chose among this many equally likely words at each step.
    """
    log_probs = []
    for sentence in sentences:
        known = [word if word in model.vocabulary else UNKNOWN for word in sentence]
        words = (START, *known, END)
        log_probs += [math.log(model.prob(words[t], words[:t])) for t in range(1, len(words))]
    return math.exp(-sum(log_probs) / len(log_probs))


def sample(model, rng, max_words=30):
    """Write a sentence by drawing each word from p(· | the words so far)."""
    vocabulary, words = sorted(model.vocabulary), (START,)
    while words[-1] != END and len(words) <= max_words:
        probs = [model.prob(word, words) for word in vocabulary]
        words += tuple(rng.choices(vocabulary, probs))
    return " ".join(word for word in words if word not in (START, END))


def main(text):
    sentences = read_sentences(text)
    # Hold out every tenth sentence: a model must be judged on text that it has not seen.
    held_out = sentences[::10]
    training = [sentence for i, sentence in enumerate(sentences) if i % 10]

    for order in (1, 2, 3):
        model = KneserNey(training, order)
        # The test that finds most mistakes in smoothing: the probabilities must sum to 1.
        history = (START, *training[0][:2])
        assert math.isclose(sum(model.prob(word, history) for word in model.vocabulary), 1)
        print(f"order {order}: held-out perplexity {perplexity(model, held_out):.1f}")

    rng = random.Random(0)
    for _ in range(5):
        print(sample(model, rng))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        main(Path(sys.argv[1]).read_text(encoding="utf-8-sig"))
    else:  # Python's own manual is always at hand.
        from pydoc_data.topics import topics

        main("\n".join(topics.values()))
