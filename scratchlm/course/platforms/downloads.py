"""Whose file is whose, in a download from Canvas, Moodle or Gradescope, or in a plain folder.

Canvas      NAME[_LATE]_USERID_FILEID_hw.py, all in one folder
Moodle      Full Name_PARTICIPANT_assignsubmission_file/hw.py, or with _ in place of the /
Gradescope  submission_ID/hw.py, with the names in submission_metadata.yml
Otherwise   NAME/hw.py, or NAME.py
"""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from scratchlm.course.grading.files import File, entries, files_in, files_in_zip, open_zip
from scratchlm.course.grading.submission import without_copy_number
from scratchlm.errors import InputError

_CANVAS = re.compile(
    r"(?P<start>(?:(?P<name>[^/]*?)_)??(?P<late>(?:LATE|late)_)?(?P<id>\d+|anon_[^\W_]+)_)"
    r"(?:(?P<file_id>\d+)_(?P<file>.+)|(?:text|link)\.html)"
)
_MOODLE = re.compile(r"(?P<name>[^/]+)_(?P<id>\d+)_assignsubmission_[a-z]+(?:_?/|_)(?P<file>.*)")
_GRADESCOPE = re.compile(r"submission_(?P<id>\d+)/(?P<file>.*)")
_METADATA = "submission_metadata.yml"
_SUFFIXES = re.compile(r"(?<=.)\.(?:py\.txt|ipynb\.txt|ipynb\.json|\w+\.gz|[^.]*)$", re.IGNORECASE)


@dataclass
class Submission:
    """All the files of one student. `late` is None if the download does not say."""

    name: str
    platform: str = ""
    id: str = ""
    late: bool | None = None
    email: str = ""
    feedback_name: str = ""
    """The name under which the platform would take a file of feedback for this student."""
    files: list[File] = field(default_factory=list)


def find_submissions(
    source: Path, stack: ExitStack, leave_out: Collection[Path] = ()
) -> dict[str, Submission]:
    """Each submission, under its student's name. Students who share a name also get their ids.

    The files can be read until `stack` is closed.
    """
    if source.is_dir():
        files = _files_of_folder(source, leave_out)
    elif source.is_file():
        files = files_in_zip(stack.enter_context(open_zip(source, str(source))))
    else:
        raise InputError(f"{source} is not a folder or a zip: name the one with the submissions")
    submissions = _group(_unwrapped(files, is_zip=source.is_file()))
    if not submissions:
        raise InputError(f"{source} is empty: put a file or a folder in it for each student")
    shared = Counter(submission.name.casefold() for submission in submissions)
    found: dict[str, Submission] = {}
    for submission in submissions:
        key = submission.name
        if shared[key.casefold()] > 1 and submission.id:
            key += f"_{submission.id}"
        while key in found:
            key += "_"
        found[key] = submission
    return found


def _files_of_folder(folder: Path, leave_out: Collection[Path]) -> list[File]:
    """A folder with no files in it is listed as `NAME/`, so that its student gets a row."""
    files = []
    try:
        for path in entries(folder):
            if path.resolve() in leave_out:
                continue
            if path.is_dir():
                files += files_in(path, f"{path.name}/") or [File.at(path, f"{path.name}/")]
            elif path.is_file():
                files.append(File.at(path, path.name))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from error
    return files


def _unwrapped(files: list[File], is_zip: bool) -> list[File]:
    """The files without any folder that holds them all, unless that folder is a student's."""
    inner = files
    while len({f.name.partition("/")[0] for f in inner}) == 1 and "/" in inner[0].name:
        if _is_from_a_platform(inner):
            break
        inner = [file.renamed(file.name.partition("/")[2]) for file in inner]
    if _is_from_a_platform(inner) or (is_zip and len({_owner(f.name) for f in inner}) > 1):
        return inner
    return files


def _is_from_a_platform(files: list[File]) -> bool:
    patterns = (_CANVAS, _MOODLE, _GRADESCOPE)
    return any(pattern.fullmatch(file.name) for file in files for pattern in patterns)


def _owner(name: str) -> str:
    return name.partition("/")[0] if "/" in name else _SUFFIXES.sub("", name)


