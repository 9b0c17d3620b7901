"""One function to write, or a forward and a backward pass, and the cases that test it."""

import copy
import inspect
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from scratchlm.course.sandbox.inside import wire
from scratchlm.errors import InputError

Function: TypeAlias = Callable[..., Any]
Outputs: TypeAlias = tuple[Any, ...]

SIZES = range(1, 9)


class Signature(NamedTuple):
    """The names of a function, of its parameters and of its results, less any cache."""

    name: str
    parameters: list[str]
    returns: list[str]


@dataclass(frozen=True, eq=False)
class Exercise:
    """An exercise, from its reference function. The handout gets its name and its docstring.

    `inputs(rng, size)` returns a tuple of arguments. It is called twice for each size from 1 to 8.
    `returns` names the results, as in "y" or "h_next, c_next". Each is scored apart.

    With `backward`, the function returns a cache after its results, and
    `backward(*d_results, cache)` returns the `gradients`, each named "d" plus a parameter's name.

    `mistakes` maps "short name: advice" to a wrong version of the function. For a wrong backward
    pass, give the pair (forward, wrong backward).
    """

    function: Function
    inputs: Callable[[np.random.Generator, int], tuple[Any, ...]]
    _: KW_ONLY
    returns: str = "result"
    backward: Function | None = None
    gradients: str = ""
    mistakes: Mapping[str, Function | tuple[Function, Function]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        first, *second = signatures(self)
        if not all(signature.name.isidentifier() for signature in (first, *second)):
            raise InputError("an exercise takes its name from its function: use def, not lambda")
        allowed = [f"d{parameter}" for parameter in first.parameters]
        if second and not (second[0].returns and set(second[0].returns) <= set(allowed)):
            raise InputError(
                f"the gradients of {first.name} must be named, from among: {', '.join(allowed)}"
            )

    @property
    def name(self) -> str:
        """What a settings file calls it: the function's name, less any `_forward`."""
        return self.function.__name__.removesuffix("_forward")


class Case(NamedTuple):
    """Arguments and their right results. The last two are empty without a backward pass."""

    arguments: tuple[Any, ...]
    results: Outputs
    upstream: Outputs
    gradients: Outputs


def signatures(exercise: Exercise) -> list[Signature]:
    """The exercise's function, and its backward pass if it has one."""
    parts = [(exercise.function, exercise.returns), (exercise.backward, exercise.gradients)]
    return [
        Signature(f.__name__, list(inspect.signature(f).parameters), r.replace(",", " ").split())
        for f, r in parts
        if f
    ]


@lru_cache(maxsize=256)
def draw_cases(exercise: Exercise, seed: int) -> list[Case]:
    """The cases, smallest first. Adding or dropping an exercise changes no other's cases."""
    rng = np.random.default_rng([seed, zlib.crc32(exercise.name.encode())])
    try:
        return [_draw_case(exercise, rng, size) for size in SIZES for _ in range(2)]
    except Exception as error:
        raise InputError(
            f"the exercise {exercise.name} fails on its own inputs "
            f"({type(error).__name__}: {error}): correct its functions"
        ) from error


def _draw_case(exercise: Exercise, rng: np.random.Generator, size: int) -> Case:
    drawn = exercise.inputs(rng, size)
    arguments = _plain(drawn if isinstance(drawn, tuple) else (drawn,))
    first, *second = signatures(exercise)
    value = exercise.function(*copy.deepcopy(arguments))
    if exercise.backward is None:
        return Case(arguments, _plain(split(value, first.returns)), (), ())
    *results, cache = split(value, [*first.returns, "cache"])
    kept = _plain(tuple(results))
    # Random, since with all ones a softmax's gradient is zero. Never zero, so that each counts.
    upstream = tuple(
        (rng.choice([-1, 1], np.shape(y)) * rng.uniform(0.2, 1.8, np.shape(y))).round(2)
        for y in results
    )
    gradients = split(exercise.backward(*copy.deepcopy(upstream), cache), second[0].returns)
    return Case(arguments, kept, upstream, _plain(gradients))


def _plain(values: Outputs) -> Outputs:
    """A copy, just as it would be after passing between processes."""
    line = wire.dumps(values)
    if b'{"opaque":' in line:
        raise TypeError("use only small arrays, numbers, strings, lists, tuples, sets and dicts")
    return wire.loads(line)


def split(value: Any, names: Sequence[str]) -> Outputs:
    """A function's value as one result for each name. Raises ValueError if it is not that."""
    if len(names) == 1:
        return (value,)
    if isinstance(value, tuple | list) and len(value) == len(names):
        return tuple(value)
    found = f"{len(value)} values" if isinstance(value, tuple | list) else "one value"
    raise ValueError(
        f"it must return {len(names)} values ({', '.join(names)}), "
        f"but returned {'None' if value is None else found}"
    )
