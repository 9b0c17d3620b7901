"""The key to `ngram`. Its docstrings are the handout, and tests hold it to the library."""

import math
from collections import Counter

Ngram = tuple[str, ...]
Counts = Counter[Ngram]


def count_ngrams(sentences: list[list[str]], n: int) -> Counts:
    """Count the n-grams of every length from 1 to n.

    Put one "<s>" before each sentence and one "</s>" after it. No n-gram spans two sentences.
    "<s>" is only ever context, so do not count the unigram ("<s>",).

    sentences is a list of lists of words. counts maps tuples of words to integers:
    [["hi"]] with n = 2 gives {("hi",): 1, ("</s>",): 1, ("<s>", "hi"): 1, ("hi", "</s>"): 1}.
    """
    counts: Counts = Counter()
    for sentence in sentences:
        padded = ["<s>", *sentence, "</s>"]
        for length in range(1, n + 1):
            for start in range(len(padded) - length + 1):
                counts[tuple(padded[start : start + length])] += 1
    del counts[("<s>",)]
    return counts


def add_k_prob(word: str, context: Ngram, counts: Counts, vocabulary: list[str], k: float) -> float:
    """p(w | h) = (c(h w) + k) / (c(h) + k V),   where c(h) = Σ_w c(h w)

    Here and below: w is the word, and h is the context. That is a tuple, which may be empty, unseen
    or ("</s>",). counts is a Counter as count_ngrams gives, with n = len(h) + 1. The vocabulary
    lists the V words that can be predicted: "</s>" and "<unk>" are among them, and "<s>" is not.
    """
    total = sum(counts[(*context, w)] for w in vocabulary)
    return (counts[(*context, word)] + k) / (total + k * len(vocabulary))


def interpolated_prob(
    word: str, context: Ngram, counts: Counts, vocabulary: list[str], weight: float
) -> float:
    """Jelinek-Mercer interpolation, with the same weight λ at every order:

        p(w | h) = λ c(h w) / c(h) + (1 − λ) p(w | h′)

    h′ is h without its first word. For the empty h, p(w | h′) is 1 / V.
    If c(h) = 0, then p(w | h) = p(w | h′).
    """
    lower = 1 / len(vocabulary)
    if context:
        lower = interpolated_prob(word, context[1:], counts, vocabulary, weight)
    total = sum(counts[(*context, w)] for w in vocabulary)
    if total == 0:
        return lower
    return weight * counts[(*context, word)] / total + (1 - weight) * lower


def stupid_backoff_score(word: str, context: Ngram, counts: Counts, vocabulary: list[str]) -> float:
    """Stupid back-off, whose scores do not sum to 1:

        S(w | h) = c(h w) / c(h)     if c(h w) > 0
                 = 0.4 S(w | h′)     otherwise

    For the empty h, S(w | h′) is 1 / V.
    """
    if counts[(*context, word)] > 0:
        return counts[(*context, word)] / sum(counts[(*context, w)] for w in vocabulary)
    if not context:
        return 0.4 / len(vocabulary)
    return 0.4 * stupid_backoff_score(word, context[1:], counts, vocabulary)


def backoff_prob(
    word: str, context: Ngram, counts: Counts, vocabulary: list[str], discount: float
) -> float:
    """Katz's back-off, with a fixed discount D:

        p(w | h) = (c(h w) − D) / c(h)     if c(h w) > 0
                 = α(h) p(w | h′)          otherwise

        α(h) = (1 − Σₛ p(s | h)) / (1 − Σₛ p(s | h′)),   over the words s with c(h s) > 0

    For the empty h, p(w | h′) is 1 / V. "<unk>" is never seen, so no denominator is 0.
    """

    def lower(w: str) -> float:
        if not context:
            return 1 / len(vocabulary)
        return backoff_prob(w, context[1:], counts, vocabulary, discount)

    seen = {w: counts[(*context, w)] for w in vocabulary if counts[(*context, w)] > 0}
    own = {w: (count - discount) / sum(seen.values()) for w, count in seen.items()}
    if word in own:
        return own[word]
    alpha = (1 - sum(own.values())) / (1 - sum(map(lower, seen)))
    return alpha * lower(word)


def kneser_ney_prob(
    word: str, context: Ngram, counts: Counts, vocabulary: list[str], discount: float
) -> float:
    """Interpolated Kneser-Ney, with a fixed discount D:

        p(w | h) = max(a(h w) − D, 0) / a(h) + γ(h) p(w | h′)
        a(h) = Σ_w a(h w)        γ(h) = D |{w : a(h w) > 0}| / a(h)

    For the whole context that you are given, a(h w) is the count c(h w). For each shorter one it
    is the continuation count |{v : c(v h w) > 0}|, where v is any word or "<s>".
    For the empty h, p(w | h′) is 1 / V. If a(h) = 0, then p(w | h) = p(w | h′).
    """
    continuations = Counter(ngram[1:] for ngram, count in counts.items() if count > 0)
    p = 1 / len(vocabulary)
    for start in reversed(range(len(context) + 1)):
        h, a = context[start:], counts if start == 0 else continuations
        total = sum(a[(*h, w)] for w in vocabulary)
        if total > 0:
            gamma = discount * sum(a[(*h, w)] > 0 for w in vocabulary) / total
            p = max(a[(*h, word)] - discount, 0) / total + gamma * p
    return p


def perplexity(sentences: list[list[str]], probs: dict[tuple[str, str], float]) -> float:
    """perplexity = exp(−(1 / N) Σₙ log p(wₙ | previous word)), over the text's N predictions.

    probs[previous, w] is a bigram model's p(w | previous). Each sentence starts from "<s>", and
    predicts each of its words and then "</s>". A sentence may be hundreds of words long.
    """
    pairs = [
        pair
        for sentence in sentences
        for pair in zip(["<s>", *sentence], [*sentence, "</s>"], strict=False)
    ]
    return math.exp(-sum(math.log(probs[pair]) for pair in pairs) / len(pairs))
