"""Hooks: reading or replacing what a layer gives, without changing the model's code."""

import difflib
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from scratchlm._support.arrays import Cache
from scratchlm.errors import InputError, quote
from scratchlm.nn.layer import Layer, named_layers, readable_class
from scratchlm.nn.parameter import Gradients


@contextmanager
def hook(
    model: Layer, name: str, function: Callable[[Any], Any] | Layer, *, gradient: bool = False
) -> Iterator[None]:
    """Within this block, call `function` on each output of the layer that has this name.

    If it returns anything but None, that replaces the output. With `gradient`, it gets the
    gradient of that output instead, in the backward pass, and may replace that.

    The gradient passes through a function unchanged, which is exact if it only reads the output,
    or adds a constant to it. To train through any other change, pass a `Layer` as `function`.
    Its own backward pass then runs too.

    The hook works in training, scoring and generating, fused or not. It is never saved.
    """
    layer = find_layer(model, name)
    after = function if isinstance(function, Layer) else _Calling(function, gradient)
    # For the length of the block, the layer is of a subclass. No faster path skips a subclass.
    original = type(layer)
    patches = {key: vars(layer).pop(key) for key in vars(layer).keys() & {"forward", "backward"}}
    patched: dict[str, object] = {key: staticmethod(patch) for key, patch in patches.items()}
    patched["unhooked"] = getattr(layer, "unhooked", None) or readable_class(layer)
    layer.__class__ = _followed_by(type(original.__name__, (original,), patched), after)
    try:
        yield
    finally:
        layer.__class__ = original
        vars(layer).update(patches)


def find_layer(model: Layer, name: str) -> Layer:
    """The layer with a name such as blocks.3.attention. "network." may be left out."""
    if not isinstance(model, Layer):
        raise InputError(f"a hook needs a neural model or a layer, not a {type(model).__name__}")
    layers = dict(named_layers(model))
    layers = {name.removeprefix("network."): layer for name, layer in layers.items()} | layers
    if name not in layers:
        close = ", ".join(difflib.get_close_matches(name, layers, cutoff=0))
        raise InputError(f"no layer is named {quote(name)}: the nearest names are {close}")
    return layers[name]


class _Calling(Layer):
    """The identity, but that a function may replace its output, or else its gradient."""

    def __init__(self, function: Callable[[Any], Any], on_gradient: bool) -> None:
        self.function, self.on_gradient = function, on_gradient

    def forward(self, x: Any) -> tuple[Any, None]:
        return (x if self.on_gradient else self._call(x)), None

    def backward(self, dy: Any, cache: None, grads: Gradients) -> Any:
        return self._call(dy) if self.on_gradient else dy

    def _call(self, value: Any) -> Any:
        replacement = self.function(value)
        return value if replacement is None else replacement


class _BothCaches(NamedTuple):
    own: Cache
    after: Cache


def _followed_by(base: Any, after: Layer) -> type[Layer]:
    """A subclass whose output goes on through the layer `after`.

    Other code may look into a layer's cache, so that stays as it is unless `after` has one too.
    """
    has_cache = not isinstance(after, _Calling)

    class Hooked(base):
        @functools.wraps(base.forward)  # Its signature shows whether it takes `rng`.
        def forward(self, *inputs: Any, **keywords: Any) -> tuple[Any, Cache]:
            output, cache = super().forward(*inputs, **keywords)
            output, after_cache = after.forward(output)
            return output, _BothCaches(cache, after_cache) if has_cache else cache

        def backward(self, d_output: Any, cache: Cache, grads: Gradients) -> Any:
            cache, after_cache = cache if has_cache else (cache, None)
            return super().backward(after.backward(d_output, after_cache, grads), cache, grads)

        def activations(self, cache: Cache) -> Any:
            return super().activations(cache.own if has_cache else cache)

    Hooked.__name__ = f"Hooked{base.__name__}"
    return Hooked
