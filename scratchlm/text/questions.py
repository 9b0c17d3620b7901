"""Questions that have one right answer: minimal pairs, multiple choice, and last words."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from string import ascii_uppercase
from typing import NamedTuple

from scratchlm._support.writing import PathLike
from scratchlm.errors import InputError, option, quote
from scratchlm.text.documents import RecordFile, read_records
from scratchlm.text.fields import Column, Record, listed, without_blank_end
from scratchlm.text.files import Paths, file_name, list_files

PAIRS, CHOICES, LAST_WORD = "minimal pairs", "multiple choice", "last word"

_GOOD = ("sentence_good", "good_sentence", "good", "grammatical")
_BAD = ("sentence_bad", "bad_sentence", "bad", "ungrammatical")
_ASKED = ("question", "question_stem", "goal")
_TEXT = ("query", *_ASKED, "ctx", "context", "prompt", "sentence", "text", "1")
_PASSAGE = ("passage", "article", "support", "premise", "context")
_LIST = ("choices", "endings", "options")
_ANSWER = ("gold", "answer_key", "answer", "label", "correct_answer", "2")
_COLUMNS = (
    list(ascii_uppercase),
    *([f"{stem}{n}" for n in range(1, 27)] for stem in ("option", "choice", "sol")),
    ["distractor1", "distractor2", "distractor3", "correct_answer"],
)
"""The ways to give each choice a field of its own."""


class Question(NamedTuple):
    """Choice i is `texts[i]` after `contexts[i]`. A last word is the only choice."""

    kind: str
    contexts: list[str]
    texts: list[str]
    answer: int
    record: Record


def read_questions(
    paths: Paths,
    field: str | None,
    format: str | None,
    encoding: str,
    choices: Sequence[str] = (),
    template: str | None = None,
) -> list[Question]:
    """The questions of files, which must all be of one kind. Their fields say which."""
    column, questions = field or _TEXT, []
    # Among labels, a cell that says "good" must not turn its row into a header.
    names = field or (_TEXT if choices else (*_GOOD, _BAD[0], *_TEXT))
    for record in read_records(paths, [names], format=format, encoding=encoding):
        questions.append(question := _question(record, column, choices, template))
        if question.kind != questions[0].kind:
            raise record.error(f"this is {question.kind}, after {questions[0].kind}: split them")
        if not all(map(str.strip, question.texts)):
            raise record.error("a sentence, a choice or the last word is empty")
    if not questions:
        names = ", ".join(map(file_name, list_files(paths)))
        raise InputError(f"there are no questions in {names}")
    return questions


def has_questions(path: PathLike, format: str | None, encoding: str) -> bool:
    """Whether a file's first record can only be a question. One with a `text` is a document."""
    file = RecordFile(list_files(path)[0], format, encoding)
    if file.is_plain(_GOOD + _TEXT[:-2], is_chosen=False):
        return False
    with suppress(InputError, StopIteration):
        record = next(file.records([_GOOD + _TEXT[:-2]]))
        is_asked = record.get((*_GOOD, "continuation")) is not None or bool(_choices(record))
        return is_asked and record.get("text") is None
    return False


def _question(
    record: Record, column: Column, labels: Sequence[str], template: str | None
) -> Question:
    if record.get(_GOOD) is not None:
        pair = [record.text(_GOOD).strip(), record.text(_BAD).strip()]
        return Question(PAIRS, [_filled(template or "", record)] * 2, pair, 0, record)
    choices = list(labels) or _choices(record)
    if not template and record.get(column) is None:
        raise record.error(
            f"there is no question among {listed(record.fields)}: name it with {option('field')}, "
            "or for minimal pairs, name the fields sentence_good and sentence_bad"
        )
    text = _filled(template, record) if template else record.text(column).strip(" ")
    if not choices:
        if record.get("continuation") is not None:
            word = record.text("continuation", numbers=True).strip()
        elif record.get(_ANSWER) is not None:
            raise record.error(f"this has an answer, but no choices: pass {option('choices')}")
        else:
            text, _, word = text.rstrip().rpartition(" ")
        return Question(LAST_WORD, [text], [word], 0, record)
    answer = _answer(record, choices)
    if record.get("option1") is not None and text.count("_") == 1:  # WinoGrande fills a blank.
        before, after = text.split("_")
        contexts = [before + choice for choice in choices]
        return Question(CHOICES, contexts, [after.strip()] * len(choices), answer, record)
    if not template:
        text = text.strip()
        is_asked = record.get(_ASKED) == record.get(column)
        if (is_asked or labels or text.startswith("Question:")) and not text.endswith("Answer:"):
            text += "\nAnswer:"
        if is_asked:
            question = text.removeprefix("Question: ")
            text = f"{record.get(_PASSAGE) or ''}\nQuestion: {question}".lstrip()
    return Question(CHOICES, [text] * len(choices), choices, answer, record)


def _choices(record: Record) -> list[str]:
    found = record.get("choices.text") or record.get(_LIST)
    if isinstance(found, str):  # A table's cell holds a list as Python or JSON writes it.
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            found = ast.literal_eval(found.strip())
    if found is None:
        names = next((names for names in _COLUMNS if record.get(names[0]) is not None), [])
        cells = [str(value) for value in map(record.get, names) if value is not None]
        if not (found := without_blank_end(cells)):
            return []
    if not isinstance(found, list) or len(found) < 2 or {*map(type, found)} - {str, int, float}:
        raise record.error('the choices must be a list of two or more, such as ["yes", "no"]')
    return [str(choice).strip() for choice in found]


def _answer(record: Record, choices: list[str]) -> int:
    """An answer is a choice's own label, its letter, its number from 0, or its text."""
    value = record.get(_ANSWER)
    answer, labels = str(value).strip().removesuffix(".0"), record.get("choices.label")
    if isinstance(labels, list) and answer in labels[: len(choices)]:
        return labels.index(answer)
    first = int(record.get("option1") is not None)  # There, the answer is the field's own number.
    texts = [] if type(value) is int else [choice.casefold() for choice in choices]
    numbers = [str(first + i) for i in range(len(choices))]
    if record.get("correct_answer") is not None and answer.casefold() in texts:
        numbers = []
    names = (texts, numbers, list(ascii_uppercase.lower()[: len(choices)]))
    meant = {each.index(answer.casefold()) for each in names if answer.casefold() in each}
    if len(meant) != 1:
        problem = "could mean two choices" if meant else f"is none of the {len(choices)} choices"
        raise record.error(
            f"the answer, {quote(value)}, {problem}: in a field named answer, "
            f"give the right one's letter, its text, or its number counting from {first}"
        )
    return meant.pop()


def _filled(template: str, record: Record) -> str:
    """Replace each {name} with that field, and each backslash-n with a newline."""
    first, *parts = template.replace("\\n", "\n").split("{")
    pairs = (part.partition("}") for part in parts)
    return first + "".join(record.text(name, numbers=True) + rest for name, _, rest in pairs)
