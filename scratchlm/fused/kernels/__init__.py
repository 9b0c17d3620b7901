"""Numba twins of the hot loops. A test holds each equal to its readable NumPy version.

Kernels check no bounds and no shapes. The layers that call them do.
"""
