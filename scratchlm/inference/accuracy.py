"""How often a model prefers the right answer, and whether one model truly beats another."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.progress import progress_bar
from scratchlm._support.settings import Settings, setting, takes
from scratchlm.errors import SettingsError, option, warn
from scratchlm.inference.continuations import (
    encode_continuation,
    score_continuations,
    shared_length,
)
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.inference.records import END_HELP, renamed, require_field
from scratchlm.inference.scoring import scores_end
from scratchlm.text.fields import Fields
from scratchlm.text.files import DEFAULT_ENCODING, Paths
from scratchlm.text.questions import CHOICES, LAST_WORD, PAIRS, Question, read_questions

_Z = 1.959964
"""95% of a normal distribution is within this many standard deviations of its mean."""

_TIE = 1e-6
_QUESTIONS_AT_ONCE = 1024


@dataclass(frozen=True)
class Asking(Settings):
    """How to ask the questions, and how to group the results."""

    by: str | None = setting(None, "also give the accuracy for each value of this field")
    shots: int = setting(0, "put this many other questions, answered, before each", at_least=0)
    seed: int = setting(0, "for the choice of `shots`", at_least=0)
    choices: str | None = setting(None, "the choices of every question, as in negative,positive")
    template: str | None = setting(None, r"how to ask, as in 'Review: {text}\nIt was'")
    end: bool | None = setting(None, f"for minimal pairs: {END_HELP}")


@dataclass(frozen=True)
class Accuracy:
    """`accuracy` is the share of the `count` questions that were answered correctly.

    `ties` counts those in which the right choice only equalled the best other one. They are wrong.
    `accuracy_normalized` ranks choices by log p per character. `items` has each question's result.
    """

    task: str
    accuracy: float
    interval: tuple[float, float]
    count: int
    chance: float
    ties: int
    accuracy_normalized: float | None
    by: list[Fields] | None
    items: list[Fields]


@takes(Asking)
def accuracy(
    model: LanguageModel,
    paths: Paths,
    *,
    field: str | None = None,
    format: str | None = None,
    encoding: str = DEFAULT_ENCODING,
    **options: Any,
) -> Accuracy:
    """Answer a file of minimal pairs, of multiple choice, or of passages with a last word.

    The likeliest choice is the answer. A last word is right if greedy decoding would write it.
    """
    settings, vocabulary = Asking(**options), require_language_model(model).vocabulary
    labels = [label.strip() for label in settings.choices.split(",")] if settings.choices else []
    if len(labels) == 1:
        raise SettingsError(f"{option('choices')} needs two or more, with commas between them")
    questions = read_questions(paths, field, format, encoding, labels, settings.template)
    by = settings.by
    groups = [str(require_field(q.record, by, "by").get(by)).strip() for q in questions if by]
    kind, count = questions[0].kind, len(questions)
    results = _answer_all(model, questions, settings)

    correct, by_group = [result["correct"] for result in results], defaultdict(list)
    for group, is_correct in zip(groups, correct, strict=False):
        by_group[group].append(is_correct)
    choices = [len(vocabulary) if kind == LAST_WORD else len(q.texts) for q in questions]
    normalized = sum(result.get("correct_normalized", 0) for result in results) / count
    return Accuracy(
        kind,
        **_share(correct),
        chance=float(np.reciprocal(choices, dtype=float).mean()),
        ties=sum(result["prediction"] is None for result in results),
        accuracy_normalized=normalized if kind == CHOICES else None,
        by=[{"value": group, **_share(each)} for group, each in by_group.items()] or None,
        items=[
            renamed(question.record.fields, result.keys()) | result
            for question, result in zip(questions, results, strict=True)
        ],
    )


def _answer_all(
    model: LanguageModel, questions: list[Question], settings: Asking
) -> list[dict[str, Any]]:
    vocabulary, kind = model.vocabulary, questions[0].kind
    has_subwords, results, unknown, tokens = vocabulary.tokenizer.newline_is_text, [], 0, 0
    end = kind == PAIRS and scores_end(model, settings.end)
    examples = _examples(questions, settings, "\n\n" if has_subwords else "\n")

    def likeliest(log_probs: Floats) -> Ids:
        """`<unk>` is no word, so it is never the answer."""
        is_word = np.arange(len(vocabulary)) != vocabulary.unk_id
        return (log_probs if is_word.all() else np.where(is_word, log_probs, -np.inf)).argmax(1)

    with progress_bar("answering", len(questions), " questions") as bar:
        for start in range(0, len(questions), _QUESTIONS_AT_ONCE):
            some = slice(start, start + _QUESTIONS_AT_ONCE)
            # A subword carries the space before it, even at the start of a sentence.
            texts = [
                encode_continuation(
                    vocabulary, shots + context, " " * bool(context or has_subwords) + text, end
                )
                for question, shots in zip(questions[some], examples[some], strict=True)
                for context, text in zip(question.contexts, question.texts, strict=True)
            ]
            scored = score_continuations(model, texts, likeliest if kind == LAST_WORD else None)
            targets = [text.ids[text.start :] for text in texts]
            if kind == LAST_WORD:
                results += [_last_word(model, *each) for each in zip(targets, scored, strict=True)]
            else:
                sums = (float(scores[0].sum()) for scores in scored)
                results += [_choice(q, [next(sums) for _ in q.texts]) for q in questions[some]]
            unknown += sum(ids.tolist().count(vocabulary.unk_id) for ids in targets)
            tokens += sum(map(len, targets))
            bar.update(len(results) - bar.n)
    if unknown >= max(tokens / 4, 10):
        warn(
            f"{unknown / tokens:.0%} of the answers' tokens are not in the vocabulary, and the "
            f"model cannot tell them apart: train with {option('tokenizer', 'bpe')}"
        )
    return results


def _examples(questions: list[Question], settings: Asking, separator: str) -> list[str]:
    """The shots before each question. All get the same ones, but none gets itself."""
    if settings.shots >= len(questions):
        raise SettingsError(f"{option('shots')} must be fewer than the {len(questions)} questions")
    drawn = np.random.default_rng(settings.seed).permutation(len(questions))[: settings.shots + 1]
    asked = {i: questions[i] for i in drawn.tolist()}
    solved = {i: f"{q.contexts[q.answer]} {q.texts[q.answer]}".strip() for i, q in asked.items()}
    others = ([text for j, text in solved.items() if j != i] for i in range(len(questions)))
    return [separator.join([*texts[: settings.shots], ""]) for texts in others]


def _choice(question: Question, log_probs: list[float]) -> dict[str, Any]:
    def winner(scores: Floats) -> int | None:
        best = np.flatnonzero(~(scores < scores.max() - _TIE)).tolist()  # With a NaN, all tie.
        return None if len(best) > 1 and question.answer in best else best[0]

    prediction = winner(np.array(log_probs))
    result = {"correct": prediction == question.answer, "prediction": prediction}
    if question.kind == CHOICES:
        per_character = np.divide(log_probs, [len(text) for text in question.texts])
        result["correct_normalized"] = winner(per_character) == question.answer
    return result | {"log_probs": log_probs}


def _last_word(model: LanguageModel, targets: Ids, scores: Floats) -> dict[str, Any]:
    """The prediction is what greedy decoding writes, as far as its first wrong token."""
    greedy = scores[1].astype(int)
    right = shared_length(greedy, targets)
    prediction = model.vocabulary.decode(greedy[: right + 1]).strip()
    is_correct = right == len(targets) > 0
    return {"correct": is_correct, "prediction": prediction, "log_prob": float(scores[0].sum())}


def _share(correct: Sequence[bool]) -> dict[str, Any]:
    """The accuracy p of n answers, and Wilson's 95% interval, which stays within 0 and 1:

    (p + z² / 2n ± z √(p (1 − p) / n + z² / 4n²)) / (1 + z² / n)
    """
    p, n = sum(correct) / len(correct), len(correct)
    middle, spread = p + _Z**2 / (2 * n), _Z * math.sqrt(p * (1 - p) / n + (_Z / (2 * n)) ** 2)
    low, high = (np.array([middle - spread, middle + spread]) / (1 + _Z**2 / n)).clip(0, 1).tolist()
    return {"accuracy": p, "interval": (low, high), "count": n}


def p_value(first: Accuracy, second: Accuracy) -> float:
    """McNemar's exact test of two models on the same questions.

    Only the n questions that just one of them got right say anything. If the models are equally
    good, each of those is a coin toss, so p = 2 P(Binomial(n, ½) ≤ the fewer wins).
    """
    from scipy.special import bdtr

    pairs = [(a["correct"], b["correct"]) for a, b in zip(first.items, second.items, strict=True)]
    wins = pairs.count((True, False)), pairs.count((False, True))
    return min(2 * float(bdtr(min(wins), sum(wins), 0.5)), 1.0)
