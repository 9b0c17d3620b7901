"""Tokenizers, one class to a file. `Tokenizer(kind)` picks among them."""

from scratchlm.text.tokenizers.base import END, START, UNKNOWN, Tokenizer
from scratchlm.text.tokenizers.bpe.tokenizer import BPETokenizer
from scratchlm.text.tokenizers.char import CharTokenizer
from scratchlm.text.tokenizers.whitespace import WhitespaceTokenizer, without_markers
from scratchlm.text.tokenizers.word import WordTokenizer

__all__ = [
    "END",
    "START",
    "UNKNOWN",
    "BPETokenizer",
    "CharTokenizer",
    "Tokenizer",
    "WhitespaceTokenizer",
    "WordTokenizer",
    "without_markers",
]
