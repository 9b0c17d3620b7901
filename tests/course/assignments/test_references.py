"""The keys give the library's own answers."""

import copy
import warnings
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, nn
from scratchlm._support.arrays import leaves
from scratchlm.course.assignments.assignment import BUILT_IN, built_in
from scratchlm.course.assignments.cases import draw_cases
from scratchlm.course.assignments.own_exercises import check_key
from scratchlm.course.assignments.solutions import (
    ngram,
    posttraining,
    training,
    transformer,
    vectors,
)
from scratchlm.inference.decoding import Decoding, choose
from scratchlm.inference.engine import beam_search
from scratchlm.ngram import NgramCounts, train_ngram
from scratchlm.nn.layers.lora_linear import LoRALinear
from scratchlm.nn.layers.quantized import QuantizedLinear
from scratchlm.retrieval import Index
from scratchlm.text.batches import padded
from scratchlm.text.tokenizers.bpe.merges import learn_merges
from scratchlm.training.objectives.grpo import SampledBatch, group_advantages
from scratchlm.vectors import SkipGram, WordVectors

SENTENCES = [line.split() for line in ("a cat sat", "a cat sat on a mat", "it sat on it", "a mat")]
VOCABULARY = ["a", "cat", "sat", "on", "mat", "it", "</s>", "<unk>"]
CONTEXTS = [(), ("<unk>",), ("<s>",), ("a",), ("<s>", "a"), ("sat", "on"), ("mat", "a"), ("a", "a")]


def cases(name):
    return draw_cases(EXERCISES[name], 0)


def holding(layer, *values):
    for parameter, value in zip(layer.parameters().values(), values, strict=True):
        parameter.value = value
    return layer


def cell(kind, W_ih, W_hh, b):
    return holding(kind(W_ih.shape[1], W_hh.shape[1]), W_ih, W_hh, b, np.zeros_like(b))


def causal_attention(q, k, v, heads):
    y, _ = nn.Attention(causal=True).forward(
        *(transformer.split_heads(x, heads) for x in (q, k, v))
    )
    return (np.concatenate(y.swapaxes(0, 1), axis=-1),)


def decode_step(q, k, v, past_keys, past_values):
    (batch, heads, position, size), turn = past_keys.shape, nn.RotaryPositions().forward
    q, k, v = (x.reshape(batch, heads, 1, size) for x in (q, k, v))
    keys = np.concatenate([past_keys, turn(k, position)[0]], axis=2)
    values = np.concatenate([past_values, v], axis=2)
    y, _ = nn.Attention().forward(turn(q, position)[0], keys, values)
    return y.reshape(batch, -1), keys, values


def decoder_loss(targets, memory, mask, h0, E, W_ih, W_hh, b, W_out):
    inputs = np.vstack([np.ones_like(targets[0]), targets[:-1]])
    hs = next(leaves(LIBRARY["rnn"](E[inputs], h0, W_ih, W_hh, b)))
    context, _ = nn.Attention().forward(hs.swapaxes(0, 1), memory, memory, mask)
    log_probs, _ = nn.LogSoftmax().forward(np.dstack([hs, context.swapaxes(0, 1)]) @ W_out.T)
    return log_probs, nn.NegativeLogLikelihood().forward(log_probs, targets)[0]


def dropout(x, p, rng):
    """The library draws its random numbers in float32, so it is handed the key's."""
    numbers = copy.deepcopy(rng).random(x.shape)
    return nn.Dropout(p).forward(x, SimpleNamespace(random=lambda *_, **__: numbers))


def lora(x, W, A, B, alpha):
    layer = LoRALinear(nn.Linear(*W.shape[::-1], bias=False), len(A))
    return holding(layer, W, A, B * alpha / len(A)).forward(x)


LIBRARY = {
    "linear": lambda x, W, b: holding(nn.Linear(1, 1), W, b).forward(x),
    "embedding": lambda ids, W: holding(nn.Embedding(1, 1), W).forward(ids),
    "tanh": nn.Tanh().forward,
    "sigmoid": nn.Sigmoid().forward,
    "log_softmax": nn.LogSoftmax().forward,
    "nll": nn.NegativeLogLikelihood().forward,
    "rnn_cell": lambda x, h, *w: cell(nn.RNNCell, *w).forward(x, (h,)),
    "lstm_cell": lambda x, h, c, *w: cell(nn.LSTMCell, *w).forward(x, (h, c)),
    "attention": nn.Attention().forward,
    "rnn": lambda xs, h0, *w: nn.Recurrent(cell(nn.RNNCell, *w)).forward(xs, (h0,)),
    "decoder_loss": decoder_loss,
    "layer_norm": lambda x, *w: holding(nn.LayerNorm(1), *w).forward(x),
    "rms_norm": lambda x, gamma: holding(nn.RMSNorm(1), gamma).forward(x),
    "dropout": dropout,
    "lora": lora,
    "gelu": nn.GELU().forward,
    "causal_attention": causal_attention,
    "rotary": nn.RotaryPositions().forward,
    "decode_step": decode_step,
}
EXERCISES = {exercise.name: exercise for name in BUILT_IN for exercise in built_in(name)}


@pytest.mark.parametrize("name", LIBRARY)
def test_a_layer(name):
    for case in cases(name):
        for ours, library in zip(
            case.results, leaves(LIBRARY[name](*case.arguments)), strict=False
        ):
            assert_allclose(ours, library, atol=1e-9)


