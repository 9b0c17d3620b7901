"""Whose file is whose, in a download from Canvas, Moodle or Gradescope, or in a plain folder.

Canvas      NAME[_LATE]_USERID_FILEID_hw.py, all in one folder
Moodle      Full Name_PARTICIPANT_assignsubmission_file/hw.py, or with _ in place of the /
            A team has its group's name and id there, and the default group has no id.
Gradescope  submission_ID/hw.py, with the names in submission_metadata.yml
Otherwise   NAME/hw.py, or NAME.py
"""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from scratchlm.course.grading.files import File, entries, files_in, files_in_zip, open_zip
from scratchlm.course.grading.report import printable
from scratchlm.course.grading.submission import without_copy_number
from scratchlm.course.platforms.canvas import Reading, likeliest_readings, readings
from scratchlm.errors import InputError

_MOODLE = re.compile(
    r"(?P<start>(?P<name>[^/]*?)(?:_(?P<id>\d+))?_assignsubmission_)[a-z]+(?:_?/|_)(?P<file>.*)"
)
_GRADESCOPE = re.compile(r"submission_(?P<id>\d+)/(?P<file>.*)")
_METADATA = "submission_metadata.yml"
_TIME = re.compile(r"(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d)[.\d ]*(Z|[+-]\d\d:\d\d)")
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
    source: str = ""
    """Whose files these are in the download. The members of a team have one source."""
    doubt: str = ""
    """Why the files might be another student's."""
    row: str = ""
    """The student's platform and id in the gradebook. `aliases` are their other names there."""
    aliases: list[str] = field(default_factory=list)
    submitted: str = ""
    """In ISO format, as is `extended`, the end of an extension that the platform knows of."""
    extended: str = ""
    penalty: float = 0.0

    def __post_init__(self) -> None:
        self.source = self.source or f"{self.platform}/{self.name}/{self.id}"

    def __str__(self) -> str:
        return printable(f"{self.name} ({self.id})" if self.id else self.name)

    def identities(self) -> set[str]:
        """A later submission that shares any of these takes this one's place."""
        return {self.source, self.row, self.email, f"{self.platform}/{self.name}/{self.id}"} - {""}


def find_submissions(
    source: Path,
    stack: ExitStack,
    leave_out: Collection[Path] = (),
    roster: Mapping[str, str] | None = None,
) -> list[Submission]:
    """Each submission, whose files can be read until `stack` is closed.

    `roster` has the names in Canvas's gradebook, by id.
    """
    if source.is_dir():
        files = _files_of_folder(source, leave_out)
    elif source.is_file():
        files = files_in_zip(stack.enter_context(open_zip(source, str(source))))
    else:
        raise InputError(f"{source} is not a folder or a zip: name the one with the submissions")
    submissions = _group(_unwrapped(files, is_zip=source.is_file()), roster or {})
    if not submissions:
        raise InputError(f"{source} is empty: put a file or a folder in it for each student")
    return submissions


def by_name(submissions: Collection[Submission]) -> dict[str, Submission]:
    """Each submission, under its student's name. Students who share a name also get their ids."""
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
    tests = (readings, _MOODLE.fullmatch, _GRADESCOPE.fullmatch)
    return any(test(file.name) for file in files for test in tests)


def _owner(name: str) -> str:
    return name.partition("/")[0] if "/" in name else _SUFFIXES.sub("", name)


def _group(files: list[File], roster: Mapping[str, str]) -> list[Submission]:
    found: dict[str, Submission] = {}
    from_canvas = _canvas_readings(files, roster)
    submitters: dict[str, list[dict[str, str]]] = {}
    for file in files:
        if file.name == _METADATA:
            with file.open() as stream:
                submitters = _submitters(line.decode(errors="replace") for line in stream)
            continue
        if match := _MOODLE.fullmatch(file.name):
            new, name = Submission(match["name"], "moodle", match["id"] or ""), match["file"]
            new.feedback_name = f"{match['start']}file_/feedback.txt"
        elif match := _GRADESCOPE.fullmatch(file.name):
            new = Submission(f"submission_{match['id']}", "gradescope", match["id"])
            name = match["file"]
        elif file.name in from_canvas:
            first, *others = from_canvas[file.name]
            new = Submission(first.name or first.id, "canvas", first.id, first.late)
            new.feedback_name = f"{first.start}{first.file_id}_feedback.txt"
            if others:
                new.doubt = f"{file.name} could be from user {first.id} or {others[0].id}"
            file, name = replace(file, uploaded=first.file_id), first.file
        else:
            new, name = Submission(_owner(file.name)), file.name.split("/", 1)[-1]
        submission = found.setdefault(new.source, new)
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
                submitted=s.get("created_at", ""),
            )
            for s in submitters.get(submission.name, ())
            if s.get("name")
        ] or [submission]
    return submissions


def _canvas_readings(files: list[File], roster: Mapping[str, str]) -> dict[str, list[Reading]]:
    """Canvas gives each file its own id. `hw_2025_3_ada.py` and `hw_2025_3_ben.py` are not its."""
    found = likeliest_readings((file.name for file in files), roster)
    ids = {(first.id, first.file_id) for first, *_ in found.values()}
    return {} if len(ids) == 1 and len({*map(_owner, found)}) > 1 else found


def _as_uploaded(files: list[File]) -> list[File]:
    """From `hw-1.py` to `hw.py`. Of two uploads with one name, the later keeps it."""
    uploads: dict[str, int] = {}
    renamed = []
    for file in sorted(files, key=lambda file: -file.uploaded):
        name = without_copy_number(file.name)
        is_latest = uploads.setdefault(name, file.uploaded) == file.uploaded
        renamed.append(file.renamed(name if is_latest else f"older/{file.uploaded}/{file.name}"))
    return renamed


def _submitters(lines: Iterable[str]) -> dict[str, list[dict[str, str]]]:
    """The part of Gradescope's YAML that says who handed in, and when.

    submission_123:
      :submitters:
      - :name: Ada Lovelace
        :sid: '1815'
      :created_at: 2027-03-01 17:00:00.000000000 Z
    """
    found: dict[str, list[dict[str, str]]] = {}
    students: list[dict[str, str]] = []
    is_listing = False
    for line in lines:
        if match := re.match(r"\ufeff?(submission_\d+):", line):
            students, is_listing = found.setdefault(match[1], []), False
        elif match := re.match(r"  ['\"]?:?(\w+)['\"]?:", line):
            is_listing = match[1] == "submitters"
            if match[1] == "created_at" and (time := _TIME.search(line)):
                for student in students:
                    student["created_at"] = time[1] + time[2].replace("Z", "+00:00")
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
