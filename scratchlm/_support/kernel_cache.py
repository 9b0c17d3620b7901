"""Compiled kernels on disk.

Numba's own cache checks only the file of the function that was called, so it runs stale code
after a change to a helper in another file. Here a file's name is a hash of everything that went
into it: the kernel's module and all that it imports from its package, the argument types, the
CPU, and the compiler's version. Processes and machines can share a folder with no lock, because
there is no index to update, and two files with the same name hold the same kernel.

This needs private names of Numba's. If one is missing, this module raises ImportError or
AttributeError before any kernel runs, and `jit.kernel` uses Numba's own cache.
"""

import hashlib
import inspect
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

import llvmlite
import numba
import numpy as np
from numba.core.base import BaseContext
from numba.core.caching import NullCache
from numba.core.codegen import CodeLibrary, CPUCodegen
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from scratchlm._support.kernel_sources import short_hash
from scratchlm._support.writing import replacing

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_KEEP_OTHER_VERSIONS_SECONDS = 24 * 3600


def attach_cache(compiled: Dispatcher, version: str) -> None:
    """Keep a kernel's machine code in our files. `version` is the hash of its sources."""
    private_names = {
        compiled: ("_cache", "targetctx.codegen"),
        CompileResult: ("_reduce", "_rebuild", "library", "codegen"),
        CodeLibrary: ("has_dynamic_globals",),
        CPUCodegen: ("magic_tuple",),
        rtsys: ("initialize",),
        numba.config: ("OPT", "BOUNDSCHECK"),
    }
    for owner, names in private_names.items():
        attrgetter(*names)(owner)
    vars(compiled)["_cache"] = KernelCache(compiled.py_func, version)


class KernelCache(NullCache):
    """One kernel's files. A damaged file is compiled again, and an unwritable folder is skipped."""

    def __init__(self, function: Callable[..., object], version: str) -> None:
        self._function, self._version = function, version
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        self._folders = [
            Path(inspect.getfile(function)).parent / "__pycache__",
            Path(user_cache_dir("scratchlm", appauthor=False)),
        ]
        if numba.config.CACHE_DIR:
            self._folders = [Path(numba.config.CACHE_DIR)]

    def load_overload(self, signature: object, context: BaseContext) -> CompileResult | None:
        """The kernel for these argument types, or None if it must be compiled."""
        # Stored code needs only Numba's allocator. `context.refresh()` would also import the whole
        # compiler, which takes a third of a second.
        rtsys.initialize(context)
        name = self._file_name(signature, context.codegen())
        for folder in self._folders:
            with suppress(Exception):  # Whatever is wrong with the file, compiling cures it.
                stored = (folder / name).read_bytes()
                checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    stored_signature, code = pickle.loads(payload)
                    if stored_signature == signature:
                        return CompileResult._rebuild(context, *code)
        return None

    def save_overload(self, signature: object, compiled: CompileResult) -> None:
        """Write the kernel to the first folder that will take it."""
        if compiled.library.has_dynamic_globals:  # It holds addresses in this process.
            return
        name = self._file_name(signature, compiled.codegen)
        payload = dumps((signature, compiled._reduce()))
        for folder in self._folders:
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with replacing(folder / name) as file:  # Others see all of it, or none.
                    file.write(hashlib.sha256(payload).digest() + payload)
                self._remove_other_versions(folder)
                return

    def _file_name(self, signature: object, codegen: CPUCodegen) -> str:
        function = self._function
        closure = dumps([cell.cell_contents for cell in function.__closure__ or ()])
        compiler = sys.version_info[:2], numba.__version__, llvmlite.__version__, np.__version__
        options = numba.config.OPT, numba.config.BOUNDSCHECK
        cpu = codegen.magic_tuple()
        place = function.__module__, function.__code__.co_firstlineno
        variant = short_hash((place, closure, str(signature), compiler, options, cpu))
        return f"{self._name}.{self._version}.{variant}.kernel"

    def _remove_other_versions(self, folder: Path) -> None:
        """Recent files stay, so that two installs which share a folder do not evict each other."""
        for path in folder.glob(f"{self._name}.*.kernel"):
            with suppress(OSError):
                old = time.time() - path.stat().st_mtime > _KEEP_OTHER_VERSIONS_SECONDS
                if old and self._version not in path.name:
                    path.unlink()
