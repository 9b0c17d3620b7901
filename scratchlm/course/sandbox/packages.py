"""The packages that an assignment allows: from pip's name for one to its modules and its files."""

import re
from collections.abc import Iterable
from functools import cache
from importlib import metadata, util
from pathlib import Path
from typing import NamedTuple

LIBRARY_REQUIREMENTS = ("lazy_loader", "numba", "scipy", "threadpoolctl", "tqdm")
"""What scratchlm imports besides NumPy. It may run from a folder that pip knows nothing of."""


class Package(NamedTuple):
    """`folder` is where pip put it, or None if it is not installed."""

    modules: list[str]
    folder: Path | None
    paths: list[Path]
    """Its own top-level files and folders."""
    requires: list[str]


@cache
def locate(name: str) -> Package:
    """What installing `name` gives. For example, scikit-learn gives the module sklearn."""
    own_name = name.replace("-", "_")
    try:
        distribution = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return Package([own_name], None, _module_paths(own_name), [])
    folder = Path(str(distribution.locate_file("")))
    # RECORD lists every file. Debian's packages have none, but may list their modules.
    listing = distribution.read_text("RECORD") or distribution.read_text("top_level.txt") or ""
    tops = set(re.findall(r"^\w[^/,\s]*", listing, re.MULTILINE)) - {"__pycache__"}
    names = {re.sub(r"(\.py|(\.[\w-]+)?\.(so|pyd))$", "", top) for top in tops}
    modules = sorted(n for n in names if n.isidentifier() and not n.startswith("__editable__"))
    modules = modules or [own_name]
    paths = [folder / top for top in sorted(tops) if (folder / top).exists()]
    for module in modules:
        if (start := folder / module / "__init__.py").exists():  # It may be a link, as in Spack.
            paths += [start.parent, start.resolve().parent]
        else:  # A single file, or an editable install somewhere else.
            paths += _module_paths(module)
    always = (line for line in distribution.requires or () if not re.search(r"extra *==", line))
    requires = [re.split(r"[^\w.-]", line)[0] for line in always]
    return Package(modules, folder, list(dict.fromkeys(paths)), requires)


def _module_paths(module: str) -> list[Path]:
    spec = util.find_spec(module) if module.isidentifier() else None
    if spec is None or not spec.has_location:
        return []
    return [*map(Path, spec.submodule_search_locations or [str(spec.origin)])]


def with_requirements(names: Iterable[str]) -> list[Package]:
    """These packages, and all that they require, directly or not. scratchlm is never among them."""
    found: dict[str, Package] = {}
    waiting = list(names)
    while waiting:
        if (name := waiting.pop(0)) not in found and name.lower() != "scratchlm":
            found[name] = locate(name)
            waiting += found[name].requires
    return list(found.values())


def library_without_answers(folders: Iterable[Path]) -> list[Path]:
    """The parts of each copy of scratchlm in these folders, except `course`, which has the keys."""
    parts = (part for folder in folders for part in folder.glob("scratchlm/*"))
    return [part for part in parts if part.name != "course"]
