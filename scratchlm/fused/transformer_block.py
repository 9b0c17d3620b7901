"""`TransformerBlock`, with kernels for the next token of a few texts."""

from typing import Any

import numpy as np

from scratchlm._support.arrays import Cache, Floats, Ids, Rng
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
_NO_ROTATION = np.zeros((1, 0), _FLOAT32)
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
            return self._step(np.ascontiguousarray(x[:, 0]), past)[:, None], None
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
        """Shapes: x (B, D) -> y (B, D)."""
        attention: Any = self.attention
        up, activation, down = vars(self.feed_forward).values()
        queue, norm = work_queue(12 * x.shape[1] ** 2), self.attention_norm.arrays()
        qkv = kernels.before_attention(queue, x, norm, attention.qkv.matrix())
        return kernels.after_attention(
            queue,
            x,
            _attend(queue, attention, qkv.reshape(len(x), -1, attention.head_size), past),
            attention.output.matrix(),
            self.feed_forward_norm.arrays(),
            up.matrix(),
            type(activation) is FusedSwiGLU,
            down.matrix(),
        )


def _attend(queue: Ids, layer: SelfAttention, qkv: Floats, past: Past) -> Floats:
    """What lies between the layer's two products. Shapes: qkv (B, H + 2G, d) -> (B, H d)."""
    heads, groups, size = layer.heads, layer.kv_heads, layer.head_size
    for norm, first, end in [(layer.query_norm, 0, heads), (layer.key_norm, heads, heads + groups)]:
        if norm:
            qkv[:, first:end, None] = norm.forward(qkv[:, first:end, None].copy())[0]
    context = np.zeros((len(qkv), heads, size), _FLOAT32)
    window, scale = layer.attention.window, layer.attention._scale(qkv)
    for row, buffer in enumerate(past.next_buffers(groups, size, _FLOAT32)):
        position, cos, sin = past.lengths[row], _NO_ROTATION, _NO_ROTATION
        if layer.rotary:
            cos, sin = layer.rotary.cos_and_sin(position, (1, size), _FLOAT32)
        first = max(position + 1 - window, 0) if window else 0
        kernels.attend(queue, qkv[row], cos, sin, buffer, first, position, scale, context[row])
    return context.reshape(len(qkv), -1)
