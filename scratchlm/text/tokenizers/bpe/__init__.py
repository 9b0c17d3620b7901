"""Byte-level byte-pair encoding (BPE), as in GPT-2.

Read `pretokenize`, `merges` and `tokenizer`, in that order. `fast_learning`, `fast_encoding` and
`kernels` are their fast twins.
"""
