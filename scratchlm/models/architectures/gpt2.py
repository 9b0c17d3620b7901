"""GPT-2 (Radford et al., 2019): learned positions, LayerNorm, GELU, and biases everywhere."""

# ruff: noqa: RUF012

from dataclasses import dataclass
from typing import Any, ClassVar

from scratchlm._support.arrays import Floats, Rng
from scratchlm.errors import InputError, option
from scratchlm.models.architectures.base import Architecture, Config
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.gelu import GELU
from scratchlm.nn.layers.layer_norm import LayerNorm
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.self_attention import SelfAttention
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.layers.transformer_block import TransformerBlock


@dataclass(frozen=True)
class GPT2(Architecture):
    """feed_forward(x) = GELU(x W_upᵀ + b_up) W_downᵀ + b_down."""

    learns_positions = True

    def block(self, number: int, rng: Rng) -> Layer:
        attention = SelfAttention(
            self.hidden, self.heads, rng, kv_heads=self.kv_heads, head_size=self.head_size
        )
        feed_forward = Sequential(
            up=Linear(self.hidden, self.feed_forward, rng),
            activation=GELU(),
            down=Linear(self.feed_forward, self.hidden, rng),
        )
        return TransformerBlock(self.norm(), attention, self.norm(), feed_forward, self.dropout)

    def norm(self) -> Layer:
        return LayerNorm(self.hidden, self.norm_epsilon)

    # In a Hugging Face folder.

    model_type, class_name = "gpt2", "GPT2LMHeadModel"
    prefix, block_prefix = "transformer.", "h"
    keys = {
        "hidden": ("n_embd", 768),
        "layers": ("n_layer", 12),
        "heads": ("n_head", 12),
        "context": ("n_positions", 1024),
        "feed_forward": ("n_inner", None),
        "norm_epsilon": ("layer_norm_epsilon", 1e-5),
        "tied": ("tie_word_embeddings", True),
    }
    supported: ClassVar[dict[str, tuple[object, ...]]] = {
        "activation_function": ("gelu_new", "gelu_pytorch_tanh", "gelu_fast"),
        "scale_attn_weights": (True,),
        "scale_attn_by_inverse_layer_idx": (False, None),
        "pruned_heads": ({}, None),
    }
    tensors = {
        "embedding": "wte",
        "positions": "wpe",
        "attention_norm": "ln_1",
        "attention.qkv": "attn.c_attn",
        "attention.output": "attn.c_proj",
        "feed_forward_norm": "ln_2",
        "feed_forward.up": "mlp.c_fc",
        "feed_forward.down": "mlp.c_proj",
        "norm": "ln_f",
        "output": "lm_head",
    }
    aliases = {
        "hidden_size": "n_embd",
        "num_hidden_layers": "n_layer",
        "num_attention_heads": "n_head",
        "max_position_embeddings": "n_positions",
    }

    @classmethod
    def from_config(cls, config: Config) -> dict[str, Any]:
        """Where both are given, transformers believes the alias."""
        by_alias = {key: config[alias] for alias, key in cls.aliases.items() if alias in config}
        return super().from_config({**config, **by_alias})

    def to_config(self) -> dict[str, Any]:
        if self.heads * self.head_size != self.hidden:
            cure = option("style", "llama")
            raise InputError(f"GPT-2 in transformers has no {option('head_size')}: use {cure}")
        return super().to_config() | {"n_ctx": self.context}  # llama.cpp's converter needs it.

    def to_stored(self, name: str, piece: Floats) -> Floats:
        """A block's matrices are stored as (in, out), and every head has its own keys."""
        if ".c_attn." in name:
            copies = [1] * self.heads + [self.heads // self.kv_heads] * (2 * self.kv_heads)
            heads = piece.reshape(len(copies), -1).repeat(copies, axis=0)
            piece = heads.reshape(-1, *piece.shape[1:])
        return piece.T if ".h." in name else piece

    def from_stored(self, name: str, tensor: Floats) -> Floats:
        return tensor.T if ".h." in name else tensor
