"""The kinds of transformer, one file each, under the name that config.json gives them."""

from scratchlm.models.architectures.base import Architecture
from scratchlm.models.architectures.gpt2 import GPT2
from scratchlm.models.architectures.llama import Llama

ARCHITECTURES: dict[str, type[Architecture]] = {kind.model_type: kind for kind in (GPT2, Llama)}
