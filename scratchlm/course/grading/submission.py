"""Choosing which of a student's files to run, and reading it. Parsing is left to the child."""

import io
import json
import re
import sys
import tokenize
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from scratchlm.course.grading.files import File, files_in, having
from scratchlm.course.sandbox.sandbox import Code
from scratchlm.errors import InputError
from scratchlm.text.files import split_lines

CODE_SUFFIXES = (".py", ".ipynb", ".py.txt", ".ipynb.txt", ".ipynb.json")
"""Browsers and editors add the second suffixes."""

MODEL_SUFFIXES = (".npz", ".arpa", ".arpa.gz")

_IS_CODE = {"code": True, "markdown": False, "raw": False}
_IMPORT = re.compile(
    r"^[ \t]*(?:from +(\w+)[\w. ]* import|(?:import|%run) +([\w., ]+))", re.MULTILINE
)
_MOST_FILE_BYTES = 50_000_000  # A notebook also holds its plots.
_MOST_CHARACTERS = 500_000
_MOST_FILES = 50


class Choice(NamedTuple):
    """The code to run, or None. `problems` says why a file could not be read.

    `doubt` names the files, if more than one could be the submission.
    """

    code: Code | None
    notes: list[str]
    problems: list[str]
    doubt: str = ""


class _Candidate(NamedTuple):
    """A file that could be read. `work` is how many of the functions it holds, stubs aside."""

    file: File
    cells: dict[str, str]
    work: int
    rank: tuple[bool, int, int, int]

    @property
    def lines(self) -> set[str]:
        """Its lines of code, without comments or magics, which an exported notebook changes."""
        lines = map(str.strip, "\n".join(self.cells.values()).splitlines())
        return {line for line in lines if line and not line.startswith(("#", "%", "!", "get_ipy"))}


def choose_code(
    files: list[File], functions: Collection[str], handout: str, look_beside: bool = False
) -> Choice:
    """Of the files that hold work: the latest upload, the handout's name, or the most work.

    Helper modules are found among `files` or, with `look_beside`, in that file's folder.
    """
    sources = sorted(having(CODE_SUFFIXES, files), key=lambda f: not _is_named(f, handout))
    candidates, problems = [], []
    for file in sources[:_MOST_FILES]:
        try:
            candidates.append(_candidate(file, files, functions, handout))
        except InputError as error:
            problems.append(str(error))
    if not candidates:
        return Choice(None, [], problems or [_no_code(files)])

    candidates.sort(key=lambda candidate: candidate.rank, reverse=True)
    versions = _versions(candidates, files)
    main = max(versions, key=lambda version: version.file.uploaded)
    rivals = [
        other.file.name
        for other in versions
        if other is not main
        and (other.work, other.file.uploaded) >= (main.work, main.file.uploaded)
    ]
    name, doubt, notes = main.file.name, "", []
    helpers = _read_helpers(main.cells, main.file, files, look_beside, problems)
    if rivals:
        doubt = f"{' or '.join([name, *rivals[:3]])} could be the submission: only {name} was run"
        notes.append(f"{doubt}. Hand in only one of them.")
    elif len(sources) > 1 + len(helpers) * (not look_beside):
        notes.append(f"There are several files of code. Only {name} was run.")
    if helpers and look_beside:
        notes.append(f"{name} imports {', '.join(helpers)}: hand in all of these files.")
    return Choice(Code(main.cells, helpers), notes, list(dict.fromkeys(problems)), doubt)


def _candidate(
    file: File, files: list[File], functions: Collection[str], handout: str
) -> _Candidate:
    cells = read_code(file)
    code = "\n".join(cells.values())
    defined = re.findall(r"^[ \t]*(?:def +)?(\w+) *(?:=|\(.*:|\($)", code, re.MULTILINE)
    written = [name for name in defined if name in functions]
    unwritten = code.count("raise NotImplementedError")
    delegates = not unwritten and any(_helper_files(code, file, files, False))
    wins = _is_named(file, handout) and (len(written) > unwritten or delegates)
    work = min(len(set(written)), len(written) - unwritten)
    rank = wins, -file.name.count("/") * wins, work, len(set(written))
    return _Candidate(file, cells, work, rank)


def _versions(ranked: list[_Candidate], files: list[File]) -> list[_Candidate]:
    """The first, and each other file that holds work and is not its helper or a part of it."""
    first, *others = ranked
    imported = _read_helpers(first.cells, first.file, files, False, []).values()
    return [first] + [
        other
        for other in others
        if other.work > 0
        and not other.lines <= first.lines
        and not all(code in imported for code in other.cells.values())
    ]