def test_the_keys_pass_the_checks_of_an_instructors_key():
    """Among them, each backward pass is compared with finite differences."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for name, exercise in EXERCISES.items():
            check_key(exercise, cases(name))


def test_int8_is_the_librarys_for_rows_of_one_group():
    """The library's scales are bfloat16, which can move a weight to the next integer."""
    for case in cases("quantize_int8"):
        (W,), (q, scales) = case.arguments, case.results
        if W.shape[1] <= 32:
            layer = QuantizedLinear(*W.shape[::-1])
            layer.round_from(nn.Parameter(W))
            assert (abs(layer.dequantized() - scales[:, None] * q) <= 1.01 * scales[:, None]).all()
        assert (abs(W - scales[:, None] * q) < 0.495 * scales[:, None]).all()


def through(objective, log_probs, batch, case):
    """The library's loss, which is checked, and its gradient."""
    loss, cache = objective.forward(log_probs, batch)
    assert case.results[0] == pytest.approx(loss)
    return objective.backward(case.upstream[0], cache)


def test_masked_loss():
    for case in cases("masked_loss"):
        logits, ids, mask = case.arguments
        log_probs, _ = nn.LogSoftmax().forward(logits[:, :-1])
        picked = np.take_along_axis(log_probs, ids[:, 1:, None], axis=-1)[..., 0]
        batch = scratchlm.Batch(ids[:, :-1], ids[:, 1:], 1.0 * mask[:, 1:])
        through(scratchlm.NextToken(), picked, batch, case)


def test_dpo():
    def in_turns(chosen, rejected):
        return padded([row for pair in zip(chosen, rejected, strict=True) for row in pair])

    for case in cases("dpo"):
        *answers, chosen_mask, rejected_mask, first, second, beta = case.arguments
        (log_probs, is_token), (mask, _) = in_turns(*answers), in_turns(chosen_mask, rejected_mask)
        weights = 1.0 * (mask & is_token)
        reference = weights * (np.ravel([first, second], "F") / weights.sum(axis=1))[:, None]
        batch = scratchlm.Batch(weights, weights, weights, 2, reference=reference)
        gradient = through(scratchlm.DPO(beta), log_probs, batch, case)
        assert_allclose(gradient[is_token], in_turns(*case.gradients)[0][is_token], atol=1e-12)


def test_grpo_on_one_group():
    for case in cases("group_advantages"):
        assert_allclose(case.results[0], group_advantages(*case.arguments), atol=1e-9)
    for case in cases("policy_loss"):
        log_probs, old, rewards, mask = case.arguments
        if len(rewards) > 1:
            (advantages,) = posttraining.group_advantages(rewards[None])
            loss, cache = posttraining.policy_loss_forward(log_probs, old, advantages, mask)
            group = {"rewards": rewards[None], "lengths": mask.sum(axis=1)[None], "sampled": old}
            batch = SampledBatch(mask, mask, 1.0 * mask, len(mask), **group)
            gradient = through(scratchlm.GRPO(), log_probs, batch, case._replace(results=(loss,)))
            assert_allclose(gradient, posttraining.policy_loss_backward(*case.upstream, cache))


def test_skipgram():
    for case in cases("skipgram"):
        *ids, W_in, W_out = case.arguments
        assert case.results[0] == pytest.approx(
            holding(SkipGram(1, 1), W_in, W_out).forward(*ids)[0]
        )


def test_analogy():
    for case in cases("analogy"):
        a, b, c, table = case.arguments
        word, cosine = WordVectors(table, list(table.values())).analogy(b, minus=a, plus=c)[0]
        assert case.results == (word, pytest.approx(cosine, abs=1e-5))


def test_adam():
    rng, layer = np.random.default_rng(0), nn.Layer()
    w, m, v = rng.normal(size=(2, 3)), 0, 0
    layer.weight = nn.Parameter(w.copy())
    adam = nn.Adam(layer, 0.1, weight_decay=0.2)
    for t, g in enumerate(rng.normal(0, 0.01, (4, 2, 3)), 1):
        gradients = nn.Gradients()
        gradients.add(layer.weight, g.copy())
        adam.step(gradients)
        w, m, v = transformer.adam_step(w, g, m, v, t, 0.1, 0.2)
    assert_allclose(layer.weight.value, w)


def test_merges():
    for case in cases("learn_merges"):
        counts, most = case.arguments
        assert case.results[0] == learn_merges({w.encode(): n for w, n in counts.items()}, most, 2)


def test_beam_search():
    class Bigrams(scratchlm.LanguageModel):
        def __init__(self, table):
            self.vocabulary, self.table = (
                scratchlm.Vocabulary(map(str, range(3, len(table)))),
                table,
            )

        def start(self, batch=1):
            return (np.ones(batch, int),)

        def log_probs(self, state):
            return self.table[state[0]]

        def advance(self, state, ids):
            return (np.asarray(ids),)

    for case in cases("beam_search"):
        table, width, most = case.arguments
        model = Bigrams(table)
        tokens, score = beam_search(
            model, model.start(), Decoding(most, beam=width), one_sentence=True
        )[0]
        assert case.results == (tokens, pytest.approx(score))


def test_counts():
    for case in cases("count_ngrams"):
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
    for case in cases("sgd_step"):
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
        _, token = training.sample_with_temperature(
            logits, 0.7, np.random.default_rng(seed).random()
        )
        assert token == choose(logits, Decoding(temperature=0.7), np.random.default_rng(seed))


def test_query_likelihood():
    for case in cases("query_likelihood"):
        query, documents, mu = case.arguments
        if {"King"} & set(query) or query == ["zebra"]:  # The index folds case, and needs a hit.
            continue
        hits = Index([" ".join(words) for words in documents]).search(
            " ".join(query), mu=mu, background="cf"
        )
        scores = vectors.query_likelihood(query, documents, mu)
        assert hits
        assert_allclose([scores[int(hit.id) - 1] for hit in hits], [hit.score for hit in hits])
