"""GPT-NeoX (Black et al., 2022), as in Pythia: a block's two branches run in parallel."""

# ruff: noqa: RUF012

from dataclasses import dataclass
from typing import Any

from scratchlm._support.arrays import Cache, Floats, Rng
from scratchlm._support.settings import setting
from scratchlm.errors import SettingsError, option
from scratchlm.models.architectures.base import Architecture, Config, with_rotary_keys
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.exact_gelu import ExactGELU
from scratchlm.nn.layers.gelu import GELU
from scratchlm.nn.layers.layer_norm import LayerNorm
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.rotary_positions import RotaryPositions
from scratchlm.nn.layers.self_attention import Past, SelfAttention
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.layers.transformer_block import (
    Branch,
    TransformerBlock,
    TransformerBlockCache,
    given,
)
from scratchlm.nn.parameter import Gradients


class ParallelBlock(TransformerBlock):
    """y = x + dropout(attention(norm₁(x))) + dropout(feed_forward(norm₂(x))).

    Both branches read x, so the feed-forward layer does not wait for the attention.

    Shapes: x (B, T, D) -> y (B, T, D).
    Gradients: dx = dy + (dy, back through one branch) + (dy, back through the other).
    """

    def forward(
        self, x: Floats, rng: Rng = None, past: Past | None = None, **inputs: Any
    ) -> tuple[Floats, Cache]:
        first, norm1 = self.attention_norm.forward(x)
        first, attention = self.attention.forward(first, **given(past=past, **inputs))
        first, dropout1 = self.dropout.forward(first, rng)

        second, norm2 = self.feed_forward_norm.forward(x)
        second, feed_forward = self.feed_forward.forward(second)
        second, dropout2 = self.dropout.forward(second, rng)
        cache = TransformerBlockCache(norm1, attention, dropout1, norm2, feed_forward, dropout2)
        return x + first + second, cache

    def backward(self, dy: Floats, cache: Cache, grads: Gradients) -> Floats:
        d_second = self.dropout.backward(dy, cache.feed_forward_dropout, grads)
        d_second = self.feed_forward.backward(d_second, cache.feed_forward, grads)
        d_second = self.feed_forward_norm.backward(d_second, cache.feed_forward_norm, grads)

        d_first = self.dropout.backward(dy, cache.attention_dropout, grads)
        d_first = self.attention.backward(d_first, cache.attention, grads)
        d_first = self.attention_norm.backward(d_first, cache.attention_norm, grads)
        return dy + d_first + d_second

    def residual_branches(self) -> list[list[Branch]]:
        first, second = super().residual_branches()
        return [first + second]


@dataclass(frozen=True)
class GPTNeoX(Architecture):
    """GPT-2's layers, with rotary positions on the first part of each head."""

    parallel: bool = setting(True, "run the two branches of a block side by side")
    rotary_share: float = setting(0.25, "the share of a head that is turned", above=0, at_most=1)
    attention_bias: bool = setting(True, "give the attention's linear layers biases")
    exact_gelu: bool = setting(True, "use GELU itself, and not GPT-2's approximation")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kv_heads != self.heads or self.heads * self.head_size != self.hidden:
            raise SettingsError(f"GPT-NeoX has no {option('kv_heads')} or {option('head_size')}")
        if (turned := int(self.rotary_share * self.head_size)) % 2 or not turned:
            raise SettingsError(
                f"rotary positions turn pairs, but {self.rotary_share} of a head of size "
                f"{self.head_size} is {turned}: change {option('heads')} or the width"
            )

    def block(self, number: int, rng: Rng) -> Layer:
        rotary = RotaryPositions(self.rotary_base, share=self.rotary_share)
        attention = SelfAttention(
            self.hidden, self.heads, rng, bias=self.attention_bias, rotary=rotary
        )
        feed_forward = Sequential(
            up=Linear(self.hidden, self.feed_forward, rng),
            activation=ExactGELU() if self.exact_gelu else GELU(),
            down=Linear(self.feed_forward, self.hidden, rng),
        )
        block = ParallelBlock if self.parallel else TransformerBlock
        return block(self.norm(), attention, self.norm(), feed_forward, self.dropout)

    def norm(self) -> Layer:
        return LayerNorm(self.hidden, self.norm_epsilon)

    # In a Hugging Face folder.

    model_type, class_name, prefix = "gpt_neox", "GPTNeoXForCausalLM", "gpt_neox."
    keys = {
        "hidden": ("hidden_size", 6144),
        "layers": ("num_hidden_layers", 44),
        "heads": ("num_attention_heads", 64),
        "head_size": ("head_dim", None),
        "context": ("max_position_embeddings", 2048),
        "feed_forward": ("intermediate_size", 24576),
        "rotary_base": ("rope_theta", 10_000.0),
        "rotary_share": ("partial_rotary_factor", 0.25),
        "norm_epsilon": ("layer_norm_eps", 1e-5),
        "tied": ("tie_word_embeddings", False),
        "parallel": ("use_parallel_residual", True),
        "attention_bias": ("attention_bias", True),
    }
    supported = {
        "hidden_act": ("gelu", "gelu_new", "gelu_pytorch_tanh", "gelu_fast"),
        "rope_type": ("default",),
    }
    tensors = {
        "embedding": "embed_in",
        "attention_norm": "input_layernorm",
        "attention.qkv": "attention.query_key_value",
        "attention.output": "attention.dense",
        "feed_forward_norm": "post_attention_layernorm",
        "feed_forward.up": "mlp.dense_h_to_4h",
        "feed_forward.down": "mlp.dense_4h_to_h",
        "norm": "final_layer_norm",
        "output": "embed_out",
    }

    @classmethod
    def from_config(cls, config: Config) -> dict[str, Any]:
        """At the top level, only the two older names count."""
        older = {
            "rope_theta": config.get("rotary_emb_base", 10_000.0),
            "partial_rotary_factor": config.get("rotary_pct", 0.25),
        }
        found = super().from_config(with_rotary_keys({**config, **older}))
        return found | {"exact_gelu": config.get("hidden_act", "gelu") == "gelu"}

    def to_config(self) -> dict[str, Any]:
        return super().to_config() | {
            "rotary_emb_base": self.rotary_base,
            "rotary_pct": self.rotary_share,
            "hidden_act": "gelu" if self.exact_gelu else "gelu_new",
        }

    def to_stored(self, name: str, piece: Floats) -> Floats:
        """Our rows are all the queries, then the keys, then the values. Theirs go head by head."""
        return _swap_groups(piece, 3, self.heads) if "query_key_value" in name else piece

    def from_stored(self, name: str, tensor: Floats) -> Floats:
        return _swap_groups(tensor, self.heads, 3) if "query_key_value" in name else tensor


def _swap_groups(x: Floats, outer: int, inner: int) -> Floats:
    """Rows in the order (outer, inner, d) -> the same rows in the order (inner, outer, d)."""
    return x.reshape(outer, inner, -1).swapaxes(0, 1).reshape(x.shape)
