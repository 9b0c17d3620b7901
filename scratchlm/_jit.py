"""The one Numba configuration.

Numba's disk cache notices a change only in the file of the function that was called. After
editing a function that kernels in other files use, delete the `*.nbi` files in `__pycache__`.
The tests keep a cache of their own, which any such edit renews.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {
    # Plain threads run kernels side by side. Numba's own pool would spin against BLAS's.
    "nogil": True,
    # All of fastmath but "nnan" and "ninf", so that a diverged model still shows its NaN.
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    # Division by zero gives inf, as in NumPy. Raising would stop loops from vectorising.
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile a hot loop at its first call, and keep the machine code on disk."""
    try:
        return njit(cache=True, **OPTIONS)(function)
    except RuntimeError:  # Neither the install nor the home folder is writable.
        return njit(**OPTIONS)(function)


def inline(function: Function) -> Function:
    """Compile a small helper into each kernel that calls it."""
    return njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(function)


class _CompilationNotice(event.Listener):
    """Explains the pause, once."""

    shown = False

    def on_start(self, started: event.Event) -> None:
        if not self.shown:
            self.shown = True
            logging.getLogger(__name__).info("Compiling kernels for this CPU (first use only)...")

    def on_end(self, ended: event.Event) -> None:
        """The end needs no notice."""


event.register("numba:compile", _CompilationNotice())
