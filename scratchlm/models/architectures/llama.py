"""Llama (Touvron et al., 2023): rotary positions, RMSNorm, SwiGLU, and no biases."""

# ruff: noqa: RUF012

from dataclasses import dataclass
from typing import Any

from scratchlm._support.arrays import Rng
from scratchlm.models.architectures.base import Architecture, Config
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.rms_norm import RMSNorm
from scratchlm.nn.layers.rotary_positions import RotaryPositions
from scratchlm.nn.layers.self_attention import SelfAttention
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.layers.swiglu import SwiGLU
from scratchlm.nn.layers.transformer_block import TransformerBlock


@dataclass(frozen=True)
class Llama(Architecture):
    """feed_forward(x) = (swish(x W_gateᵀ) ⊙ x W_upᵀ) W_downᵀ."""

    expansion = 3

    def block(self, number: int, rng: Rng) -> Layer:
        attention = SelfAttention(
            self.hidden,
            self.heads,
            rng,
            kv_heads=self.kv_heads,
            head_size=self.head_size,
            bias=False,
            rotary=RotaryPositions(self.rotary_base),
        )
        feed_forward = Sequential(
            up=Linear(self.hidden, 2 * self.feed_forward, rng, bias=False),  # W_gate, then W_up.
            activation=SwiGLU(),
            down=Linear(self.feed_forward, self.hidden, rng, bias=False),
        )
        return TransformerBlock(self.norm(), attention, self.norm(), feed_forward, self.dropout)

    def norm(self) -> Layer:
        return RMSNorm(self.hidden, self.norm_epsilon)

    # In a Hugging Face folder.

    model_type, class_name = "llama", "LlamaForCausalLM"
    keys = {
        "hidden": ("hidden_size", 4096),
        "layers": ("num_hidden_layers", 32),
        "heads": ("num_attention_heads", 32),
        "kv_heads": ("num_key_value_heads", None),
        "head_size": ("head_dim", None),
        "context": ("max_position_embeddings", 2048),
        "feed_forward": ("intermediate_size", 11008),
        "rotary_base": ("rope_theta", 10_000.0),
        "norm_epsilon": ("rms_norm_eps", 1e-6),
        "tied": ("tie_word_embeddings", False),
    }
    supported = {
        "hidden_act": ("silu", "swish"),
        "attention_bias": (False,),
        "mlp_bias": (False,),
        "type": ("default",),
        "rope_type": ("default",),
        "rope_interleaved": (False,),
        "partial_rotary_factor": (1, None),
    }
    tensors = {
        "embedding": "embed_tokens",
        "attention_norm": "input_layernorm",
        "attention.qkv": "self_attn.q_proj self_attn.k_proj self_attn.v_proj",
        "attention.output": "self_attn.o_proj",
        "feed_forward_norm": "post_attention_layernorm",
        "feed_forward.up": "mlp.gate_proj mlp.up_proj",
        "feed_forward.down": "mlp.down_proj",
        "norm": "norm",
        "output": "lm_head",
    }

    @classmethod
    def from_config(cls, config: Config) -> dict[str, Any]:
        rotary = config.get("rope_scaling") or config.get("rope_parameters") or {}
        return super().from_config({**config, **rotary})
