"""Every method again, slowly and directly from its formula, on tuples and Counters."""

from collections import Counter
from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np
from hypothesis import strategies as st

sentences = st.lists(
    st.sampled_from(["a", "a", "b", "b", "c", "d", "<unk>"]), min_size=1, max_size=7
)
corpora = st.lists(sentences, min_size=1, max_size=25)
orders = st.integers(1, 4)


def count(corpus, order):
    padded = [("<s>", *sentence, "</s>") for sentence in corpus]
    return Counter(
        s[i : i + n] for s in padded for n in range(1, order + 1) for i in range(len(s) - n + 1)
    )


def all_contexts(model):
    """Every context that the model can be in, seen or not."""
    words = [word for word in model.vocabulary if word not in ("<s>", "</s>")]
    opening = [("<s>", *rest) for n in range(model.order - 1) for rest in product(words, repeat=n)]
    return opening + list(product(words, repeat=model.order - 1))


def distributions(model, contexts, words=None):
    """p of each word after each context, through the kernel."""
    encode = model.vocabulary.encode
    state = np.concatenate([model.read(encode(context))[0] for context in contexts])
    return np.exp(model.log_probs((state,)).astype(float))[:, encode(words or model.vocabulary)]


def zipf_text(sentences, seed=0, words=300):
    """Enough text, with enough structure, for discounts to be estimated."""
    rng = np.random.default_rng(seed)
    lines = []
    for length in rng.integers(1, 12, sentences):
        ids = rng.zipf(1.4, length) % words
        ids[1:] = np.where(rng.random(length - 1) < 0.3, (ids[:-1] + 1) % words, ids[1:])
        lines.append([f"w{i}" for i in ids])
    return lines


class Reference:
    def __init__(self, corpus, order, smoothing, k=1, discount=None, lambdas=None):
        self.order, self.k, self.discount, self.lambdas = order, k, discount, lambdas
        self.c = count(corpus, order)
        del self.c["<s>",]
        self.words = sorted({w for sentence in corpus for w in sentence} | {"</s>", "<unk>"})
        self.method = getattr(self, smoothing.replace("-", "_"))
        for name in ("p", "total", "t", "adjusted", "alpha"):
            setattr(self, name, cache(getattr(self, name)))

    def p(self, w, h):
        if self.total(h) or self.method in (self.add_k, self.stupid_backoff):
            return self.method(w, h)
        return self.lower(w, h)

    def lower(self, w, h):
        return self.p(w, h[1:]) if h else 1 / len(self.words)

    def total(self, h):
        return sum(self.c[(*h, w)] for w in self.words)

    def seen(self, h):
        return [w for w in self.words if self.c[(*h, w)]]

    def t(self, n, value):
        return Counter(value(ngram) for ngram in self.c if len(ngram) == n)

    def raw(self, ngram):
        return self.c[ngram]

    def adjusted(self, ngram):
        if len(ngram) == self.order or ngram[0] == "<s>":
            return self.c[ngram]
        return sum(self.c[(v, *ngram)] > 0 for v in ["<s>", *self.words])

    def mle(self, w, h):
        return self.c[(*h, w)] / self.total(h)

    def add_k(self, w, h):
        return (self.c[(*h, w)] + self.k) / (self.total(h) + self.k * len(self.words))

    def stupid_backoff(self, w, h):
        return self.mle(w, h) if self.c[(*h, w)] else 0.4 * self.lower(w, h)

    def jelinek_mercer(self, w, h):
        weight = self.lambdas[len(h)]
        return weight * self.mle(w, h) + (1 - weight) * self.lower(w, h)

    def witten_bell(self, w, h):
        weight = self.total(h) / (self.total(h) + len(self.seen(h)))
        return weight * self.mle(w, h) + (1 - weight) * self.lower(w, h)

    def absolute(self, w, h):
        t = self.t(len(h) + 1, self.raw)
        d = self.discount or (t[1] / (t[1] + 2 * t[2]) if t[1] and t[2] else 0.5)
        kept = max(self.c[(*h, w)] - d, 0)
        return (kept + d * len(self.seen(h)) * self.lower(w, h)) / self.total(h)

    def kneser_ney(self, w, h):
        t = self.t(len(h) + 1, self.adjusted)
        d = [0, 0.5, 1, 1.5]
        if self.discount:
            d[1:] = [self.discount] * 3
        elif t[1] and t[2] and t[3]:
            y = Fraction(t[1], t[1] + 2 * t[2])
            estimated = [k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3)]
            if all(0 < value <= k for k, value in enumerate(estimated, 1)):
                d[1:] = map(float, estimated)
        a = {v: self.adjusted((*h, v)) for v in self.seen(h)}
        taken = sum(d[min(value, 3)] for value in a.values())
        own = a.get(w, 0)
        return (own - d[min(own, 3)] + taken * self.lower(w, h)) / sum(a.values())

    def good_turing(self, r, n):
        t = self.t(n, self.raw)
        if r > 5:
            return r
        if 6 * t[6] < t[1]:
            mu = Fraction(6 * t[6], t[1])
            starred = (Fraction((r + 1) * t[r + 1], t[r]) - r * mu) / (1 - mu)
            if 0 < starred < r:
                return float(starred)
        return r - 0.5

    def alpha(self, h):
        left = 1 - sum(self.katz(v, h) for v in self.seen(h))
        return left / sum(self.lower(v, h) for v in self.words if not self.c[(*h, v)])

    def katz(self, w, h):
        if self.seen(h) == self.words:
            return self.mle(w, h)
        if not self.c[(*h, w)]:
            return self.alpha(h) * self.lower(w, h)
        all_trusted = all(self.c[(*h, v)] > 5 for v in self.seen(h))
        return self.good_turing(self.c[(*h, w)], len(h) + 1) / (self.total(h) + all_trusted)
