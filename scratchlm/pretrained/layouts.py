"""How transformers describes GPT-2 and Llama, and how its names and ours correspond."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from scratchlm._support.arrays import Floats
from scratchlm.errors import ModelFileError, quote
from scratchlm.models.transformer import TransformerSettings


class Layout(NamedTuple):
    """One architecture.

    `settings` gives, for each of ours, its key in config.json and the value if that is left out.
    `fixed` has the keys of which we implement only some values. The first is the default.
    `layers` and `blocks` give each of our layers its name there. One of ours that has several is
    their rows, one after another.
    """

    architecture: str
    prefix: str
    settings: Mapping[str, tuple[str, object]]
    fixed: Mapping[str, tuple[object, ...]]
    layers: Mapping[str, str]
    block_name: str
    blocks: Mapping[str, tuple[str, ...]]
    transposed: bool


LAYOUTS = {
    "gpt2": Layout(
        architecture="GPT2LMHeadModel",
        prefix="transformer.",
        settings={
            "hidden": ("n_embd", 768),
            "layers": ("n_layer", 12),
            "heads": ("n_head", 12),
            "context": ("n_positions", 1024),
            "feed_forward": ("n_inner", None),
            "norm_epsilon": ("layer_norm_epsilon", 1e-5),
            "tied": ("tie_word_embeddings", True),
        },
        fixed={
            "activation_function": ("gelu_new", "gelu_pytorch_tanh", "gelu_fast"),
            "scale_attn_weights": (True,),
            "scale_attn_by_inverse_layer_idx": (False,),
            "add_cross_attention": (False,),
        },
        layers={"embedding": "wte", "positions": "wpe", "norm": "ln_f"},
        block_name="h",
        blocks={
            "attention_norm": ("ln_1",),
            "attention.qkv": ("attn.c_attn",),
            "attention.output": ("attn.c_proj",),
            "feed_forward_norm": ("ln_2",),
            "feed_forward.up": ("mlp.c_fc",),
            "feed_forward.down": ("mlp.c_proj",),
        },
        transposed=True,  # A block's matrices are stored as (in, out).
    ),
    "llama": Layout(
        architecture="LlamaForCausalLM",
        prefix="model.",
        settings={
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
        },
        fixed={
            "hidden_act": ("silu", "swish"),
            "attention_bias": (False,),
            "mlp_bias": (False,),
            "rope_type": ("default",),
            "rope_interleaved": (False,),
            "partial_rotary_factor": (1,),
        },
        layers={"embedding": "embed_tokens", "norm": "norm"},
        block_name="layers",
        blocks={
            "attention_norm": ("input_layernorm",),
            "attention.qkv": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
            "attention.output": ("self_attn.o_proj",),
            "feed_forward_norm": ("post_attention_layernorm",),
            "feed_forward.up": ("mlp.gate_proj", "mlp.up_proj"),
            "feed_forward.down": ("mlp.down_proj",),
        },
        transposed=False,
    ),
}
OUTPUT = "lm_head.weight"


def read_settings(config: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Our settings for a config.json. Whatever we do not implement is refused by its name."""
    style = config.get("model_type")
    if style not in LAYOUTS:
        raise _unsupported(name, f"the architecture {quote(str(style))}")
    layout = LAYOUTS[style]
    rotary = {**(config.get("rope_parameters") or {}), **(config.get("rope_scaling") or {})}
    if (scaling := rotary.get("type") or rotary.get("rope_type", "default")) != "default":
        raise _unsupported(name, f"scaled rotary positions (rope_scaling {quote(str(scaling))})")
    config = {**config, **rotary}
    for key, allowed in {**layout.fixed, "quantization_config": (None,)}.items():
        if config.get(key) not in (*allowed, None):
            raise _unsupported(name, f"{key} {quote(str(config[key]))}")
    settings = {ours: config.get(key, default) for ours, (key, default) in layout.settings.items()}
    return {"style": style, "dropout": 0.0, **settings}


def their_names(name: str, sizes: TransformerSettings) -> list[str]:
    """The names, without the layout's prefix, of the tensors that make one of our parameters."""
    layout, (layer, _, kind) = LAYOUTS[sizes.style], name.rpartition(".")
    if layer == "output":
        return [OUTPUT]
    if layer in layout.layers:
        return [f"{layout.layers[layer]}.{kind}"]
    _, number, part = layer.split(".", 2)
    return [f"{layout.block_name}.{number}.{theirs}.{kind}" for theirs in layout.blocks[part]]


def pieces(name: str, value: Floats, sizes: TransformerSettings) -> Iterator[tuple[str, Floats]]:
    """Yield each of those names, with a view of the part of our array that it holds."""
    names = their_names(name, sizes)
    shares = [1] * len(names)
    if len(names) == 3:  # Queries, keys and values.
        shares = [sizes.heads, *[sizes.kv_heads or sizes.heads] * 2]
    start = 0
    for theirs, share in zip(names, shares, strict=True):
        part = value[start : (start := start + len(value) * share // sum(shares))]
        yield (
            theirs,
            part.T if LAYOUTS[sizes.style].transposed and name.startswith("blocks.") else part,
        )


def _unsupported(name: str, setting: str) -> ModelFileError:
    return ModelFileError(
        f"{name} has {setting}, which scratchlm does not implement: "
        "use a gpt2 or llama model such as hf:HuggingFaceTB/SmolLM2-135M"
    )
