"""Several models on one text: a table, their training curves, and where they disagree."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import dropwhile, islice
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm.errors import InputError
from scratchlm.explain.markup import safe, table
from scratchlm.explain.page import Page
from scratchlm.explain.plotting import Figure, Plot, line_chart
from scratchlm.explain.summary import Summary
from scratchlm.explain.texts import Text, TextFile, as_lines, rereadable
from scratchlm.explain.view import View
from scratchlm.inference.protocol import LanguageModel
from scratchlm.inference.scoring import NATS_PER_LETTER, evaluate
from scratchlm.text.corpus import Corpus
from scratchlm.text.sentences import utf8_length

ONLY_BITS = (
    "These models have different vocabularies, so their perplexities do not compare. "
    "Only bits per byte do."
)
_CHARACTERS, _LISTED, _CONTEXT_WORDS = 3000, 20, 6


def compare(models: Mapping[str, LanguageModel] | Iterable[LanguageModel], text: Text) -> Page:
    """Evaluate models, which a dict can name, on one text: a string, or its lines.

    `page["table"].rows` has the figures. The other views are "curves" and "differences".
    """
    if not isinstance(models, Mapping):
        models = {f"model {number}": model for number, model in enumerate(models, 1)}
    if not models:
        raise InputError("there are no models to compare")
    text = rereadable(text)
    views: dict[str, View] = {"table": ComparisonTable(models, text)}
    histories = {name: getattr(model, "history", None) for name, model in models.items()}
    if any(histories.values()):
        views["curves"] = OverlaidCurves({name: rows for name, rows in histories.items() if rows})
    if len(models) > 1:
        lines = islice(dropwhile(lambda line: not line.strip(), as_lines(text)), _CHARACTERS)
        views["differences"] = Differences(models, "\n".join(lines).lstrip())
    return Page("Comparison", {"": views}, [ONLY_BITS] * vocabularies_differ(models.values()))


def vocabularies_differ(models: Iterable[LanguageModel]) -> bool:
    """Whether any two of the models predict different things."""
    return len({frozenset(model.vocabulary) for model in models}) > 1


class ComparisonTable(View):
    """`rows` has, for each model, its name, kind and size, and what `eval` gives."""

    title = "The models"

    def __init__(self, models: Mapping[str, LanguageModel], text: str | TextFile) -> None:
        self.rows: list[dict[str, Any]] = []
        for name, model in models.items():
            result, facts = evaluate(model, _to_score(text, model)), Summary(model).facts
            row = {"model": name, "kind": facts["kind"], "parameters": _parameters(facts)}
            self.rows.append(row | asdict(result) | ({"adaptive": True} if model.adaptive else {}))

    def for_reading(self) -> list[dict[str, str]]:
        """The main columns, rounded."""
        return [
            {
                "model": row["model"],
                "kind": row["kind"] + " (adapts to the text)" * ("adaptive" in row),
                "parameters": "-" if row["parameters"] is None else f"{row['parameters']:,}",
                "perplexity": f"{row['perplexity']:,.1f}",
                "unknown words": f"{row['oov']:,}",
                "bits per byte": f"{row['bits_per_byte']:.3f}",
            }
            for row in self.rows
        ]

    def _body(self) -> str:
        rows = [{key: safe(cell) for key, cell in row.items()} for row in self.for_reading()]
        bits = [row["bits_per_byte"] for row in self.rows]
        for row, own in zip(rows, bits, strict=True):
            row["model"] += " <mark>best</mark>" * (own == min(bits) < max(bits))
        return "<p>The best model needs the fewest bits per byte.</p>" + table(
            list(rows[0]), [list(row.values()) for row in rows], "cards"
        )


def _to_score(text: str | TextFile, model: LanguageModel) -> str | Corpus:
    if isinstance(text, str):
        return text
    reading: dict[str, Any] = {**asdict(text), "special": False, "fused": model.fused}
    return Corpus.from_files(reading.pop("path"), vocabulary=model.vocabulary, **reading)


def _parameters(facts: Mapping[str, Any]) -> int | None:
    """A network's weights, an n-gram model's n-grams, or the sum over a mixture's parts."""
    parts = facts.get("models") or ([facts["model"]] if "model" in facts else [])
    if parts:
        counts = list(map(_parameters, parts))
        return None if None in counts else sum(filter(None, counts))
    return sum(row["count"] for row in facts.get("ngrams", ())) or facts.get("parameters")


