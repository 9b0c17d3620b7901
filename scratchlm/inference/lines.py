"""Generating whole lines, such as names, each sampled on its own."""

from collections.abc import Iterable, Iterator

import numpy as np

from scratchlm._support.settings import suggests_keywords
from scratchlm.errors import InputError, SettingsError
from scratchlm.inference.decoding import Decoding, stream_ids
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.text.files import split_lines

_PATIENCE = 1000
"""Give up after this many samples in a row that could not be used."""

_PATIENCE_WITH_LONG_LINES = 20


@suggests_keywords
def generate_lines(
    model: LanguageModel,
    count: int,
    prompt: str = "",
    *,
    new_only: str | Iterable[str] | None = None,
    documents: bool = False,
    max_tokens: int = 1000,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    beam: int | None = None,
    unk: bool = True,
    seed: int | None = None,
    repetition_penalty: float = 1.0,
) -> list[str]:
    """`count` whole lines, each of which starts with the prompt. None is blank or cut short.

    `new_only` is a text, or its lines. No result has the same tokens as one of those lines.
    If the model's newlines are tokens, `documents` gives all up to each end token instead.
    """
    settings = Decoding.pick(locals())
    if not isinstance(count, int | np.integer) or count < 1:
        raise SettingsError(f"--count must be a whole number, at least 1, not {count!r}")
    is_random = not (beam or temperature == 0 or top_k == 1)
    if count > 1 and not is_random:
        raise SettingsError(
            "with --beam, --temperature 0 or --top-k 1, every line would be the same: "
            "leave that out, or pass --count 1"
        )
    tokenizer = require_language_model(model).vocabulary.tokenizer

    def key(text: str) -> str:
        """What two texts share if the model cannot tell them apart."""
        text = text.strip()
        return text if tokenizer.newline_is_text else " ".join(tokenizer.tokenize(text))

    old = [new_only] if isinstance(new_only, str) else new_only or []
    known = {key(part) for text in old for part in ([text] if documents else split_lines(text))}
    lines: list[str] = []
    unusable = unfinished = 0
    for sample in _samples(model, prompt, settings, documents):
        if sample is not None and sample.strip() and key(sample) not in known:
            lines.append(sample)
            unusable = unfinished = 0
            if len(lines) == count:
                break
            continue
        unusable, unfinished = unusable + 1, unfinished + (sample is None)
        found = f"found {len(lines)} of {count}"
        if unfinished == (_PATIENCE_WITH_LONG_LINES if is_random else 1):
            raise InputError(f"{found}: the samples do not end in time, so raise --max-tokens")
        if unusable == (_PATIENCE if is_random else 1):
            raise InputError(
                f"{found}: the last {unusable:,} samples were blank or not new, so raise "
                "--temperature, or use a model that remembers less, such as one of lower --order"
            )
    return lines


def _samples(
    model: LanguageModel, prompt: str, settings: Decoding, documents: bool
) -> Iterator[str | None]:
    """Lines or documents for ever. None stands for a sample that did not end in time."""
    vocabulary, rng = model.vocabulary, np.random.default_rng(settings.seed)
    seen = vocabulary.encode(prompt)
    state, stop = model.read(seen), [vocabulary.end_id]
    if vocabulary.tokenizer.tokens_are_words and prompt.strip():
        prompt = prompt.rstrip(" ")  # The first token brings its own space.
    while True:
        ids = list(stream_ids(model, state, settings, stop=stop, seen=seen.tolist(), rng=rng))
        has_ended = ids[-1:] == [vocabulary.end_id]
        text = vocabulary.decode(ids[:-1] if has_ended else ids, after=prompt)
        # Only a model whose newlines are tokens can write several lines before an end token.
        *whole, last = [text] if documents else text.split("\n")
        whole += [last] * has_ended
        if not whole:
            yield None
        yield from (prompt + line for line in whole[: 1 if prompt else None])
