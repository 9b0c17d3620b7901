"""The one Numba configuration."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from llvmlite import ir
from numba import njit
from numba.core import event

from scratchlm._support.kernel_sources import included_sources, short_hash

if TYPE_CHECKING:
    from numba.core.base import BaseContext
    from numba.core.typing import Signature

Function = TypeVar("Function", bound=Callable[..., object])
Intrinsic: TypeAlias = tuple[
    "Signature",
    Callable[["BaseContext", ir.IRBuilder, "Signature", list[ir.Value]], ir.Value | None],
]
"""What a function under Numba's `@intrinsic` returns: its types, and what emits its LLVM code."""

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
    compiled = njit(**OPTIONS)(function)
    try:  # The sources are read at import, since an upgrade may replace them before the first call.
        version = short_hash(sorted(included_sources(function.__module__).items()))
    except (OSError, TypeError):  # With no source file to hash, nothing is kept.
        return compiled
    try:
        from scratchlm._support.kernel_cache import attach_cache

        attach_cache(compiled, version)
    except (ImportError, AttributeError):  # This Numba lacks a private name: use its own cache.
        # That cache misses a change to a helper in another file. But it names its files after the
        # function, so a name that holds the version is never given stale code.
        function.__qualname__ += f"_{version}"
        with suppress(RuntimeError):  # No folder can be written.
            compiled = njit(cache=True, **OPTIONS)(function)
    return compiled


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
