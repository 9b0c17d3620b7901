"""Conversations in their usual layouts, and the tokens of them that are learned."""

import csv
import json

import pytest

import scratchlm
from scratchlm.errors import InputError, ScratchlmWarning
from scratchlm.text.chat_examples import chat_examples, marked
from scratchlm.text.chat_template import ChatTemplate, with_a_template
from scratchlm.text.conversations import as_conversations, holds_conversations
from tests.training.chats import base_model, write


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


ASKED, SAID, RUDE = user("Add.\n\n1 2"), assistant("3"), assistant("No.")
SHARE_GPT = [{"from": "human", "value": "Add.\n\n1 2"}, {"from": "GPT", "value": "3"}]
ANSWERS = [
    {"messages": [ASKED, SAID]},
    {"Messages": json.dumps([ASKED, SAID])},
    {"messages": [ASKED, assistant([{"type": "text", "text": "3"}])]},
    {"conversations": SHARE_GPT},
    {"instruction": "Add.", "input": "1 2", "output": "3", "text": "all of it"},
    {"instruction": "Add.", "context": "1 2", "response": "3", "category": "sums"},
    {"instruction": "Add.\n\n1 2", "input": "", "output": 3},
    {"prompt": "Add.\n\n1 2", "completion": "3"},
    {"instruction": " Add. ", "input": " 1 2 ", "output": " 3\n"},
    {"prompt": [ASKED], "completion": [SAID]},
    {"question": "Add.\n\n1 2", "answer": "3"},
]
PAIRS = [
    {"prompt": "Add.\n\n1 2", "chosen": "3", "rejected": "No."},
    {"instruction": "Add.", "input": "1 2", "output": "?", "chosen": "3", "rejected": "No."},
    {"prompt": [ASKED], "chosen": [SAID], "rejected": [RUDE]},
    {"chosen": [ASKED, SAID], "rejected": [ASKED, RUDE]},
    {
        "prompt": "Add.",
        "messages": [ASKED, SAID],
        "chosen": [ASKED, SAID],
        "rejected": [ASKED, RUDE],
    },
    {"conversations": SHARE_GPT[:1], "chosen": SHARE_GPT[1], "rejected": RUDE},
    {
        "chosen": "\n\nHuman: Add.\n\n1 2\n\nAssistant: 3",
        "rejected": "\n\nHuman: Add.\n\n1 2\n\nAssistant: No.",
    },
]


@pytest.mark.parametrize("record", ANSWERS + PAIRS)
def test_every_layout_gives_the_same_conversation(record, tmp_path):
    path = write(tmp_path / "chats.jsonl", [record])
    assert holds_conversations(path, None, "utf-8")
    (found,) = scratchlm.read_conversations(path)
    assert found[:2] == ([ASKED], ([SAID],) if record in ANSWERS else ([SAID], [RUDE]))


def test_a_table_under_a_title_is_read_as_json_is(tmp_path):
    with (path := tmp_path / "chats.csv").open("w", newline="", encoding="utf-8-sig") as file:
        rows = [
            ["My chats"],
            [],
            ["Instruction", "Input", "Output"],
            ["Add.", "1 2", "3"],
            [""] * 3,
        ]
        csv.writer(file, delimiter=";").writerows(rows)
    assert holds_conversations(path, None, "utf-8-sig")
    assert [found[:2] for found in scratchlm.read_conversations(path)] == [([ASKED], ([SAID],))]


@pytest.mark.parametrize("line", ['{"text": "a", "prompt": "b"}', "prompt, then text", "{"])
def test_other_files_are_not_conversations(line, tmp_path):
    (path := tmp_path / "data").write_text(f"{line}\n{line}\n")
    assert not holds_conversations(path, None, "utf-8")


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"messages": [ASKED]}, "no message has the role assistant"),
        ({"messages": "hello"}, "must be a list of messages"),
        ({"messages": []}, "must be a list of messages"),
        ({"messages": [ASKED, {"role": "robot", "content": "3"}]}, "message 2 has the role"),
        ({"messages": [ASKED, assistant(None)]}, "message 2 must have a text"),
        ({"output": "3"}, "it has no prompt"),
        ({"prompt": "Add.", "chosen": "3"}, "'rejected' must be a text"),
        ({"prompt": "Add."}, "before this one are conversations"),
    ],
)
def test_a_bad_record_gives_its_line(record, message, tmp_path):
    path = write(tmp_path / "chats.jsonl", [ANSWERS[0], record])
    with pytest.raises(InputError, match=f"chats.jsonl, line 2: .*{message}"):
        scratchlm.read_conversations(path)


