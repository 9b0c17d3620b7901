"""An instructor's own exercises: loading them, and refusing a key that would misjudge students."""

import runpy
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from scratchlm.course.assignments.cases import Case, is_constant, outcome, undetected
from scratchlm.course.assignments.exercise import Exercise, signatures
from scratchlm.course.comparing import as_numbers, is_narrow
from scratchlm.errors import SettingsError, warn

_DIRECTIONS = 3


def load_exercises(path: Path) -> list[Exercise]:
    """Run a file, and return its `EXERCISES`."""
    try:
        with redirect_stdout(sys.stderr):  # Standard output may be JSON.
            exercises = runpy.run_path(str(path)).get("EXERCISES")
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise SettingsError(f"cannot run {path}: {cause}") from error
    if not isinstance(exercises, list | tuple) or {*map(type, exercises)} != {Exercise}:
        raise SettingsError(f"{path} must end with EXERCISES = [Exercise(...), ...]")
    return list(exercises)


def check_key(exercise: Exercise, cases: list[Case]) -> None:
    """Refuse an exercise that a constant passes, or whose backward pass is wrong."""
    if is_constant(exercise, cases):
        raise SettingsError(
            f"a constant answer would pass {exercise.name}: "
            "draw inputs whose answers differ, or lower its rtol and atol"
        )
    if exercise.backward and exercise.check_gradients:
        _check_gradients(exercise, cases)
    for mistake in undetected(exercise, cases):
        name = mistake.partition(":")[0]
        warn(f"no input of {exercise.name} detects the mistake {name!r}, so it would pass")


def _check_gradients(exercise: Exercise, cases: list[Case]) -> None:
    forward, backward = signatures(exercise)
    rng = np.random.default_rng(0)
    for index, name in enumerate(backward.returns):
        position = forward.parameters.index(name[1:])
        for case in cases:
            gradient = case.gradients[index]
            tries = (
                _disagrees(exercise, case, position, gradient, rng) for _ in range(_DIRECTIONS)
            )
            if position < len(case.arguments) and all(tries):
                raise SettingsError(
                    f"{backward.name} fails a gradient check: its {name} differs from finite "
                    f"differences of {forward.name}. Correct one of the two"
                )


def _disagrees(
    exercise: Exercise, case: Case, position: int, gradient: object, rng: np.random.Generator
) -> bool:
    """Whether dx · v differs from the slope of L = Σᵢ upstreamᵢ yᵢ in a random direction v.

    The slope is measured on each side of x. At a kink, such as ReLU's at 0, the two differ, and
    that much is forgiven.
    """
    x, dx = as_numbers(case.arguments[position]), as_numbers(gradient)
    if x is None:
        return False
    if dx is None or dx.size != x.size:
        return True
    step, rounding = (1e-3, 1e-6) if is_narrow(case.results) else (1e-6, 1e-14)
    direction = rng.normal(size=x.shape)

    def terms(distance: float) -> np.ndarray:
        arguments = [*case.arguments]
        arguments[position] = x + distance * direction
        results = outcome(exercise, exercise.function, case._replace(arguments=tuple(arguments)))
        if isinstance(results, Exception):
            return np.full(1, np.nan)
        pairs = zip(results, case.upstream, strict=True)
        return np.concatenate([np.ravel(np.multiply(y, dy)) for y, dy in pairs])

    with np.errstate(all="ignore"):
        below, here, above = terms(-step), terms(0), terms(step)
        left, right = (here.sum() - below.sum()) / step, (above.sum() - here.sum()) / step
        claimed = float(np.vdot(dx, direction))
        allowed = 1e-4 * abs(left) + 3 * abs(right - left) + rounding * (1 + abs(here).sum()) / step
        return bool(np.isfinite(allowed) and not abs(claimed - (left + right) / 2) <= allowed)
