"""Qwen2 and Qwen2.5 (Yang et al., 2024): Llama, with a bias on the queries, keys and values."""

# ruff: noqa: RUF012

from dataclasses import dataclass, field
from typing import Any

from scratchlm._support.arrays import Rng
from scratchlm._support.settings import setting
from scratchlm.errors import SettingsError
from scratchlm.models.architectures.base import Config, layer_types, sliding_blocks
from scratchlm.models.architectures.llama import Llama
from scratchlm.nn.layer import Layer


@dataclass(frozen=True)
class Qwen2(Llama):
    """Q, K, V = x W_qkvᵀ + b_qkv. The blocks listed in `sliding` see only `window` tokens."""

    window: int = setting(4096, "how many tokens a sliding block sees", at_least=1)
    sliding: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.feed_forward_bias:
            raise SettingsError("Qwen's feed-forward layers have no biases")

    def attention(self, number: int, rng: Rng, **changes: Any) -> Layer:
        window = self.window if number in self.sliding else None
        own = {"bias": True, "output_bias": False, "window": window}
        return super().attention(number, rng, **own | changes)

    # In a Hugging Face folder.

    model_type, class_name = "qwen2", "Qwen2ForCausalLM"
    keys = {
        **Llama.size_keys,
        "kv_heads": ("num_key_value_heads", 32),
        "context": ("max_position_embeddings", 32768),
        "feed_forward": ("intermediate_size", 22016),
    }

    @classmethod
    def from_config(cls, config: Config) -> dict[str, Any]:
        found = super().from_config(config)
        window = config.get("sliding_window", 4096) if config.get("use_sliding_window") else None
        first = config.get("max_window_layers", 28) if window else found["layers"]
        if sliding := sliding_blocks(config, found["layers"], lambda number: number >= first):
            found |= {"window": window, "sliding": sliding}
        return found

    def to_config(self) -> dict[str, Any]:
        return super().to_config() | {
            "use_sliding_window": bool(self.sliding),
            "sliding_window": self.window if self.sliding else None,
            "max_window_layers": min(self.sliding, default=self.layers),
            "layer_types": layer_types(self.layers, self.sliding),
        }
