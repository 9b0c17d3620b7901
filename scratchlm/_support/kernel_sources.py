"""The source code that goes into a kernel: its module, and all that this imports."""

import hashlib
import inspect
import re
import sys
from functools import cache
from pathlib import Path

_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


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


def short_hash(value: object) -> str:
    """Sixteen hexadecimal digits, for a file's name."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