class OverlaidCurves(Plot):
    """`histories` has the history of each model that was trained by gradient descent."""

    title = "Training"

    def __init__(self, histories: Mapping[str, list[dict[str, Any]]]) -> None:
        self.histories = dict(histories)

    def _draw(self, figure: Figure, narrow: bool) -> None:
        lines = {
            name: np.array([(r["step"], r["valid_loss"] or r["train_loss"]) for r in rows]).T
            for name, rows in self.histories.items()
        }
        line_chart(figure, narrow, lines).set(xlabel="step", ylabel="nats for each token")

    def _body(self) -> str:
        return (
            "<p>Each model's loss on its own validation text, or else on its training text. "
            f"Losses compare only under the same vocabulary.</p>{self._svg()}"
        )


class Differences(View):
    """`bits[name]` (words,) is what each of `words`, from the text's start, costs a model.

    Models may cut a text differently, so a word here is whatever lies between spaces.
    `unknown[name]` (words,) is true where the model scored any of the word as `<unk>`.
    """

    title = "Where the models differ most"

    def __init__(self, models: Mapping[str, LanguageModel], text: str) -> None:
        words = list(re.finditer(r"\S+", text[:_CHARACTERS]))
        words = words[:-1] if len(text) > _CHARACTERS and len(words) > 1 else words
        text, ends = text[: words[-1].end()], np.array([word.end() for word in words])
        self.words = [word[0] for word in words]
        found = {name: _bits_of_words(model, text, ends) for name, model in models.items()}
        self.bits = {name: bits for name, (bits, _) in found.items()}
        self.unknown = {name: unknown for name, (_, unknown) in found.items()}

    def _body(self) -> str:
        bits = np.minimum(np.array(list(self.bits.values())), 1e9)
        rows = [
            [
                f"{safe(' '.join(self.words[max(i - _CONTEXT_WORDS, 0) : i]))} "
                f"<b>{safe(self.words[i])}</b>",
                *(
                    f"{costs[i]:.1f}" + " <small>unknown</small>" * int(self.unknown[name][i])
                    for name, costs in self.bits.items()
                ),
            ]
            for i in np.argsort(-np.ptp(bits, axis=0), kind="stable")[:_LISTED]
        ]
        return (
            f"<p>Each model's −log₂ p of a word, in bits, among the first {len(self.words):,}. "
            "Where the word is unknown to a model, this includes its spelling.</p>"
            + table(["Word, in its context", *map(safe, self.bits)], rows, "cards")
        )


def _bits_of_words(model: LanguageModel, text: str, ends: Ids) -> tuple[Floats, Mask]:
    """Each token's cost goes to the first word that does not end before it."""
    vocabulary, tokenizer = model.vocabulary, model.vocabulary.tokenizer
    sentences = list(re.finditer(r"(?s).+" if tokenizer.newline_is_text else r".*\S.*", text))
    corpus = Corpus.from_sentences([sentence[0] for sentence in sentences], vocabulary)
    nats, costs = -model.score(corpus), np.zeros(len(ends) + 1)
    unknown = np.zeros(len(costs), bool)
    for sentence, first, stop in zip(sentences, corpus.offsets, corpus.offsets[1:], strict=False):
        for t, (left, right) in zip(
            range(first, stop - 1), tokenizer.spans(sentence[0]), strict=False
        ):
            is_unknown = corpus.ids[t] == vocabulary.unk_id
            spelling = is_unknown * NATS_PER_LETTER * (utf8_length(sentence[0][left:right]) + 1)
            word = ends.searchsorted(sentence.start() + right)
            costs[word] += nats[t] + spelling
            unknown[word] |= is_unknown
    return costs[:-1] / math.log(2), unknown[:-1]
