"""Records of conversations, preference pairs and prompts, which are known by their fields.

The layouts:

    messages                a list of {"role", "content"}, as OpenAI and Hugging Face write it
    conversations           a list of {"from", "value"}, as ShareGPT does
    instruction, output     Alpaca's, with an optional input
    instruction, response   Dolly's, with an optional context
    prompt, completion      each a text, or a list of messages
    chosen, rejected        two answers, after any of the above or as two whole conversations
    prompt                  with no answer to learn, for training on a reward
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from scratchlm.errors import InputError, quote
from scratchlm.text.documents import RecordFile, read_records
from scratchlm.text.fields import Column, Record, find_field, listed
from scratchlm.text.files import DEFAULT_ENCODING, Paths, list_files

Message: TypeAlias = dict[str, Any]

ANSWERS, PAIRS, PROMPTS = "conversations", "preference pairs", "prompts"

_MESSAGES = ("messages", "conversations", "conversation")
_QUESTION = ("instruction", "prompt", "question")
_CONTEXT = ("input", "context")
_ANSWER = ("output", "response", "completion")
_ANY = (*_MESSAGES, *_QUESTION, "chosen")
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}
_TURN = re.compile(r"\n\n(Human|Assistant): ?")
"""Anthropic's HH-RLHF writes a whole conversation as one text, with these between its turns."""


class Conversation(NamedTuple):
    """The messages that are only read, and the ways in which the conversation goes on from them.

    There is one continuation to learn, or the chosen and the rejected one, or none for a prompt.
    """

    prompt: list[Message]
    continuations: tuple[list[Message], ...]
    record: Record

    @property
    def kind(self) -> str:
        """The name of a list of records like this one."""
        return (PROMPTS, ANSWERS, PAIRS)[len(self.continuations)]


def read_conversations(
    paths: Paths,
    *,
    prompts_only: bool = False,
    format: str | None = None,
    encoding: str = DEFAULT_ENCODING,
) -> list[Conversation]:
    """The records of files, which must all be of one kind. `prompts_only` leaves out answers."""
    return _parsed(read_records(paths, [_ANY], format=format, encoding=encoding), prompts_only)


def as_conversations(data: object, prompts_only: bool = False) -> list[Conversation] | None:
    """A list of conversations or of dicts, as conversations. None for any other data."""
    if not (isinstance(data, Sequence) and data and isinstance(data[0], Conversation | Mapping)):
        return None
    records = []
    for number, item in enumerate(data, 1):
        if isinstance(item, Conversation):
            records.append(item.record)
        elif isinstance(item, Mapping):
            records.append(Record(dict(item), "the list", number, "item"))
        else:
            raise InputError(f"item {number} is a {type(item).__name__}, and not a dict")
    return _parsed(records, prompts_only)


def holds_conversations(paths: Paths, format: str | None, encoding: str) -> bool:
    """Whether the first record is one. A pipe can be read only once, so it is not looked at."""
    path = next(iter(list_files(paths)))
    if path != "-" and Path(path).is_file():
        file = RecordFile(path, format, encoding)
        with suppress(InputError):  # The reader of plain text says what is wrong.
            if not file.is_plain(_ANY, is_chosen=False):
                return any(_is_conversation(r.fields) for r in islice(file.records([_ANY]), 1))
    return False


def _is_conversation(names: Iterable[str]) -> bool:
    """Whether a record with these fields is one. A question beside a `text` needs an answer."""
    names = tuple(names)
    if find_field(_MESSAGES, names) or (
        find_field("chosen", names) and find_field("rejected", names)
    ):
        return True
    is_answered = find_field(_ANSWER, names) is not None
    return bool(find_field(_QUESTION, names)) and (is_answered or not find_field("text", names))


def _parsed(records: Iterable[Record], prompts_only: bool) -> list[Conversation]:
    found: list[Conversation] = []
    for record in records:
        found.append(latest := _conversation(record, prompts_only))
        if latest.kind != found[0].kind:
            raise record.error(
                f"the records before this one are {found[0].kind}, and its fields are those of "
                f"{latest.kind}: {listed(record.fields)}"
            )
    if not found:
        raise InputError("the file is empty: it has no records")
    return found


