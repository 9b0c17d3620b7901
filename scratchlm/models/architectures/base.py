"""What an architecture must say: its layers, its keys in config.json, and its tensors' names."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, TypeAlias

import numpy as np

from scratchlm._support.arrays import Floats, Rng
from scratchlm._support.settings import Settings, setting
from scratchlm.errors import InputError
from scratchlm.models.base import DROPOUT_HELP, TIED_HELP
from scratchlm.nn.layer import Layer

Config: TypeAlias = Mapping[str, Any]
"""The contents of a Hugging Face model's config.json."""

_SUPPORTED_BY_ALL: dict[str, tuple[object, ...]] = {
    "is_causal": (True,),
    "is_encoder_decoder": (False, None),
    "add_cross_attention": (False, None),
    "attention_chunk_size": (None,),
    "kv_sharing_modes": (None,),
    "num_kv_shared_layers": (0, None),
    "per_layer_config": (None, {}),
    "quantization_config": (None,),
}
"""transformers obeys these keys whatever the architecture."""


@dataclass(frozen=True)
class Sizes(Settings):
    """The sizes that every transformer has."""

    hidden: int = setting(128, "the width: the size of each position's vector", at_least=1)
    layers: int = setting(4, "how many blocks to stack", at_least=1, at_most=1000)
    heads: int = setting(4, "how many attention heads a block has", at_least=1)
    kv_heads: int | None = setting(
        None, "how many heads of keys and values they share (default: `heads`)", at_least=1
    )
    context: int = setting(128, "the most tokens that it sees at a time", at_least=1, at_most=10**9)
    dropout: float = setting(0.1, DROPOUT_HELP, at_least=0, below=1)
    tied: bool = setting(True, TIED_HELP)
    feed_forward: int | None = setting(
        None,
        "the size of a block's feed-forward layer (default: 4 × `hidden`, or 3 × if it is gated)",
        at_least=1,
    )
    head_size: int | None = setting(
        None, "the size of a head (default: `hidden` / `heads`)", at_least=1
    )
    rotary_base: float = setting(10_000.0, "the base of the rotary positions' angles", at_least=1)
    norm_epsilon: float = setting(1e-5, "ε, which keeps a norm from dividing by 0", above=0)


@dataclass(frozen=True)
class Architecture(Sizes, ABC):
    """One kind of transformer, with every size filled in. A subclass may add fields of its own."""

    kv_heads: int = field(kw_only=True)
    head_size: int = field(kw_only=True)
    feed_forward: int = field(kw_only=True)

    expansion: ClassVar[int] = 4
    """The default size of the feed-forward layer, as a multiple of the width."""
    learns_positions: ClassVar[bool] = False
    """Whether a learned vector for each position is added to the embeddings."""
    scales_embeddings: ClassVar[bool] = False
    """Whether the embeddings are multiplied by √hidden."""

    model_type: ClassVar[str]
    class_name: ClassVar[str]
    keys: ClassVar[Mapping[str, tuple[str, object]]]
    """For each field, its key in config.json, and its value if that key is left out."""
    supported: ClassVar[Mapping[str, tuple[object, ...]]]
    """The keys of which only these values are implemented. The first is the default."""

    prefix: ClassVar[str] = "model."
    """What the name of every tensor but the output's starts with."""
    block_prefix: ClassVar[str] = "layers"
    tensors: ClassVar[Mapping[str, str]]
    """Their name for each of our layers, or the names of the layers whose rows it stacks."""

    @abstractmethod
    def block(self, number: int, rng: Rng) -> Layer:
        """A new block, for this place in the stack."""

    @abstractmethod
    def norm(self) -> Layer:
        """A new norm, such as the one that follows the last block."""

    @classmethod
    def from_config(cls, config: Config) -> dict[str, Any]:
        """The fields that config.json gives. What we do not implement is a NotImplementedError."""
        require(config, {**_SUPPORTED_BY_ALL, **cls.supported})
        if "sliding" not in (own.name for own in fields(cls)):
            # transformers would forget older tokens when it generates, though not when it scores.
            require(config, {"sliding_window": (None,)})
            if "sliding_attention" in (config.get("layer_types") or ()):
                raise NotImplementedError("layer_types with sliding_attention")
        return {name: config.get(key, default) for name, (key, default) in cls.keys.items()}

    def to_config(self) -> dict[str, Any]:
        """The inverse of `from_config`, in the spelling that transformers 4 and 5 both read."""
        if "model_type" not in vars(type(self)):
            raise InputError(
                f"transformers would run this {type(self).__name__} as {self.model_type}, so it "
                "cannot be exported"
            )
        sizes = {key: getattr(self, name) for name, (key, _) in self.keys.items()}
        return {"model_type": self.model_type, "architectures": [self.class_name], **sizes}

    def pieces(self, name: str, value: Floats) -> Iterator[tuple[str, Floats]]:
        """Their name for each part of one of our parameters, with a view of that part."""
        layer, _, kind = name.rpartition(".")
        prefix = "" if layer == "output" else self.prefix
        if layer.startswith("blocks."):
            _, number, layer = layer.split(".", 2)
            prefix += f"{self.block_prefix}.{number}."
        names = self.tensors[layer].split()
        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        parts = np.split(value, [queries, queries + keys] if len(names) == 3 else len(names))
        for theirs, part in zip(names, parts, strict=True):
            yield f"{prefix}{theirs}.{kind}", part

    def to_stored(self, name: str, piece: Floats) -> Floats:
        """A piece, in the form in which their files hold the tensor of this name."""
        return piece

    def from_stored(self, name: str, tensor: Floats) -> Floats:
        """The inverse of `to_stored`."""
        return tensor


def with_rotary_keys(config: Config) -> dict[str, Any]:
    """The configuration, with `rope_type`, `rope_theta` and the like at its top level.

    transformers 5 keeps them in `rope_parameters`. Version 4 kept some in `rope_scaling`, and
    before that `rope_type` was named `type`. Where both are given, `rope_scaling` is used.
    """
    rotary = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if any(isinstance(value, dict) for value in rotary.values()):
        raise NotImplementedError("rope_parameters for each type of layer")
    return {**config, "rope_type": rotary.get("type", "default"), **rotary}


def sliding_blocks(config: Config, layers: int, by_default: Callable[[int], bool]) -> list[int]:
    """The numbers of the blocks that see only a window, from `layer_types` if that is given."""
    types = config.get("layer_types")
    if types is None:
        return [number for number in range(layers) if by_default(number)]
    sliding = [number for number, kind in enumerate(types) if kind == "sliding_attention"]
    if types != layer_types(layers, sliding):
        raise NotImplementedError(f"layer_types other than {layers} of full or sliding attention")
    return sliding


def layer_types(layers: int, sliding: Collection[int]) -> list[str]:
    """The inverse of `sliding_blocks`."""
    return ["sliding_attention" if n in sliding else "full_attention" for n in range(layers)]


def require(config: Config, supported: Mapping[str, tuple[object, ...]]) -> None:
    """Refuse, by its name, a key that has any other value."""
    for key, values in supported.items():
        if config.get(key, values[0]) not in values:
            raise NotImplementedError(f"{key} {config[key]!r:.60}")
