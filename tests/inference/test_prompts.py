"""How a prompt is read and where its continuation stops, on every path."""

import os
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, Tokenizer, Vocabulary, generate, generate_lines
from scratchlm.apps import complete
from scratchlm.errors import InputError
from scratchlm.inference.prompts import read_prompt
from tests.contract import TEXT

LEARNED = Corpus.from_text(TEXT * 3, Tokenizer("bpe"), vocab_size=275).vocabulary
PADDING = len(LEARNED) + 1
METHODS = [{}, {"temperature": 0}, {"top_k": 2}, {"repetition_penalty": 1.2}, {"beam": 2}]


def subwords(**special):
    """As a pretrained model has them: with a second end token, and a padding row."""
    reserved = ["<|stop|>", f"<|unused {PADDING}|>"]
    special |= {"unk": None, "reserved": reserved, "other_ends": ["<|stop|>"]}
    return Vocabulary([*LEARNED, *reserved], LEARNED.tokenizer, **special)


def preferring(*tokens, **special):
    """A model whose likeliest tokens are always these, in this order."""
    model = scratchlm.LSTMModel(subwords(**special), hidden=4, fused=False)
    model.output.bias.value[model.vocabulary.encode(tokens)] = 30 * np.arange(len(tokens), 0, -1)
    return model


@pytest.mark.parametrize("method", METHODS)
def test_any_end_token_stops_and_padding_is_never_written(method):
    model = preferring(f"<|unused {PADDING}|>", "<|stop|>")
    assert generate(model, "the", **method) == "the"
    assert generate_lines(model, 1, "the", **method) == ["the"]


@pytest.mark.parametrize("method", METHODS)
def test_a_last_space_is_written_again_with_the_next_word(method):
    model = preferring("x", "Ġsat")
    assert generate(model, "the cat ", max_tokens=2, **method) == "the cat satx"
    assert read_prompt(model, "the cat ").ids == read_prompt(model, "the cat").ids


@pytest.mark.parametrize("starts", [True, False])
def test_a_prompt_starts_as_the_tokenizer_says_and_may_spell_a_special_token(starts):
    model = preferring(starts_prompts=starts)
    vocabulary, read, read_prompt_ids = model.vocabulary, [], model.read_prompt
    ids = [vocabulary.first_id] * starts + vocabulary.encode(["a", "<|stop|>"]).tolist()
    prompt = read_prompt(model, "a<|stop|>")
    assert prompt.ids == ids
    assert_allclose(prompt.state[0], model.read_on(None, np.array(ids))[0])
    assert_allclose(read_prompt(model, "").state[0], model.start()[0])
    model.read_prompt = lambda ids: read.append(ids.tolist()) or read_prompt_ids(ids)
    complete(model, "a<|stop|>th", top=1)
    assert read == [ids[starts:]]


@pytest.mark.parametrize("vocabulary", [LEARNED, Corpus.from_text(TEXT).vocabulary])
@pytest.mark.parametrize(
    "use",
    [
        lambda model, text, **more: generate(model, text, max_tokens=2, temperature=0, **more),
        lambda model, text, **more: generate_lines(model, 1, text, seed=0, **more),
        lambda model, text, **more: complete(model, text + " ", top=1, **more),
    ],
)
def test_a_prompt_that_does_not_fit_is_refused(vocabulary, use):
    model = scratchlm.TransformerModel(vocabulary, hidden=8, layers=1, context=8, fused=False)
    model.output.bias = scratchlm.nn.Parameter(np.zeros(len(vocabulary), np.float32))
    model.output.bias.value[[vocabulary.end_id, vocabulary.encode(" the")[0]]] = 9
    read, read_on = [], model.read_on
    model.read_on = lambda state, ids: read.append(ids.tolist()[1:]) or read_on(state, ids)
    text = " the" * 9 + " sat"
    with pytest.raises(InputError, match="room for 7: shorten it, or pass truncate_prompt=True"):
        use(model, text)
    assert use(model, text, truncate_prompt=True)
    assert read == [vocabulary.encode(text)[-7:].tolist()]
    assert len(read_prompt(model, " the" * 7).ids) == model.context


@pytest.fixture
def generated(cli, saved, monkeypatch):
    """What `generate` prints before its first token, with this file as standard input."""

    def run(file, *flags):
        with open(file, encoding="utf-8") as stdin:  # noqa: PTH123
            monkeypatch.setattr(sys, "stdin", stdin)
            return cli("generate", saved / "lstm.npz", "--max-tokens", 0, "--json", *flags)

    return run


@pytest.mark.parametrize(
    ("piped", "prompt"),
    [(b"the cat\n", "the cat"), (b"\xef\xbb\xbfa\r\nb\r\n\r\n", "a\nb\n"), (b"a", "a"), (b"", "")],
)
def test_piped_input_is_the_prompt(generated, tmp_path, piped, prompt):
    (tmp_path / "in").write_bytes(piped)
    assert generated(tmp_path / "in").json() == {"text": prompt}


def test_standard_input_is_left_alone_if_there_is_a_prompt_or_it_is_a_device(generated):
    assert generated(os.devnull).json() == {"text": ""}
    for prompt in ("the", ""):
        reading, writing = os.pipe()  # It stays open, so reading it would never end.
        assert generated(reading, "--prompt", prompt).json() == {"text": prompt}
        os.close(writing)


def test_a_pipe_that_never_ends_is_refused(generated, tmp_path, monkeypatch):
    monkeypatch.setattr("scratchlm.cli.generate._LONGEST_PROMPT", 10)
    (tmp_path / "in").write_text("y\n" * 6)
    assert "over 10 characters" in generated(tmp_path / "in").error()
