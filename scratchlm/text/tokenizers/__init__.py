"""Tokenizers. Start at `tokenizer.py`."""

from scratchlm.text.tokenizers.rules import END, START, UNKNOWN, without_markers
from scratchlm.text.tokenizers.tokenizer import BPETokenizer, Tokenizer, learn_tokenizer

__all__ = [
    "END",
    "START",
    "UNKNOWN",
    "BPETokenizer",
    "Tokenizer",
    "learn_tokenizer",
    "without_markers",
]
