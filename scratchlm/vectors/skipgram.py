"""Moved."""

from scratchlm.vectors.layers import SkipGram as SkipGram
