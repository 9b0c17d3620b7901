import numpy as np
import pytest
from numpy.testing import assert_array_equal

import scratchlm
from scratchlm import ParallelCorpus, Seq2SeqModel, translate
from scratchlm.errors import InputError, ScratchlmWarning

RNG = np.random.default_rng(0)
WORDS = [RNG.choice(list("abcdef"), RNG.integers(2, 6)) for _ in range(600)]
PAIRS = [(" ".join(words), " ".join(words[::-1]).upper()) for words in WORDS]
CORPUS = ParallelCorpus.from_pairs(PAIRS[:560])


def untrained(**settings):
    return Seq2SeqModel(CORPUS.source.vocabulary, CORPUS.target.vocabulary, hidden=32, **settings)


@pytest.fixture(scope="module")
def model():
    """It has learnt to reverse a sentence."""
    model = untrained(dropout=0, max_length=6)
    scratchlm.train(model, CORPUS, batch_size=16, lr=0.02, epochs=12, progress=False)
    return model


def test_held_out_sentences_are_translated(model):
    pytest.importorskip("sacrebleu")
    assert translate(model, "a b c d") == translate(model, "a b c d", beam=4) == "D C B A"
    result = scratchlm.evaluate_translation(model, PAIRS[560:])
    assert (result.pairs, result.bleu > 90, result.perplexity < 1.2) == (40, True, True)


def test_attention_weights_have_a_row_for_each_target_token(model):
    weights = model.attention_weights("a b c", "C B")
    assert weights.shape == (3, 4)
    assert weights.sum(axis=1) == pytest.approx([1, 1, 1])
    with pytest.raises(InputError, match="attention=False"):
        untrained(attention=False).attention_weights("a", "A")


@pytest.mark.parametrize("options", [{}, {"beam": 3}, {"temperature": 3, "seed": 1}])
def test_one_line_out_for_each_in_whatever_its_neighbours(model, options):
    lines = ["a b", "", "f e d c b", "  ", "zebra c"]
    together = translate(model, lines, **options)
    assert together == [translate(model, [line], **options)[0] for line in lines]
    assert together[1] == together[3] == ""


def test_long_sentences_are_reported(model):
    with pytest.warns(ScratchlmWarning, match="1 sentence longer.*line 2"):
        translate(model, ["a", "a b c d e f a"])
    with pytest.warns(ScratchlmWarning, match="stopped at max_tokens"):
        assert translate(model, "a b c", max_tokens=2) == "C B"
    with pytest.raises(InputError, match="line 1 has 5,001 tokens"):
        translate(model, "a " * 5001)


def test_without_teacher_forcing_the_decoder_is_fed_its_own_guesses():
    batch = untrained().epoch(CORPUS, 4, 1, RNG).batch(0)
    fed = {}
    for ratio in (0, 1):
        model = untrained(teacher_forcing=ratio, dropout=0)
        (features, _), cache = model.features(batch, (), RNG)
        fed[ratio] = cache.embed["words"]
        guesses = np.stack([model.output.log_probs(row).argmax(axis=1) for row in features])
        assert_array_equal(fed[ratio][1:], batch.inputs.T[1:] if ratio else guesses[:-1])
    assert (fed[0] != fed[1]).any()


def test_an_epoch_has_every_pair_once_with_little_padding():
    epoch = untrained().epoch(CORPUS, 16, 1, RNG)
    batches = [epoch.batch(i) for i in range(epoch.steps)]
    targets = np.concatenate([batch.targets[batch.mask] for batch in batches])
    assert_array_equal(np.sort(targets), np.sort(CORPUS.target.ids))
    assert len(targets) > 0.85 * sum(batch.targets.size for batch in batches)
