"""`TransformerBlock`, with one kernel for the next token of a single text."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

from scratchlm._support.arrays import Cache, Floats, Rng
from scratchlm.fused.activations import FusedGELU, FusedSwiGLU
from scratchlm.fused.attention import FusedAttention
from scratchlm.fused.kernels.products import NO_BIAS, Matrix
from scratchlm.fused.kernels.teamwork import work_queue
from scratchlm.fused.kernels.transformer_step import Norm, block_step
from scratchlm.fused.linear import FusedLinear
from scratchlm.fused.norms import FusedLayerNorm, FusedRMSNorm
from scratchlm.fused.quantized import FusedQuantizedLinear
from scratchlm.fused.rotary_positions import FusedRotaryPositions
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.rotary_positions import cos_and_sin
from scratchlm.nn.layers.self_attention import SelfAttention
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.layers.transformer_block import TransformerBlock

_FLOAT32 = np.dtype(np.float32)
_NO_ROTATION = np.zeros((2, 0), np.float32)


class FusedTransformerBlock(TransformerBlock):
    """The same function as `TransformerBlock`.

    The kernel reads the parameters' own arrays, which are looked up anew for each token. So there
    is no copy that could go stale.
    """

    def forward(
        self, x: Floats, rng: Rng = None, past: Floats | None = None
    ) -> tuple[Floats, Cache]:
        is_one_token = x.shape[:2] == (1, 1) and x.dtype == _FLOAT32 and rng is None
        if is_one_token and past is not None and (y := self._step(x.ravel(), past)) is not None:
            return y.reshape(x.shape), None
        return super().forward(x, rng, past)

    def _step(self, x: Floats, past: Floats) -> Floats | None:
        """The kernel's result, or None if it does not know one of these layers."""
        attention, feed_forward = self.attention, vars(self.feed_forward)
        if not (
            type(attention) is SelfAttention
            and type(attention.attention) is FusedAttention
            and attention.attention.scaled
            and type(attention.rotary) in (FusedRotaryPositions, type(None))
            and type(self.feed_forward) is Sequential
            and tuple(feed_forward) == ("up", "activation", "down")
        ):
            return None
        up, activation, down = feed_forward.values()
        norms = _norm(self.attention_norm), _norm(self.feed_forward_norm)
        matrices = _matrix(attention.qkv), _matrix(attention.output), _matrix(up), _matrix(down)
        if not (all(norms) and all(matrices) and type(activation) in (FusedGELU, FusedSwiGLU)):
            return None
        if (whole := _with_spare_room(past, attention.kv_heads, attention.head_size)) is None:
            return None
        length, rotary = past.shape[3], attention.rotary
        rotation = _rotation(rotary.base, length - 1, past.shape[4]) if rotary else _NO_ROTATION
        is_gated, queue = type(activation) is FusedSwiGLU, work_queue(12 * len(x) ** 2)
        return block_step(queue, x, norms, matrices, is_gated, rotation, whole, length)  # type: ignore[arg-type]


def _norm(layer: Layer) -> Norm | None:
    if type(layer) is FusedRMSNorm:
        return (layer.weight.value, NO_BIAS, float(layer.epsilon))
    if type(layer) is FusedLayerNorm:
        return (layer.weight.value, layer.bias.value, float(layer.epsilon))
    return None


def _matrix(layer: Layer) -> Matrix | None:
    if type(layer) is FusedQuantizedLinear:
        return layer.matrix()
    if type(layer) is FusedLinear and layer.weight.value.dtype == _FLOAT32:
        return (layer.weight.value, None, layer.bias.value if layer.bias else NO_BIAS)
    return None


def _with_spare_room(past: Floats, groups: int, size: int) -> Floats | None:
    """This layer's whole buffer, which is contiguous, from the part of it that is in use.

    Shapes: (2, 1, G, length, d) -> (2, G, capacity, d).
    """
    halves, batch, found_groups, length, found_size = past.shape
    capacity, row = past.strides[2] // (4 * size), 4 * size
    strides = (groups * capacity * row, capacity * row, row, 4)
    is_usual = (halves, batch, found_groups, found_size) == (2, 1, groups, size)
    if not (is_usual and past.dtype == _FLOAT32 and 0 < length <= capacity):
        return None
    if (past.strides[0], *past.strides[2:]) != strides:
        return None
    return as_strided(past, (2, groups, capacity, size), strides)


@lru_cache(maxsize=1)  # Every block asks for the same position.
def _rotation(base: float, position: int, size: int) -> Floats:
    return np.concatenate(cos_and_sin(base, position, 1, size, np.float32))
