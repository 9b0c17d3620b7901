"""Sequence to sequence: an encoder, a decoder, and translating with them."""
