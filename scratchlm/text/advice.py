"""Moved to numbering.py."""

from scratchlm.text.numbering import warn_of_unknown_words as warn_of_unknown_words
