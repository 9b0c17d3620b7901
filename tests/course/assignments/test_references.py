"""References that are plain functions give the library's own answers."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, nn
from scratchlm.course.assignments.assignment import built_in
from scratchlm.course.assignments.cases import draw_cases
from scratchlm.course.assignments.solutions import ngram, training, vectors
from scratchlm.course.assignments.training import sample_with_temperature
from scratchlm.inference.decoding import Decoding, choose
from scratchlm.ngram import NgramCounts, train_ngram
from scratchlm.retrieval import Index

SENTENCES = [line.split() for line in ("a cat sat", "a cat sat on a mat", "it sat on it", "a mat")]
VOCABULARY = ["a", "cat", "sat", "on", "mat", "it", "</s>", "<unk>"]
CONTEXTS = [(), ("<unk>",), ("<s>",), ("a",), ("<s>", "a"), ("sat", "on"), ("mat", "a"), ("a", "a")]


def cases(assignment, name):
    return draw_cases(next(e for e in built_in(assignment) if e.name == name), 0)


def test_counts():
    for case in cases("ngram", "count_ngrams"):
        library = Counter(dict(NgramCounts(*case.arguments).items()))
        del library[("<s>",)]
        assert case.results[0] == library


@pytest.mark.parametrize(
    ("function", "numbers", "smoothing", "options"),
    [
        (ngram.add_k_prob, [0.25], "add-k", {"k": 0.25}),
        (ngram.interpolated_prob, [0.6], "jelinek-mercer", {"lambdas": [0.6]}),
        (ngram.stupid_backoff_score, [], "stupid-backoff", {}),
        (ngram.backoff_prob, [0.5], "katz", {}),
        (ngram.kneser_ney_prob, [0.75], "kneser-ney", {"discount": 0.75}),
    ],
)
def test_smoothing(function, numbers, smoothing, options, monkeypatch):
    # The library estimates Katz's discounts. The exercise is given one.
    ratios = [(count - 0.5) / count for count in range(1, 6)]
    monkeypatch.setattr("scratchlm.ngram.smoothing.good_turing", lambda _: (ratios, False))
    for context in CONTEXTS:
        model = train_ngram(SENTENCES, len(context) + 1, smoothing, **options)
        counts = ngram.count_ngrams(SENTENCES, len(context) + 1)
        ours = [function(word, context, counts, VOCABULARY, *numbers) for word in VOCABULARY]
        assert_allclose(ours, [model.prob(word, context) for word in VOCABULARY], rtol=1e-5)


def test_perplexity():
    model = train_ngram(SENTENCES, 2, "add-k")
    probs = {(v, w): model.prob(w, [v]) for v in ["<s>", *VOCABULARY[:-2]] for w in VOCABULARY}
    library = scratchlm.evaluate(model, Corpus.from_text(SENTENCES)).perplexity
    assert ngram.perplexity(SENTENCES, probs) == pytest.approx(library, rel=1e-5)


def test_clipping_and_sgd():
    for case in cases("training", "sgd_step"):
        params, grads, lr, weight_decay = case.arguments
        layer, gradients = nn.Layer(), nn.Gradients()
        layer.weights = [nn.Parameter(value.copy()) for value in params]
        for parameter, gradient in zip(layer.weights, grads, strict=True):
            gradients.add(parameter, gradient.copy())
        norm = nn.SGD(layer, lr, weight_decay=weight_decay, clip=2.0).step(gradients)
        clipped, ours = training.clip_gradients(grads, 2.0)
        assert ours == pytest.approx(norm)
        stepped = training.sgd_step(params, clipped, lr, weight_decay)
        for parameter, value in zip(layer.weights, stepped, strict=True):
            assert_allclose(parameter.value, value)


def test_sampling():
    logits = np.random.default_rng(0).normal(size=7)
    for seed in range(30):
        _, token = sample_with_temperature(logits, 0.7, np.random.default_rng(seed).random())
        assert token == choose(logits, Decoding(temperature=0.7), np.random.default_rng(seed))


def test_query_likelihood():
    for case in cases("vectors", "query_likelihood"):
        query, documents, mu = case.arguments
        hits = Index([" ".join(words) for words in documents]).search(
            " ".join(query), mu=mu, background="cf"
        )
        scores = vectors.query_likelihood(query, documents, mu)
        assert hits
        assert_allclose([scores[int(hit.id) - 1] for hit in hits], [hit.score for hit in hits])
