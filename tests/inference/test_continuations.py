"""Conditional scores and surprisal, against stepping through a text one token at a time."""

import csv
import json
import math
from contextlib import nullcontext

import numpy as np
import pytest

import scratchlm
from scratchlm import Corpus, Tokenizer, nn
from scratchlm.errors import InputError, ScratchlmWarning
from scratchlm.inference.continuations import encode_continuation, score_continuations
from scratchlm.inference.protocol import Continuation
from scratchlm.models import prefix_tree
from tests.inference.table import GARDEN_PATH, Table

TEXT = "the cat sat on the mat.\nthe car is late.\nthe cats ran away, and the dog sat.\n" * 3
WORDS, PIECES = Corpus.from_text(TEXT), Corpus.from_text(TEXT, Tokenizer("bpe"))
SMALL = {"hidden": 16, "layers": 2, "heads": 2, "context": 24}


def transformer(**options):
    model = scratchlm.TransformerModel(PIECES.vocabulary, **SMALL | options)
    for parameter in model.parameters().values():  # So that the context matters.
        parameter.value[...] *= 5 if parameter.value.ndim == 2 else 1
    return model


MODELS = {
    "ngram": lambda: scratchlm.train_ngram(WORDS, 3, smoothing="witten-bell"),
    "bpe ngram": lambda: scratchlm.train_ngram(PIECES, 3, smoothing="witten-bell"),
    "lstm": lambda: scratchlm.LSTMModel(WORDS.vocabulary, hidden=8),
    "cache": lambda: scratchlm.NeuralCache(MODELS["lstm"]()),
    "mixture": lambda: scratchlm.Mixture([MODELS["ngram"](), MODELS["lstm"]()], [0.5, 0.5]),
    "llama": transformer,
    "gpt2": lambda: transformer(style="gpt2"),
    "sliding": lambda: transformer(
        style="gemma3_text", style_options={"window": 9, "sliding": [0]}
    ),
    "table": lambda: Table(GARDEN_PATH),
}


def stepped(model, ids):
    """The distribution before each token but the first, which is the start token."""
    return np.stack([model.log_probs(model.read(ids[1:t]))[0] for t in range(1, len(ids))])


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("summary", [None, lambda log_probs: log_probs.max(axis=1)])
def test_continuations_agree_with_stepping(kind, summary, monkeypatch):
    monkeypatch.setattr(prefix_tree, "_TOKENS_IN_A_TREE", 8)
    monkeypatch.setattr(prefix_tree, "_TOKENS_WORTH_PACKING", 6)
    model, rng, texts = MODELS[kind](), np.random.default_rng(0), []
    vocabulary = model.vocabulary
    for length in (0, 0, 1, 4, 4, 22):  # The last is too long for a transformer's context.
        context = [vocabulary.first_id, *rng.integers(3, 5, length)]
        for size in (0, 1, 3, 3, 6):
            ids = np.array([*context, *rng.integers(3, 5, size)], np.int32)
            texts.append(Continuation(ids, len(context)))
    scored = score_continuations(model, texts, summary)
    for (ids, start, _), scores in zip(texts, scored, strict=True):
        assert scores.shape == (2, len(ids) - start)
        if scores.size:
            rows = stepped(model, ids)[start - 1 :]
            assert scores[0] == pytest.approx(rows[np.arange(len(rows)), ids[start:]], abs=1e-4)
            assert not summary or scores[1] == pytest.approx(summary(rows), abs=1e-4)


@pytest.mark.parametrize("hooked", [False, True])
def test_a_question_is_read_once_for_all_its_choices(hooked, monkeypatch):
    model, read = transformer(), []
    if not hooked:
        pack = prefix_tree.pack

        def counted(texts):
            read.append((row := pack(texts)).inputs.size)
            return row

        monkeypatch.setattr(prefix_tree, "pack", counted)
    texts = [Continuation(np.array([*range(10), last], np.int32), 10) for last in range(4)]
    with (
        nn.hook(model, "embedding", lambda x: read.append(x.shape[1])) if hooked else nullcontext()
    ):
        score_continuations(model, texts)
    assert sum(read) == (9 + 4 if hooked else 10)


def test_a_space_at_the_join_belongs_to_the_next_word():
    model = transformer()
    scores = scratchlm.score_texts(model, [" cat sat", "cat sat"], given=["the", "the "])
    whole, start = scratchlm.score_sentences(model, ["the cat sat", "the"])
    assert scores.log_prob == pytest.approx([whole - start] * 2, abs=1e-4)


def test_a_token_that_the_context_has_begun_competes_only_with_its_like():
    model, vocabulary = transformer(), PIECES.vocabulary
    p = np.exp(model.log_probs(model.read(vocabulary.encode("the")))[0])
    p = dict(zip(vocabulary.labels(range(len(p))), p, strict=True))
    expected = p[" cat"] / sum(value for token, value in p.items() if token.startswith(" ca"))
    found = scratchlm.score_texts(model, ["t"], given=["the ca"]).log_prob[0]
    assert math.exp(found) == pytest.approx(expected, rel=1e-4)


def test_the_given_text_may_spell_a_special_token_and_the_scored_text_may_not():
    vocabulary, special = PIECES.vocabulary, "<|endoftext|>"
    ids, start, _ = encode_continuation(vocabulary, f"the{special}", special, end=False)
    assert ids[start - 1] == vocabulary.end_id
    assert vocabulary.decode(ids[start:]) == special


