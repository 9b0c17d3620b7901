"""Kept until `apps/reading.py` imports from `rules`."""

from scratchlm.text.tokenizers.rules import compose as compose
