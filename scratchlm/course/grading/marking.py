"""From what a function returned on each case to a verdict on each of its results."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from scratchlm.course.assignments.cases import Case
from scratchlm.course.assignments.exercise import Outputs, Signature, split
from scratchlm.course.comparing import (
    Tolerance,
    as_numbers,
    difference,
    equal,
    is_narrow,
    largest_error,
    largest_magnitude,
    show,
)
from scratchlm.course.grading.report import EXAMPLE, NOT_WRITTEN
from scratchlm.course.sandbox.sandbox import Reply

MUTATED = "mutated input"
FLOAT32 = "float32"
_FLAWED_CREDIT = 0.5
"""For the right numbers, from a function that changes its arguments or loses precision."""

_USUAL_ROUNDING = 5e-9, 5e-7
"""The range of float32's error on ordinary inputs, as a share of the result."""

_WORST_ROUNDING = 1e-5
"""Its limit on any input, as a share of the largest result times the largest argument."""

Variants: TypeAlias = Mapping[str, Callable[[Case], Outputs | Exception]]
"""For each known mistake, what a function that makes it returns or raises."""


@dataclass(frozen=True)
class Verdict:
    """One result of one function. `credit` is from 0 to 1, and `mistake` is a short name."""

    credit: float
    feedback: str = ""
    mistake: str = ""


