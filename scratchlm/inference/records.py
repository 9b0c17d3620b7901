"""Scoring a block of documents, and writing each as a line of JSON with its scores."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from scratchlm._settings import Settings, setting
from scratchlm.errors import ScratchlmWarning
from scratchlm.inference.protocol import LanguageModel
from scratchlm.inference.scoring import score_texts, score_tokens
from scratchlm.text.documents import Document, Entry, Source
from scratchlm.text.json_lines import to_json
from scratchlm.text.sentences import sentences_of

_NAMES = ("log_prob", "tokens", "oov", "perplexity", "bits_per_byte")
_SCORES = ", ".join(f'"{name}": %s' for name in _NAMES)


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
    exp_entropy: bool = setting(False, "as --per-token, with exp(entropy) at each token; slow")


class Tally(NamedTuple):
    """How many documents were scored and kept. `words` counts their tokens, without `</s>`."""

    documents: int = 0
    kept: int = 0
    words: int = 0
    oov: int = 0

    def plus(self, other: "Tally") -> "Tally":
        """The counts of both."""
        return Tally(*map(sum, zip(self, other, strict=True)))


class Block(NamedTuple):
    """Neighbouring entries of one file. `names_file` is whether a plain line's result names it."""

    source: Source
    entries: list[Entry]
    names_file: bool


def scored_lines(model: LanguageModel, block: Block, settings: Scoring) -> tuple[str, Tally]:
    """A line of JSON for each document that passes."""
    documents = [block.source.document(*entry) for entry in block.entries]
    scores = score_texts(model, [document.text for document in documents])
    passes = np.ones(len(documents), bool)
    if settings.max_perplexity:
        passes &= scores.perplexity <= settings.max_perplexity
    if settings.max_bits_per_byte:
        passes &= scores.bits_per_byte <= settings.max_bits_per_byte
    has_tokens = settings.per_token or settings.exp_entropy
    new_names = frozenset([*_NAMES, *["per_token"] * has_tokens])
    columns = (
        [value if math.isfinite(value) else "null" for value in column[passes].tolist()]
        for column in (getattr(scores, name) for name in _NAMES)
    )
    lines = []
    for i, values in zip(np.flatnonzero(passes).tolist(), zip(*columns, strict=True), strict=True):
        added = _SCORES % values
        if has_tokens:
            added += f', "per_token": {to_json(_tokens(model, documents[i].text, settings))}'
        own = _own_fields(documents[i], block.entries[i][1], new_names, block.names_file)
        lines.append(f"{own[:-1]}, {added}}}\n")
    words = int(scores.tokens.sum() - scores.sentences.sum())
    return "".join(lines), Tally(len(documents), len(lines), words, int(scores.oov.sum()))


def _own_fields(document: Document, entry: object, new: frozenset[str], names_file: bool) -> str:
    """The document as a JSON object. A line of JSON stays exactly as it was, if it can."""
    fields = document.fields
    if fields is None:
        place = {"file": document.file} if names_file else {}
        return to_json({**place, "line": document.line, "text": document.text})
    if new.isdisjoint(fields):
        return entry.strip() if isinstance(entry, str) else to_json(fields)
    renamed = {}
    for name, value in fields.items():
        key = name
        if name in new:
            while key in fields:
                key = f"original_{key}"
            message = f"records already have a field {name!r}, which is kept as {key!r}"
            warnings.warn(message, ScratchlmWarning, stacklevel=1)
        renamed[key] = value
    return to_json(renamed)


def _tokens(model: LanguageModel, text: str, settings: Scoring) -> Sequence[Mapping[str, object]]:
    rows = []
    for sentence in sentences_of(text, model.vocabulary.tokenizer) or [""]:
        scores = score_tokens(model, sentence, exp_entropy=settings.exp_entropy)
        tokens = [{k: v for k, v in asdict(score).items() if v is not None} for score in scores]
        if hasattr(model, "trace"):  # An n-gram model also says which order answered.
            for token, path in zip(tokens, model.trace(sentence), strict=True):
                token["order"] = path.order
        rows += tokens
    return rows
