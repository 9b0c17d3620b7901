"""The kinds of transformer, one file each, under the name that config.json gives them."""

from scratchlm.models.architectures.base import Architecture
from scratchlm.models.architectures.gemma3 import Gemma3
from scratchlm.models.architectures.gpt2 import GPT2
from scratchlm.models.architectures.gpt_neox import GPTNeoX
from scratchlm.models.architectures.llama import Llama
from scratchlm.models.architectures.qwen2 import Qwen2
from scratchlm.models.architectures.qwen3 import Qwen3

ARCHITECTURES: dict[str, type[Architecture]] = {
    "gpt2": GPT2,
    "gpt_neox": GPTNeoX,
    "llama": Llama,
    "qwen2": Qwen2,
    "qwen3": Qwen3,
    "gemma3_text": Gemma3,
}