@pytest.mark.parametrize(("kind", "default"), [("ngram", True), ("llama", False)])
def test_only_a_sentences_end_is_scored_by_default(kind, default):
    model, texts = MODELS[kind](), ["the cat sat", ""]
    scores = {end: scratchlm.score_texts(model, texts, end=end) for end in (None, True, False)}
    tokens = scratchlm.score_tokens(model, texts[0], end=True)
    assert scores[None].log_prob.tolist() == scores[default].log_prob.tolist()
    assert scores[False].tokens.tolist() == [len(tokens) - 1, 0]
    assert scores[True].log_prob[0] - scores[False].log_prob[0] == pytest.approx(
        tokens[-1].log_prob
    )
    bits = -scores[False].log_prob[0] / math.log(2)
    assert scores[False].bits_per_byte[0] == pytest.approx(bits / len(texts[0]))
    assert len(scratchlm.score_tokens(model, texts[0])) == len(tokens) - (not default)
    assert scratchlm.score_sentences(model, texts[0])[0] == pytest.approx(scores[None].log_prob[0])


@pytest.mark.parametrize("kind", ["ngram", "lstm", "bpe ngram", "llama"])
@pytest.mark.parametrize("given", [None, ["the dog "]])
def test_the_words_surprisals_sum_to_the_texts(kind, given):
    model, text = MODELS[kind](), "the  cats, é😀\n\n sat."
    (words,) = scratchlm.score_words(model, [text], given=given)
    assert [w.word for w in words] == [text[w.start : w.end] for w in words] == text.split()
    total = scratchlm.score_texts(model, [text], given=given, end=False)
    assert sum(w.surprisal for w in words) == pytest.approx(-total.log_prob[0] / math.log(2))
    assert sum(w.oov for w in words) == total.oov[0]
    if model.vocabulary.tokenizer.tokens_are_words:
        assert all(w.surprisal == w.surprisal_corrected for w in words)


def test_the_correction_moves_each_space_to_the_word_before_it():
    model, vocabulary = transformer(), PIECES.vocabulary
    spaces = [label.startswith(" ") for label in vocabulary.labels(range(len(vocabulary)))]
    states = [model.read(vocabulary.encode(text)) for text in ("the", "the zebra")]
    first, second = (-math.log2(np.exp(model.log_probs(s)[0, spaces]).sum()) for s in states)
    (words,) = scratchlm.score_words(model, ["the zebra"])
    moved = [word.surprisal_corrected - word.surprisal for word in words]
    assert moved == pytest.approx([first, second - first], abs=1e-4)


def test_surprisal_agrees_with_minicons(tmp_path):
    scorer = pytest.importorskip("minicons.scorer")
    model, text = transformer(style="gpt2"), "the cat sat on the mat."
    scratchlm.save_pretrained(model, tmp_path / "model")
    peer = scorer.IncrementalLMScorer(str(tmp_path / "model"))
    (words,) = scratchlm.score_words(model, [text])
    for name, corrects in [("surprisal", False), ("surprisal_corrected", True)]:
        options = {"surprisal": True, "base_two": True}
        (tokens,) = peer.token_score(text, bow_correction=corrects, **options)
        bits = iter([score for _, score in tokens[1:]])
        expected = [sum(next(bits) for _ in range(word.tokens)) for word in words]
        assert [getattr(word, name) for word in words] == pytest.approx(expected, abs=1e-3)


def test_a_users_model_must_be_normalized():
    model = Table(GARDEN_PATH)
    model.table += 1
    with pytest.raises(InputError, match="do not sum to 1"):
        scratchlm.score_texts(model, ["a"], given=["b"])


def test_score_writes_words_as_csv_in_which_text_stays_text(cli, tmp_path):
    model, records, output = tmp_path / "m.npz", tmp_path / "in.jsonl", tmp_path / "out.csv"
    MODELS["ngram"]().save(model)
    rows = [{"id": "-1", "text": 'the =SUM(A1) "é,"'}, {"id": 2, "text": "cat", "note": "@x"}]
    records.write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert cli("score", model, records, "--per-word", "-o", output).status == 0
    table = list(csv.DictReader(output.read_text("utf-8-sig").splitlines()))
    assert [row["word"] for row in table] == ["the", "'=SUM(A1)", '"é,"', "cat"]
    assert [(row["id"], row["note"]) for row in table] == [("-1", "")] * 3 + [("2", "'@x")]
    assert float(table[0]["surprisal"]) > 0


def test_score_given_a_field(cli, tmp_path):
    path, records, model = tmp_path / "m.npz", tmp_path / "in.csv", MODELS["bpe ngram"]()
    model.save(path)
    records.write_text("before,text\nthe, cat sat\n")
    row = cli("score", path, records, "--given", "before", "--per-token").json()
    assert [token["token"] for token in row["per_token"]] == [" cat", " sat"]
    expected = scratchlm.score_tokens(model, "the cat sat")[-2:]
    assert row["log_prob"] == pytest.approx(sum(token.log_prob for token in expected))
    assert cli("score", path, records, "--given", "after").status != 0
    records.write_text("before,text\nthe,cat sat\n")
    with pytest.warns(ScratchlmWarning, match="no space"):
        scratchlm.score_files(model, records, tmp_path / "out.jsonl", given="before")
