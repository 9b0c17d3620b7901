"""Finding a student's files, and reading their code. Parsing it is left to the child."""

import json
import re
import tokenize
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from scratchlm.errors import InputError
from scratchlm.text.files import split_lines

CODE_SUFFIXES = (".py", ".ipynb")
MODEL_SUFFIXES = (".npz", ".arpa", ".arpa.gz")

_IS_CODE = {"code": True, "markdown": False, "raw": False}
_MOST_FILE_BYTES = 50_000_000  # A notebook also holds its plots.
_MOST_CHARACTERS = 500_000
_MOST_CANDIDATES = 20


def having(suffixes: tuple[str, ...], files: Iterable[Path]) -> list[Path]:
    """The files whose names end in one of these ways."""
    return [file for file in files if file.name.lower().endswith(suffixes)]


def files_in(folder: Path) -> list[Path]:
    """A student's files, the shallowest first. A link could point at the answers, so is left."""
    files: list[Path] = []
    folders = [folder]
    while folders:
        with suppress(OSError):  # A folder that cannot be read holds nothing to mark.
            entries = _entries(folders.pop(0))
            files += filter(Path.is_file, entries)
            folders += filter(Path.is_dir, entries)
    return files


def find_submissions(folder: Path, leave_out: Collection[Path] = ()) -> dict[str, list[Path]]:
    """Each student's files. A student is a sub-folder, or the files with one name."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder: name the folder that holds the submissions")
    found: dict[str, list[Path]] = defaultdict(list)
    for entry in _entries(folder):
        if entry.resolve() in leave_out:
            continue
        if entry.is_dir():
            found[entry.name] += files_in(entry)
        elif entry.is_file():
            found[Path(entry.name.removesuffix(".gz")).stem].append(entry)
    if not found:
        raise InputError(f"{folder} is empty: put a file or a folder in it for each student")
    return dict(found)


def choose_code(files: list[Path], functions: Collection[str]) -> tuple[Path, dict[str, str]]:
    """The file that gets furthest with the assignment, and its code. Raises InputError if none."""
    readable: dict[Path, dict[str, str]] = {}
    problems = []
    for file in having(CODE_SUFFIXES, files)[:_MOST_CANDIDATES]:
        try:
            readable[file] = read_code(file)
        except InputError as error:
            problems.append(error)
    if not readable:
        raise problems[0] if problems else InputError("no code was found: hand in a .py or .ipynb")

    def progress(file: Path) -> tuple[int, int]:
        code = "\n".join(readable[file].values())
        defined = len(set(re.findall(r"\w+", code)) & set(functions))
        return defined - code.count("raise NotImplementedError"), defined

    best = max(readable, key=progress)
    return best, readable[best]


def read_code(file: Path) -> dict[str, str]:
    """The code of a script under its name, or of each cell of a notebook under its number."""
    try:
        if file.stat().st_size > _MOST_FILE_BYTES:
            raise InputError(
                f"{file.name} is over {_MOST_FILE_BYTES // 10**6} MB: remove its data and outputs"
            )
        cells = _read_notebook(file) if file.suffix.lower() == ".ipynb" else _read_script(file)
    except OSError as error:
        raise InputError(f"cannot read {file.name}: {error.strerror}") from error
    if sum(map(len, cells.values())) > _MOST_CHARACTERS:
        raise InputError(
            f"{file.name} has over {_MOST_CHARACTERS:,} characters of code: remove pasted data"
        )
    return {label: "\n".join(split_lines(code)) for label, code in cells.items()}


def _read_script(file: Path) -> dict[str, str]:
    try:
        with tokenize.open(file) as script:  # Just as Python itself decodes it.
            code = script.read()
        if "\0" not in code:
            return {file.name: code}
    except (SyntaxError, UnicodeError, LookupError):
        pass
    raise InputError(f"{file.name} is not UTF-8 text, so Python cannot run it: save it as UTF-8")


def _read_notebook(file: Path) -> dict[str, str]:
    try:
        cells = enumerate(json.loads(file.read_bytes())["cells"], 1)
        return {
            f"cell {number}": "".join(cell["source"])
            for number, cell in cells
            if _IS_CODE[cell["cell_type"]]
        }
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{file.name} is not a notebook, or is damaged: save it again from Jupyter"
        ) from error


def _entries(folder: Path) -> list[Path]:
    return [
        entry
        for entry in sorted(folder.iterdir())
        if not entry.name.startswith(".")
        and entry.name not in ("__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini")
        and not entry.is_symlink()
    ]