def _conversation(record: Record, prompts_only: bool) -> Conversation:
    def has(column: Column) -> bool:
        return record.get(column) is not None

    is_whole = has(_MESSAGES) and not (prompts_only and has("prompt"))
    prompt = _messages(record, _MESSAGES, "user") if is_whole else _question(record)
    # Beside a `prompt`, an `answer` is for a reward to check. Beside a `question`, it is learned.
    answer = _ANSWER if has("prompt") else (*_ANSWER, "answer")
    if has("chosen") or has("rejected"):
        sides = [_messages(record, side, "assistant") for side in ("chosen", "rejected")]
        if sides[0][0]["role"] != "assistant" or not prompt:  # Each is a whole conversation.
            same = [a == b for a, b in zip(sides[0][:-1], sides[1][:-1], strict=False)]
            shared = [*same, False].index(False)
            prompt, sides = sides[0][:shared], [side[shared:] for side in sides]
    elif is_whole:
        turns = [i for i, message in enumerate(prompt) if message["role"] == "assistant"]
        if not (turns or prompts_only or has("answer")):
            raise record.error("no message has the role assistant, so there is nothing to learn")
        if prompts_only:  # The model is asked for the last turn.
            turns = [i for i in turns if i == len(prompt) - 1]
        prompt, sides = (prompt[: turns[0]], [prompt[turns[0] :]]) if turns else (prompt, [])
    else:
        sides = [_messages(record, answer, "assistant")] if has(answer) and not prompts_only else []
    if not any(message["role"] == "user" for side in [prompt, *sides] for message in side):
        raise record.error(f"it has no prompt or messages: its fields are {listed(record.fields)}")
    if not all(any(message["role"] == "assistant" for message in side) for side in sides):
        raise record.error("an answer has no message with the role assistant")
    if record.get("system") and not (prompt and prompt[0]["role"] == "system"):
        prompt = [{"role": "system", "content": record.text("system")}, *prompt]
    return Conversation(prompt, () if prompts_only else tuple(sides), record)


def _question(record: Record) -> list[Message]:
    """An instruction, and below it any input or context."""
    if record.get(_QUESTION) is None:
        return []
    messages = _messages(record, _QUESTION, "user")
    if isinstance(context := record.get(_CONTEXT), str) and context.strip():
        messages[-1]["content"] = _trimmed(f"{messages[-1]['content']}\n\n{_trimmed(context)}")
    return messages


def _trimmed(text: str) -> str:
    """Without the spaces that people type around a cell. Several lines keep their indentation."""
    return text.rstrip().lstrip("\r\n") if "\n" in text.strip() else text.strip()


def _messages(record: Record, column: Column, role: str) -> list[Message]:
    """A field that is a list of messages, or one message, or a text that `role` says."""
    name, value = find_field(column, tuple(record.fields)) or column, record.get(column)
    if isinstance(value, str) and re.match(r'\s*\[\s*\{\s*"(role|from|content)"', value):
        with suppress(ValueError, RecursionError):  # A table's cell holds a list as JSON.
            value = json.loads(value)
    if isinstance(value, str) and value.startswith("\n\nHuman:"):
        parts = _TURN.split(value)
        value = [{"role": r, "content": c} for r, c in zip(parts[1::2], parts[2::2], strict=True)]
    elif type(value) in (str, int, float) and column != _MESSAGES:
        value = {"role": role, "content": _trimmed(str(value))}
    messages = [value] if isinstance(value, dict) else value
    if not (messages and isinstance(messages, list) and all(type(m) is dict for m in messages)):
        wanted = "a list of messages" if column == _MESSAGES else "a text or a list of messages"
        raise record.error(f"the field {name!r} must be {wanted}, and is {quote(value)}")
    return [_message(record._replace(fields=m), number) for number, m in enumerate(messages, 1)]


def _message(message: Record, number: int) -> Message:
    """`weight` is OpenAI's: 0 marks a message of the assistant that is not to be learned."""
    role, content = message.get(("role", "from")), message.get(("content", "value"))
    role = _ROLES.get(spelled := str(role).strip().lower(), spelled)
    if role not in ("system", "user", "assistant", "tool"):
        problem = f"has the role {quote(role)}, which is not system, user, assistant or tool"
        raise message.error(f"message {number} {problem}")
    if isinstance(content, list) and all(type(p) is dict and "text" in p for p in content):
        content = "".join(str(part["text"]) for part in content)
    if not isinstance(content, str) or message.get("tool_calls"):
        raise message.error(f"message {number} must have a text as its content, and no tool calls")
    weight = {"weight": 0} if message.get("weight") == 0 else {}
    return {"role": role, "content": content, **weight}
