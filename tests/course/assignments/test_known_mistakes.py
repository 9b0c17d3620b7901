"""The grader, graded: the solution earns everything, the starter nothing, each variant its name."""

import re
from contextlib import closing

import pytest

from scratchlm.course import check_submission, write_handout
from scratchlm.course.assignments.assignment import BUILT_IN, built_in
from scratchlm.course.assignments.exercise import draw_cases, signatures
from scratchlm.course.assignments.known_mistakes import variants
from scratchlm.course.grading.comparing import equal
from scratchlm.course.grading.judge import Judge
from scratchlm.course.grading.marking import attempt
from scratchlm.course.sandbox.sandbox import Sandbox
from scratchlm.course.settings import Rules
from tests.course.helpers import failures, solution, write


class Swapping:
    """A sandbox in which one function stands in for another, so that one child serves them all."""

    def __init__(self, sandbox, name, stand_in):
        self.sandbox, self.names = sandbox, {name: stand_in}

    def call(self, name, arguments, **options):
        return self.sandbox.call(self.names.get(name, name), arguments, **options)


@pytest.mark.parametrize("assignment", BUILT_IN)
def test_the_solution_earns_everything(assignment, tmp_path):
    report = check_submission(assignment, write(tmp_path / "a.py", solution(assignment)))
    assert (failures(report), report.notes) == ({}, [])
    assert report.score == report.max_score == len(report.tests)


@pytest.mark.parametrize("assignment", BUILT_IN)
def test_the_starter_earns_nothing(assignment, tmp_path):
    starter = write_handout(assignment, tmp_path, notebook=assignment in ("ngram", "training"))
    report = check_submission(assignment, starter)
    assert (report.score, report.notes) == (0, [])
    assert {test.mistake for test in report.tests} <= {"not written", ""}


@pytest.mark.parametrize("assignment", BUILT_IN)
def test_every_variant_loses_marks_and_is_named(assignment):
    wrong = {f"wrong_{i}": variant for i, variant in enumerate(variants(assignment))}
    sources = [re.sub(rf"\b{v.name}\b", name, v.source) for name, v in wrong.items()]
    homes = {s.name: exercise for exercise in built_in(assignment) for s in signatures(exercise)}
    cells = {"a.py": solution(assignment, *sources)}
    found, expected = {}, {}
    with closing(Sandbox(cells, [*wrong, *homes], Rules(seconds=60))) as sandbox:
        for name, variant in wrong.items():
            exercise, key = homes[variant.name], (variant.name, variant.mistake)
            verdicts = Judge(exercise, 0, Swapping(sandbox, variant.name, name)).verdicts()
            owners = [s.name for s in signatures(exercise) for _ in s.returns]
            found[key] = {
                verdict.feedback.splitlines()[0]
                for owner, verdict in zip(owners, verdicts, strict=True)
                if owner == variant.name and verdict.credit < 1
            }
            expected[key] = {f"Mistake: {variant.mistake}"}
    assert found == expected


def test_no_mistake_hides_behind_another_of_the_same_name():
    for assignment in BUILT_IN:
        exercises = built_in(assignment)
        assert all(exercise.mistakes for exercise in exercises)
        assert sum(len(exercise.mistakes) for exercise in exercises) == len(variants(assignment))
    assert len(variants("backprop")) >= 25


def escapes(exercise, wrong, seed):
    """Whether a variant is right on every case."""
    first, *second = signatures(exercise)
    names = first.returns + ["cache"] * len(second)
    for case in draw_cases(exercise, seed):
        if callable(wrong):
            got = attempt(wrong, case.arguments, names)
            if got and not equal(got[: len(case.results)], case.results):
                return False
        else:
            cache = attempt(wrong[0], case.arguments, names)[-1]
            got = attempt(wrong[1], [*case.upstream, cache], second[0].returns)
            if got and not equal(got, case.gradients):
                return False
    return True


@pytest.mark.parametrize("assignment", BUILT_IN)
@pytest.mark.parametrize("seed", [1, 2])
def test_at_other_seeds_the_solution_passes_and_no_variant_does(assignment, seed):
    module = variants(assignment)[0].solution
    for exercise in built_in(assignment):
        functions = [getattr(module, signature.name) for signature in signatures(exercise)]
        assert escapes(exercise, functions[0], seed)
        assert not exercise.backward or escapes(exercise, tuple(functions), seed)
        assert not [key for key, f in exercise.mistakes.items() if escapes(exercise, f, seed)]
