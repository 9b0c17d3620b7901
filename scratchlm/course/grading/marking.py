"""From what a function returned on each case to a verdict on each of its results."""

import copy
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from scratchlm.course.assignments.exercise import Case, Function, Outputs, Signature, split
from scratchlm.course.grading.comparing import as_numbers, difference, equal, is_narrow, show
from scratchlm.course.sandbox.sandbox import Reply

MUTATED = "mutated input"
FLOAT32 = "float32"
_FLAWED_CREDIT = 0.5
"""For the right numbers, from a function that changes its arguments or loses precision."""

Variants: TypeAlias = Mapping[str, Callable[[Case], Outputs | None]]
"""For each known mistake, what a function that makes it returns. None if it raises."""


@dataclass(frozen=True)
class Verdict:
    """One result of one function. `credit` is from 0 to 1, and `mistake` is a short name."""

    credit: float
    feedback: str = ""
    mistake: str = ""


class Trial(NamedTuple):
    """One call. `actual` is None if it gave no results, and then `error` says why."""

    case: Case
    inputs: dict[str, Any]
    expected: Outputs
    actual: Any
    error: str
    reply: Reply

    @classmethod
    def of(
        cls, case: Case, inputs: dict[str, Any], expected: Outputs, reply: Reply, names: list[str]
    ) -> "Trial":
        """Read a reply that should hold one value for each name."""
        if reply.error:
            return cls(case, inputs, expected, None, reply.error, reply)
        value = reply.value
        if len(names) == 1 and _is_wrapped(value, expected[0]):
            (value,) = value
        try:
            return cls(case, inputs, expected, split(value, names), "", reply)
        except ValueError as error:
            return cls(case, inputs, expected, None, str(error), reply)


def attempt(function: Function, arguments: Sequence[Any], names: list[str]) -> Outputs | None:
    """Call a wrong version of a function, which may well overflow or raise."""
    try:
        with np.errstate(all="ignore"):
            return split(function(*copy.deepcopy(arguments)), names)
    except Exception:
        return None


def failure(feedback: str) -> Verdict:
    """The verdict on a function that gave nothing to compare."""
    unwritten = feedback.startswith(("not written", "there is no function"))
    return Verdict(0, f"Failed: {feedback}", "not written" if unwritten else "error or limit")


def named(mistake: str, credit: float = 0) -> Verdict:
    """The verdict for a known mistake, given as "short name: advice"."""
    return Verdict(credit, f"Mistake: {mistake}", mistake.partition(":")[0])


def mark(
    signature: Signature,
    trials: list[Trial],
    variants: Variants,
    *,
    excused: Callable[[Trial, int], bool] = lambda trial, result: False,
    allow_narrow: bool = False,
) -> list[Verdict]:
    """A verdict for each result. `excused` may accept a value that is not the expected one."""
    results = range(len(signature.returns))
    ran = [trial for trial in trials if not trial.error]
    crashed = [trial for trial in trials if trial.error]
    wrong = [
        [t for t in ran if not equal(t.actual[i], t.expected[i]) and not excused(t, i)]
        for i in results
    ]
    mistakes = _identify(ran, variants, results) if any(wrong) else {}
    causes = [variants[mistakes[i]] for i in mistakes if wrong[i]]
    # A missing transpose raises unless the matrix is square. That spoils only its own result.
    unexplained = [t for t in crashed if all(cause(t.case) is not None for cause in causes)]
    verdicts = []
    for i, name in enumerate(signature.returns):
        if wrong[i] and i in mistakes:
            verdicts.append(_with_example(named(mistakes[i]), wrong[i][0], name, i))
        elif wrong[i] and not unexplained:
            said = difference(wrong[i][0].actual[i], wrong[i][0].expected[i])
            verdict = Verdict(0, f"{name} is wrong. {said}", "unrecognised")
            verdicts.append(_with_example(verdict, wrong[i][0], name, i))
        elif unexplained:
            verdicts.append(_with_example(failure(unexplained[0].error), unexplained[0], name, i))
        else:
            verdicts.append(_flaws(ran, i, allow_narrow))
    return verdicts


def _identify(ran: list[Trial], variants: Variants, results: range) -> dict[int, str]:
    """For each result, the mistake that reproduces it on every case, and most others with it."""
    explains = {}
    for mistake, variant in variants.items():
        explains[mistake] = set(results)
        for trial in ran:
            theirs = variant(trial.case)
            explains[mistake] = {
                i
                for i in explains[mistake]
                if theirs is not None and equal(trial.actual[i], theirs[i], any_overflow=True)
            }
            if not explains[mistake]:
                break
    ranked = sorted(explains, key=lambda mistake: -len(explains[mistake]))
    return {i: mistake for mistake in reversed(ranked) for i in explains[mistake]}


def _flaws(ran: list[Trial], result: int, allow_narrow: bool) -> Verdict:
    for trial in ran:
        changed = [name for at, name in enumerate(trial.inputs) if at in trial.reply.changed]
        if changed:
            advice = (
                f"the values are right, but the call changed {' and '.join(changed)}, which the "
                "caller still needs. `a -= b` and `a[i] = b` work in place: make a copy first."
            )
            return named(f"{MUTATED}: {advice}", _FLAWED_CREDIT)
    if not allow_narrow and any(
        is_narrow(trial.actual[result]) and not is_narrow(trial.expected[result]) for trial in ran
    ):
        advice = "the inputs are float64, so keep that precision: drop the dtype or the astype."
        return named(f"{FLOAT32}: {advice}", _FLAWED_CREDIT)
    return Verdict(1)


def _with_example(verdict: Verdict, trial: Trial, name: str, result: int) -> Verdict:
    if verdict.mistake == "not written" or trial.error.startswith("Syntax error"):
        return verdict
    lines = ["The smallest input on which it fails:", *_assignments(trial.inputs)]
    if not trial.error:
        values = {
            f"expected {name}": trial.expected[result],
            f"actual {name}": trial.actual[result],
        }
        lines += _assignments(values)
    if trial.reply.printed.strip():
        lines += ["It printed:", textwrap.indent(trial.reply.printed.rstrip(), "  ")]
    return Verdict(verdict.credit, "\n".join([verdict.feedback, *lines]), verdict.mistake)


def _assignments(values: Mapping[str, Any]) -> list[str]:
    return [
        f"  {name} = "
        + show(value).replace("\n\n", "\n").replace("\n", "\n" + " " * (len(name) + 5))
        for name, value in values.items()
    ]


def _is_wrapped(value: Any, expected: Any) -> bool:
    """Whether a lone array came back as `(array,)`, as it would beside other gradients."""
    if not (isinstance(value, tuple | list) and len(value) == 1):
        return False
    inner = as_numbers(value[0])
    return isinstance(expected, np.ndarray) and inner is not None and inner.shape == expected.shape
