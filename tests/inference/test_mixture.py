import math

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

import scratchlm
from scratchlm import Corpus, LanguageModel, Tokenizer, Vocabulary, evaluate, score_sentences
from scratchlm.errors import InputError, ModelFileError, SettingsError
from scratchlm.inference.mixture import Mixture, fit_weights, mix
from scratchlm.ngram import train_ngram, write_arpa
from scratchlm.storage import write_record
from tests.contract import HELD_OUT, TEXT, check_language_model
from tests.ngram.reference import zipf_text

pytestmark = pytest.mark.filterwarnings("ignore:the counts of order")
CORPUS = Corpus.from_text(TEXT)


def ngram(order, smoothing="witten-bell", corpus=CORPUS):
    return train_ngram(corpus, order, smoothing)


def reordered(tokenizer):
    return Corpus.from_text(TEXT, vocabulary=Vocabulary(CORPUS.vocabulary.words[::-1], tokenizer))


class Uniform(LanguageModel):
    vocabulary = CORPUS.vocabulary

    def start(self, batch=1):
        return (np.zeros(batch),)

    def log_probs(self, state):
        log_probs = np.full((len(state[0]), len(self.vocabulary)), -np.inf)
        log_probs[:, np.arange(len(self.vocabulary)) != 1] = -math.log(len(self.vocabulary) - 1)
        return log_probs

    def advance(self, state, ids):
        return state


@pytest.mark.parametrize("weights", [(0.3, 0.7), (1, 0), (0, 1)])
def test_a_mixture_is_the_weighted_sum(weights, tmp_path):
    models = [ngram(1), ngram(3, "mle", reordered(Tokenizer()))]
    mixture = mix(models, weights=weights)
    own = [[t.prob for line in HELD_OUT.splitlines() for t in m.trace(line)] for m in models]
    corpus = Corpus.from_text(HELD_OUT, vocabulary=mixture.vocabulary)
    assert_allclose(np.exp(mixture.score(corpus)), np.array(weights) @ own)
    check_language_model(mixture, tmp_path)


def test_each_model_starts_a_prompt_in_its_own_way():
    vocabulary = Vocabulary(CORPUS.vocabulary, starts_prompts=False)
    neural = scratchlm.TransformerModel(vocabulary, hidden=8, heads=2, context=6, fused=False)
    models = [neural, ngram(2, corpus=CORPUS.renumbered(vocabulary))]
    mixture, prompts = mix(models), [vocabulary.encode(text) for text in ("the", "a cat sat")]
    state = mixture.join([mixture.read_prompt(ids) for ids in prompts])
    own = [[model.log_probs(model.read_prompt(ids))[0] for ids in prompts] for model in models]
    assert_allclose(np.exp(mixture.log_probs(state)), np.exp(own).mean(axis=0), rtol=1e-5)
    assert mixture.context == 6


def test_a_mixture_of_mixtures(tmp_path):
    nested = mix([mix([ngram(1), ngram(2)]), ngram(3)], weights=[0.5, 0.5])
    flat = mix([ngram(1), ngram(2), ngram(3)], weights=[0.25, 0.25, 0.5])
    assert_allclose(score_sentences(nested, HELD_OUT), score_sentences(flat, HELD_OUT))
    check_language_model(nested, tmp_path)


@given(st.integers(2, 4), st.integers(0, 1000))
def test_em_finds_what_an_optimiser_finds(models, seed):
    log_probs = -500 - np.random.default_rng(seed).exponential(2, (models, 50))

    def loss(weights):
        return -logsumexp(log_probs, axis=0, b=np.array(weights)[:, None]).mean()

    weights = fit_weights(log_probs)
    assert sum(weights) == pytest.approx(1)
    assert loss(weights) <= minimize(lambda x: loss(softmax(x)), np.zeros(models)).fun + 1e-6


