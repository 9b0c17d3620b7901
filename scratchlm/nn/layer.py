"""The layer protocol, and the parameters that layers learn."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from scratchlm._arrays import Floats
from scratchlm._machine import require_memory
from scratchlm.errors import InputError

AnyLayer = TypeVar("AnyLayer", bound="Layer")


def require_room(weights: int) -> None:
    """Refuse, before making them, more weights than could be trained in this machine's memory."""
    copies = 4  # The weights, their gradient, its sum over threads, and the best so far.
    require_memory(
        4 * copies * min(weights, 10**30),
        f"a model of {weights:,} weights or more",
        "lower --hidden, --embedding, --layers or --vocab-size",
    )


class Parameter:
    """An array that training changes. Tied weights are one Parameter in two layers."""

    def __init__(self, value: Floats) -> None:
        self.value = value

    @classmethod
    def uniform(
        cls, shape: tuple[int, ...], bound: float, rng: np.random.Generator | None = None
    ) -> "Parameter":
        """Float32 values drawn evenly from [−bound, bound]."""
        require_room(math.prod(shape))
        value = np.random.default_rng(rng).random(shape, dtype=np.float32)
        value -= 0.5
        value *= 2 * bound
        return cls(value)

    def __repr__(self) -> str:
        return f"<Parameter {self.value.dtype} {self.value.shape}>"


class Layer:
    """A function with a hand-written derivative.

    `forward(*inputs)` returns `(output, cache)`. The cache is whatever `backward` will need.

    `backward(d_output, cache, grads)` adds each parameter's gradient to `grads`. It returns the
    gradient of each floating-point input: one array, a tuple of them, or None if there is none.
    `d_x` and `dx` always mean ∂loss/∂x.

    A layer keeps nothing between calls and changes no argument, so one layer can serve many
    time steps and many threads. Its outputs have the dtype of its parameters.
    """

    forward: Callable[..., tuple[Any, Any]]
    backward: Callable[..., Any]

    def parameters(self) -> dict[str, Parameter]:
        """Every parameter in this layer's attributes and sub-layers, named as PyTorch would.

        A tied parameter appears under each of its names.
        """
        found: dict[str, Parameter] = {}
        for name, attribute in vars(self).items():
            found |= _parameters_in(name, attribute)
        return found

    def distinct_parameters(self) -> dict[str, Parameter]:
        """Every parameter once, under its first name."""
        names: dict[Parameter, str] = {}
        for name, parameter in self.parameters().items():
            names.setdefault(parameter, name)
        return {name: parameter for parameter, name in names.items()}

    def count_weights(self) -> int:
        """The number of weights. Tied ones count once."""
        return sum(parameter.value.size for parameter in self.distinct_parameters().values())

    def state_dict(self) -> dict[str, Floats]:
        """A copy of every parameter's value, by name."""
        return {name: parameter.value.copy() for name, parameter in self.parameters().items()}

    def load_state_dict(self, values: Mapping[str, ArrayLike]) -> None:
        """Copy values in, from `state_dict` or from that of the same module in PyTorch."""
        parameters = self.parameters()
        if mismatched := sorted(parameters.keys() ^ values.keys()):
            raise InputError(f"these weights are missing or unexpected: {', '.join(mismatched)}")
        for name, parameter in parameters.items():
            if (shape := tuple(np.shape(values[name]))) != parameter.value.shape:
                raise InputError(f"{name} must have shape {parameter.value.shape}, not {shape}")
        for name, parameter in parameters.items():
            parameter.value[...] = np.asarray(values[name])

    def astype(self: AnyLayer, dtype: DTypeLike) -> AnyLayer:
        """A copy of this layer that computes in another precision."""
        twin = copy.deepcopy(self)
        for parameter in twin.parameters().values():
            parameter.value = parameter.value.astype(dtype)
        return twin


def _parameters_in(name: str, attribute: object) -> dict[str, Parameter]:
    if isinstance(attribute, Parameter):
        return {name: attribute}
    if isinstance(attribute, Layer):
        return {f"{name}.{inner}": found for inner, found in attribute.parameters().items()}
    parameters: dict[str, Parameter] = {}
    if isinstance(attribute, list | tuple | dict):
        for key, item in attribute.items() if isinstance(attribute, dict) else enumerate(attribute):
            parameters |= _parameters_in(f"{name}.{key}", item)
    return parameters
