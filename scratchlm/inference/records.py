"""Scoring a block of documents, and writing each as a line of JSON with its scores."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cache
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.settings import Settings, setting
from scratchlm.errors import warn
from scratchlm.inference.protocol import LanguageModel
from scratchlm.inference.scoring import scores_and_tokens, token_columns
from scratchlm.text.corpus import Corpus
from scratchlm.text.fields import Fields, Record
from scratchlm.text.json_lines import to_json

_NAMES = ("log_prob", "tokens", "oov", "perplexity", "bits_per_byte")


@dataclass(frozen=True)
class Scoring(Settings):
    """Which documents to keep, and what to add to their scores."""

    max_perplexity: float | None = setting(
        None, "keep only the documents whose perplexity is at most this", above=0
    )
    max_bits_per_byte: float | None = setting(
        None, "keep only the documents that cost at most this many bits per byte", above=0
    )
    per_token: bool = setting(False, "add each token's log-probability and branching factor")
    exp_entropy: bool = setting(False, "as `per_token`, with exp(entropy) at each token; slow")

    @property
    def names(self) -> tuple[str, ...]:
        """The fields that each document gains."""
        return _NAMES + ("per_token",) * (self.per_token or self.exp_entropy)


class Tally(NamedTuple):
    """How many documents were scored and kept. `words` counts their tokens, without `</s>`."""

    documents: int = 0
    kept: int = 0
    words: int = 0
    oov: int = 0

    def plus(self, other: "Tally") -> "Tally":
        """The counts of both."""
        return Tally(*map(sum, zip(self, other, strict=True)))


def record_as_json(record: Record, new_names: frozenset[str]) -> str:
    """A record's own fields. A line of JSON stays as it is, unless a field has a score's name."""
    if new_names.isdisjoint(record.fields):
        return record.json or to_json(record.fields)
    return to_json(renamed(record.fields, new_names))


def scored_lines(
    model: LanguageModel, texts: list[str], objects: list[str], settings: Scoring
) -> tuple[str, Tally]:
    """For each text that passes, a line of its JSON object with the scores added."""
    scores, corpus, log_probs = scores_and_tokens(model, texts)
    passes = np.ones(len(texts), bool)
    if settings.max_perplexity:
        passes &= scores.perplexity <= settings.max_perplexity
    if settings.max_bits_per_byte:
        passes &= scores.bits_per_byte <= settings.max_bits_per_byte
    columns = [_as_json(getattr(scores, name)[passes]) for name in _NAMES]
    if "per_token" in settings.names:
        tokens = _tokens_as_json(model, corpus, log_probs, settings.exp_entropy)
        lists = [f"[{', '.join(islice(tokens, count))}]" for count in scores.tokens.tolist()]
        columns.append(list(compress(lists, passes)))
    # The scores go in before each object's closing brace.
    template = "%s" + "".join(f', "{name}": %s' for name in settings.names) + "}\n"
    opened = [text[:-1] for text in compress(objects, passes.tolist())]
    lines = "".join(map(template.__mod__, zip(opened, *columns, strict=True)))
    words = int(scores.tokens.sum() - scores.sentences.sum())
    return lines, Tally(len(texts), len(opened), words, int(scores.oov.sum()))


def _as_json(numbers: Floats) -> list[object]:
    values = numbers.tolist()
    for i in np.flatnonzero(~np.isfinite(numbers)):
        values[i] = "null"
    return values


def renamed(fields: Fields, new: Set[str]) -> Fields:
    """The same fields, of which none has one of the new names."""
    kept = {}
    for name, value in fields.items():
        key = name
        if name in new:
            while key in fields:
                key = f"original_{key}"
            warn(f"records already have a field {name!r}, which is kept as {key!r}")
        kept[key] = value
    return kept


def _tokens_as_json(
    model: LanguageModel, corpus: Corpus, log_probs: Floats, exp_entropy: bool
) -> Iterator[str]:
    """An object for each token of the corpus."""
    columns = token_columns(model, corpus, log_probs, corpus if exp_entropy else [])
    if hasattr(model, "orders"):  # An n-gram model also says which order answered.
        columns["order"] = model.orders(corpus)
    template = "{" + ", ".join(f'"{name}": %s' for name in columns) + "}"
    labels = map(cache(to_json), columns.pop("token"))
    return map(template.__mod__, zip(labels, *map(_as_json, columns.values()), strict=True))
