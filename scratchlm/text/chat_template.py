"""A chat model's template, which lays out a conversation as the text that the model reads."""

import json
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any, NoReturn

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm.errors import InputError, import_extra
from scratchlm.text.vocabulary import Vocabulary

Messages = Sequence[Mapping[str, Any]]
"""A conversation. Each message has a "role" and a "content"."""

_PLAIN_TEMPLATE = (
    "{% for message in messages %}"
    "{{ message['role'] | capitalize + ':\\n' + message['content'] }}"
    "{% if message['role'] == 'assistant' %}{{ eos_token }}{% endif %}{{ '\\n\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ 'Assistant:\\n' }}{% endif %}"
)


def with_a_template(vocabulary: Vocabulary, metadata: Mapping[str, str]) -> dict[str, str]:
    """A model's metadata, with a chat template for a base model that has none.

    That one is plain text, and an answer ends with the model's own end token. A new special token
    would have an untrained embedding, which LoRA could not train.
    """
    if "chat_template" in metadata:
        return dict(metadata)
    start, end = vocabulary.tokens([vocabulary.first_id, vocabulary.end_id])
    template = "{{ bos_token }}" * vocabulary.starts_prompts + _PLAIN_TEMPLATE
    return {**metadata, "bos_token": start, "eos_token": end, "chat_template": template}


class ChatTemplate:
    """Gives the text and the ids that `apply_chat_template` gives in transformers.

    `metadata` is a model's. It holds the "chat_template", and the tokens that the template can
    refer to, such as "eos_token". The template comes from a file, so it runs in Jinja's sandbox.
    """

    def __init__(self, vocabulary: Vocabulary, metadata: Mapping[str, str]) -> None:
        if "chat_template" not in metadata:
            raise InputError(
                "this model has no chat template: use scratchlm generate, tune it on conversations "
                "with train transformer, or use one such as hf:HuggingFaceTB/SmolLM2-135M-Instruct"
            )
        self.vocabulary, self.source = vocabulary, metadata["chat_template"]
        self.tokens = {name: token for name, token in metadata.items() if name.endswith("_token")}
        self._render = _compile(self.source)
        names = vocabulary.tokens(sorted(vocabulary.special_ids - vocabulary.padding_ids))
        self._special = re.compile(f"(?={'|'.join(map(re.escape, names))}).", re.DOTALL)
        """It finds the first character of each special token."""

    def render(self, messages: Messages, add_generation_prompt: bool = True) -> str:
        """The conversation as one text. The generation prompt opens the assistant's next turn."""
        try:
            return self._render(
                messages=list(messages),
                add_generation_prompt=add_generation_prompt,
                tools=None,
                documents=None,
                **self.tokens,
            )
        except Exception as error:  # A template is a program, so it can raise anything.
            raise InputError(f"the model's chat template failed: {error}") from error

    def encode(self, messages: Messages, add_generation_prompt: bool = True) -> Ids:
        """The ids of that text, in which only the template can write a special token.

        One that a message spells is broken up by a random marker while the template runs. The text
        around each marker is then encoded again, without the marker, and as ordinary text.
        """
        vocabulary, marker = self.vocabulary, secrets.token_hex(16)

        def break_up(value: object) -> Any:
            if isinstance(value, str):
                return self._special.sub(lambda found: found[0] + marker, value)
            if isinstance(value, Mapping):
                return {break_up(key): break_up(item) for key, item in value.items()}
            return list(map(break_up, value)) if isinstance(value, list | tuple) else value

        text = self.render(break_up(list(messages)), add_generation_prompt)
        marked = vocabulary.encode(text, special=True)
        if marker not in text:
            return marked
        ids: list[int] = []
        for is_special, group in groupby(marked.tolist(), vocabulary.special_ids.__contains__):
            run = list(group)
            if not is_special and marker in (text := vocabulary.decode(run)):
                run = vocabulary.encode(text.replace(marker, "")).tolist()
            ids += run
        return np.array(ids, np.int32)


def _compile(source: str) -> Callable[..., str]:
    """Jinja with the settings, functions and tags that transformers gives a template."""
    jinja, sandbox = import_extra("jinja2", "hub"), import_extra("jinja2.sandbox", "hub")
    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _to_json
    environment.globals |= {"raise_exception": _raise, "strftime_now": _strftime_now}
    # {% generation %} marks the assistant's text, and changes nothing. Nor does {% with %}.
    source = re.sub(r"({%[-+]?\s*(?:end)?)generation(?=\s*[-+]?%})", r"\1with", source)
    try:
        return environment.from_string(source).render
    except jinja.TemplateError as error:
        raise InputError(f"the model's chat template is not valid Jinja: {error}") from error


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter is for HTML, and would write an apostrophe as an escape."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise(message: str) -> NoReturn:
    raise ValueError(message)


def _strftime_now(format: str) -> str:
    return datetime.now().strftime(format)
