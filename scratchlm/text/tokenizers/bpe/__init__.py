"""Byte-level byte-pair encoding (BPE), as in GPT-2.

Read `pretokenize` and `merges`, and then `BPETokenizer` in `tokenizers/tokenizer.py`, which uses
them. `fast_merges`, `fast_encoding` and `kernels` are their fast twins.
"""
