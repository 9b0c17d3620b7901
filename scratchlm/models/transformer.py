"""The transformer language model (Vaswani et al., 2017), in the styles of GPT-2 and of Llama."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Cache, Floats, Ids, Mask, Rng
from scratchlm._support.settings import Settings, setting, suggests_keywords
from scratchlm.errors import InputError
from scratchlm.models.base import Seed
from scratchlm.models.neural import NeuralModel
from scratchlm.models.parts import DROPOUT_HELP, TIED_HELP
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.key_value_cache import KeyValueCache, Past
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.dropout import Dropout
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.gelu import GELU
from scratchlm.nn.layers.layer_norm import LayerNorm
from scratchlm.nn.layers.learned_positions import LearnedPositions
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.rms_norm import RMSNorm
from scratchlm.nn.layers.rotary_positions import RotaryPositions
from scratchlm.nn.layers.self_attention import SelfAttention, checked_head_size, start_of
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.layers.swiglu import SwiGLU
from scratchlm.nn.layers.transformer_block import TransformerBlock, given
from scratchlm.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class TransformerSettings(Settings):
    """The sizes of a transformer."""

    style: str = setting(
        "llama",
        "gpt2 has LayerNorm, learned positions, GELU and biases; "
        "llama has RMSNorm, rotary positions and SwiGLU",
        choices=("gpt2", "llama"),
    )
    hidden: int = setting(128, "the width: the size of each position's vector", at_least=1)
    layers: int = setting(4, "how many blocks to stack", at_least=1, at_most=1000)
    heads: int = setting(4, "how many attention heads a block has", at_least=1)
    kv_heads: int | None = setting(
        None, "how many heads of keys and values they share (default: --heads)", at_least=1
    )
    context: int = setting(128, "the most tokens that it sees at a time", at_least=1, at_most=10**9)
    dropout: float = setting(0.1, DROPOUT_HELP, at_least=0, below=1)
    tied: bool = setting(True, TIED_HELP)
    feed_forward: int | None = setting(
        None,
        "the size of a block's feed-forward layer (default: 4 × --hidden for gpt2, 3 × for llama)",
        at_least=1,
    )
    head_size: int | None = setting(
        None, "the size of a head (default: --hidden / --heads)", at_least=1
    )
    rotary_base: float = setting(10_000.0, "the base of the rotary positions' angles", at_least=1)
    norm_epsilon: float = setting(1e-5, "ε, which keeps a norm from dividing by 0", above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        kv_heads, is_rotary = self.kv_heads or self.heads, self.style == "llama"
        checked_head_size(self.hidden, self.heads, kv_heads, self.head_size, is_rotary)


class TransformerCache(NamedTuple):
    """`stream` is the residual stream after each block, which only `activations` needs."""

    embedding: Cache
    positions: Cache
    dropout: Cache
    blocks: list[Cache]
    norm: Cache
    stream: list[Floats]


class Transformer(Layer):
    """From tokens to the features that predict the token after each.

        ids → embedding → + learned positions (gpt2) → dropout → block × layers → norm → features

    `past`, `mask` and `positions` are explained in `SelfAttention`.

    Shapes: ids (B, T) -> features (B, T, hidden), for T up to `context`.
    """

    def __init__(self, words: int, sizes: TransformerSettings, rng: Rng = None) -> None:
        is_gpt2, width = sizes.style == "gpt2", sizes.hidden
        self.context = sizes.context
        self.embedding = Embedding(words, width, rng)
        self.positions = LearnedPositions(sizes.context, width, rng) if is_gpt2 else None
        self.dropout = Dropout(sizes.dropout)
        self.blocks = [_block(sizes, rng) for _ in range(sizes.layers)]
        self.norm = _norm(sizes)
        for parameter in self.parameters().values():  # Gains and biases have no weight decay.
            parameter.decay = parameter.value.ndim == 2

    def forward(
        self,
        ids: Ids,
        rng: Rng = None,
        past: Past | None = None,
        mask: Mask | None = None,
        positions: Ids | None = None,
    ) -> tuple[Floats, TransformerCache]:
        x, embedding = self.embedding.forward(ids)
        start = start_of(past, positions)
        x, learned = self.positions.forward(x, start) if self.positions else (x, None)
        x, dropout = self.dropout.forward(x, rng)
        blocks, stream, inputs = [], [], given(past=past, mask=mask, positions=positions)
        for block in self.blocks:
            noise = {"rng": rng} if rng and _takes(block, "rng") else {}
            x, cache = block.forward(x, **noise, **inputs)
            if past is None:  # Otherwise no backward pass follows, and the memory is saved.
                blocks.append(cache)
                stream.append(x)
        features, norm = self.norm.forward(x)
        return features, TransformerCache(embedding, learned, dropout, blocks, norm, stream)

    def backward(self, d_features: Floats, cache: TransformerCache, grads: Gradients) -> None:
        dx = self.norm.backward(d_features, cache.norm, grads)
        for block, block_cache in zip(self.blocks[::-1], cache.blocks[::-1], strict=True):
            dx = block.backward(dx, block_cache, grads)
        dx = self.dropout.backward(dx, cache.dropout, grads)
        if self.positions:
            dx = self.positions.backward(dx, cache.positions, grads)
        self.embedding.backward(dx, cache.embedding, grads)

    @property
    def can_cache(self) -> bool:
        """False if a block or an attention layer of your own has no parameter named `past`."""
        attention = [getattr(block, "attention", block) for block in self.blocks]
        return all(_takes(layer, "past") for layer in [self, *self.blocks, *attention])

    def extend_rows(
        self, ids: Ids, caches: Sequence[KeyValueCache | None]
    ) -> tuple[Floats, Sequence[KeyValueCache | None]]:
        """The features of ids (B, T) that follow each row's cache, and the caches with them."""
        past = Past([cache or KeyValueCache() for cache in caches], ids.shape[1])
        features, _ = self.forward(ids, past=past)
        if len(past.extended[0].buffers) < len(self.blocks):  # A block of your own stored nothing.
            if any(past.lengths):
                raise InputError("a block has changed since this state was read: read it again")
            return features, caches
        return features, past.extended

    def activations(self, cache: TransformerCache) -> dict[str, Floats]:
        """Each head's weights, and the logit lens: the features if it ended after each block.

        Shapes: "attention" (layers, heads, T, T), "lens" (layers, T, hidden).
        """
        lens = {"lens": np.stack([self.norm.forward(x[0])[0] for x in cache.stream])}
        pairs = zip(self.blocks, cache.blocks, strict=True)
        weights = [block.activations(each).get("attention", ()) for block, each in pairs]
        is_regular = len(set(map(np.shape, weights))) == 1 and np.ndim(weights[0]) == 3
        return {"attention": np.stack(weights), **lens} if is_regular else lens


