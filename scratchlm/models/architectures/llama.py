"""Llama (Touvron et al., 2023): rotary positions, RMSNorm, SwiGLU, and usually no biases."""

# ruff: noqa: RUF012

from dataclasses import dataclass
from typing import Any

import numpy as np

from scratchlm._support.arrays import Rng
from scratchlm._support.settings import setting
from scratchlm.errors import SettingsError
from scratchlm.models.architectures.base import Architecture, Config, with_rotary_keys
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.rms_norm import RMSNorm
from scratchlm.nn.layers.rotary_positions import RotaryPositions, frequencies
from scratchlm.nn.layers.self_attention import SelfAttention
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.layers.swiglu import SwiGLU
from scratchlm.nn.layers.transformer_block import TransformerBlock


@dataclass(frozen=True)
class Llama(Architecture):
    """feed_forward(x) = (swish(x W_gateᵀ) ⊙ x W_upᵀ) W_downᵀ.

    To read longer texts than it first learned on, a model may turn its rotary pairs more slowly.
    Linear scaling slows every pair by the factor s. Llama 3 (Grattafiori et al., 2024) slows only
    the slow pairs, since the fast ones tell neighbours apart. With n as the number of turns that a
    pair made in the original context,

        γ = (n − few_turns) / (many_turns − few_turns), clipped to [0, 1]
        frequency′ = frequency (γ + (1 − γ) / s)
    """

    attention_bias: bool = setting(False, "give the attention's linear layers biases")
    feed_forward_bias: bool = setting(False, "give the feed-forward layers biases")
    slowdown: float = setting(1.0, "s, by which rotary positions are slowed", above=0)
    original_context: int | None = setting(None, "for Llama 3's scaling", at_least=1)
    few_turns: float = setting(1.0, "a pair that turned less often is slowed in full", above=0)
    many_turns: float = setting(4.0, "a pair that turned more often is not slowed", above=0)

    expansion = 3

    def block(self, number: int, rng: Rng) -> Layer:
        attention, bias = self.attention(number, rng), self.feed_forward_bias
        feed_forward = Sequential(
            up=Linear(self.hidden, 2 * self.feed_forward, rng, bias=bias),  # W_gate, then W_up.
            activation=SwiGLU(),
            down=Linear(self.feed_forward, self.hidden, rng, bias=bias),
        )
        return TransformerBlock(self.norm(), attention, self.norm(), feed_forward, self.dropout)

    def attention(self, number: int, rng: Rng, **changes: Any) -> Layer:
        """Llama's relatives each change a few of these keywords."""
        keywords: dict[str, Any] = {
            "kv_heads": self.kv_heads,
            "head_size": self.head_size,
            "bias": self.attention_bias,
            "rotary": self.rotary(),
        }
        return SelfAttention(self.hidden, self.heads, rng, **keywords | changes)

    def rotary(self) -> RotaryPositions:
        if self.original_context is None:
            return RotaryPositions(self.rotary_base, slowdown=self.slowdown)
        if self.many_turns <= self.few_turns:
            raise SettingsError("Llama 3's scaling needs many_turns to be above few_turns")
        turns = self.original_context * frequencies(self.rotary_base, self.head_size) / (2 * np.pi)
        kept = np.clip((turns - self.few_turns) / (self.many_turns - self.few_turns), 0, 1)
        slowdown = 1 / (kept + (1 - kept) / self.slowdown)
        return RotaryPositions(self.rotary_base, slowdown=tuple(slowdown.tolist()))

    def norm(self) -> Layer:
        return RMSNorm(self.hidden, self.norm_epsilon)

    # In a Hugging Face folder.

    model_type, class_name = "llama", "LlamaForCausalLM"
    size_keys = {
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
    keys = {
        **size_keys,
        "attention_bias": ("attention_bias", False),
        "feed_forward_bias": ("mlp_bias", False),
    }
    supported = {
        "hidden_act": ("silu", "swish"),
        "rope_type": ("default", "linear", "llama3"),
        "rope_interleaved": (False, None),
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
        rotary = with_rotary_keys(config)
        found = super().from_config(rotary)
        if rotary["rope_type"] != "default":
            found["slowdown"] = rotary["factor"]
        if rotary["rope_type"] == "llama3":
            key = "original_max_position_embeddings"  # One at the top level is believed first.
            found["original_context"] = config.get(key, rotary.get(key, found["context"]))
            found["few_turns"] = rotary["low_freq_factor"]
            found["many_turns"] = rotary["high_freq_factor"]
        return found

    def to_config(self) -> dict[str, Any]:
        scaling = {"rope_type": "linear", "factor": self.slowdown}
        if self.original_context:
            scaling |= {
                "rope_type": "llama3",
                "original_max_position_embeddings": self.original_context,
                "low_freq_factor": self.few_turns,
                "high_freq_factor": self.many_turns,
            }
        return super().to_config() | {"rope_scaling": None if self.slowdown == 1 else scaling}
