"""Writing a transformer as a GGUF file, which llama.cpp and Ollama run.

The `gguf` library knows the format, and turns the names that tensors have in transformers into
llama.cpp's. What is left for this file is where llama.cpp lays out a model differently.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.writing import PathLike, is_device, replacing
from scratchlm.errors import InputError, OutputError, import_extra
from scratchlm.models.architectures.base import Architecture
from scratchlm.models.architectures.gemma3 import Gemma3
from scratchlm.models.architectures.gpt_neox import GPTNeoX
from scratchlm.models.architectures.llama import Llama
from scratchlm.models.transformer import TransformerModel
from scratchlm.pretrained.gguf_tokenizer import add_tokenizer
from scratchlm.pretrained.writing import exported_architecture, named_pieces

_NAMES = {
    "gpt2": "gpt2",
    "llama": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "gpt_neox": "gptneox",
    "gemma3_text": "gemma3",
}
"""llama.cpp's name for each architecture."""


def write_gguf(model: TransformerModel, path: PathLike) -> None:
    """Write a transformer in float32, with its tokenizer and its chat template."""
    architecture, gguf = exported_architecture(model), import_extra("gguf", "hub")
    if feature := next(_unsupported(architecture), None):
        raise InputError(
            f"llama.cpp cannot run a {architecture.model_type} model with {feature}: "
            "export it as a Hugging Face folder"
        )
    if is_device(path):
        raise OutputError(f"cannot write {path}: name an ordinary file")
    writer = gguf.GGUFWriter(None, _NAMES[architecture.model_type])
    writer.add_name(Path(path).stem)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    _add_sizes(writer, architecture)
    rows = add_tokenizer(writer, model.vocabulary, model.metadata)
    # The header lists every tensor. Making each one twice keeps only one in memory at a time.
    for name, tensor in _tensors(model, rows):
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), 4 * tensor.size)
    with replacing(path) as file:
        try:
            writer.write_header_to_file(Path(file.name))
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            for _, tensor in _tensors(model, rows):
                writer.write_tensor_data(np.ascontiguousarray(tensor, np.float32))
        except OSError as error:  # NumPy's error says only how many bytes were written.
            raise OSError(error.strerror or "there is no room for it") from error
        finally:
            writer.close()


def _unsupported(architecture: Architecture) -> Iterator[str]:
    """Name each thing about a model that llama.cpp would refuse, or would silently leave out."""
    kind, sizes = architecture.model_type, vars(architecture)
    if kind not in _NAMES:
        yield "this architecture"
    if kind in ("gpt2", "qwen2") and sizes["heads"] * sizes["head_size"] != sizes["hidden"]:
        yield "heads whose sizes do not add up to its width"
    if kind in ("qwen3", "gemma3_text") and sizes["attention_bias"]:
        yield "biases in its attention"
    if kind == "gpt_neox" and not sizes["attention_bias"]:
        yield "no biases in its attention"
    if kind in ("qwen2", "qwen3") and sizes["sliding"]:
        yield "a sliding window"
    if kind in ("qwen2", "qwen3") and sizes["original_context"]:
        yield "Llama 3's scaled rotary positions"
    if isinstance(architecture, Gemma3) and _sliding_period(architecture) is None:
        yield "sliding windows that follow no regular pattern"


def _add_sizes(writer: Any, architecture: Architecture) -> None:
    writer.add_context_length(architecture.context)
    writer.add_embedding_length(architecture.hidden)
    writer.add_feed_forward_length(architecture.feed_forward)
    writer.add_block_count(_blocks(architecture))
    writer.add_head_count(architecture.heads)
    writer.add_head_count_kv(architecture.kv_heads)
    writer.add_key_length(architecture.head_size)
    writer.add_value_length(architecture.head_size)
    if not architecture.learns_positions:
        writer.add_rope_freq_base(architecture.rotary_base)
    if isinstance(architecture, Llama | Gemma3):
        writer.add_layer_norm_rms_eps(architecture.norm_epsilon)
        if architecture.slowdown != 1 and not vars(architecture).get("original_context"):
            writer.add_rope_scaling_type(import_extra("gguf", "hub").RopeScalingType.LINEAR)
            writer.add_rope_scaling_factor(architecture.slowdown)
    else:
        writer.add_layer_norm_eps(architecture.norm_epsilon)
    if isinstance(architecture, GPTNeoX):
        writer.add_rope_dimension_count(int(architecture.rotary_share * architecture.head_size))
        writer.add_parallel_residual(architecture.parallel)
    if isinstance(architecture, Gemma3) and (period := _sliding_period(architecture)) != 1:
        writer.add_sliding_window(architecture.window)
        writer.add_sliding_window_pattern(period)
        writer.add_rope_freq_base_swa(architecture.sliding_base)


def _blocks(architecture: Architecture) -> int:
    """llama.cpp fails if every block slides. Such a model gets one more, which is all zeros."""
    layers = architecture.layers
    return layers + (
        isinstance(architecture, Gemma3) and _sliding_period(architecture) == layers + 1
    )


def _sliding_period(gemma: Gemma3) -> int | None:
    """The n for which every n-th block sees the whole text, and all the others slide."""
    blocks = range(gemma.layers)
    for period in range(1, gemma.layers + 2):
        if all(gemma.is_sliding(block) == bool((block + 1) % period) for block in blocks):
            return period
    return None


def _tensors(model: TransformerModel, rows: int) -> Iterator[tuple[str, Floats]]:
    """Each tensor as llama.cpp wants it, with only the first `rows` tokens of the vocabulary."""
    architecture, gguf = model.settings.architecture, import_extra("gguf", "hub")
    kinds = {name: kind for kind, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(kinds[_NAMES[architecture.model_type]], architecture.layers)
    for theirs, tensor in named_pieces(model):
        name = names.get_name(theirs, try_suffixes=(".weight", ".bias"))
        if name.startswith(("token_embd.", "output.")):
            tensor = tensor[:rows]
        if type(architecture) is Llama and (".attn_q." in name or ".attn_k." in name):
            # We turn entries i and i + D/2 of a head together. Its Llama turns 2i and 2i + 1.
            halves = tensor.reshape(-1, 2, architecture.head_size // 2, *tensor.shape[1:])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        if isinstance(architecture, Gemma3) and ".attn_q_norm." in name:
            # It has no key for the scores' divisor, so the queries' gain makes up the difference.
            is_27b, size = _blocks(architecture) == 62, architecture.head_size
            assumed = architecture.hidden // architecture.heads if is_27b else size
            tensor = tensor * (assumed / (architecture.score_divisor or size)) ** 0.5
        yield name, tensor
        if name.startswith("blk.0.") and _blocks(architecture) > architecture.layers:
            yield name.replace(".0.", f".{architecture.layers}."), np.zeros_like(tensor)
        if isinstance(architecture, GPTNeoX) and architecture.tied and name == "token_embd.weight":
            yield "output.weight", tensor
    if isinstance(architecture, Llama) and architecture.original_context:
        yield "rope_freqs.weight", np.array(architecture.rotary().slowdown)
