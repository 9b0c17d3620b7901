"""Moved to scoring.py."""

from scratchlm.inference.scoring import checked_scores as checked_scores
