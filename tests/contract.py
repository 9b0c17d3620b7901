"""The promises of the LanguageModel protocol, which every model's tests check."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import scratchlm
from scratchlm import Corpus, LanguageModel

TEXT = "the cat sat on the mat\nthe dog sat\na cat and a dog ran to the mat\nthe end\n"
HELD_OUT = "the dog sat on a zebra\ncat\nthe cat and the cat ran on and on\nthe end\n"


def check_language_model(model, folder=None, text=HELD_OUT, recurrent=False, **user_code):
    """Check every promise. Saving is checked if there is a folder to save in."""
    corpus = Corpus.from_text(text, vocabulary=model.vocabulary)
    never = model.vocabulary.never_predicted
    close = {"rtol": 1e-4, "atol": 1e-5}

    # Stepping equals whole-corpus scoring.
    for stream in (True, False):
        stepped = LanguageModel.score(model, corpus, stream=stream)
        assert_allclose(model.score(corpus, stream=stream), stepped, **close)

    # A sentence's score does not depend on its neighbours in a batch.
    alone = [model.score(Corpus(ids, model.vocabulary), stream=False) for ids in corpus]
    assert_allclose(model.score(corpus, stream=False), np.concatenate(alone), **close)

    # A batch of states equals its members, distributions sum to 1, and states are values.
    texts = np.stack([corpus.ids, corpus.ids[::-1], np.roll(corpus.ids, 3)])
    state = model.start(len(texts))
    for t in range(texts.shape[1]):
        log_probs = model.log_probs(state).copy()
        assert log_probs.shape == (len(texts), len(model.vocabulary))
        assert never is None or np.all(log_probs[:, never] == -np.inf)
        if model.normalized:
            assert_allclose(np.exp(log_probs.astype(float)).sum(axis=1), 1, **close)
        assert_allclose(model.log_probs(model.read(texts[1, :t]))[0], log_probs[1], **close)
        assert_allclose(model.log_probs(model.select(state, [2, 0])), log_probs[[2, 0]], **close)
        advanced = model.advance(state, texts[:, t])
        model.advance(state, texts[::-1, t])  # A second branch changes neither state.
        assert_array_equal(model.log_probs(state), log_probs)
        state = advanced

    # States that have read different lengths can be joined, and go on as they would alone.
    parts = [model.read(corpus.ids[:2]), model.select(state, [2, 0]), model.start()]
    alone = [model.advance(part, [corpus.ids[0]] * len(model.log_probs(part))) for part in parts]
    joined = model.advance(model.join(parts), [corpus.ids[0]] * 4)
    assert_allclose(model.log_probs(joined), np.vstack(list(map(model.log_probs, alone))), **close)

    # A prompt starts as the vocabulary says, and logits are log-probabilities plus a constant.
    first = [] if model.vocabulary.starts_prompts else [model.vocabulary.first_id]
    prompted = model.read_prompt(np.array([*first, *corpus.ids[:3]]))
    log_probs = model.log_probs(model.read(corpus.ids[:3]))
    assert_allclose(model.log_probs(prompted), log_probs, **close)
    logits = model.logits(prompted)
    assert_allclose(logits - logits.max(), log_probs - log_probs.max(), **close)

    # Texts that are read on side by side, or with their predictions, agree with single steps.
    firsts = np.full((len(texts), 1), model.vocabulary.first_id)
    stepped = [model.log_probs(model.read(ids[:4]))[0] for ids in texts]
    together = model.read_on(model.read_on(None, firsts), texts[:, :4])
    assert_allclose(model.log_probs(together), stepped, **close)
    predicted, last = model.read_and_predict(model.start(), corpus.ids[:4])
    assert_allclose(predicted[2:], [log_probs[0], stepped[0]], **close)
    assert_allclose(model.log_probs(last)[0], stepped[0], **close)

    if not recurrent:
        ended = model.advance(state, [model.vocabulary.end_id] * len(texts))
        assert_allclose(model.log_probs(ended), model.log_probs(model.start(len(texts))), **close)

    if folder is not None:
        model.save(folder / "model.npz")
        loaded = scratchlm.load(folder / "model.npz", **user_code)
        assert_array_equal(loaded.score(corpus), model.score(corpus))
        assert loaded.describe() == model.describe()
        loaded.save(folder / "again.npz")
        assert (folder / "again.npz").read_bytes() == (folder / "model.npz").read_bytes()