@pytest.mark.filterwarnings("error:the perplexity is infinite")
def test_one_models_zeros_do_no_harm():
    mixture = mix([ngram(3, "mle"), ngram(1)], HELD_OUT)
    assert evaluate(mixture, HELD_OUT).perplexity < evaluate(ngram(1), HELD_OUT).perplexity
    assert fit_weights(np.array([[-np.inf, 0, 0, -np.inf], [0, -np.inf, -np.inf, -np.inf]])) == (
        pytest.approx([2 / 3, 1 / 3])
    )


def test_an_arpa_file_mixes_with_a_trained_lstm(tmp_path):
    corpus, valid = Corpus.from_text(zipf_text(400, words=30)), zipf_text(200, seed=1, words=30)
    lstm = scratchlm.LSTMModel(corpus.vocabulary, hidden=16)
    scratchlm.train(lstm, corpus, epochs=8)
    backwards = corpus.renumbered(Vocabulary(corpus.vocabulary.words[::-1]))
    write_arpa(train_ngram(backwards), tmp_path / "lm.arpa")
    models = [scratchlm.load(tmp_path / "lm.arpa"), lstm]
    mixture = mix(models, valid)
    assert mixture.vocabulary.tokenizer == lstm.vocabulary.tokenizer
    assert evaluate(mixture, valid).perplexity < min(evaluate(m, valid).perplexity for m in models)
    as_arpa_reads_it = Corpus.from_text(valid, vocabulary=models[0].vocabulary)
    assert mix(models, as_arpa_reads_it).weights == mixture.weights
    check_language_model(mixture, tmp_path, "w1 w2 w3\nw4 zebra\nw2 w1", recurrent=True)


def test_a_model_of_ones_own_mixes_but_cannot_be_saved(tmp_path):
    mixture = mix([ngram(2, "mle"), Uniform()], HELD_OUT)
    check_language_model(mixture)
    assert mixture.describe()["models"][1] == {"kind": "Uniform"}
    with pytest.raises(InputError, match="Uniform cannot be saved"):
        mixture.save(tmp_path / "mix.npz")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: [ngram(2, corpus=TEXT + "zebra")], "only one has 'zebra'.*with vocabulary"),
        (
            lambda: [ngram(2, corpus=reordered(Tokenizer(lowercase=True)))],
            "tokenise.*with vocabulary",
        ),
        (lambda: [ngram(2, "stupid-backoff")], "model 2 .* do not sum to 1"),
        (lambda: ["model.npz"], "not a next-word model"),
        (list, "at least two"),
    ],
)
def test_models_that_do_not_mix(other, message):
    with pytest.raises(InputError, match=message):
        mix([ngram(1), *other()], HELD_OUT)


@pytest.mark.parametrize("weights", [[1], [0.5, 0.6], [1.5, -0.5], [math.nan, 1], [0.2, 0.3, 0.5]])
def test_impossible_weights(weights, tmp_path):
    with pytest.raises(SettingsError, match="sum to 1"):
        Mixture([ngram(1), ngram(2)], weights)
    record = mix([ngram(1), ngram(2)]).to_record()
    record.header["weights"] = np.nan_to_num(weights, nan=9).tolist()
    write_record(tmp_path / "bad.npz", record)
    with pytest.raises(ModelFileError, match="corrupt"):
        scratchlm.load(tmp_path / "bad.npz")


def test_rounded_weights_are_scaled():
    assert mix([ngram(1)] * 3, weights=[0.33] * 3).weights == pytest.approx([1 / 3] * 3)


def test_a_saved_file_keeps_its_values(saved):
    mixture = scratchlm.load(saved / "mixture.npz")  # Unsmoothed orders 1 and 2 of "a b c", "a c".
    assert mixture.weights == (0.25, 0.75)
    expected = math.prod(0.25 * 2 / 7 + 0.75 * bigram for bigram in (1, 1 / 2, 1))
    assert math.exp(score_sentences(mixture, "a c")[0]) == pytest.approx(expected)
