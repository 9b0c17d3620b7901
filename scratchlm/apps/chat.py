"""Talking to an instruction-tuned model, through its own chat template."""

import re
import secrets
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from scratchlm._support.arrays import Ids, State
from scratchlm._support.settings import suggests_keywords
from scratchlm.errors import InputError, import_extra
from scratchlm.inference.decoding import Decoding, stream_ids
from scratchlm.models.neural import NeuralModel


class Chat:
    """A conversation. `messages` holds it so far, as dicts with a "role" and a "content".

    The model's template turns the messages into one text, with special tokens between the turns.
    Each turn's text starts with the last one's, so the model reads only what is new.
    `Decoding` explains the keywords after `system`, which is the system message.
    """

    @suggests_keywords
    def __init__(
        self,
        model: NeuralModel,
        system: str | None = None,
        *,
        max_tokens: int = 512,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        repetition_penalty: float = 1.0,
    ) -> None:
        self.settings = Decoding.pick(locals())
        if not isinstance(model, NeuralModel) or "chat_template" not in model.metadata:
            raise InputError(
                "this model has no chat template: use scratchlm generate, or a model that was "
                "tuned for chat, such as hf:HuggingFaceTB/SmolLM2-135M-Instruct"
            )
        self.model, self._rng = model, np.random.default_rng(seed)
        self.messages = [] if system is None else [{"role": "system", "content": system}]
        self._read_ids: Ids = np.zeros(0, np.int32)
        self._state: State | None = None

    def __repr__(self) -> str:
        return f"<Chat of {len(self.messages)} messages>"

    def reply(self, message: str) -> str:
        """The model's answer to the user's next message."""
        return "".join(self.stream(message))

    def stream(self, message: str) -> Iterator[str]:
        """Like `reply`, but yield each piece of the answer as soon as it is chosen."""
        messages = [*self.messages, {"role": "user", "content": message}]
        state, vocabulary = self._read(self.prompt_ids(messages)), self.model.vocabulary
        ends = vocabulary.special_ids  # An answer is text, so any of these ends it.
        ids = stream_ids(self.model, state, self.settings, stop=ends, rng=self._rng)
        answer = {"role": "assistant", "content": ""}
        self.messages = [*messages, answer]
        for piece in vocabulary.stream(takewhile(lambda i: i not in ends, ids)):
            answer["content"] += piece
            yield piece

    def prompt_ids(self, messages: list[dict[str, str]]) -> Ids:
        """The ids that the model reads before its answer.

        Only the template can write a special token. One that a message spells is broken up by a
        random marker while the template runs, and so stays text.
        """
        vocabulary, marker = self.model.vocabulary, secrets.token_hex(16)
        names = sorted(vocabulary.tokens(list(vocabulary.special_ids)), key=len, reverse=True)
        special = re.compile(f"({'|'.join(map(re.escape, names))})")

        def broken_up(text: str) -> str:
            return special.sub(lambda found: found[0][0] + marker + found[0][1:], text)

        text = self._render([{**m, "content": broken_up(m["content"])} for m in messages])
        return np.concatenate(
            [
                vocabulary.encode([piece] if is_special % 2 else piece.replace(marker, ""))
                for is_special, piece in enumerate(special.split(text))
            ]
        )

    def _render(self, messages: list[dict[str, str]]) -> str:
        """The template comes from a file, so it runs in Jinja2's sandbox."""
        sandbox = import_extra("jinja2.sandbox", "hub")
        environment = sandbox.ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        values = {**self.model.metadata, "messages": messages, "add_generation_prompt": True}
        try:
            template = environment.from_string(self.model.metadata["chat_template"])
            return template.render(values, raise_exception=_raise)
        except Exception as error:
            raise InputError(f"the model's chat template failed: {error}") from error

    def _read(self, ids: Ids) -> State:
        if not len(ids):
            raise InputError("the model's chat template wrote nothing")
        if self.model.context and len(ids) >= self.model.context:
            raise InputError(
                f"the conversation has {len(ids):,} tokens, and the model reads at most "
                f"{self.model.context:,}: start a new one"
            )
        known = len(self._read_ids)
        if known >= len(ids) or not np.array_equal(ids[:known], self._read_ids):
            known, self._state = 0, None
        self._read_ids, self._state = ids, self.model.read_on(self._state, ids[known:])
        return self._state


def _raise(message: str) -> None:
    raise ValueError(message)
