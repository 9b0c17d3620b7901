"""Checking a backward pass against finite differences of its own forward pass."""

import copy
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from scratchlm._support.arrays import Floats, leaves, map_leaves
from scratchlm._support.notebooks import html_table
from scratchlm.errors import InputError
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients

_STEP = 1e-5
_SMALL = 1e-3
"""Gradients below this are compared absolutely: their relative error is mostly rounding."""


@dataclass(frozen=True)
class GradientError:
    """The entry of one input or parameter where the two gradients differ most.

    error = |analytic − numeric| / max(|analytic|, |numeric|, 0.001).
    """

    error: float
    index: tuple[int, ...]
    analytic: float
    numeric: float


@dataclass(frozen=True)
class GradientReport:
    """The worst error of each input and parameter, by name. True if all are small. Print it."""

    errors: dict[str, GradientError]
    tolerance: float

    @property
    def failed(self) -> list[str]:
        """The names of the inputs and parameters whose gradient is wrong."""
        return [name for name, worst in self.errors.items() if not worst.error <= self.tolerance]

    @property
    def passed(self) -> bool:
        return not self.failed

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        width, failed = max(map(len, self.errors)), self.failed
        return "\n".join(
            f"{name:{width}}  {'WRONG' if name in failed else 'ok':5}  error {worst.error:.1e} "
            f"at {list(worst.index)}: backward gives {worst.analytic:.6g}, "
            f"finite differences {worst.numeric:.6g}"
            for name, worst in self.errors.items()
        )

    def _repr_html_(self) -> str:
        headings = ["Gradient of", "", "Error", "At", "Backward", "Finite differences"]
        rows = []
        for name, worst in self.errors.items():
            verdict = "WRONG" if name in self.failed else "ok"
            values = f"{worst.analytic:.6g}", f"{worst.numeric:.6g}"
            rows.append([name, verdict, f"{worst.error:.1e}", list(worst.index), *values])
        return html_table(headings, rows)


class Differentiable(Protocol):
    """Like a layer with no parameters, so that its `backward` takes no `grads`: an `Objective`."""

    def forward(self, *inputs: Any, **keywords: Any) -> tuple[Any, Any]: ...
    def backward(self, d_output: Any, cache: Any, /) -> Any: ...


class _AsLayer(Layer):
    def __init__(self, function: Differentiable) -> None:
        self.forward = function.forward
        self.backward = lambda d_output, cache, grads: function.backward(d_output, cache)


def check_gradients(
    layer: Layer | Differentiable,
    *inputs: object,
    tolerance: float = 1e-5,
    max_entries: int = 200,
    seed: int = 0,
) -> GradientReport:
    """Compare `layer.backward` with ∂L/∂x ≈ (L(x + ε) − L(x − ε)) / 2ε.

    L is Σ r · output, for a fixed random r: with all ones, a softmax's gradient is always zero.
    The check runs on a float64 copy of the layer, and covers every parameter and every
    floating-point array among the inputs, inside tuples too. Of a larger array than `max_entries`
    it takes that many entries: half where the gradient is not zero, and half anywhere.
    A random generator among the inputs is rewound for every call, so dropout can be checked.

    An `Objective` is checked in the same way: `check_gradients(objective, log_probs, batch)`.
    """
    rng = np.random.default_rng(seed)
    layer = layer.astype(np.float64) if isinstance(layer, Layer) else _AsLayer(layer)
    inputs = map_leaves(lambda x: np.array(x, np.float64) if _is_float(x) else x, inputs)

    def forward() -> tuple[Any, Any]:
        return layer.forward(*map_leaves(_fresh, inputs))

    output, cache = forward()
    d_output = map_leaves(lambda y: rng.normal(size=np.shape(y)), output)

    def loss() -> float:
        pairs = zip(leaves(forward()[0]), leaves(d_output), strict=True)
        return sum(float(np.sum(y * r)) for y, r in pairs if y is not None)

    grads = Gradients()
    d_inputs = layer.backward(map_leaves(_fresh, d_output), cache, grads)
    checked = _pair_up(dict(_float_inputs(layer, inputs)), d_inputs)
    for name, parameter in layer.distinct_parameters().items():
        if parameter.frozen:
            continue
        checked[f"parameter {name}" if name in checked else name] = (
            parameter.value,
            grads[parameter],
        )
    errors = {
        name: _worst_error(loss, value, gradient, _entries(gradient, max_entries, rng))
        for name, (value, gradient) in checked.items()
        if value.size
    }
    if not errors:
        raise InputError("there is nothing to check: no parameter, and no array of floats as input")
    return GradientReport(errors, tolerance)


def _is_float(x: object) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind == "f"


def _fresh(x: object) -> object:
    """A copy of whatever a call could use up or change."""
    return copy.deepcopy(x) if isinstance(x, np.ndarray | np.random.Generator) else x


def _float_inputs(layer: Layer, inputs: tuple[object, ...]) -> Iterator[tuple[str, Floats]]:
    """Name each array of floats after `forward`'s argument: x, state[0], state[1]."""

    def walk(name: str, tree: Any) -> Iterator[tuple[str, Floats]]:
        if isinstance(tree, tuple):
            for i, branch in enumerate(tree):
                yield from walk(f"{name}[{i}]", branch)
        elif _is_float(tree):
            yield name, tree

    for name, argument in inspect.signature(layer.forward).bind(*inputs).arguments.items():
        yield from walk(name, argument)


def _pair_up(inputs: dict[str, Floats], d_inputs: object) -> dict[str, tuple[Floats, Floats]]:
    gradients = [np.array(d) for d in leaves(d_inputs) if d is not None]
    if len(gradients) != len(inputs):
        raise InputError(
            f"backward returned {len(gradients)} gradients, but must return one for each "
            f"floating-point input: {', '.join(inputs) or 'there is none'}"
        )
    pairs = {name: (x, d) for (name, x), d in zip(inputs.items(), gradients, strict=True)}
    for name, (x, d) in pairs.items():
        if d.shape != x.shape:
            raise InputError(f"{name} has shape {x.shape}, but its gradient has shape {d.shape}")
    return pairs


def _entries(gradient: Floats, most: int, rng: np.random.Generator) -> list[tuple[int, ...]]:
    chosen = np.arange(gradient.size)
    if gradient.size > most:
        non_zero = rng.permutation(np.flatnonzero(gradient))[: most // 2]
        chosen = np.union1d(non_zero, rng.choice(gradient.size, most - len(non_zero), False))
    return [tuple(map(int, np.unravel_index(flat, gradient.shape))) for flat in chosen]


def _worst_error(
    loss: Callable[[], float], value: Floats, gradient: Floats, entries: list[tuple[int, ...]]
) -> GradientError:
    found = []
    for index in entries:
        original = value[index]
        value[index] = original + _STEP
        above = loss()
        value[index] = original - _STEP
        below = loss()
        value[index] = original
        analytic, numeric = float(gradient[index]), (above - below) / (2 * _STEP)
        error = abs(analytic - numeric) / max(abs(analytic), abs(numeric), _SMALL)
        found.append(GradientError(error, index, analytic, numeric))
    return found[int(np.argmax([entry.error for entry in found]))]  # argmax picks a NaN first.
