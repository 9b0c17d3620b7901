"""A training text may spell a special token, and then means it. A scored text stays text."""

import json

import numpy as np
import pytest

from scratchlm import Corpus, Tokenizer, Vocabulary, evaluate, score_texts, train_ngram

STORIES = ["A fox ran.\nIt hid.", "The mill stood still.", "We sang."] * 3
SEPARATOR = "<|endoftext|>"


def documents(corpus):
    return [corpus.vocabulary.decode(ids[:-1]) for ids in corpus]


@pytest.mark.parametrize("between", [f"\n{SEPARATOR}\n", f"\r\n{SEPARATOR} \r\n", SEPARATOR * 2])
@pytest.mark.parametrize("closed", [False, True])
def test_a_separator_ends_a_document(between, closed, tmp_path):
    text = between.join(STORIES) + between * closed
    (tmp_path / "a.txt").write_bytes(text.encode())
    corpus = Corpus.from_files(tmp_path / "a.txt", Tokenizer("bpe"))
    assert documents(corpus) == STORIES
    assert corpus.vocabulary == Corpus.from_text(STORIES, Tokenizer("bpe")).vocabulary
    assert documents(Corpus.from_text(text.replace("\r", ""), Tokenizer("bpe"))) == STORIES


@pytest.mark.filterwarnings("ignore:the counts of order")
def test_a_scored_document_stays_text(tmp_path):
    model = train_ngram(Corpus.from_text(STORIES, Tokenizer("bpe")))
    text = f"We sang.{SEPARATOR}We sang."
    tokens = len(model.vocabulary.encode(text)) + 1
    scored = score_texts(model, [text], end=True).tokens[0]
    assert evaluate(model, text).tokens == scored == tokens > 15
    # On a line of its own in a plain file, it is what separates the documents.
    (tmp_path / "a.txt").write_text(f"{SEPARATOR}\n{text}\n{SEPARATOR}\n{SEPARATOR}\nIt hid.\n")
    corpus = Corpus.from_files(tmp_path / "a.txt", vocabulary=model.vocabulary, special=False)
    assert documents(corpus) == [text, "It hid.\n"]


def test_a_chat_that_is_written_as_text_means_its_tokens(tmp_path):
    tokenizer = Tokenizer("bpe").learn(["no pair twice"])
    vocabulary = Vocabulary(tokenizer.all_tokens, tokenizer, unk=None, end="<e>", reserved=["<u>"])
    chats = [f"<u>{i}<e>\n<u>{i}<e>" for i in range(10)]
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"text": chat}) for chat in chats))
    corpus = Corpus.from_files(tmp_path / "a.jsonl", vocabulary=vocabulary)
    assert vocabulary.tokens(corpus.ids[:8]) == ["<u>", "0", "<e>", "Ċ", "<u>", "0", "<e>", "<u>"]
    shuffled = corpus.shuffled(np.random.default_rng(0)).ids.reshape(10, 7)
    assert shuffled[:, 1].tolist() == shuffled[:, 5].tolist() != sorted(shuffled[:, 1])
    as_text = Corpus.from_text(chats, vocabulary=vocabulary, special=False)
    assert as_text.counts()[vocabulary.id("<u>")] == 0
