"""Gemma 3's text model (Gemma Team, 2025): sliding windows, and four norms in a block."""

# ruff: noqa: RUF012

from dataclasses import dataclass
from typing import Any, NamedTuple

from scratchlm._support.arrays import Cache, Floats, Rng
from scratchlm._support.settings import setting
from scratchlm.models.architectures.base import (
    Architecture,
    Config,
    layer_types,
    require,
    sliding_blocks,
    with_rotary_keys,
)
from scratchlm.models.architectures.llama import Llama
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.geglu import GeGLU
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.rms_norm import RMSNorm
from scratchlm.nn.layers.rotary_positions import RotaryPositions
from scratchlm.nn.layers.self_attention import Past, SelfAttention
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.layers.transformer_block import Branch, TransformerBlock, given
from scratchlm.nn.parameter import Gradients


class SandwichCache(NamedTuple):
    norm1: Cache
    attention: Cache
    norm2: Cache
    dropout1: Cache
    norm3: Cache
    feed_forward: Cache
    norm4: Cache
    dropout2: Cache


class SandwichBlock(TransformerBlock):
    """Each branch has a norm after it too, which bounds what it adds to the residual stream.

        h = x + dropout(norm₂(attention(norm₁(x))))
        y = h + dropout(norm₄(feed_forward(norm₃(h))))

    Shapes: x (B, T, D) -> y (B, T, D).
    Gradients: as in `TransformerBlock`, with one more step in each branch.
    """

    def __init__(
        self, norms: list[Layer], attention: Layer, feed_forward: Layer, dropout: float = 0.0
    ) -> None:
        super().__init__(norms[0], attention, norms[2], feed_forward, dropout)
        self.after_attention, self.after_feed_forward = norms[1], norms[3]

    def forward(
        self, x: Floats, rng: Rng = None, past: Past | None = None, **inputs: Any
    ) -> tuple[Floats, Cache]:
        branch, norm1 = self.attention_norm.forward(x)
        branch, attention = self.attention.forward(branch, **given(past=past, **inputs))
        branch, norm2 = self.after_attention.forward(branch)
        branch, dropout1 = self.dropout.forward(branch, rng)
        h = x + branch

        branch, norm3 = self.feed_forward_norm.forward(h)
        branch, feed_forward = self.feed_forward.forward(branch)
        branch, norm4 = self.after_feed_forward.forward(branch)
        branch, dropout2 = self.dropout.forward(branch, rng)
        y = h + branch
        return y, SandwichCache(
            norm1, attention, norm2, dropout1, norm3, feed_forward, norm4, dropout2
        )

    def backward(self, dy: Floats, cache: Cache, grads: Gradients) -> Floats:
        d_branch = self.dropout.backward(dy, cache.dropout2, grads)
        d_branch = self.after_feed_forward.backward(d_branch, cache.norm4, grads)
        d_branch = self.feed_forward.backward(d_branch, cache.feed_forward, grads)
        dh = dy + self.feed_forward_norm.backward(d_branch, cache.norm3, grads)

        d_branch = self.dropout.backward(dh, cache.dropout1, grads)
        d_branch = self.after_attention.backward(d_branch, cache.norm2, grads)
        d_branch = self.attention.backward(d_branch, cache.attention, grads)
        return dh + self.attention_norm.backward(d_branch, cache.norm1, grads)

    def residual_branches(self) -> list[list[Branch]]:
        return [
            [(self.attention_norm, self.attention, self.after_attention, self.dropout)],
            [(self.feed_forward_norm, self.feed_forward, self.after_feed_forward, self.dropout)],
        ]


