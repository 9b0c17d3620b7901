"""Marking a trained model by its perplexity on the instructor's hidden text."""

import math
import os
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from scratchlm.course.grading.report import Mark
from scratchlm.course.sandbox.process import Child, Stopped
from scratchlm.course.settings import ModelRules
from scratchlm.inference.protocol import require_language_model
from scratchlm.loading import load
from scratchlm.text.corpus import Corpus

MODEL_TEST = "model: perplexity"

_REASONS = {
    "time": "it ran past the time limit of {seconds:g} s: hand in a smaller model",
    "memory": "it went past the memory limit of {megabytes} MB: hand in a smaller model",
}


@dataclass(frozen=True)
class ModelTask:
    """The rules, and the hidden text under the instructor's vocabulary."""

    rules: ModelRules
    corpus: Corpus

    @classmethod
    def read(cls, rules: ModelRules, folder: Path, encoding: str) -> "ModelTask":
        """Open the files that the rules name, which are relative to `folder`."""
        vocabulary = require_language_model(load(folder / rules.vocabulary)).vocabulary
        text = folder / rules.text
        return cls(rules, Corpus.from_files(text, vocabulary=vocabulary, encoding=encoding))


def mark_model(task: ModelTask, files: list[Path]) -> tuple[Mark, float | None]:
    """The mark, and the perplexity if the model may enter the leaderboard.

    credit = log(no_marks / perplexity) / log(no_marks / full_marks), kept between 0 and 1.
    """
    rules = task.rules
    if len(files) == 1:
        perplexity, problem = _measure(task, files[0])
    else:
        perplexity, problem = None, f"hand in one .npz or .arpa file, not {len(files)}"
    if perplexity is None:
        feedback = f"The model was not scored: {problem}"
        return Mark(MODEL_TEST, 0, rules.points, False, feedback, "not scored"), None
    share = math.log(rules.no_marks / perplexity) / math.log(rules.no_marks / rules.full_marks)
    credit = min(max(share, 0), 1)
    feedback = (
        f"Perplexity {perplexity:.2f} on the hidden text. "
        f"{rules.full_marks:g} or less earns all the points, and {rules.no_marks:g} none."
    )
    return Mark(MODEL_TEST, rules.points * credit, rules.points, credit == 1, feedback), perplexity


def _measure(task: ModelTask, file: Path) -> tuple[float | None, str]:
    """A file runs no code, but it can be huge, slow, or damaged so as to crash a kernel."""
    rules, corpus = task.rules, task.corpus
    folders = [str(Path(__file__).parents[3]), *filter(None, sys.path)]
    environment = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders))
    start = ["-m", "scratchlm.course.grading.model_scorer"]
    request = {
        "path": str(file.resolve()),
        "vocabulary": corpus.vocabulary.to_json(),
        "ids": corpus.ids.tolist(),
        "seconds": rules.seconds,
    }
    with closing(Child(start, {"megabytes": rules.megabytes}, environment)) as child:
        try:
            reply = child.ask(request, rules.seconds)
        except Stopped as stopped:
            reason = _REASONS.get(stopped.reason, "it crashed the scorer: train it again")
            return None, reason.format(**vars(rules))
    return reply.get("perplexity"), reply.get("error", "")
