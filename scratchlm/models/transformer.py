"""The transformer language model (Vaswani et al., 2017), in the styles of GPT-2 and of Llama."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Cache, Floats, Ids, Rng
from scratchlm._support.settings import Settings, setting, suggests_keywords
from scratchlm.errors import InputError
from scratchlm.models.base import Seed
from scratchlm.models.neural import NeuralModel
from scratchlm.models.parts import DROPOUT_HELP, TIED_HELP
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.key_value_cache import KeyValueCache
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.dropout import Dropout
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.gelu import GELU
from scratchlm.nn.layers.layer_norm import LayerNorm
from scratchlm.nn.layers.learned_positions import LearnedPositions
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.rms_norm import RMSNorm
from scratchlm.nn.layers.rotary_positions import RotaryPositions
from scratchlm.nn.layers.self_attention import SelfAttention, checked_head_size
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.layers.swiglu import SwiGLU
from scratchlm.nn.layers.transformer_block import TransformerBlock, TransformerBlockCache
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

    ids: Ids
    positions: Ids | None
    dropout: Floats | None
    blocks: list[TransformerBlockCache]
    norm: Cache
    stream: list[Floats]


class Transformer(Layer):
    """From tokens to the features that predict the token after each.

        ids → embedding → + learned positions (gpt2) → dropout → block × layers → norm → features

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

    def forward(self, ids: Ids, rng: Rng = None) -> tuple[Floats, TransformerCache]:
        x, ids = self.embedding.forward(ids)
        x, positions = self.positions.forward(x) if self.positions else (x, None)
        x, dropout = self.dropout.forward(x, rng)
        blocks, stream = [], []
        for block in self.blocks:
            x, cache = block.forward(x, rng)
            blocks.append(cache)
            stream.append(x)
        features, norm = self.norm.forward(x)
        return features, TransformerCache(ids, positions, dropout, blocks, norm, stream)

    def backward(self, d_features: Floats, cache: TransformerCache, grads: Gradients) -> None:
        dx = self.norm.backward(d_features, cache.norm, grads)
        for block, block_cache in zip(self.blocks[::-1], cache.blocks[::-1], strict=True):
            dx = block.backward(dx, block_cache, grads)
        dx = self.dropout.backward(dx, cache.dropout, grads)
        if self.positions and cache.positions is not None:
            dx = self.positions.backward(dx, cache.positions, grads)
        self.embedding.backward(dx, cache.ids, grads)

    def extend(self, ids: Ids, past: KeyValueCache | None = None) -> tuple[Floats, KeyValueCache]:
        """The features of tokens that follow those in `past`, and the cache with them added.

        This is `forward` for generating and scoring: it keeps nothing for a backward pass.
        """
        x, _ = self.embedding.forward(ids)
        if past is None:
            first = self.blocks[0].attention
            shape = (len(self.blocks), 2, len(x), first.kv_heads, 0, first.head_size)
            past = KeyValueCache(np.empty(shape, x.dtype))
        if past.length + x.shape[1] > self.context:
            raise InputError(f"this transformer reads at most {self.context} tokens at a time")
        if self.positions:
            x, _ = self.positions.forward(x, past.length)
        past = past.extended(x.shape[1], self.context)
        for block, keys_and_values in zip(self.blocks, past.layers, strict=True):
            x = block.forward(x, None, keys_and_values)[0]
        return self.norm.forward(x)[0], past

    def activations(self, cache: TransformerCache) -> dict[str, Floats]:
        """Each head's weights, and the logit lens: the features if it ended after each block.

        Shapes: "attention" (layers, heads, T, T), "lens" (layers, T, hidden).
        """
        return {
            "attention": np.stack([each.attention.attention.weights[0] for each in cache.blocks]),
            "lens": np.stack([self.norm.forward(x[0])[0] for x in cache.stream]),
        }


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
