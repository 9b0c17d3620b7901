"""Checking a backward pass against the student's own forward pass, when that one is wrong.

For L = Σ upstream · forward(x) and a random direction v, the right gradient has

    dx · v ≈ (L(x + εv) − L(x − εv)) / 2ε

So two calls check a whole gradient, and a wrong one passes with probability almost zero.
"""

import math
from functools import cached_property

import numpy as np

from scratchlm.course.assignments.cases import Case
from scratchlm.course.assignments.exercise import Signature
from scratchlm.course.comparing import as_numbers, equal
from scratchlm.course.grading.marking import Trial
from scratchlm.course.sandbox.sandbox import Disqualified, Sandbox

_STEP = 1e-6
_TOLERANCE = 1e-4


class OwnGradients:
    """The slopes of a student's forward pass, measured only when they are asked for.

    `trials` are its usable calls. `is_known` says that it makes a known mistake.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        forward: Signature,
        backward: Signature,
        trials: list[Trial],
        is_known: bool,
    ) -> None:
        self._is_known = is_known
        self._sandbox, self._forward, self._trials = sandbox, forward, trials
        self._positions = [forward.parameters.index(name[1:]) for name in backward.returns]
        self._slopes: dict[tuple[int, int], tuple[np.ndarray, float]] = {}

    def agree(self, trial: Trial, gradient: int) -> bool:
        """Whether this gradient is right for the student's forward pass, unless that is trivial."""
        if not self._is_known and self._is_trivial:
            return False
        direction, slope = self._slope(trial.case, self._positions[gradient])
        actual = as_numbers(trial.actual[gradient])
        if actual is None or actual.shape != direction.shape:
            return False
        with np.errstate(all="ignore"):
            along = float(np.vdot(actual, direction))
        return math.isclose(along, slope, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)

    @cached_property
    def _is_trivial(self) -> bool:
        """Zeros, a constant, or an input handed back: their gradients take no thought."""
        used = [
            any(abs(self._slope(trial.case, at)[1]) > _TOLERANCE for trial in self._trials)
            for at in self._positions
        ]
        return 2 * sum(used) <= len(used) or any(
            all(_is_multiple(t.actual[result], t.case.arguments[at]) for t in self._trials)
            for result in range(len(self._forward.returns))
            for at in self._positions
        )

    def _slope(self, case: Case, position: int) -> tuple[np.ndarray, float]:
        key = (id(case), position)
        if key not in self._slopes:
            x = case.arguments[position]
            direction = np.random.default_rng(position).normal(size=np.shape(x))
            above, below = (self._loss(case, position, x + e * direction) for e in (_STEP, -_STEP))
            self._slopes[key] = direction, (above - below) / (2 * _STEP)
        return self._slopes[key]

    def _loss(self, case: Case, position: int, x: np.ndarray) -> float:
        arguments = [*case.arguments[:position], x, *case.arguments[position + 1 :]]
        try:
            reply = self._sandbox.call(self._forward.name, arguments, keep_as="other")
        except Disqualified:
            return math.nan
        trial = Trial.of(case, {}, case.results, reply, [*self._forward.returns, "cache"])
        if not is_usable(trial):
            return math.nan
        pairs = zip(trial.actual[:-1], case.upstream, strict=True)
        return sum(float(np.sum(as_numbers(y) * dy)) for y, dy in pairs)


def is_usable(trial: Trial) -> bool:
    """Whether a forward call gave finite results, each the size of its upstream gradient."""
    if trial.error:
        return False
    results = zip(map(as_numbers, trial.actual[:-1]), trial.case.upstream, strict=True)
    return all(
        y is not None and np.isfinite(y).all() and (y.shape == dy.shape or y.size == dy.size == 1)
        for y, dy in results
    )


def _is_multiple(result: object, x: np.ndarray) -> bool:
    y = as_numbers(result)
    if y is None or y.shape != np.shape(x):
        return False
    with np.errstate(all="ignore"):
        return equal(y, np.nan_to_num(np.vdot(y, x) / np.vdot(x, x)) * x)
