"""An assignment: its exercises with their points and cases, and its rules."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from scratchlm.course.assignments.cases import Case
from scratchlm.course.assignments.exercise import Exercise, signatures
from scratchlm.course.settings import LateRules, ModelRules, Rules
from scratchlm.inference.protocol import require_language_model
from scratchlm.loading import load
from scratchlm.text.corpus import Corpus

BUILT_IN = ("ngram", "backprop", "training", "vectors", "transformer", "posttraining")

EXTRA = ("dropout", "rms_norm")
"""Exercises that earn no points unless a settings file names them.

The points that an assignment's name stands for never change, since classes are graded and regraded
by that name. So an exercise that joins a released assignment must be listed here.
"""


class Task(NamedTuple):
    """An exercise, its points, the share of them that is on hidden tests, and visible cases."""

    exercise: Exercise
    points: float
    hidden: float
    cases: list[Case]

    def share(self, hidden: bool) -> float:
        """The share of the points on the hidden tests, or on the visible ones."""
        return self.hidden if hidden else 1 - self.hidden


@dataclass(frozen=True)
class ModelTask:
    """A model to hand in: the rules, and the hidden text under the instructor's vocabulary."""

    rules: ModelRules
    corpus: Corpus
    vocabulary_file: Path

    @classmethod
    def read(cls, rules: ModelRules, folder: Path, encoding: str) -> "ModelTask":
        """Open the files that the rules name, which are relative to `folder`."""
        file = folder / rules.vocabulary
        vocabulary = require_language_model(load(file)).vocabulary
        corpus = Corpus.from_files(
            folder / rules.text, vocabulary=vocabulary, encoding=encoding, special=False
        )
        return cls(rules, corpus, file)


@dataclass(frozen=True)
class Assignment:
    """All that the grader needs to know. `key` is the file of the instructor's own exercises."""

    name: str
    tasks: list[Task]
    rules: Rules
    model: ModelTask | None = None
    key: Path | None = None
    is_self_check: bool = False
    settings_file: Path | None = None
    late: LateRules = field(default_factory=LateRules)
    extensions: Mapping[str, str | None] = field(default_factory=dict)

    @property
    def functions(self) -> list[str]:
        """The names of the functions to write."""
        return [signature.name for task in self.tasks for signature in signatures(task.exercise)]

    def without_extras(self) -> "Assignment":
        """The assignment with only the exercises that earn points."""
        return replace(self, tasks=[task for task in self.tasks if task.points])


def list_assignments() -> dict[str, list[str]]:
    """Each built-in assignment's name, with the names of its exercises."""
    return {name: [exercise.name for exercise in built_in(name)] for name in BUILT_IN}


def built_in(name: str) -> list[Exercise]:
    """The exercises of a built-in assignment."""
    return importlib.import_module(f"scratchlm.course.assignments.{name}").EXERCISES


def model_solution(name: str) -> str:
    """The code of a built-in assignment's key."""
    return (Path(__file__).parent / "solutions" / f"{name}.py").read_text("utf-8")


def result_names(exercise: Exercise) -> list[str]:
    """A name for each result of each function."""
    return [f"{s.name}: {result}" for s in signatures(exercise) for result in s.returns]
