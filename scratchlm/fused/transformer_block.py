"""`TransformerBlock`, with one kernel for all the blocks when there is a key-value cache."""

from itertools import chain
from operator import is_
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numba import typeof

from scratchlm._support.arrays import Floats, rows
from scratchlm.fused.activations import FusedGELU, FusedSwiGLU
from scratchlm.fused.dropout import FusedDropout
from scratchlm.fused.kernels import transformer_step
from scratchlm.fused.kernels.thread_pool import work_queue
from scratchlm.fused.linear import FusedLinear, FusedQuantizedLinear
from scratchlm.fused.norms import norm_arrays
from scratchlm.fused.rotary_positions import settings_of
from scratchlm.fused.self_attention import FusedSelfAttention
from scratchlm.nn.layer import Layer, is_patched, runs_as, sublayers
from scratchlm.nn.layers.self_attention import Past
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.layers.transformer_block import TransformerBlock


class FusedTransformerBlock(TransformerBlock):
    """The same function as `TransformerBlock`. The kernel reads the parameters' own arrays."""

    attention: FusedSelfAttention

    def forward_all(self, blocks: list[Layer], x: Floats, past: Past) -> Floats | None:
        """x after these blocks, of which this is the first. None if the kernel cannot run them."""
        if x.dtype != np.float32 or not runs_as(self, FusedTransformerBlock):
            return None
        if not ((plan := _plans.get(self)) and plan.is_current(blocks)):
            plan = _plans[self] = _Plan(blocks)
        if not plan.parts:
            return None
        layer = self.attention
        buffers = past.all_buffers(len(blocks), layer.kv_heads, layer.head_size, np.float32)
        arguments = np.ascontiguousarray(rows(x)), *layer.places(past, buffers, x), plan.parts[0]
        y = transformer_step.run_blocks(work_queue(plan.weights), *arguments, plan.table)
        return y.reshape(x.shape)

    def kernel_parts(self) -> transformer_step.Parts | None:
        """The layers' arrays. None if the user has replaced, patched or hooked a layer."""
        attention, inside = self.attention, vars(self.feed_forward)
        if not (
            runs_as(attention, FusedSelfAttention)
            and runs_as(self.dropout, FusedDropout)
            and runs_as(self.feed_forward, Sequential)
            and tuple(inside) == ("up", "activation", "down")
            and runs_as(inside["activation"], FusedGELU, FusedSwiGLU)
        ):
            return None
        linears: Any = attention.qkv, attention.output, inside["up"], inside["down"]
        qkv, output, up, down = (
            layer.weights() if runs_as(layer, FusedLinear, FusedQuantizedLinear) else None
            for layer in linears
        )
        first, second = norm_arrays(self.attention_norm), norm_arrays(self.feed_forward_norm)
        is_gated = type(inside["activation"]) is FusedSwiGLU
        parts: Any = first, qkv, attention.head_arrays(), output, second, up, is_gated, down
        return None if any(part is None for part in parts) else parts


class _Plan:
    """The blocks' arguments for the kernel, which take far longer to collect than to check.

    They hold while every layer and parameter has the same class and the very same attributes.
    """

    def __init__(self, blocks: list[Any]) -> None:
        parts = [b.kernel_parts() if runs_as(b, FusedTransformerBlock) else None for b in blocks]
        kinds = {
            found and (typeof(found), found[2][1:3], settings_of(block.attention.rotary))
            for block, found in zip(blocks, parts, strict=True)
        }
        self.parts: list[Any] = parts if len(kinds) == 1 and all(parts) else []
        self.table = np.zeros((len(self.parts), transformer_step.ROOM_FOR_PARTS), np.int64)
        for found, row in zip(self.parts, self.table, strict=True):
            transformer_step.save_parts(found, row)
        self.weights = sum(block.count_weights() for block in blocks)
        layers = [layer for block in blocks for layer in sublayers(block)]
        members = [*layers, *(p for block in blocks for p in block.parameters().values())]
        self._layers, self._classes = layers[1:], set(map(type, layers))  # The first must be freed.
        self._attributes = [vars(member).values() for member in members]
        self._seen = self._look(blocks)

    def _look(self, blocks: list[Layer]) -> list[object]:
        classes = *map(type, self._layers), *map(is_patched, self._classes)
        return [*blocks[1:], *classes, *chain.from_iterable(self._attributes)]

    def is_current(self, blocks: list[Layer]) -> bool:
        now = self._look(blocks)
        return len(now) == len(self._seen) and all(map(is_, now, self._seen))


_plans: WeakKeyDictionary[FusedTransformerBlock, _Plan] = WeakKeyDictionary()