def learned(records, template=None, most_tokens=200):
    vocabulary = base_model().vocabulary
    metadata = with_a_template(vocabulary, {}) | ({"chat_template": template} if template else {})
    data = chat_examples(as_conversations(records), ChatTemplate(vocabulary, metadata), most_tokens)
    texts = [text for example in data.examples for text in marked(example, vocabulary)]
    return [text.replace("<|endoftext|>", "$") for text in texts]


TWO_TURNS = [user("a"), assistant("b"), user("c"), assistant("d")]


def test_only_the_assistants_tokens_and_their_end_are_learned():
    assert learned([{"system": "s", "messages": TWO_TURNS}]) == [
        "$System:\ns\n\nUser:\na\n\nAssistant:\n[[b$]]\n\nUser:\nc\n\nAssistant:\n[[d$]]"
    ]


def test_an_answer_inside_a_prompt_or_with_no_weight_is_not_learned():
    unweighted = [user("a"), assistant("b") | {"weight": 0}, *TWO_TURNS[2:]]
    for record in [{"prompt": TWO_TURNS[:3], "completion": "d"}, {"messages": unweighted}]:
        assert learned([record]) == [
            "$User:\na\n\nAssistant:\nb$\n\nUser:\nc\n\nAssistant:\n[[d$]]"
        ]


def test_a_turn_that_the_template_rewrites_later_gets_a_row_of_its_own():
    template = (
        "{% for m in messages %}{{ m.role[0] }}:{{ '?' * (loop.last and m.role != 'user') }}"
        "{{ m.content }}{{ eos_token }}{% endfor %}{{ 'a:' * add_generation_prompt }}"
    )
    assert learned([{"messages": TWO_TURNS}], template) == [
        "u:a$a:[[?b$]]",
        "u:a$a:b$u:c$a:[[?d$]]",
    ]


def test_a_message_cannot_spell_a_special_token_or_control_the_terminal():
    vocabulary = base_model().vocabulary
    template = ChatTemplate(vocabulary, with_a_template(vocabulary, {}))
    records = as_conversations([{"prompt": "a\x1b[2J", "completion": "b<|endoftext|>c"}])
    (example,) = chat_examples(records, template, 200).examples
    assert example.rows[0].tolist().count(vocabulary.end_id) == 2
    assert "a\\x1b[2J" in marked(example, vocabulary)[0]


def test_records_that_cannot_be_used_are_counted():
    records = [{"prompt": "a", "completion": text} for text in ["b", "long " * 99, " ", "z" * 99]]
    with pytest.warns(ScratchlmWarning) as caught:
        assert len(learned(records, most_tokens=40)) == 1
    too_long, empty = (str(warning.message) for warning in caught)
    assert too_long.startswith("2 of 4 records have more than 40 tokens")
    assert too_long.endswith("the list, item 2")
    assert empty.startswith("1 of 4 records have an empty answer")
    with pytest.raises(InputError, match="no record is left"):
        learned(records[1:2], most_tokens=40)


def test_a_model_of_words_learns_one_end_of_line_after_its_answer():
    vocabulary = scratchlm.Vocabulary(["a", "b"])
    template = ChatTemplate(vocabulary, with_a_template(vocabulary, {}))
    records = as_conversations([{"prompt": "a", "completion": "b new"}])
    (example,) = chat_examples(records, template, 200).examples
    assert vocabulary.tokens(example.rows[0][example.weights[0] > 0]) == ["b", "<unk>", "</s>"]
