"""`scratchlm.ngram.kenlm`, against our own models and against the real module."""

import copy
import math
import pickle
import random

import numpy as np
import pytest

from scratchlm import Corpus, Tokenizer, mix, score_sentences
from scratchlm.errors import ModelFileError
from scratchlm.ngram import kenlm, train_ngram, write_arpa
from tests.contract import TEXT
from tests.ngram.test_peers import ARPA_FILES


def saved(path, order=3, **options):
    model = train_ngram(Corpus.from_text(TEXT, Tokenizer("whitespace")), order, **options)
    write_arpa(model, path) if path.suffix == ".arpa" else model.save(path)
    return model


def walk(module, model, words, bos=True):
    """Each word's full score, and the state after it."""
    state, scores, states = module.State(), [], []
    (model.BeginSentenceWrite if bos else model.NullContextWrite)(state)
    for word in words:
        states.append(module.State())
        full = model.BaseFullScore(state, word, states[-1])
        assert model.BaseScore(state, word, module.State()) == full.log_prob
        scores.append((full.log_prob, full.ngram_length, full.oov))
        state = states[-1]
    return scores, states


@pytest.mark.parametrize(("name", "order"), [("lm.arpa", 3), ("lm.npz", 3), ("lm.arpa", 1)])
def test_every_call_gives_the_models_own_scores(name, order, tmp_path):
    own, model = saved(tmp_path / name, order), kenlm.Model(tmp_path / name, kenlm.Config())
    assert (model.order, model.path) == (order, bytes(tmp_path / name))
    assert ["the" in model, b"the" in model, "é" in model, "<unk>" in model] == [1, 1, 0, 0]
    for line in ["the cat sat on the mat", " the\té dog \n", ""]:
        words, expected = line.split(), score_sentences(own, [line.split()])[0] / math.log(10)
        assert model.score(line) == model.score(line.encode()) == pytest.approx(expected)
        assert model.perplexity(line) == pytest.approx(10 ** (-expected / (len(words) + 1)))
        full = list(model.full_scores(line))
        assert full == walk(kenlm, model, [*words, "</s>"])[0]
        assert [length for _, length, _ in full] == [token.order for token in own.trace(words)]
        assert sum(log_prob for log_prob, _, _ in full) == pytest.approx(expected)
    assert model.score("", bos=False, eos=False) == 0
    assert model.score("cat", bos=False, eos=False) == pytest.approx(math.log10(own.prob("cat")))
    assert -110 < model.score("<s> the") < -99
    assert pickle.loads(pickle.dumps(model)).score("the cat") == model.score("the cat")


def test_states_are_values(tmp_path):
    saved(tmp_path / "lm.npz")
    model = kenlm.Model(tmp_path / "lm.npz")
    ends = [walk(kenlm, model, text.split())[1][-1] for text in ("x the cat", "y the cat", "cat")]
    assert ends[0] == ends[1] != ends[2] and len(set(ends)) == 2
    assert walk(kenlm, model, ["the", "unknown"])[1][-1] == kenlm.State()
    before, expected = copy.copy(ends[0]), model.BaseScore(ends[0], "sat", kenlm.State())
    assert model.BaseScore(ends[0], "sat", ends[0]) == expected  # In place.
    assert before == ends[1] != ends[0]
    before._nodes = (2**40, -7)  # As from a larger model.
    assert model.BaseScore(before, "sat", before) == model.score("sat", bos=False, eos=False)


def test_mistakes(tmp_path):
    mix([saved(tmp_path / "lm.npz", smoothing="mle")] * 2).save(tmp_path / "mix.npz")
    for name, message in [("no", "cannot read"), ("lm.npz", "mle"), ("mix.npz", "no single")]:
        with pytest.raises(OSError, match=message) as caught:
            kenlm.Model(tmp_path / name)
        assert isinstance(caught.value, ModelFileError)
    saved(tmp_path / "lm.npz")
    model = kenlm.Model(tmp_path / "lm.npz")
    with pytest.raises(TypeError, match="list"):
        model.score(["the"])
    with pytest.raises(TypeError, match="int"):
        model.BaseScore(kenlm.State(), 3, kenlm.State())


@pytest.mark.parametrize("name", ARPA_FILES)
def test_against_the_real_module(name, data, tmp_path):
    real, path = pytest.importorskip("kenlm"), data / "arpa" / f"{name}.arpa"
    ours = kenlm.Model(path)
    try:
        theirs = real.Model(str(path))
    except OSError:  # KenLM is strict about the layout, so it gets the same model written again.
        write_arpa(ours._model, tmp_path / "lm.arpa")
        theirs = real.Model(str(tmp_path / "lm.arpa"))
    assert ours.order == theirs.order
    rng, trie, vocabulary = random.Random(0), ours._model._table.trie, ours._model.vocabulary
    top = trie.ngrams(next(trie.blocks(trie.order)), trie.order)
    phrases = [*map(vocabulary.tokens, top), *([w] for w in vocabulary.words[:200]), ["?!"]]
    states = []
    for _ in range(60):
        words = [word for phrase in rng.choices(phrases, k=rng.randrange(5)) for word in phrase]
        line, bos, eos = " ".join(words), rng.random() < 0.7, rng.random() < 0.7
        assert [word in ours for word in words] == [word in theirs for word in words]
        assert ours.score(line, bos, eos) == pytest.approx(theirs.score(line, bos, eos), abs=1e-3)
        assert ours.perplexity(line) == pytest.approx(theirs.perplexity(line), rel=1e-3)
        full = [np.array(list(m.full_scores(line, bos, eos))) for m in (ours, theirs)]
        np.testing.assert_allclose(*full, atol=1e-4)
        (scores, mine), (expected, others) = (
            walk(*pair, words, bos) for pair in ((kenlm, ours), (real, theirs))
        )
        np.testing.assert_allclose(scores, expected, atol=1e-4)
        states += zip(mine, others, strict=True)
    # A decoder merges the same hypotheses. Only KenLM keeps apart an <unk> that it added itself.
    assert len(set(states)) == len({s for _, s in states}) <= len({s for s, _ in states}) + 1


def test_pyctcdecode_decodes_alike(tmp_path, monkeypatch):
    real, pyctcdecode = pytest.importorskip("kenlm"), pytest.importorskip("pyctcdecode")
    words = saved(tmp_path / "lm.arpa").vocabulary.words[3:]
    labels = ["", " ", *sorted(set("".join(words)))]
    spoken = [labels.index(c) for letter in "the cat sat on the mat" for c in (letter, "")]
    logits = np.random.default_rng(0).normal(size=(len(spoken), len(labels)))
    logits[np.arange(len(spoken)), spoken] += 3.5
    beams = []
    for module in (real, kenlm):
        monkeypatch.setattr(pyctcdecode.decoder, "kenlm", module)
        monkeypatch.setattr(pyctcdecode.language_model, "kenlm", module)
        decoder = pyctcdecode.build_ctcdecoder(labels, str(tmp_path / "lm.arpa"))
        beams.append(decoder.decode_beams(logits, beam_width=20, beam_prune_logp=-30))
        decoder.cleanup()
    assert isinstance(beams[1][0][1], kenlm.State) and len(beams[1]) > 1
    assert [beam[0] for beam in beams[0]] == [beam[0] for beam in beams[1]]
    assert [beam[-1] for beam in beams[0]] == pytest.approx([beam[-1] for beam in beams[1]])
    assert beams[1][0][0] == "the cat sat on the mat"
