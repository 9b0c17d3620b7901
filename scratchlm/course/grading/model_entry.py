"""Marking a trained model by its perplexity on the instructor's hidden text."""

import math
import os
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from scratchlm.course.assignments.assignment import ModelTask
from scratchlm.course.grading.files import File
from scratchlm.course.grading.report import Mark
from scratchlm.course.grading.submission import MODEL_SUFFIXES
from scratchlm.course.sandbox.process import Child, Stopped
from scratchlm.errors import InputError

MODEL_TEST = "model: perplexity"

_REASONS = {
    "time": "it ran past the time limit of {seconds:g} s: hand in a smaller model",
    "memory": "it went past the memory limit of {megabytes} MB: hand in a smaller model",
}


def mark_model(task: ModelTask, files: list[File], deadline: float) -> tuple[Mark, float | None]:
    """The mark, and the perplexity if the model may enter the leaderboard.

    credit = log(no_marks / perplexity) / log(no_marks / full_marks), kept between 0 and 1.
    """
    rules = task.rules
    try:
        perplexity = _measure(task, _choose(files, task.vocabulary_file), deadline)
    except InputError as error:
        feedback = f"The model was not scored: {error}"
        return Mark(MODEL_TEST, 0, rules.points, False, feedback, "not scored"), None
    share = math.log(rules.no_marks / perplexity) / math.log(rules.no_marks / rules.full_marks)
    credit = min(max(share, 0), 1)
    feedback = (
        f"Perplexity {perplexity:.2f} on the hidden text. "
        f"{rules.full_marks:g} or less earns all the points, and {rules.no_marks:g} none."
    )
    return Mark(MODEL_TEST, rules.points * credit, rules.points, credit == 1, feedback), perplexity


def _choose(files: list[File], vocabulary: Path) -> File:
    """The student's own model. The handed-out vocabulary and older copies may lie beside it."""
    own = [file for file in files if not _is_copy(file, vocabulary)]
    own = [f for f in own if f.base_name not in (vocabulary.name, "vocabulary.npz")] or own or files
    nearest = [file for file in own if file.name.count("/") == own[0].name.count("/")]
    if len(nearest) != 1:
        names = ", ".join(file.name for file in nearest[:5]) or "none"
        raise InputError(f"hand in one .npz or .arpa file, not {names}")
    return nearest[0]


def _is_copy(file: File, original: Path) -> bool:
    if file.size == original.stat().st_size:
        with suppress(InputError), file.open() as stream:
            return stream.read() == original.read_bytes()
    return False


def _measure(task: ModelTask, file: File, deadline: float) -> float:
    with tempfile.TemporaryDirectory(prefix="course-", ignore_cleanup_errors=True) as folder:
        suffix = next(s for s in MODEL_SUFFIXES if file.name.lower().endswith(s))
        path = Path(folder, f"model{suffix}")
        with path.open("wb") as copy:
            file.copy_to(copy)
        return _score_in_a_child(task, path, file.name, deadline)


def _score_in_a_child(task: ModelTask, path: Path, name: str, deadline: float) -> float:
    """A file runs no code, but it can be huge, slow, or damaged so as to crash a kernel."""
    rules, corpus = task.rules, task.corpus
    folders = [str(Path(__file__).parents[3]), *filter(None, sys.path)]
    environment = {key: value for key, value in os.environ.items() if key.startswith("NUMBA_")}
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders))
    start = ["-m", "scratchlm.course.grading.model_scorer"]
    request = {
        "path": str(path),
        "vocabulary": corpus.vocabulary.to_json(),
        "ids": corpus.ids.tolist(),
        "seconds": rules.seconds,
    }
    with closing(Child(start, {"megabytes": rules.megabytes}, environment, deadline)) as child:
        try:
            reply = child.ask(request, rules.seconds)
        except Stopped as stopped:
            reason = _REASONS.get(stopped.reason, "it crashed the scorer: train it again")
            raise InputError(reason.format(**vars(rules))) from None
    if "error" in reply:
        raise InputError(reply["error"].replace(str(path), name)[:500])
    return reply["perplexity"]
