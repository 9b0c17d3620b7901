"""`SelfAttention`, with a kernel for tokens that are added to key-value caches."""

import numpy as np

from scratchlm._support.arrays import Cache, Floats, Ids, Mask, rows
from scratchlm.errors import InputError
from scratchlm.fused.attention import FusedAttention, joined_heads
from scratchlm.fused.kernels.cached_attention import Heads, attend
from scratchlm.fused.kernels.packing import address_of
from scratchlm.fused.kernels.thread_pool import work_queue
from scratchlm.fused.norms import norm_arrays
from scratchlm.fused.rotary_positions import FusedRotaryPositions, angles_of, rotations_of
from scratchlm.fused.transformer_block import forward_blocks
from scratchlm.nn.layer import runs_as
from scratchlm.nn.layers.self_attention import Past, SelfAttention


class FusedSelfAttention(SelfAttention):
    """The same function as `SelfAttention`. It serves any block, whatever its linear layers are."""

    forward_blocks = staticmethod(forward_blocks)
    """A `Transformer` asks its first attention layer for this, whatever class its blocks have."""

    def forward(
        self,
        x: Floats,
        past: Past | None = None,
        mask: Mask | None = None,
        positions: Ids | None = None,
    ) -> tuple[Floats, Cache]:
        is_usual = past and mask is None and positions is None and x.dtype == np.float32
        if not (past and is_usual and (heads := self.head_arrays())):
            return super().forward(x, past, mask, positions)
        qkv = np.ascontiguousarray(rows(self.qkv.forward(x)[0]), np.float32)
        queue = work_queue(8 * x.shape[2] * qkv.shape[1])
        buffers = past.next_buffers(self.kv_heads, self.head_size, np.float32)
        angles = angles_of(self.rotary, self.head_size)
        rotation = rotations_of((angles,), (*past.lengths,), x.shape[1]).reshape(2, len(qkv), -1)
        context = attend(queue, qkv, heads, self.places(past, buffers, x), rotation)
        return self.output.forward(context.reshape(*x.shape[:2], -1))[0], None

    def head_arrays(self) -> Heads | None:
        """For `attend`. None if the user has replaced, patched or hooked a layer that it skips."""
        inner, norms = self.attention, (norm_arrays(self.query_norm), norm_arrays(self.key_norm))
        is_known = self.rotary is None or runs_as(self.rotary, FusedRotaryPositions)
        if not (
            is_known and runs_as(inner, FusedAttention) and inner.causal and norms[0] and norms[1]
        ):
            return None
        scale = float(inner._scale(np.empty(self.head_size)))
        return (
            self.heads,
            self.kv_heads,
            self.head_size,
            inner.window or 0,
            scale,
            norms[0],
            norms[1],
        )

    def places(self, past: Past, buffers: list[Floats], x: Floats) -> Ids:
        """For `attend`: where each text's buffer is."""
        texts, expected = [], (np.float32, (self.kv_heads, self.head_size), past.shape)
        for buffer, length in zip(buffers, past.lengths, strict=True):
            if (buffer.dtype, buffer.shape[-3::2], x.shape[:2]) != expected:
                raise InputError("a block has changed since this state was read: read it again")
            texts.append((address_of(buffer), buffer.shape[-2], length))
        return np.array(texts, np.int64)

    def _join_heads(self, *parts: Floats) -> Floats:
        fits = {(x.dtype, x.shape[0], *x.shape[2:]) for x in parts}
        is_usual = len(fits) == 1 and parts[0].dtype == np.float32 and parts[0].size
        return joined_heads(*parts) if is_usual else super()._join_heads(*parts)
