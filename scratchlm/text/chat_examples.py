"""From conversations to examples in which only the assistant's tokens, and their end, count."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.errors import InputError, option, warn
from scratchlm.text.chat_template import ChatTemplate
from scratchlm.text.conversations import Conversation, Message
from scratchlm.text.examples import Example, Examples
from scratchlm.text.vocabulary import Vocabulary

MOST_TOKENS = 1024
"""The default limit on an example's length. Memory grows with it."""


def chat_examples(
    conversations: Sequence[Conversation], template: ChatTemplate, most_tokens: int
) -> Examples:
    """An example for each conversation, with one row, or with two for a preference pair.

    One that is too long is left out, and not cut: a cut answer would teach the model not to end.
    """
    examples, left_out = [], LeftOut(len(conversations), most_tokens)
    for conversation in conversations:
        prompt, sides, record = conversation
        answers = [m["content"] for side in sides for m in side if m["role"] == "assistant"]
        if not all(map(str.strip, answers)):
            left_out.add("an empty answer", conversation)
            continue
        if prompt and not any(message["content"].strip() for message in prompt):
            left_out.add("an empty prompt", conversation)
            continue
        if len(sides) == 2 and sides[0] == sides[1]:
            left_out.add("the same chosen and rejected answer", conversation)
            continue
        try:
            rows = [_rows(template, prompt, side) for side in sides]
        except InputError as error:
            raise record.error(str(error)) from None
        if not all(rows):
            left_out.add("no message to learn", conversation)
        elif max(len(ids) for side in rows for ids, _ in side) - 1 > most_tokens:
            left_out.add(left_out.too_long, conversation)
        else:  # Of a pair that the template splits into several rows, the last turns are compared.
            groups = [[row] for row in rows[0]] if len(rows) == 1 else [[x[-1] for x in rows]]
            examples += [Example(*zip(*group, strict=True)) for group in groups]
    left_out.report()
    data = Examples(examples, template.vocabulary)
    data.too_long = left_out.counts[left_out.too_long]
    return data


class LeftOut:
    """Counts the records that cannot be used, by the reason."""

    def __init__(self, records: int, most_tokens: int) -> None:
        self.records, self.counts, self._first = records, Counter[str](), dict[str, str]()
        self.too_long = f"more than {most_tokens:,} tokens"

    def add(self, reason: str, conversation: Conversation) -> None:
        self.counts[reason] += 1
        self._first.setdefault(reason, conversation.record.place)

    def report(self) -> None:
        """Warn of each reason, or refuse if no record is left."""
        for reason, count in self.counts.items():
            message = f"{count:,} of {self.records:,} records have {reason}"
            if reason == self.too_long:
                message += f" in all (too long for the model or for {option('context')})"
            if self.counts.total() == self.records:
                raise InputError(f"no record is left: {message}, such as {self._first[reason]}")
            warn(f"{message}, and are left out; the first is {self._first[reason]}")


def _rows(
    template: ChatTemplate, prompt: list[Message], continuation: list[Message]
) -> list[tuple[Ids, Floats]]:
    """The ids and weights of a conversation, as the model would meet them in a chat.

    Usually that is one row. But a template may write a turn differently once it is in the past, as
    Qwen3's drops the reasoning. Such a turn ends a row, and the next turn gets another.
    """
    messages, special = (
        [*prompt, *continuation],
        list(template.vocabulary.special_ids - {template.vocabulary.unk_id}),
    )
    rows: list[tuple[Ids, Floats]] = []
    for i, message in enumerate(messages):
        if i < max(len(prompt), 1) or message["role"] != "assistant" or "weight" in message:
            continue
        asked, ids = template.encode(messages[:i]), template.encode(messages[: i + 1], False)
        is_new = np.append(asked[: len(ids)] != ids[: len(asked)], True)
        start = max(int(is_new.argmax()), 1)  # A token that spans the join is the assistant's.
        if len(ends := np.flatnonzero(np.isin(ids[start:], special))):
            end = ends[np.diff(ends, prepend=-2) > 1][-1]  # The first one of the last run of them.
            ids = ids[: start + end + 1]  # The model never writes what follows its end token.
        weights = (np.arange(len(ids)) >= start).astype(np.float32)
        if rows and np.array_equal(earlier := rows[-1][0], ids[: len(rows[-1][0])]):
            weights[: len(earlier)] = rows.pop()[1]
        rows.append((ids, weights))
    return rows


def marked(example: Example, vocabulary: Vocabulary) -> list[str]:
    """The text of each row, with the learned part between [[ and ]]."""
    texts = []
    for ids, weights in zip(example.rows, example.weights, strict=True):
        text = ""
        for is_learned, run in groupby(zip(ids, weights, strict=True), lambda pair: pair[1] > 0):
            part = spelled(vocabulary, [token for token, _ in run])
            text += f"[[{part}]]" if is_learned else part
        texts.append(text)
    return texts


def spelled(vocabulary: Vocabulary, ids: Sequence[int]) -> str:
    """Text for a terminal: special tokens by their names, and control characters as escapes."""
    runs = groupby(ids, vocabulary.special_ids.__contains__)
    text = "".join(
        "".join(vocabulary.tokens([*run])) if is_special else vocabulary.decode([*run])
        for is_special, run in runs
    )
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