class Trial(NamedTuple):
    """One call. `actual` is None if it gave no results, and then `error` says why."""

    case: Case
    inputs: dict[str, object]
    expected: Outputs
    actual: Any
    error: str
    reply: Reply

    @classmethod
    def of(
        cls,
        case: Case,
        inputs: dict[str, object],
        expected: Outputs,
        reply: Reply,
        names: list[str],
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


def failure(feedback: str) -> Verdict:
    """The verdict on a function that gave nothing to compare."""
    unwritten = feedback.startswith(("not written", "there is no function"))
    return Verdict(0, f"Failed: {feedback}", NOT_WRITTEN if unwritten else "error or limit")


def named(mistake: str, credit: float = 0) -> Verdict:
    """The verdict for a known mistake, given as "short name: advice"."""
    return Verdict(credit, f"Mistake: {mistake}", mistake.partition(":")[0])


def mark(
    signature: Signature,
    trials: list[Trial],
    variants: Variants,
    tolerances: Sequence[Tolerance],
    *,
    excused: Callable[[Trial, int], bool] = lambda trial, result: False,
    inherited: Variants | None = None,
    after_float32: bool = False,
) -> list[Verdict]:
    """A verdict for each result. `excused` may accept a value that is not the expected one.

    `inherited` is a right backward pass after the student's wrong forward pass. What that explains
    is blamed on no variant. `after_float32` says that the forward pass lost precision.
    """
    results, inherited = range(len(signature.returns)), inherited or {}
    ran = [trial for trial in trials if not trial.error]
    crashed = [trial for trial in trials if trial.error]
    wrong = [
        [
            t
            for t in ran
            if not equal(t.actual[i], t.expected[i], tolerances[i]) and not excused(t, i)
        ]
        for i in results
    ]
    mistakes = {}
    if any(wrong):
        mistakes = _identify(ran, variants, tolerances) | _identify(ran, inherited, tolerances)
    variants = {**inherited, **variants}
    causes = [variants[mistakes[i]] for i in mistakes if wrong[i]]
    # A missing transpose raises unless the matrix is square. That spoils only its own result.
    unexplained = [
        t for t in crashed if not any(isinstance(cause(t.case), Exception) for cause in causes)
    ]
    crash = _identify_crash(trials, variants, tolerances) if crashed and ran else None
    verdicts = []
    for i, name in enumerate(signature.returns):
        is_float32 = _is_float32(ran, i, bool(wrong[i]), after_float32)
        # After an error that no mistake explains, too few cases may have run to tell which it is.
        if wrong[i] and i in mistakes and not unexplained:
            verdicts.append(_with_example(named(mistakes[i]), wrong[i][0], name, i))
        elif wrong[i] and not unexplained and not is_float32:
            said = difference(wrong[i][0].actual[i], wrong[i][0].expected[i], tolerances[i])
            verdict = Verdict(0, f"{name} is wrong. {said}", "unrecognised")
            verdicts.append(_with_example(verdict, wrong[i][0], name, i))
        elif unexplained and crash:
            verdict = named(f"{crash}\nIt raised {crashed[0].error}")
            verdicts.append(_with_example(verdict, crashed[0], name, i))
        elif unexplained:
            verdicts.append(_with_example(failure(unexplained[0].error), unexplained[0], name, i))
        else:
            verdicts.append(_flaws(ran, is_float32))
    return verdicts


def _identify(
    ran: list[Trial], variants: Variants, tolerances: Sequence[Tolerance]
) -> dict[int, str]:
    """For each result, a mistake that reproduces it on every case.

    If several do, the one that also reproduces the most other results is chosen.
    """
    explains = {}
    for mistake, variant in variants.items():
        explains[mistake] = set(range(len(tolerances)))
        for trial in ran:
            theirs = variant(trial.case)
            explains[mistake] = {
                i
                for i in explains[mistake]
                if not isinstance(theirs, Exception)
                and equal(trial.actual[i], theirs[i], tolerances[i], any_overflow=True)
            }
            if not explains[mistake]:
                break
    ranked = sorted(explains, key=lambda mistake: -len(explains[mistake]))
    return {i: mistake for mistake in reversed(ranked) for i in explains[mistake]}


def _identify_crash(
    trials: list[Trial], variants: Variants, tolerances: Sequence[Tolerance]
) -> str | None:
    """A mistake that raises the same error on the same cases, and agrees on all the others."""

    def is_alike(trial: Trial, theirs: Outputs | Exception) -> bool:
        if isinstance(theirs, Exception):
            return trial.error.startswith(type(theirs).__name__)
        return not trial.error and all(map(equal, trial.actual, theirs, tolerances))

    for mistake, variant in variants.items():
        if all(is_alike(trial, variant(trial.case)) for trial in trials):
            return mistake
    return None


def _is_float32(ran: list[Trial], result: int, fails: bool, after_float32: bool) -> bool:
    """Whether a result is right but for float32's rounding.

    That error is near 1e-7 of the result on most inputs, and far more on the few where large
    numbers cancel. The dtype may not show it, since float32 times float64 is float64.
    """
    is_cast = any(is_narrow(t.actual[result]) and not is_narrow(t.expected[result]) for t in ran)
    if not ran or not (is_cast or fails or after_float32):
        return False
    errors = np.array([largest_error(t.actual[result], t.expected[result]) for t in ran])
    sizes = np.array([largest_magnitude(t.expected[result]) for t in ran])
    shares = errors / np.where(sizes, sizes, 1)
    limits = [_WORST_ROUNDING * sizes.max() * _largest_argument(t.case) for t in ran]
    least, most = _USUAL_ROUNDING
    is_near = np.sort(shares)[len(ran) // 3] < most and all(errors <= limits)
    return (is_near or not fails) and (is_cast or bool(np.median(shares) > least))


def _largest_argument(case: Case) -> float:
    return max(1, largest_magnitude([as_numbers(argument) for argument in case.arguments]))


def _flaws(ran: list[Trial], is_float32: bool) -> Verdict:
    for trial in ran:
        changed = [name for at, name in enumerate(trial.inputs) if at in trial.reply.changed]
        if changed:
            advice = (
                f"the values are right, but the call changed {' and '.join(changed)}, which the "
                "caller still needs. `a -= b` and `a[i] = b` work in place: make a copy first."
            )
            return named(f"{MUTATED}: {advice}", _FLAWED_CREDIT)
    if is_float32:
        advice = "the inputs are float64, so keep that precision: drop the dtype or the astype."
        return named(f"{FLOAT32}: {advice}", _FLAWED_CREDIT)
    return Verdict(1)


def _with_example(verdict: Verdict, trial: Trial, name: str, result: int) -> Verdict:
    if verdict.mistake == NOT_WRITTEN or trial.error.startswith("Syntax error"):
        return verdict
    lines = [EXAMPLE, *_assignments(trial.inputs)]
    if not trial.error:
        values = {
            f"expected {name}": trial.expected[result],
            f"actual {name}": trial.actual[result],
        }
        lines += _assignments(values)
    if trial.reply.printed.strip():
        lines += ["It printed:", textwrap.indent(trial.reply.printed.rstrip(), "  ")]
    return Verdict(verdict.credit, "\n".join([verdict.feedback, *lines]), verdict.mistake)


def _assignments(values: Mapping[str, object]) -> list[str]:
    return [
        f"  {name} = "
        + show(value).replace("\n\n", "\n").replace("\n", "\n" + " " * (len(name) + 5))
        for name, value in values.items()
    ]


def _is_wrapped(value: object, expected: object) -> bool:
    """Whether a lone array came back as `(array,)`, as it would beside other gradients."""
    if not (isinstance(value, tuple | list) and len(value) == 1):
        return False
    inner = as_numbers(value[0])
    return isinstance(expected, np.ndarray) and inner is not None and inner.shape == expected.shape
