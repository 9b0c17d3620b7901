"""Generating text: a prompt's continuation, or whole lines such as names."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from scratchlm._support.settings import setting, takes
from scratchlm.errors import InputError, SettingsError, option
from scratchlm.inference.decoding import Decoding
from scratchlm.inference.engine import BATCH_SIZE, run_rows, stream_ids
from scratchlm.inference.prompts import TRUNCATE_HELP, read_prompt
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.inference.rows import ends_with, new_row
from scratchlm.text.files import split_lines

_MOST_REJECTED, _MOST_UNFINISHED = 1000, 20
"""`generate_lines` gives up after so many such samples since the last one that it could use."""


@dataclass(frozen=True)
class Generating(Decoding):
    """How to read a prompt, and how to continue it."""

    truncate_prompt: bool = setting(False, TRUNCATE_HELP)


@takes(Generating)
def generate(model: LanguageModel, prompt: str = "", **options: Any) -> str:
    """The prompt and its continuation.

    Where `</s>` ends a line, the text goes on until `max_tokens`. Where an end token ends a
    document, as with subwords, the text stops there.
    """
    text, ids = _continuation(model, prompt, Generating(**options))
    return text + model.vocabulary.decode(list(ids), after=text)


def stream_text(model: LanguageModel, prompt: str, settings: Generating) -> Iterator[str]:
    """Yield the prompt, and then each piece of its continuation as soon as it is chosen."""
    text, ids = _continuation(model, prompt, settings)
    yield text
    yield from model.vocabulary.stream(ids, after=text)


def _continuation(
    model: LanguageModel, text: str, settings: Generating
) -> tuple[str, Iterator[int]]:
    vocabulary = require_language_model(model).vocabulary
    prompt = read_prompt(model, text, settings.truncate_prompt)
    ends = vocabulary.end_ids if vocabulary.tokenizer.newline_is_text else frozenset()
    ids = stream_ids(new_row(model, prompt, settings, ends_with(ends) if ends else None))
    return prompt.text, (i for i in ids if i not in ends)


@takes(Generating, max_tokens=1000)
def generate_lines(
    model: LanguageModel,
    count: int,
    prompt: str = "",
    *,
    new_only: str | Iterable[str] | None = None,
    documents: bool = False,
    **options: Any,
) -> list[str]:
    """`count` whole lines, each of which starts with the prompt. None is blank or cut short.

    `new_only` is a text, or its lines. No result has the same tokens as one of those lines.
    If the model's newlines are tokens, `documents` gives all up to each end token instead.
    """
    settings = Generating(**options)
    if not isinstance(count, int | np.integer) or count < 1:
        raise SettingsError(f"{option('count')} must be a whole number, at least 1, not {count!r}")
    is_random = not (settings.beam or settings.is_greedy)
    if count > 1 and not is_random:
        raise SettingsError(
            f"with {option('beam')}, {option('temperature', 0)} or {option('top_k', 1)}, every "
            f"line would be the same: leave that out, or pass {option('count', 1)}"
        )
    tokenizer = require_language_model(model).vocabulary.tokenizer

    def key(text: str) -> str:
        """What two texts share if the model cannot tell them apart."""
        text = text.strip()
        return text if tokenizer.newline_is_text else " ".join(tokenizer.tokenize(text))

    old = [new_only] if isinstance(new_only, str) else new_only or []
    known = {key(part) for text in old for part in ([text] if documents else split_lines(text))}
    lines: list[str] = []
    rejected = unfinished = 0
    for sample in _samples(model, prompt, settings, documents, count):
        if sample is not None and sample.strip() and key(sample) not in known:
            lines.append(sample)
            rejected = unfinished = 0
            if len(lines) == count:
                break
            continue
        rejected, unfinished = rejected + 1, unfinished + (sample is None)
        found = f"found {len(lines)} of {count}"
        if unfinished == (_MOST_UNFINISHED if is_random else 1):
            raise InputError(
                f"{found}: the samples do not end in time, so raise {option('max_tokens')}"
            )
        if rejected == (_MOST_REJECTED if is_random else 1):
            raise InputError(
                f"{found}: the last {rejected:,} samples were blank or not new, so raise "
                f"{option('temperature')}, or use a model that remembers less of its text"
            )
    return lines


def _samples(
    model: LanguageModel, text: str, settings: Generating, documents: bool, count: int
) -> Iterator[str | None]:
    """Lines or documents for ever. None stands for a row that did not end in time.

    Row i has the i-th generator of the seed, however many rows run beside it. A batch's rows start
    together, so that this also works for a model whose state grows with the text.
    """
    vocabulary, seeds = model.vocabulary, np.random.default_rng(settings.seed)
    prompt = read_prompt(model, text, settings.truncate_prompt)
    # A model whose newlines are tokens writes several lines before an end token.
    has_lines = vocabulary.tokenizer.newline_is_text and not documents

    def stop(ids: list[int]) -> bool:
        ends_line = has_lines and bool(text) and "\n" in vocabulary.decode(ids[-1:])
        return ends_line or ids[-1] in vocabulary.end_ids

    while True:
        rngs = seeds.spawn(1 if has_lines and not text else min(count, BATCH_SIZE))
        for row in run_rows(model, [new_row(model, prompt, settings, stop, rng) for rng in rngs]):
            ids = [i for i in row.ids if i not in vocabulary.end_ids]
            written = vocabulary.decode(ids, after=prompt.text)
            *whole, last = written.split("\n") if has_lines else [written]
            whole += [last] * (row.finish_reason == "stop")
            if not whole:
                yield None
            yield from (prompt.text + line for line in whole[: 1 if text else None])
