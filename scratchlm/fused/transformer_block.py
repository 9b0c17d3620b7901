"""A transformer's blocks as a program for one kernel, which runs if there is a key-value cache.

A block of any architecture says how its layers are joined, in `residual_branches`. Here each layer
becomes a few operations of `kernels/transformer_step.py`, which read the parameters' own arrays.
"""

from collections.abc import Iterator
from itertools import chain
from operator import is_
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from scratchlm._support.arrays import Floats, rows
from scratchlm.fused.activations import FusedExactGELU, FusedGELU, FusedSwiGLU
from scratchlm.fused.dropout import FusedDropout
from scratchlm.fused.kernels import transformer_step as step
from scratchlm.fused.kernels.thread_pool import work_queue
from scratchlm.fused.linear import FusedLinear, FusedLoRALinear, FusedQuantizedLinear
from scratchlm.fused.norms import norm_arrays
from scratchlm.fused.rotary_positions import Angles, angles_of, rotations_of
from scratchlm.nn.layer import Layer, is_patched, runs_as, shortcut, sublayers
from scratchlm.nn.layers.geglu import GeGLU
from scratchlm.nn.layers.self_attention import Past
from scratchlm.nn.layers.sequential import Sequential, layers_in

_LINEARS = FusedLinear, FusedQuantizedLinear
_ACTIVATIONS = {FusedGELU: step.GELU, FusedExactGELU: step.EXACT_GELU, FusedSwiGLU: step.SWIGLU}


def forward_blocks(blocks: list[Layer], x: Floats, past: Past) -> Floats | None:
    """x after these blocks. None if the kernel cannot run them."""
    if x.dtype != np.float32 or not shortcut(blocks[0], "residual_branches"):
        return None
    if not ((program := _programs.get(blocks[0])) and program.is_current(blocks)):
        program = _programs[blocks[0]] = _Program(blocks)
    if program.table is None:
        return None
    layer = program.attentions[0]
    buffers = past.all_buffers(len(blocks), layer.kv_heads, layer.head_size, np.float32)
    rotations = rotations_of((*program.angles,), (*past.lengths,), x.shape[1])
    arguments = np.ascontiguousarray(rows(x)), layer.places(past, buffers, x), rotations
    y = step.run_blocks(work_queue(program.size), *arguments, program.weights, program.table)
    return y.reshape(x.shape)


class _UnknownLayerError(Exception):
    """The user has replaced, patched or hooked a layer, so it must run as it is written."""


class _Program:
    """The kernel's arguments, which take far longer to collect than to check.

    They hold while every layer and parameter has the same class and the very same attributes.
    """

    def __init__(self, blocks: list[Layer]) -> None:
        self.attentions: list[Any] = []
        self.angles: dict[Angles, int] = {}
        """Each way of turning the heads, and where it starts in the kernel's `rotations`."""
        try:
            self._operations = [*chain.from_iterable(map(self._from_block, blocks))]
        except _UnknownLayerError:
            self._operations = []
        products = [found for kind, found in self._operations if kind == step.MULTIPLY]
        formats = {(type(found), found[0].dtype, found[1].dtype) for found in products}
        caches = {(layer.kv_heads, layer.head_size) for layer in self.attentions}
        self.table = None
        if len(formats) == len(caches) == 1 and len(self.attentions) == len(blocks):
            self.table = np.zeros((len(self._operations), step.ROW_LENGTH), np.int64)
            for (kind, arguments), row in zip(self._operations, self.table, strict=True):
                row[0] = kind
                if arguments:
                    step.save_arguments(arguments, row)
            self.weights, self.size = products[0], sum(found[0].size for found in products)

        layers = [layer for block in blocks for layer in sublayers(block)]
        members = [*layers, *(p for block in blocks for p in block.parameters().values())]
        self._layers, self._classes = layers[1:], set(map(type, layers))  # The first must be freed.
        self._attributes = [vars(member).values() for member in members]
        self._seen = self._look(blocks)

    def _from_block(self, block: Layer) -> Iterator[tuple[int, Any]]:
        for stage in _known(shortcut(block, "residual_branches"))():
            for branch in stage:
                for layer in branch:
                    yield from self._from_layer(layer)
                yield step.END_BRANCH, ()
            yield step.END_STAGE, ()

    def _from_layer(self, layer: Any) -> Iterator[tuple[int, Any]]:
        if runs_as(layer, Sequential):
            for inner in layers_in(layer).values():
                yield from self._from_layer(inner)
        elif runs_as(layer, *_LINEARS):
            yield step.MULTIPLY, _known(layer.weights())
        elif runs_as(layer, FusedLoRALinear) and runs_as(layer.base, *_LINEARS):
            yield from self._from_layer(layer.base)
            factors = layer.lora_a.value, layer.lora_b.value
            fits = all(f.dtype == np.float32 and f.flags.c_contiguous for f in factors)
            yield step.ADD_LOW_RANK, _known(factors if fits else None)
        elif head_arrays := shortcut(layer, "head_arrays"):
            heads, angles = _known(head_arrays()), angles_of(layer.rotary, layer.head_size)
            first = self.angles.setdefault(angles, sum(other.pairs for other in self.angles))
            self.attentions.append(layer)
            yield from self._from_layer(layer.qkv)
            yield step.ATTEND, (heads, first, angles.pairs)
            yield from self._from_layer(layer.output)
        elif runs_as(layer, *_ACTIVATIONS):
            yield _ACTIVATIONS[type(layer)], ()
        elif runs_as(layer, GeGLU) and runs_as(layer.gelu, FusedGELU):
            yield step.GEGLU, ()
        elif not runs_as(layer, FusedDropout):  # Dropout does nothing outside training.
            yield step.NORMALIZE, _known(norm_arrays(layer))

    def _look(self, blocks: list[Layer]) -> list[object]:
        classes = type(blocks[0]), *map(type, self._layers), *map(is_patched, self._classes)
        return [*blocks[1:], *classes, *chain.from_iterable(self._attributes)]

    def is_current(self, blocks: list[Layer]) -> bool:
        now = self._look(blocks)
        return len(now) == len(self._seen) and all(map(is_, now, self._seen))


def _known(found: Any) -> Any:
    if found is None:
        raise _UnknownLayerError
    return found


_programs: WeakKeyDictionary[Layer, _Program] = WeakKeyDictionary()