def _group(files: list[File]) -> list[Submission]:
    found: dict[tuple[str, str], Submission] = {}
    from_canvas = _canvas_matches(files)
    submitters: dict[str, list[dict[str, str]]] = {}
    for file in files:
        if file.name == _METADATA:
            with file.open() as stream:
                submitters = _submitters(line.decode(errors="replace") for line in stream)
            continue
        if match := _MOODLE.fullmatch(file.name):
            folder = f"{match['name']}_{match['id']}_assignsubmission_file_"
            new = Submission(
                match["name"], "moodle", match["id"], None, "", f"{folder}/feedback.txt"
            )
            name = match["file"]
        elif match := _GRADESCOPE.fullmatch(file.name):
            new = Submission(f"submission_{match['id']}", "gradescope", match["id"])
            name = match["file"]
        elif match := from_canvas.get(file.name):
            student = (match["name"] or match["id"], "canvas", match["id"], bool(match["late"]))
            new = Submission(*student, "", f"{match['start']}{match['file_id'] or 0}_feedback.txt")
            name = f"{match['file_id'] or 0}/{match['file'] or file.name}"
        else:
            new, name = Submission(_owner(file.name)), file.name.split("/", 1)[-1]
        submission = found.setdefault((new.platform, new.id or new.name), new)
        submission.late = submission.late or new.late
        submission.files += [file.renamed(name)] if name else []
    submissions = []
    for submission in found.values():
        if submission.platform == "canvas":
            submission.files = _as_uploaded(submission.files)
        submissions += [
            replace(
                submission,
                name=s["name"],
                id=s.get("sid") or submission.id,
                email=s.get("email", ""),
            )
            for s in submitters.get(submission.name, ())
            if s.get("name")
        ] or [submission]
    return submissions


def _canvas_matches(files: list[File]) -> dict[str, re.Match[str]]:
    """Canvas gives each file its own id. `hw_2025_3_ada.py` and `hw_2025_3_ben.py` are not its."""
    matches = {file.name: match for file in files if (match := _CANVAS.fullmatch(file.name))}
    ids = {(match["id"], match["file_id"]) for match in matches.values()}
    return {} if len(ids) == 1 and len({*map(_owner, matches)}) > 1 else matches


def _as_uploaded(files: list[File]) -> list[File]:
    """From `FILEID/hw-1.py` to `hw.py`. Of two uploads with one name, the newer keeps it."""
    uploads: dict[str, int] = {}
    renamed = []
    for file in sorted(files, key=lambda file: -int(file.name.partition("/")[0])):
        file_id, _, name = file.name.partition("/")
        original = without_copy_number(name)
        is_newest = uploads.setdefault(original, int(file_id)) == int(file_id)
        renamed.append(file.renamed(original if is_newest else f"older/{file_id}/{name}"))
    return renamed


def _submitters(lines: Iterable[str]) -> dict[str, list[dict[str, str]]]:
    """The part of Gradescope's YAML that names the students. Results and history are skipped.

    submission_123:
      :submitters:
      - :name: Ada Lovelace
        :sid: '1815'
    """
    found: dict[str, list[dict[str, str]]] = {}
    students: list[dict[str, str]] = []
    is_listing = False
    for line in lines:
        if match := re.match(r"\ufeff?(submission_\d+):", line):
            students, is_listing = found.setdefault(match[1], []), False
        elif match := re.match(r"  ['\"]?:?(\w+)['\"]?:", line):
            is_listing = match[1] == "submitters"
        elif is_listing and (match := re.match(r" +(- )?['\"]?:?(\w+)['\"]?:(.*)", line)):
            students += [{}] if match[1] or not students else []
            students[-1][match[2]] = _unquoted(match[3].strip())
    return found


def _unquoted(scalar: str) -> str:
    if scalar.startswith("'"):
        return scalar[1:].removesuffix("'").replace("''", "'")
    if scalar.startswith('"'):
        with suppress(ValueError, SyntaxError):
            return str(ast.literal_eval(scalar))
    return "" if scalar in ("null", "~") else scalar
