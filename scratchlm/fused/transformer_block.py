"""`TransformerBlock`, with kernels for the next token of a few texts."""

from typing import Any

import numpy as np

from scratchlm._support.arrays import Cache, Floats, Rng
from scratchlm.fused.activations import FusedGELU, FusedSwiGLU
from scratchlm.fused.attention import FusedAttention
from scratchlm.fused.dropout import FusedDropout
from scratchlm.fused.kernels import transformer_step as kernels
from scratchlm.fused.kernels.teamwork import work_queue
from scratchlm.fused.linear import FEW_VECTORS, FusedLinear
from scratchlm.fused.norms import FusedLayerNorm, FusedRMSNorm
from scratchlm.fused.quantized import FusedQuantizedLinear
from scratchlm.fused.rotary_positions import FusedRotaryPositions
from scratchlm.nn.key_value_cache import Past
from scratchlm.nn.layer import runs_as
from scratchlm.nn.layers.self_attention import SelfAttention
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.layers.transformer_block import TransformerBlock

_FLOAT32 = np.dtype(np.float32)
_NO_ROTATION = np.zeros(0, _FLOAT32), np.zeros(0, _FLOAT32)
_NORMS, _LINEAR = (FusedRMSNorm, FusedLayerNorm), (FusedLinear, FusedQuantizedLinear)


class FusedTransformerBlock(TransformerBlock):
    """The same function as `TransformerBlock`.

    The kernels read the parameters' own arrays, which are looked up anew for each token. So there
    is no copy that could go stale.
    """

    attention_norm: FusedRMSNorm | FusedLayerNorm
    attention: SelfAttention
    feed_forward_norm: FusedRMSNorm | FusedLayerNorm

    def forward(
        self, x: Floats, rng: Rng = None, past: Past | None = None, **inputs: Any
    ) -> tuple[Floats, Cache]:
        is_step = x.shape[1] == 1 and len(x) <= FEW_VECTORS and x.dtype == _FLOAT32
        if is_step and past and rng is None and not inputs and self._kernels_know_every_layer():
            return self._step(np.ascontiguousarray(x), past), None
        return super().forward(x, rng, past, **inputs)

    def _kernels_know_every_layer(self) -> bool:
        """False if the user has replaced, patched or hooked one of them."""
        attention, parts = self.attention, vars(self.feed_forward)
        return (
            runs_as(self.attention_norm, *_NORMS)
            and runs_as(attention, SelfAttention)
            and runs_as(attention.qkv, *_LINEAR)
            and (attention.rotary is None or runs_as(attention.rotary, FusedRotaryPositions))
            and runs_as(attention.attention, FusedAttention)
            and runs_as(attention.output, *_LINEAR)
            and runs_as(self.dropout, FusedDropout)
            and runs_as(self.feed_forward_norm, *_NORMS)
            and runs_as(self.feed_forward, Sequential)
            and tuple(parts) == ("up", "activation", "down")
            and runs_as(parts["up"], *_LINEAR)
            and runs_as(parts["activation"], FusedGELU, FusedSwiGLU)
            and runs_as(parts["down"], *_LINEAR)
        )

    def _step(self, x: Floats, past: Past) -> Floats:
        """Shapes: x (B, 1, D) -> y (B, 1, D)."""
        layer: Any = self.attention
        up, activation, down = vars(self.feed_forward).values()
        is_gated, queue = type(activation) is FusedSwiGLU, work_queue(12 * x.shape[2] ** 2)
        feed_forward = self.feed_forward_norm.arrays(), up.matrix(), is_gated, down.matrix()
        norm, qkv, output = self.attention_norm.arrays(), layer.qkv.matrix(), layer.output.matrix()
        buffers = past.next_buffers(layer.kv_heads, layer.head_size, _FLOAT32)
        if len(x) == 1 and not (layer.query_norm or layer.key_norm):
            place = _place(layer, buffers[0], past.lengths[0])
            return kernels.block_step(queue, x, norm, qkv, *place, output, feed_forward)

        heads = kernels.before_attention(queue, x[:, 0], norm, qkv)
        heads, first_key = heads.reshape(len(x), -1, 1, layer.head_size), layer.heads
        queries, keys = heads[:, :first_key], heads[:, first_key : first_key + layer.kv_heads]
        for head_norm, part in [(layer.query_norm, queries), (layer.key_norm, keys)]:
            if head_norm:
                part[...] = head_norm.forward(part.copy())[0]
        context = np.empty((len(x), layer.heads * layer.head_size), _FLOAT32)
        for row, buffer in enumerate(buffers):
            place = _place(layer, buffer, past.lengths[row])
            context[row] = kernels.attend(queue, heads[row, :, 0], *place).ravel()
        return kernels.after_attention(queue, x[:, 0], context, output, feed_forward)[:, None]


def _place(
    layer: Any, buffer: Floats, position: int
) -> tuple[kernels.Rotation, kernels.Keys, float]:
    """What `attend` must know of a token here: its rotation, its keys, and the scale."""
    rotation = layer.rotary.rotation_at(position, layer.head_size) if layer.rotary else _NO_ROTATION
    window = layer.attention.window
    first = max(position + 1 - window, 0) if window else 0
    return rotation, (buffer, first, position), layer.attention._scale(buffer)
