"""Talking to an instruction-tuned model, through its own chat template."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm._support.settings import takes
from scratchlm.errors import InputError, warn
from scratchlm.inference.completion import Completion
from scratchlm.inference.decoding import greedy_by_default
from scratchlm.inference.generation import Generating
from scratchlm.inference.prompts import Prompt, too_long
from scratchlm.models.neural import NeuralModel
from scratchlm.text.chat_template import ChatTemplate

NOT_FOR_CHAT = ("beam", "length_penalty", "unk")
MAX_TOKENS = 512


class Chat:
    """A conversation. `messages` holds it so far, as dicts with a "role" and a "content".

    The model's template turns the messages into one text, with special tokens between the turns.
    Each turn's text starts with the last one's, so the model reads only what is new. When the
    context is full, the oldest turns are dropped, with a warning. The `system` message stays.
    """

    @takes(Generating, leave_out=NOT_FOR_CHAT, max_tokens=MAX_TOKENS, temperature=None)
    def __init__(self, model: NeuralModel, system: str | None = None, **options: Any) -> None:
        self.settings = Generating(**greedy_by_default(**options))
        self.template = ChatTemplate(model.vocabulary, getattr(model, "metadata", {}))
        self.model, self._rng = model, np.random.default_rng(self.settings.seed)
        self.messages = [] if system is None else [{"role": "system", "content": system}]
        self._prompt, self._dropped = Prompt(()), 0

    def __repr__(self) -> str:
        return f"<Chat of {len(self.messages)} messages>"

    def reply(self, message: str) -> str:
        """The model's answer to the user's next message."""
        return "".join(self.stream(message))

    def stream(self, message: str) -> Iterator[str]:
        """Like `reply`, but yield each piece as it is chosen. A stopped answer is kept as it is."""
        vocabulary, settings = self.model.vocabulary, self.settings
        messages, ids = self._fit([*self.messages, {"role": "user", "content": message}])
        if self.model.context:  # Past this, the window would slide off the system message.
            room = self.model.context - len(ids) + 1
            settings = replace(settings, max_tokens=min(settings.max_tokens, room))
        ends = vocabulary.end_ids | vocabulary.special_ids  # An answer is only text.
        completion = Completion(
            self.model, self._read(ids), settings, settings.stop, self._rng, ends
        )
        answer = {"role": "assistant", "content": ""}
        self.messages = [*messages, answer]
        for piece in completion.stream():
            answer["content"] += piece
            yield piece
        if completion.row.finish_reason == "length" and settings != self.settings:
            warn(f"the context is full, so the answer stops after {settings.max_tokens:,} tokens")

    def _fit(self, messages: list[dict[str, str]]) -> tuple[list[dict[str, str]], Ids]:
        """The latest messages that leave room for an answer, and their ids."""
        ids, context, before = self.template.encode(messages), self.model.context, len(messages)
        if not context:
            return messages, ids
        room = context - min(self.settings.max_tokens, context // 4)
        starts = [i for i, message in enumerate(messages) if message["role"] == "user"]
        whole = messages
        for start in starts[1:]:  # A turn is a user's message and its answer.
            if len(ids) > room:
                messages = whole[: starts[0]] + whole[start:]
                ids = self.template.encode(messages)
        if len(ids) > room and self.settings.truncate_prompt:
            messages, ids = self._keep_end(messages, len(ids) - room)
        if len(ids) > context:
            raise too_long("message, in its template,", len(ids), context)
        if len(messages) < before:
            self._dropped += before - len(messages)
            warn(f"the context is full, so the oldest {self._dropped} messages were dropped")
        return messages, ids

    def _keep_end(
        self, messages: list[dict[str, str]], excess: int
    ) -> tuple[list[dict[str, str]], Ids]:
        """Cut tokens from the start of the last message, so that the template stays whole."""
        vocabulary, last = self.model.vocabulary, messages[-1]
        end = vocabulary.decode(vocabulary.encode(last["content"])[excess:])
        messages = [*messages[:-1], {**last, "content": end or last["content"]}]
        return messages, self.template.encode(messages)

    def _read(self, ids: Ids) -> Prompt:
        if not len(ids):
            raise InputError("the model's chat template wrote nothing")
        known = len(self._prompt.ids)
        if 0 < known < len(ids) and np.array_equal(ids[:known], self._prompt.ids):
            state = self.model.read_on(self._prompt.state, ids[known:])
        else:
            state = self.model.read_on(None, ids)  # The template writes any start token.
        self._prompt = Prompt(state, ids.tolist())
        return self._prompt
