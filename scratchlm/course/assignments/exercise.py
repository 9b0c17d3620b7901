"""One function to write, or a forward and a backward pass."""

import copy
import inspect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from scratchlm.errors import InputError

Function: TypeAlias = Callable[..., Any]
Outputs: TypeAlias = tuple[Any, ...]

USUAL_SIZES = tuple(size for size in range(1, 9) for _ in range(2))


class Signature(NamedTuple):
    """The names of a function, of its parameters and of its results, less any cache."""

    name: str
    parameters: list[str]
    returns: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Exercise:
    """An exercise, from its reference function. The handout gets its name and its docstring.

    `inputs(rng, size)` returns a tuple of arguments. It is called for each of `sizes`: by default,
    twice for each from 1 to 8. If it returns `rng` as an argument, then each call on that input
    gets a new generator with one seed, so that a random function has one right answer.

    `returns` names the results, as in "y" or "h_next, c_next". Each is scored apart. Arguments and
    results may be arrays of up to 100,000 numbers, numbers, strings, and containers of them.

    With `backward`, the function returns a cache after its results, and
    `backward(*d_results, cache)` returns the `gradients`, each named "d" plus a parameter's name.

    `mistakes` maps "short name: advice" to a wrong version of the function. For a wrong backward
    pass, give the pair (forward, wrong backward). Inputs are drawn until each mistake shows.

    A number is right if |actual − expected| ≤ atol + rtol |expected|. By default `atol` is 1e-6
    times the largest value that this result takes on any input, and at most 1e-6.
    Integers must be exact.

    The reference's backward pass is checked against finite differences, unless `check_gradients`
    is false, as it must be for a deliberate approximation such as a straight-through estimator.
    """

    function: Function
    inputs: Callable[[np.random.Generator, int], Outputs]
    _: KW_ONLY
    returns: str = "result"
    backward: Function | None = None
    gradients: str = ""
    mistakes: Mapping[str, Function | tuple[Function, Function]] = field(default_factory=dict)
    rtol: float = 1e-5
    atol: float | None = None
    check_gradients: bool = True
    sizes: Sequence[int] = USUAL_SIZES

    def __post_init__(self) -> None:
        first, *second = signatures(self)
        if not all(signature.name.isidentifier() for signature in (first, *second)):
            raise InputError("an exercise takes its name from its function: use def, not lambda")
        if not (0 <= self.rtol < 1 and (self.atol or 0) >= 0):
            raise InputError(f"{first.name} needs an rtol from 0 to 1, and an atol of at least 0")
        if len(self.sizes) < 2:
            raise InputError(f"{first.name} needs at least two sizes")
        allowed = [f"d{parameter}" for parameter in first.parameters]
        if second and not (second[0].returns and set(second[0].returns) <= set(allowed)):
            raise InputError(
                f"the gradients of {first.name} must be named, from among: {', '.join(allowed)}"
            )

    def __repr__(self) -> str:
        parts = (f"{s.name} -> {', '.join(s.returns)}" for s in signatures(self))
        return f"<Exercise {'; '.join(parts)}; {len(self.mistakes)} known mistakes>"

    @property
    def name(self) -> str:
        """What a settings file calls it: the function's name, less any `_forward`."""
        return self.function.__name__.removesuffix("_forward")


@lru_cache(maxsize=256)
def signatures(exercise: Exercise) -> list[Signature]:
    """The exercise's function, and its backward pass if it has one."""
    parts = [(exercise.function, exercise.returns), (exercise.backward, exercise.gradients)]
    return [
        Signature(f.__name__, list(inspect.signature(f).parameters), r.replace(",", " ").split())
        for f, r in parts
        if f
    ]


def split(value: object, names: Sequence[str]) -> Outputs:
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


def copied(arguments: Sequence[object]) -> list[object]:
    """Copies for a function to change. A Counter holds only numbers, so needs no deep copy."""
    return [x.copy() if isinstance(x, Counter) else copy.deepcopy(x) for x in arguments]


def attempt(
    function: Function, arguments: Sequence[object], names: list[str]
) -> Outputs | Exception:
    """The results of a wrong version of a function, or the exception that it raises."""
    try:
        with np.errstate(all="ignore"):
            return split(function(*copied(arguments)), names)
    except Exception as error:
        return error