def _takes(layer: Layer, name: str) -> bool:
    """Whether the layer's `forward` has a parameter of this name."""
    return name in _parameters(getattr(layer.forward, "__func__", layer.forward))


@lru_cache
def _parameters(function: Callable[..., object]) -> set[str]:
    return set(inspect.signature(function).parameters)


def _block(sizes: TransformerSettings, rng: Rng) -> TransformerBlock:
    width, is_gpt2 = sizes.hidden, sizes.style == "gpt2"
    attention = SelfAttention(
        width,
        sizes.heads,
        rng,
        kv_heads=sizes.kv_heads,
        head_size=sizes.head_size,
        bias=is_gpt2,
        rotary=None if is_gpt2 else RotaryPositions(sizes.rotary_base),
    )
    if is_gpt2:
        inner = sizes.feed_forward or 4 * width
        feed_forward = Sequential(
            up=Linear(width, inner, rng), activation=GELU(), down=Linear(inner, width, rng)
        )
    else:
        inner = sizes.feed_forward or 3 * width
        feed_forward = Sequential(
            up=Linear(width, 2 * inner, rng, bias=False),  # The gate's rows come first.
            activation=SwiGLU(),
            down=Linear(inner, width, rng, bias=False),
        )
    return TransformerBlock(_norm(sizes), attention, _norm(sizes), feed_forward, sizes.dropout)


def _norm(sizes: TransformerSettings) -> Layer:
    return (LayerNorm if sizes.style == "gpt2" else RMSNorm)(sizes.hidden, sizes.norm_epsilon)


class TransformerModel(NeuralModel):
    """p(wₜ₊₁ | w₁ … wₜ) = softmax(featuresₜ Wᵀ), where a `Transformer` gives the features.

    If tied, W is the embedding matrix. `TransformerSettings` explains the keywords.
    """

    kind = "transformer"
    network_prefix = ""

    @suggests_keywords
    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        style: str = "llama",
        hidden: int = 128,
        layers: int = 4,
        heads: int = 4,
        kv_heads: int | None = None,
        context: int = 128,
        dropout: float = 0.1,
        tied: bool = True,
        feed_forward: int | None = None,
        head_size: int | None = None,
        rotary_base: float = 10_000.0,
        norm_epsilon: float = 1e-5,
        seed: Seed = 0,
        fused: bool = True,
    ) -> None:
        sizes = TransformerSettings.pick(locals())
        network = partial(Transformer, sizes=sizes)
        super().__init__(
            vocabulary, network, tied=tied, output_bias=False, width=hidden, seed=seed, fused=fused
        )
        self.settings = sizes