def read_code(file: File) -> dict[str, str]:
    """The code of a script under its name, or of each cell of a notebook under its number."""
    if file.size > _MOST_FILE_BYTES:
        raise InputError(
            f"{file.name} is over {_MOST_FILE_BYTES // 10**6} MB: remove its data and outputs"
        )
    with file.open() as stream:
        content = stream.read()
    is_script = having((".py", ".py.txt"), [file])
    cells = _read_script(file, content) if is_script else _read_notebook(file, content)
    if sum(map(len, cells.values())) > _MOST_CHARACTERS:
        raise InputError(
            f"{file.name} has over {_MOST_CHARACTERS:,} characters of code: remove pasted data"
        )
    return {label: "\n".join(split_lines(code)) for label, code in cells.items()}


def without_copy_number(name: str) -> str:
    """`hw.py` for the `hw-1.py` that Canvas makes of a file that is handed in again."""
    return re.sub(r"-\d{1,2}((?:\.[A-Za-z]+)+)$", r"\1", name)


def _is_named(file: File, handout: str) -> bool:
    names = (f"{handout}{suffix}".lower() for suffix in CODE_SUFFIXES)
    return any(file.base_name.lower() in (name, without_copy_number(name)) for name in names)


def _no_code(files: list[File]) -> str:
    names = ", ".join(file.name for file in files[:3]) + ", ..." * (len(files) > 3)
    return f"no code was found{f', only {names}' if files else ''}: hand in a .py or .ipynb"


def _read_helpers(
    cells: Mapping[str, str], main: File, files: list[File], look_beside: bool, problems: list[str]
) -> dict[str, str]:
    """The modules that the code imports, and those that they import."""
    helpers: dict[str, str] = {}
    seen: set[str] = set()
    waiting = list(cells.values())
    while waiting:
        for file in _helper_files(waiting.pop(), main, files, look_beside):
            if file.name not in seen and len(seen) < _MOST_FILES:
                seen.add(file.name)
                try:
                    (helpers[file.name],) = read_code(file).values()
                    waiting.append(helpers[file.name])
                except InputError as error:
                    problems.append(str(error))
    return helpers


def _helper_files(code: str, main: File, files: list[File], look_beside: bool) -> Iterator[File]:
    """The files of each module or package that the code imports, named as Python would see them."""
    imported = ",".join(map("".join, _IMPORT.findall(code)))
    modules = set(re.findall(r"(?:^|,) *(\w+)", imported)) - {"numpy", *sys.stdlib_module_names}
    own_folder = main.name.removesuffix(main.base_name)
    for module in sorted(modules - {main.base_name.partition(".")[0]}):
        pool = files + (_beside(main.path, module) if look_beside and main.path else [])
        # A helper may also have been uploaded by itself, next to a zip that holds the main file.
        for folder in (own_folder, ""):
            start = folder + module
            found = [
                file.renamed(file.name.removeprefix(folder).removesuffix(".txt"))
                for file in having((".py", ".py.txt"), pool)
                if file.name.startswith((f"{start}.py", f"{start}/"))
            ]
            if found:
                yield from found
                break


def _beside(path: Path, module: str) -> list[File]:
    script, package = path.with_name(f"{module}.py"), path.with_name(module)
    if script.is_file():
        return [File.at(script, script.name)]
    return files_in(package, f"{module}/") if package.is_dir() else []


def _read_script(file: File, content: bytes) -> dict[str, str]:
    """A byte that is not of the file's encoding, as in a comment, becomes U+FFFD."""
    try:
        header = io.BytesIO(content.decode(errors="replace").encode())
        encoding, _ = tokenize.detect_encoding(header.readline)  # As Python does.
        code = io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace").read()
        if "\0" not in code:
            return {file.base_name: code}
    except (SyntaxError, UnicodeError, LookupError):
        pass
    raise InputError(f"{file.name} is not UTF-8 text, so Python cannot run it: save it as UTF-8")


def _read_notebook(file: File, content: bytes) -> dict[str, str]:
    try:
        text = content.decode(json.detect_encoding(content), errors="replace")
        cells = enumerate(json.loads(text)["cells"], 1)
        return {
            f"cell {number}": "".join(cell["source"])
            for number, cell in cells
            if _IS_CODE[cell["cell_type"]]
        }
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{file.name} is not a notebook, or is damaged: save it again from Jupyter"
        ) from error
