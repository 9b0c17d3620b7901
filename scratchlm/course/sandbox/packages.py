"""The packages that an assignment allows: from pip's name for one to the modules that it has."""

from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple


class Package(NamedTuple):
    """`folder` is where its modules are, or None if it is not installed."""

    modules: list[str]
    folder: Path | None


@cache
def locate(name: str) -> Package:
    """What installing `name` gives. For example, scikit-learn gives the module sklearn."""
    own_name = [name.replace("-", "_")]
    try:
        distribution = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return Package(own_name, None)
    tops = {file.parts[0].removesuffix(".py") for file in distribution.files or ()}
    modules = sorted(top for top in tops if top.isidentifier() and top != "__pycache__")
    return Package(modules or own_name, Path(str(distribution.locate_file(""))))
