"""Qwen3 (Yang et al., 2025): Qwen2 without its biases, and with a norm on each query and key."""

# ruff: noqa: RUF012

from dataclasses import dataclass
from typing import Any

from scratchlm._support.arrays import Rng
from scratchlm.models.architectures.qwen2 import Qwen2
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.rms_norm import RMSNorm


@dataclass(frozen=True)
class Qwen3(Qwen2):
    """headₕ = softmax(rotary(norm(Qₕ)) rotary(norm(K))ᵀ / √d) V.

    The norms keep the scores from growing without bound in training, which would make the softmax
    put all its weight on one key. All the heads share one gain for queries, and one for keys.
    """

    def attention(self, number: int, rng: Rng, **changes: Any) -> Layer:
        own = {
            "bias": self.attention_bias,
            "output_bias": self.attention_bias,
            "query_norm": RMSNorm(self.head_size, self.norm_epsilon),
            "key_norm": RMSNorm(self.head_size, self.norm_epsilon),
        }
        return super().attention(number, rng, **own | changes)

    # In a Hugging Face folder.

    model_type, class_name = "qwen3", "Qwen3ForCausalLM"
    keys = {
        **Qwen2.keys,
        "head_size": ("head_dim", 128),
        "attention_bias": ("attention_bias", False),
    }
    tensors = {
        **Qwen2.tensors,
        "attention.query_norm": "self_attn.q_norm",
        "attention.key_norm": "self_attn.k_norm",
    }
