import itertools
import json
import sys

import numpy as np
import pytest

import scratchlm
from scratchlm.apps import Chat
from scratchlm.errors import InputError, ScratchlmWarning
from scratchlm.inference.engine import Engine
from tests.contract import TEXT

TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content | trim }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)


@pytest.fixture
def model():
    learnt = scratchlm.Corpus.from_text(TEXT, scratchlm.Tokenizer("bpe"), vocab_size=260).vocabulary
    end = learnt.words[learnt.end_id]
    special = {"unk": None, "start": end, "end": end, "reserved": ["<|turn|>", "<|stop|>"]}
    vocabulary = scratchlm.Vocabulary(learnt.words, learnt.tokenizer, **special)
    model = scratchlm.TransformerModel(vocabulary, hidden=8, layers=1, context=128, fused=False)
    model.metadata = {"chat_template": TEMPLATE, "eos_token": "<|stop|>"}
    model.output.bias = scratchlm.nn.Parameter(np.zeros(len(vocabulary), np.float32))
    model.output.bias.value[vocabulary.encode(["x", "y"])] = 10, 9
    return model


def test_a_turn_reads_only_what_is_new_and_answers_as_if_it_read_all(model):
    chat, afresh = (Chat(model, "be brief", max_tokens=4) for _ in range(2))
    chat.reply("the cat")
    afresh.messages, lengths, read_on = list(chat.messages), [], model.read_on
    model.read_on = lambda state, ids: lengths.append(len(ids)) or read_on(state, ids)
    assert chat.reply("a dog") == afresh.reply("a dog")
    assert lengths[1] - lengths[0] == len(chat.template.encode(chat.messages[:2]))
    assert [m["role"] for m in chat.messages] == ["system", *["user", "assistant"] * 2]


def test_the_penalty_counts_the_conversation(model):
    assert Chat(model, max_tokens=1, repetition_penalty=1.5).reply("a") == "x"
    assert Chat(model, max_tokens=1, repetition_penalty=1.5).reply("x") == "y"


def test_an_answer_ends_before_a_stop_text(model):
    chat = Chat(model, max_tokens=40, top_k=2, seed=0, stop="yx")
    whole = Chat(model, max_tokens=40, top_k=2, seed=0).reply("a")
    assert chat.reply("a") == chat.messages[-1]["content"] == whole[: whole.index("yx")]


def test_top_k_asks_for_sampling(model):
    assert set(Chat(model, max_tokens=30).reply("a")) == {"x"}
    assert set(Chat(model, max_tokens=30, top_k=2, seed=0).reply("a")) == {"x", "y"}


def test_a_full_context_drops_the_oldest_turns_and_says_so(model):
    chat = Chat(model, "be brief", max_tokens=4)
    with pytest.warns(ScratchlmWarning, match="oldest .* messages were dropped"):
        assert [chat.reply(f"turn {i}") for i in range(8)] == ["xxxx"] * 8
    contents = [message["content"] for message in chat.messages]
    assert contents == ["be brief", *(text for i in (5, 6, 7) for text in (f"turn {i}", "xxxx"))]


def test_an_answer_stops_where_the_context_ends(model):
    chat = Chat(model)
    with pytest.warns(ScratchlmWarning, match="the answer stops"):
        answer = chat.reply("a")
    assert len(chat.template.encode(chat.messages[:1])) + len(answer) - 1 == model.context


def test_a_message_that_does_not_fit_is_refused_or_keeps_its_end(model):
    chat, message = Chat(model, "be brief", max_tokens=2), "q" * 200 + "end"
    chat.reply("a")
    with pytest.raises(InputError, match="truncate_prompt=True"):
        chat.reply(message)
    assert len(chat.messages) == 3
    chat = Chat(model, "be brief", max_tokens=2, truncate_prompt=True)
    assert chat.reply(message) == "xx"
    assert chat.messages[0]["content"] == "be brief"
    assert chat.messages[1]["content"].endswith("qqqend")


@pytest.mark.parametrize(
    ("interrupted", "status", "replies"),
    [((), 0, ["xxx", "xxx"]), ((2,), 0, ["x", "xxx"]), ((2, 3), 130, ["x"])],
)
def test_ctrl_c_stops_one_answer_and_a_second_leaves(
    model, cli, tmp_path, monkeypatch, interrupted, status, replies
):
    def step(engine, original=Engine.step):
        if next(steps) in interrupted:
            raise KeyboardInterrupt
        original(engine)

    steps = itertools.count(1)
    monkeypatch.setattr(Engine, "step", step)
    monkeypatch.setattr("scratchlm.cli.chat.load_model", lambda args: model)
    (tmp_path / "in").write_text("a\n\nb\n")
    with (tmp_path / "in").open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        done = cli("chat", tmp_path, "--max-tokens", 3, "--json")
    assert done.status == status
    assert [json.loads(line)["reply"] for line in done.out.splitlines()] == replies


def test_a_saved_model_keeps_its_template(model, cli, saved, tmp_path):
    model.output.bias = None
    model.save(tmp_path / "m")
    loaded = scratchlm.load(tmp_path / "m", fused=False)
    assert Chat(loaded, max_tokens=3).reply("a") == Chat(model, max_tokens=3).reply("a")
    assert "no chat template" in cli("chat", saved / "lstm.npz").error()
