"""The tokenizers are in `scratchlm.text.tokenizers`."""

from scratchlm.text.tokenizers import END, START, UNKNOWN, Tokenizer, without_markers

__all__ = ["END", "START", "UNKNOWN", "Tokenizer", "without_markers"]
