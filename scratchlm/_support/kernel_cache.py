"""Compiled kernels on disk.

Numba's own cache checks only the file of the function that was called, so it runs stale code
after a change to a helper in another file. Here a file's name is a hash of everything that went
into it: the kernel's module and all that it imports from its package, the argument types, the
CPU, and the compiler's version. Processes and machines can share a folder with no lock, because
there is no index to update, and two files with the same name hold the same kernel.
"""

import hashlib
import inspect
import pickle
import re
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numba
import numpy as np
from numba.core.base import BaseContext
from numba.core.caching import NullCache
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_KEEP_OTHER_VERSIONS_SECONDS = 24 * 3600


class KernelCache(NullCache):
    """One kernel's files. A damaged file is compiled again, and an unwritable folder is skipped."""

    def __init__(self, function: Callable[..., object]) -> None:
        module = function.__module__
        self._function = function
        self._name = f"{module.rpartition('.')[2]}.{function.__name__}"
        # The sources are read at import, because an upgrade may replace them before the first call.
        self._version = _hash(sorted(included_sources(module).items()))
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
                _write(folder / name, hashlib.sha256(payload).digest() + payload)
                self._remove_other_versions(folder)
                return

    def _file_name(self, signature: object, codegen: Codegen) -> str:
        function = self._function
        closure = dumps([cell.cell_contents for cell in function.__closure__ or ()])
        compiler = sys.version_info[:2], numba.__version__, llvmlite.__version__, np.__version__
        options = numba.config.OPT, numba.config.BOUNDSCHECK
        cpu = codegen.magic_tuple()
        place = function.__module__, function.__code__.co_firstlineno
        variant = _hash((place, closure, str(signature), compiler, options, cpu))
        return f"{self._name}.{self._version}.{variant}.kernel"

    def _remove_other_versions(self, folder: Path) -> None:
        """Recent files stay, so that two installs which share a folder do not evict each other."""
        for path in folder.glob(f"{self._name}.*.kernel*"):
            with suppress(OSError):
                old = time.time() - path.stat().st_mtime > _KEEP_OTHER_VERSIONS_SECONDS
                if old and self._version not in path.name:
                    path.unlink()


def included_sources(module: str) -> dict[str, str]:
    """The source of a module, and of all that it imports from its package, directly or not."""
    sources: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in sources:
            sources[name], imports = _source_and_imports(name)
            waiting += imports
    return sources


@cache
def _source_and_imports(module: str) -> tuple[str, list[str]]:
    """Only the imports at the top level count, since a kernel can use no others."""
    source = Path(inspect.getfile(sys.modules[module])).read_text(encoding="utf-8")
    imports = []
    for home, names in _IMPORT.findall(source):
        imports += [home, *(f"{home}.{name}".lstrip(".") for name in re.findall(r"[\w.]+", names))]
    packages = "scratchlm", module.partition(".")[0]
    return source, [n for n in imports if n in sys.modules and n.partition(".")[0] in packages]


def _hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _write(path: Path, contents: bytes) -> None:
    """Another process sees the whole file or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        temporary.write_bytes(contents)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
