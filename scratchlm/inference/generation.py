"""Generating text: the continuation of one prompt or of many, or whole lines such as names."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, tee
from typing import Any, overload

import numpy as np

from scratchlm._support.settings import setting, takes
from scratchlm.errors import InputError, SettingsError, option, quote
from scratchlm.inference.completion import Completion
from scratchlm.inference.decoding import Decoding
from scratchlm.inference.engine import BATCH_SIZE, run_rows, stream_ids
from scratchlm.inference.prefixes import PromptReader
from scratchlm.inference.prompts import TRUNCATE_HELP, Prompt, encode_prompt, read_prompt
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.text.files import split_lines

_MOST_REJECTED, _MOST_UNFINISHED = 1000, 20
"""`generate_lines` gives up after so many such samples since the last one that it could use."""


@dataclass(frozen=True)
class Generating(Decoding):
    """How to read a prompt, and how to continue it."""

    truncate_prompt: bool = setting(False, TRUNCATE_HELP)
    stop: Sequence[str] = setting((), "end before this text, or before any text of this list")

    def __post_init__(self) -> None:
        super().__post_init__()
        stop = [self.stop] if isinstance(self.stop, str) else [] if self.stop is None else self.stop
        if not isinstance(stop, Sequence) or not all(isinstance(s, str) and s for s in stop):
            raise SettingsError(f"{option('stop')} takes text that is not empty, not {quote(stop)}")
        object.__setattr__(self, "stop", tuple(stop))


@overload
def generate(model: LanguageModel, prompt: str = "", **options: Any) -> str: ...
@overload
def generate(model: LanguageModel, prompt: list[str], **options: Any) -> list[str]: ...
@takes(Generating)
def generate(model: LanguageModel, prompt: str | list[str] = "", **options: Any) -> str | list[str]:
    """The prompt and its continuation. For a list of prompts, a list, which is written in batches.

    Where `</s>` ends a line, the text goes on until `max_tokens`. Where an end token ends a
    document, as with subwords, the text stops there.
    """
    settings = Generating(**options)
    if isinstance(prompt, str):
        completion = start_completion(model, prompt, settings)
        list(stream_ids(completion.row))
        return prompt + completion.text()
    require_language_model(model)
    texts = list(prompt)
    if not all(isinstance(text, str) for text in texts):
        raise InputError("the prompt must be a string, or a list of strings")
    prompts = [encode_prompt(model, text, settings.truncate_prompt) for text in texts]
    return list(map(str.__add__, texts, complete_all(model, prompts, settings)))


def start_completion(model: LanguageModel, text: str, settings: Generating) -> Completion:
    """The completion of one prompt, with nothing written yet."""
    prompt = read_prompt(require_language_model(model), text, settings.truncate_prompt)
    return Completion(model, prompt, settings, settings.stop)


def complete_all(
    model: LanguageModel, prompts: Iterable[Prompt], settings: Generating
) -> Iterator[str]:
    """Yield what follows each prompt, in order. The prompts have been encoded, but not read."""

    def completions() -> Iterator[Completion]:
        reader, waiting, number = PromptReader(model), iter(prompts), 0
        while batch := list(islice(waiting, BATCH_SIZE)):
            for prompt in reader.read(batch):
                yield Completion(model, prompt, settings, settings.stop, row_rng(settings, number))
                number += 1

    started, running = tee(completions())
    finished = run_rows(model, (completion.row for completion in running))
    return (completion.text() for _, completion in zip(finished, started, strict=True))


def row_rng(settings: Decoding, number: int) -> np.random.Generator:
    """Each row has its own generator, so equal prompts get different samples."""
    return np.random.default_rng(None if settings.seed is None else [settings.seed, number])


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
    stop = [*settings.stop, "\n"] if has_lines and text else settings.stop
    while True:
        rngs = seeds.spawn(1 if has_lines and not text else min(count, BATCH_SIZE))
        batch = [Completion(model, prompt, settings, stop, rng, vocabulary.end_ids) for rng in rngs]
        for one, row in zip(batch, run_rows(model, [one.row for one in batch]), strict=True):
            *whole, last = one.text().split("\n") if has_lines else [one.text()]
            whole += [last] * (row.finish_reason == "stop")
            if not whole:
                yield None
            yield from (text + line for line in whole)
