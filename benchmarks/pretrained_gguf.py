"""Write a Llama model's folder as a Q8_0 file for `llama-bench`: FOLDER INT8.npz OUT.gguf.

That program prints no text. So the check is that its weights are those of our int8 model, but for
rounding. The file has no tokenizer, and its rotary pairs are in another order: it is only to time.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (Importing it teaches NumPy bfloat16.)
import numpy as np
from safetensors.numpy import load_file

import scratchlm

Q8_0 = gguf.GGMLQuantizationType.Q8_0

folder, ours = Path(sys.argv[1]), scratchlm.load(sys.argv[2])
config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
writer = gguf.GGUFWriter(sys.argv[3], "llama")
writer.add_tokenizer_model("none")
writer.add_vocab_size(config["vocab_size"])
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_block_count(config["num_hidden_layers"])
writer.add_head_count(config["num_attention_heads"])
writer.add_head_count_kv(config["num_key_value_heads"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
tensors = load_file(folder / "model.safetensors")
assert sum(tensor.size for tensor in tensors.values()) == ours.count_weights()
for name, tensor in tensors.items():
    new_name, weight = names.get_name(name, try_suffixes=(".weight",)), tensor.astype(np.float32)
    if weight.ndim == 1:
        writer.add_tensor(new_name, weight)
        continue
    blocks = gguf.quantize(weight, Q8_0)
    writer.add_tensor(new_name, blocks, raw_dtype=Q8_0)
    if name.endswith("down_proj.weight"):
        own = ours.blocks[int(name.split(".")[2])].feed_forward.down.dequantized()
        assert np.linalg.norm(gguf.dequantize(blocks, Q8_0) - own) < 0.005 * np.linalg.norm(own)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
