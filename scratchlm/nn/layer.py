"""The layer protocol."""

import copy
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from scratchlm._support.arrays import Cache, Floats
from scratchlm.errors import InputError
from scratchlm.nn.parameter import Parameter

AnyLayer = TypeVar("AnyLayer", bound="Layer")


class Layer:
    """A function with a hand-written derivative.

    `forward(*inputs)` returns `(output, cache)`. The cache is whatever `backward` will need.

    `backward(d_output, cache, grads)` adds each parameter's gradient to `grads`. It returns the
    gradient of each floating-point input: one array, a tuple of them, or None if there is none.
    `d_x` and `dx` always mean ∂loss/∂x.

    A layer keeps nothing between calls and changes no argument, so one layer can serve many
    time steps and many threads. Its outputs have the dtype of its parameters.
    """

    forward: Callable[..., tuple[Any, Cache]]
    backward: Callable[..., Any]

    def parameters(self) -> dict[str, Parameter]:
        """Every parameter in this layer's attributes and sub-layers, named as PyTorch would.

        A tied parameter appears under each of its names.
        """
        found: dict[str, Parameter] = {}
        for name, part in _parts(vars(self)):
            if isinstance(part, Parameter):
                found[name] = part
            elif isinstance(part, Layer):
                found |= {f"{name}.{inner}": p for inner, p in part.parameters().items()}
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
        converted = copy.deepcopy(self)
        for parameter in converted.parameters().values():
            parameter.value = parameter.value.astype(dtype)
        return converted

    def activations(self, cache: Cache) -> dict[str, Floats]:
        """The values worth showing, by name, from a forward pass on one text of T tokens.

        Each has the shape (T, units) or (layers, T, units). The name "attention" is kept for
        attention weights (T, T) or (layers, heads, T, T), with a row for each query.
        """
        return {}

    def __repr__(self) -> str:
        own, inner = [], []
        for name, part in _parts({k: v for k, v in vars(self).items() if not k.startswith("_")}):
            if isinstance(part, Layer):
                inner.append(f"{name}: {part!r}")
            elif isinstance(part, Parameter):
                own.append(f"{name} {part.value.shape}")
            elif isinstance(part, int | float) and "." not in name:
                own.append(f"{name}={part}")
        head = f"{type(self).__name__}({', '.join(own)})"
        return "\n".join([head, *(textwrap.indent(lines, "  ") for lines in inner)])


def _parts(named: Mapping[Any, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yield each value with its name, looking inside lists, tuples and dicts: layers.0."""
    for name, value in named.items():
        if isinstance(value, list | tuple):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            yield from _parts(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def sublayers(layer: Layer) -> list[Layer]:
    """A layer and all the layers inside it, each once."""
    inner = (sublayers(part) for _, part in _parts(vars(layer)) if isinstance(part, Layer))
    return list({id(found): found for group in ([layer], *inner) for found in group}.values())
