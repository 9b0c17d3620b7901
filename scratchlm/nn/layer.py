"""The layer protocol."""

import copy
import inspect
import re
import textwrap
from abc import ABCMeta
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from scratchlm._support.arrays import Cache, Floats, Rng
from scratchlm.errors import InputError
from scratchlm.nn.parameter import Parameter

AnyLayer = TypeVar("AnyLayer", bound="Layer")


_PASSES = ("forward", "backward")
_patched_classes: dict[tuple[type, str], object] = {}
"""For each of those methods that someone has replaced on a class: the original."""


class _NoticesPatches(ABCMeta):
    """Notes an assignment such as `Linear.forward = mine`, and its undoing, for `is_patched`."""

    def __setattr__(cls, name: str, value: object) -> None:
        cls._note(name, value)
        super().__setattr__(name, value)

    def __delattr__(cls, name: str) -> None:
        cls._note(name, None)
        super().__delattr__(name)

    def _note(cls, name: str, value: object) -> None:
        if (
            name in _PASSES
            and _patched_classes.setdefault((cls, name), vars(cls).get(name)) is value
        ):
            del _patched_classes[cls, name]


class Layer(metaclass=_NoticesPatches):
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
        return sum(parameter.stored.size for parameter in self.distinct_parameters().values())

    def state_dict(self) -> dict[str, Floats]:
        """A copy of every parameter's value, by name."""
        return {name: parameter.read().copy() for name, parameter in self.parameters().items()}

    def load_state_dict(self, values: Mapping[str, ArrayLike]) -> None:
        """Copy values in, from `state_dict` or from that of the same module in PyTorch."""
        copy_arrays(values, {name: found.value for name, found in self.parameters().items()})

    def astype(self: AnyLayer, dtype: DTypeLike) -> AnyLayer:
        """A copy of this layer that computes in another precision. Integers stay integers."""
        converted = copy.deepcopy(self)
        for parameter in converted.parameters().values():
            if parameter.stored.dtype != np.int8:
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
                own.append(f"{name} {part.stored.shape}")
            elif isinstance(part, int | float) and "." not in name:
                own.append(f"{name}={part}")
        head = f"{type(self).__name__}({', '.join(own)})"
        return "\n".join([head, *(textwrap.indent(lines, "  ") for lines in inner)])


def copy_arrays(values: Mapping[str, ArrayLike], arrays: Mapping[str, NDArray[Any]]) -> None:
    """Copy values into the arrays of the same names. If any does not fit, nothing changes."""
    if mismatched := sorted(arrays.keys() ^ values.keys()):
        raise InputError(f"these weights are missing or unexpected: {', '.join(mismatched)}")
    for name, array in arrays.items():
        if (shape := tuple(np.shape(values[name]))) != array.shape:
            raise InputError(f"{name} must have shape {array.shape}, not {shape}")
    for name, array in arrays.items():
        array[...] = np.asarray(values[name])


def _parts(named: Mapping[Any, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yield each value with its name, looking inside lists, tuples and dicts: layers.0."""
    for name, value in named.items():
        if isinstance(value, list | tuple):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            yield from _parts(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def named_layers(layer: Layer, prefix: str = "") -> Iterator[tuple[str, Layer]]:
    """Yield every layer inside this one with its name, such as blocks.3.attention."""
    for name, part in _parts(vars(layer), prefix):
        if isinstance(part, Layer):
            yield name, part
            yield from named_layers(part, f"{name}.")


def sublayers(layer: Layer) -> list[Layer]:
    """A layer and all the layers inside it, each once."""
    return list({id(found): found for _, found in [("", layer), *named_layers(layer)]}.values())


def readable_class(layer: object) -> type:
    """For a fused twin, the plain NumPy class that it stands for. Otherwise, the layer's own."""
    return vars(type(layer)).get("readable", type(layer))


def forward_with_rng(
    layer: Layer, *inputs: object, rng: Rng, **keywords: object
) -> tuple[Any, Cache]:
    """Call `layer.forward`, with the random generator if it takes one."""
    name = _generator_argument(getattr(layer.forward, "__func__", layer.forward))
    return layer.forward(*inputs, **keywords, **({name: rng} if name else {}))


@lru_cache(256)
def _generator_argument(forward: Callable[..., object]) -> str | None:
    """The argument that is named rng or generator, or else is annotated as NumPy's Generator."""
    for name, argument in inspect.signature(forward).parameters.items():
        if name in ("rng", "generator") or re.search(r"\bGenerator\b", str(argument.annotation)):
            return name
    return None


# What a user changes is what runs. So any faster path that skips a `forward` first asks these.


def is_patched(layer: Layer | type[Layer]) -> bool:
    """Whether someone has assigned to `forward` or `backward`, on this layer or on its class."""
    if isinstance(layer, type):
        return bool(_patched_classes) and any(issubclass(layer, c) for c, _ in _patched_classes)
    own = layer.__dict__
    return (
        "forward" in own
        or "backward" in own
        or (bool(_patched_classes) and is_patched(type(layer)))
    )


def runs_as(layer: Any, *classes: type) -> bool:
    """Whether a layer is exactly of one of these classes: not subclassed, hooked or patched."""
    return type(layer) in classes and not is_patched(layer)


def shortcut(layer: Layer, name: str) -> Callable[..., Any] | None:
    """A method such as `step` that stands for `forward`, unless `forward` has changed since."""
    for kind in type(layer).__mro__:
        if name in kind.__dict__:
            return None if is_patched(layer) else getattr(layer, name)
        if "forward" in kind.__dict__:
            break
    return None
