"""Scoring a block of documents, and writing each as a line of JSON with its scores."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cache
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.settings import Settings, setting
from scratchlm.errors import SettingsError, option, warn
from scratchlm.inference.protocol import LanguageModel
from scratchlm.inference.scoring import scores_and_tokens, scores_end, token_columns
from scratchlm.inference.surprisal import WordScore, score_words
from scratchlm.text.corpus import Corpus
from scratchlm.text.fields import Fields, Record, listed
from scratchlm.text.json_lines import to_json

END_HELP = "score the end token (default: if it ends a sentence, and not if it ends a document)"

_NAMES = ("log_prob", "tokens", "oov", "perplexity", "bits_per_byte")
_CLASHES = {
    "per_word": ("end", "per_token", "exp_entropy", "max_perplexity", "max_bits_per_byte"),
    "given": ("exp_entropy",),
}
_AS_WRITTEN = 1 + 5e-12
"""A score is rounded when it is written. A limit that was copied from it must keep its text."""


@dataclass(frozen=True)
class Scoring(Settings):
    """Which documents to keep, and what to add to their scores."""

    max_perplexity: float | None = setting(
        None, "keep only the documents whose perplexity is at most this", above=0
    )
    max_bits_per_byte: float | None = setting(
        None, "keep only the documents that cost at most this many bits per byte", above=0
    )
    given: str | None = setting(None, "score the text as what comes right after this field's")
    end: bool | None = setting(None, END_HELP)
    per_word: bool = setting(False, "give a row for each word, with its surprisal in bits")
    per_token: bool = setting(False, "add each token's log-probability and branching factor")
    exp_entropy: bool = setting(False, "as `per_token`, with exp(entropy) at each token; slow")

    def __post_init__(self) -> None:
        super().__post_init__()
        for first, others in _CLASHES.items():
            for other in (name for name in others if getattr(self, first) and getattr(self, name)):
                raise SettingsError(f"{option(first)} cannot be used with {option(other)}")

    @property
    def names(self) -> tuple[str, ...]:
        """The fields that each document gains."""
        if self.per_word:
            return WordScore._fields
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


def require_field(record: Record, field: str, name: str) -> Record:
    """Return the record, or say that it lacks the field that this option names."""
    if record.get(field, ...) is ...:
        raise record.error(
            f"{option(name, field)} is no field: choose among {listed(record.fields)}"
        )
    return record


def record_as_json(record: Record, new_names: frozenset[str]) -> str:
    """A record's own fields. A line of JSON stays as it is, unless a field has a score's name."""
    if new_names.isdisjoint(record.fields):
        return record.json or to_json(record.fields)
    return to_json(renamed(record.fields, new_names))


def scored_lines(
    model: LanguageModel,
    texts: list[str],
    objects: list[str],
    given: list[str] | None,
    settings: Scoring,
) -> tuple[str, Tally]:
    """For each text that passes, a line of its JSON object with the scores added."""
    if settings.per_word:
        return _word_lines(score_words(model, texts, given=given), objects)
    end = scores_end(model, settings.end)
    scores, corpus, log_probs = scores_and_tokens(model, texts, given, end)
    passes = np.ones(len(texts), bool)
    if settings.max_perplexity:
        passes &= scores.perplexity <= _AS_WRITTEN * settings.max_perplexity
    if settings.max_bits_per_byte:
        passes &= scores.bits_per_byte <= _AS_WRITTEN * settings.max_bits_per_byte
    columns = [_as_json(getattr(scores, name)[passes]) for name in _NAMES]
    if "per_token" in settings.names:
        tokens = _tokens_as_json(model, corpus, log_probs, settings)
        tokens = compress(tokens, (end | (corpus.ids != model.vocabulary.end_id)).tolist())
        lists = [f"[{', '.join(islice(tokens, count))}]" for count in scores.tokens.tolist()]
        columns.append(list(compress(lists, passes)))
    # The scores go in before each object's closing brace.
    template = "%s" + "".join(f', "{name}": %s' for name in settings.names) + "}\n"
    opened = [text[:-1] for text in compress(objects, passes.tolist())]
    lines = "".join(map(template.__mod__, zip(opened, *columns, strict=True)))
    words = int(scores.tokens.sum() - end * scores.sentences.sum())
    return lines, Tally(len(texts), len(opened), words, int(scores.oov.sum()))


def _word_lines(texts: list[list[WordScore]], objects: list[str]) -> tuple[str, Tally]:
    rows = [(own, word) for own, words in zip(objects, texts, strict=True) for word in words]
    lines = "".join(f"{own[:-1]}, {to_json(word._asdict())[1:]}\n" for own, word in rows)
    tokens, oov = sum(word.tokens for _, word in rows), sum(word.oov for _, word in rows)
    return lines, Tally(len(texts), len(texts), tokens, oov)


def _as_json(numbers: Floats) -> list[object]:
    """A score has 12 digits: more than a model's float32 has, and twice as fast to write as 17."""
    values = numbers.tolist()
    if numbers.dtype.kind == "f":
        values = list(map("%.12g".__mod__, values))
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
    model: LanguageModel, corpus: Corpus, log_probs: Floats, settings: Scoring
) -> Iterator[str]:
    """An object for each token of the corpus."""
    columns = token_columns(model, corpus, log_probs, corpus if settings.exp_entropy else [])
    if hasattr(model, "orders") and not settings.given:  # Which order of an n-gram answered.
        columns["order"] = model.orders(corpus)
    template = "{" + ", ".join(f'"{name}": %s' for name in columns) + "}"
    labels = map(cache(to_json), columns.pop("token"))
    return map(template.__mod__, zip(labels, *map(_as_json, columns.values()), strict=True))
