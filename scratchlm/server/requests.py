"""Checking a request's JSON, and turning it into prompts and settings."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scratchlm.errors import InputError, quote
from scratchlm.inference.generation import Generating
from scratchlm.inference.prompts import Prompt, encode_prompt, within_context
from scratchlm.inference.protocol import LanguageModel
from scratchlm.server.settings import Serving
from scratchlm.text.chat_template import ChatTemplate

Json = dict[str, Any]

_MOST_PROMPT_TOKENS, _MOST_STOPS, _LONGEST_STOP, _MOST_LOG_PROBS = 32_768, 16, 256, 1_000_000

_DECODING: Json = dict.fromkeys(["temperature", "top_p", "repetition_penalty"], (int, float))
_DECODING |= {"max_tokens": int, "top_k": int, "seed": int, "stop": (str, list)}
_SHARED = _DECODING | {"model": str, "n": int, "stream": bool, "stream_options": dict}
_TEXT = _SHARED | {"prompt": (str, list), "echo": bool, "logprobs": int, "truncate_prompt": bool}
_CHAT = _SHARED | {"messages": list, "logprobs": bool, "top_logprobs": int}
_CHAT |= {"max_completion_tokens": int}
_NO_EFFECT = {"frequency_penalty": 0, "presence_penalty": 0, "logit_bias": {}, "best_of": 1}
"""Many clients send these. Any other value would ask for something that is not implemented."""


@dataclass(frozen=True)
class Query:
    """What a request asks for. Its row i continues prompt i // n."""

    is_chat: bool
    prompts: list[Prompt]
    added: list[int]
    """For each prompt, how many start tokens were put before what the client sent: 0 or 1."""
    settings: Generating
    n: int
    top_logprobs: int | None
    """None if no log-probabilities are wanted."""
    echo: bool
    stream: bool
    stream_usage: bool


def parse(body: object, is_chat: bool, model: LanguageModel, limits: Serving) -> Query:
    """Raise an `InputError` or a `SettingsError` for all that the server would not do as asked."""
    fields = _checked(body, _CHAT if is_chat else _TEXT, "the request", _NO_EFFECT)
    options = _checked(fields.get("stream_options", {}), {"include_usage": bool}, "stream_options")
    if "max_completion_tokens" in fields:
        if "max_tokens" in fields:
            raise InputError("give max_completion_tokens or max_tokens, and not both")
        fields["max_tokens"] = fields["max_completion_tokens"]
    if "seed" in fields:
        fields["seed"] %= 2**64  # The API allows a negative one.
    fields.setdefault("max_tokens", limits.max_tokens if is_chat else min(16, limits.max_tokens))
    settings = Generating(**{name: fields[name] for name in _DECODING.keys() & fields.keys()})
    _within(settings.max_tokens, 0, limits.max_tokens, "max_tokens")
    _within(len(settings.stop), 0, _MOST_STOPS, "the number of stop texts")
    _within(max(map(len, settings.stop), default=0), 0, _LONGEST_STOP, "a stop text's length")

    n, top, echo = fields.get("n", 1), fields.get("logprobs"), fields.get("echo", False)
    if is_chat:
        if "top_logprobs" in fields and not top:
            raise InputError("top_logprobs needs logprobs to be true")
        top = fields.get("top_logprobs", 0) if top else None
    _within(top or 0, 0, 20, "top_logprobs" if is_chat else "logprobs")
    texts = fields.get("prompt")
    if not (isinstance(texts, list) and texts and isinstance(texts[0], str | list)):
        texts = [texts]
    _within(n * len(texts), 1, limits.max_queue, "n times the number of prompts")

    if is_chat:
        encoded = [(_conversation(model, fields.get("messages")), 0)]
    else:
        encoded = [_prompt(model, text, fields.get("truncate_prompt", False)) for text in texts]
    prompts, added = map(list[Any], zip(*encoded, strict=True))
    longest = max(len(prompt.ids) for prompt in prompts)
    _within(longest, 1, model.context or _MOST_PROMPT_TOKENS, "the number of a prompt's tokens")
    if is_chat and model.context:  # Past this, the window would slide off the system message.
        room = model.context - longest + 1
        settings = replace(settings, max_tokens=min(settings.max_tokens, room))
    if top is not None:
        tokens = n * sum(settings.max_tokens + echo * len(prompt.ids) for prompt in prompts)
        _within(tokens * (top + 1), 0, _MOST_LOG_PROBS, "the number of log-probabilities")
    stream, usage = fields.get("stream", False), options.get("include_usage", False)
    return Query(is_chat, prompts, added, settings, n, top, echo, stream, usage)


def _checked(value: object, types: Json, what: str, no_effect: Json | None = None) -> Json:
    """The fields of an object, without those that are null or have no effect."""
    if not isinstance(value, dict):
        raise InputError(f"{what} must be a JSON object")
    fields = {k: v for k, v in value.items() if v not in (None, (no_effect or {}).get(k))}
    for name, field in fields.items():
        if name not in types:
            raise InputError(f"{quote(name)} is not implemented: {what} takes {', '.join(types)}")
        if not isinstance(field, types[name]) or isinstance(field, bool) != (types[name] is bool):
            raise InputError(f"{name} has the wrong type: {quote(field)}")
    return fields


def _within(number: int, least: int, most: int, what: str) -> None:
    if not least <= number <= most:
        raise InputError(f"{what} must be from {least} to {most:,}, not {number:,}")


def _prompt(model: LanguageModel, given: object, truncate: bool) -> tuple[Prompt, int]:
    """The prompt for a text or for token ids, and whether a start token was added."""
    vocabulary = model.vocabulary
    if isinstance(given, str):
        prompt = encode_prompt(model, given, truncate)
        return prompt, vocabulary.starts_prompts or not prompt.text
    if not (isinstance(given, list) and set(map(type, given)) == {int}):
        raise InputError("prompt must be a text or a list of token ids, or a list of either")
    if truncate:
        given = within_context(model, np.array(given), True).tolist()
    text = "".join(vocabulary.tokenizer.stream(vocabulary.tokens(given)))
    added = vocabulary.starts_prompts and given[0] != vocabulary.first_id
    return Prompt((), [vocabulary.first_id] * added + given, text), added


def _conversation(model: LanguageModel, given: list[object] | None) -> Prompt:
    metadata, messages = getattr(model, "metadata", {}), []
    if "chat_template" not in metadata:
        raise InputError("this model has no chat template: use /v1/completions")
    if not given:
        raise InputError("messages must have at least one message")
    for message in given:
        fields = _checked(message, {"role": str, "content": (str, list)}, "a message")
        role, content = fields.get("role"), fields.get("content", "")
        if role not in ("system", "developer", "user", "assistant"):
            raise InputError(f"a role is system, developer, user or assistant, not {quote(role)}")
        if isinstance(content, list):
            parts = [_checked(part, {"type": str, "text": str}, "a part") for part in content]
            if any(part.get("type") != "text" or "text" not in part for part in parts):
                raise InputError('each part of a message must be {"type": "text", "text": ...}')
            content = "\n".join(part["text"] for part in parts)
        messages.append({"role": role.replace("developer", "system"), "content": content})
    return Prompt((), ChatTemplate(model.vocabulary, metadata).encode(messages).tolist())