@dataclass(frozen=True)
class Gemma3(Architecture):
    """The blocks listed in `sliding`, by default five of every six, see only `window` tokens.

    Their rotary positions have a base of their own, and are never slowed. Queries and keys have
    norms, as in Qwen3, and the scores are divided by √`score_divisor`.
    """

    window: int = setting(512, "how many tokens a sliding block sees", at_least=1)
    sliding: list[int] | None = None
    sliding_base: float = setting(10_000.0, "the rotary base of the sliding blocks", at_least=1)
    slowdown: float = setting(1.0, "by which the other blocks' positions are slowed", above=0)
    score_divisor: int | None = setting(None, "(default: the size of a head)", at_least=1)
    attention_bias: bool = setting(False, "give the attention's linear layers biases")

    expansion, scales_embeddings = 3, True

    def is_sliding(self, number: int) -> bool:
        return number % 6 != 5 if self.sliding is None else number in self.sliding

    def block(self, number: int, rng: Rng) -> Layer:
        window, rotary = None, RotaryPositions(self.rotary_base, slowdown=self.slowdown)
        if self.is_sliding(number):
            window, rotary = self.window, RotaryPositions(self.sliding_base)
        attention = SelfAttention(
            self.hidden,
            self.heads,
            rng,
            kv_heads=self.kv_heads,
            head_size=self.head_size,
            bias=self.attention_bias,
            query_norm=RMSNorm(self.head_size, self.norm_epsilon),
            key_norm=RMSNorm(self.head_size, self.norm_epsilon),
            rotary=rotary,
            window=window,
            scale=(self.score_divisor or self.head_size) ** -0.5,
        )
        feed_forward = Sequential(
            up=Linear(self.hidden, 2 * self.feed_forward, rng, bias=False),
            activation=GeGLU(),
            down=Linear(self.feed_forward, self.hidden, rng, bias=False),
        )
        return SandwichBlock([self.norm() for _ in range(4)], attention, feed_forward, self.dropout)

    def norm(self) -> Layer:
        return RMSNorm(self.hidden, self.norm_epsilon)

    # In a Hugging Face folder.

    model_type, class_name = "gemma3_text", "Gemma3ForCausalLM"
    keys = {
        "hidden": ("hidden_size", 2304),
        "layers": ("num_hidden_layers", 26),
        "heads": ("num_attention_heads", 8),
        "kv_heads": ("num_key_value_heads", 4),
        "head_size": ("head_dim", 256),
        "context": ("max_position_embeddings", 131_072),
        "feed_forward": ("intermediate_size", 9216),
        "rotary_base": ("rope_theta", 1_000_000.0),
        "norm_epsilon": ("rms_norm_eps", 1e-6),
        "tied": ("tie_word_embeddings", True),
        "window": ("sliding_window", 4096),
        "sliding_base": ("rope_local_base_freq", 10_000.0),
        "score_divisor": ("query_pre_attn_scalar", 256),
        "attention_bias": ("attention_bias", False),
    }
    supported = {
        "hidden_activation": ("gelu_pytorch_tanh", "gelu_new", "gelu_fast"),
        "attn_logit_softcapping": (None,),
        "final_logit_softcapping": (None,),
        "use_bidirectional_attention": (False, None),
        "rope_type": ("default", "linear"),
        "partial_rotary_factor": (1, None),
    }
    tensors = {
        **Llama.tensors,
        "attention.query_norm": "self_attn.q_norm",
        "attention.key_norm": "self_attn.k_norm",
        "after_attention": "post_attention_layernorm",
        "feed_forward_norm": "pre_feedforward_layernorm",
        "after_feed_forward": "post_feedforward_layernorm",
    }

    @classmethod
    def from_config(cls, config: Config) -> dict[str, Any]:
        """transformers 5 has `rope_parameters` for each type of layer."""
        by_type = config.get("rope_parameters") or {}
        if by_type.keys() - {"full_attention", "sliding_attention"}:
            raise NotImplementedError("rope_parameters that are not given for each type of layer")
        local = by_type.get("sliding_attention") or {}
        require(local, {"rope_type": ("default",), "type": ("default",)})
        full = (by_type.get("full_attention") or {}) | (config.get("rope_scaling") or {})
        if "rope_type" not in full:
            require(full, {"type": ("default",)})  # Versions 4 and 5 would disagree.
        config = with_rotary_keys({**config, "rope_scaling": None, "rope_parameters": full})
        found, period = super().from_config(config), config.get("sliding_window_pattern", 6)
        return found | {
            "sliding": sliding_blocks(config, found["layers"], lambda n: (n + 1) % period > 0),
            "sliding_base": local.get("rope_theta", found["sliding_base"]),
            "slowdown": config["factor"] if config["rope_type"] == "linear" else 1.0,
        }

    def to_config(self) -> dict[str, Any]:
        scaling = {"rope_type": "linear", "factor": self.slowdown}
        return super().to_config() | {
            "query_pre_attn_scalar": self.score_divisor or self.head_size,
            "layer_types": layer_types(self.layers, [*filter(self.is_sliding, range(self.layers))]),
            "rope_scaling": None if self.slowdown == 1 else scaling,
        }

    def to_stored(self, name: str, piece: Floats) -> Floats:
        """A norm's gain is stored as gain − 1."""
        return piece - 1 if name.endswith("norm.weight") else piece

    def from_stored(self, name: str, tensor: Floats) -> Floats:
        return tensor + 1 if name.endswith("norm.weight") else tensor
