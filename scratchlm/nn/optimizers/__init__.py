"""Turning gradients into a step, in plain NumPy."""
