import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, Tokenizer
from scratchlm.errors import InputError
from scratchlm.ngram import merge_ngrams, read_arpa, train_ngram, write_arpa
from tests.contract import TEXT, check_language_model
from tests.ngram.reference import all_contexts, corpora, distributions
from tests.ngram.test_pruning import stored

smoothings = st.sampled_from(["kneser-ney", "katz", "witten-bell"])


def as_srilm_asks(model, ngram):
    """A word that a model lacks has probability 0, and a context that holds one is unseen."""
    *context, word = ngram
    while not all(each in model.vocabulary for each in context):
        context = context[1:]
    return model.prob(word, context) if word in model.vocabulary else 0


@given(corpora, corpora, st.integers(1, 4), st.integers(1, 3), smoothings, st.floats(0, 1))
def test_the_union_has_the_mixtures_probabilities(one, two, first, second, smoothing, weight):
    two = [[word.replace("a", "other") for word in sentence] for sentence in two]
    models = [train_ngram(one, first, smoothing), train_ngram(two, second, prune=0.01)]
    merged = merge_ngrams(models, weights=[weight, 1 - weight])
    found = stored(merged)
    assert found.keys() == stored(models[0]).keys() | stored(models[1]).keys()
    for ngram, p in found.items():
        parts = [as_srilm_asks(model, ngram) for model in models]
        assert p == pytest.approx(weight * parts[0] + (1 - weight) * parts[1], rel=1e-5, abs=1e-30)
    assert_allclose(distributions(merged, all_contexts(merged)).sum(axis=1), 1, atol=1e-5)


def test_a_model_merged_with_itself_is_unchanged(tmp_path):
    model = train_ngram(TEXT, 3)
    merged, contexts = merge_ngrams([model, model]), all_contexts(model)
    assert_allclose(distributions(merged, contexts), distributions(model, contexts), rtol=1e-5)
    check_language_model(merged, tmp_path)


def test_a_mixture_of_mixtures_is_written_as_arpa(tmp_path):
    models = [train_ngram(TEXT, order) for order in (1, 2, 3)]
    write_arpa(scratchlm.mix([scratchlm.mix(models[:2]), models[2]]), tmp_path / "lm.arpa")
    flat = merge_ngrams(models, weights=[0.25, 0.25, 0.5])
    assert stored(read_arpa(tmp_path / "lm.arpa")) == pytest.approx(stored(flat), rel=1e-5)


def test_other_toolkits_files_merge_into_a_normalised_one_that_kenlm_loads(data, tmp_path):
    models = [read_arpa(path) for path in sorted((data / "arpa").glob("*.arpa"))]
    made_up = [read_arpa(data / "arpa" / f"kenlm_test{end}.arpa") for end in ("", "_nounk")]
    for merged in map(merge_ngrams, (made_up, models)):
        trie, width = merged._table.trie, merged.order - 1
        for n in range(1, merged.order):
            contexts = trie.ngrams(next(trie.blocks(n))[:: 1 + len(trie) // 500], n)
            histories = np.pad(contexts, [(0, 0), (width - n, 0)], constant_values=1)
            assert_allclose(np.exp(merged.log_probs((histories,))).sum(axis=1), 1, atol=1e-4)
    write_arpa(merged, tmp_path / "lm.arpa")
    peer = pytest.importorskip("kenlm").Model(str(tmp_path / "lm.arpa"))
    lines = ["looking on a little more loin", "GO FORWARD TEN METERS", "of the new york zzz"]
    expected = scratchlm.score_sentences(merged, lines) / np.log(10)
    assert_allclose(list(map(peer.score, lines)), expected, atol=1e-4)


def test_what_does_not_merge():
    model = train_ngram(TEXT)
    for other, message in [
        (scratchlm.LSTMModel(model.vocabulary, hidden=2), "this LSTMModel"),
        (train_ngram(TEXT, smoothing="mle"), "mle"),
        (train_ngram(Corpus.from_text("A b", Tokenizer(lowercase=True))), "tokenise"),
    ]:
        with pytest.raises(InputError, match=message):
            merge_ngrams([model, other])
