"""The output folder of `grade_class`, and its `record.json`, from which a regrade carries on."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from itertools import count
from operator import methodcaller
from pathlib import Path
from typing import Any

from scratchlm._support.writing import write_file
from scratchlm.course.grading.report import Mark, Report
from scratchlm.course.platforms.downloads import Submission
from scratchlm.errors import InputError, OutputError

_RECORD, _VERSION = "record.json", 1
_NOT_ALWAYS_WRITTEN = (
    *("gradebook.csv", "changes.csv", "leaderboard.csv"),
    *("similarity.csv", "similarity.html", "feedback/*.txt"),
)


class Record:
    """What earlier runs left in a folder. It keeps no students who took other tests than `tests`.

    students  each one's details. `reports`, before any late penalty, and `code` are by source.
    marks     for each cell of the gradebook, the mark that we replaced, if any, and ours
    """

    def __init__(self, folder: Path, assignment: str, tests: list[Mark]) -> None:
        self._folder = folder
        self._assignment = [assignment, *([test.name, test.max_score] for test in tests)]
        self.students: list[Submission] = []
        self.reports: dict[str, Report] = {}
        self.code: dict[str, list[str]] = {}
        self.marks: dict[str, list[float]] = {}
        self._gradebook = 0
        self._checksums: dict[str, int] = {}
        if (folder / _RECORD).exists():
            try:
                self._load(json.loads((folder / _RECORD).read_bytes()))
            except (OSError, ValueError, KeyError, TypeError) as error:
                raise InputError(
                    f"{folder / _RECORD} is damaged, or is from a newer scratchlm: "
                    "choose another output"
                ) from error

    def use_gradebook(self, text: str) -> None:
        """In a new export, a mark that we once replaced can only have been typed in again."""
        if (checksum := zlib.crc32(text.encode())) != self._gradebook:
            self.marks = {cell: marks[-1:] for cell, marks in self.marks.items()}
        self._gradebook = checksum

    def write(self, files: Mapping[str, bytes]) -> Path | None:
        """Write the files and the record. Return the folder that earlier files went to, if any.

        A file is moved there if it is out of date and is not rewritten, or if it would be rewritten
        and is not as we left it. One that cannot be written does not cost the others.
        """
        folders = (self._folder / f"earlier-{number}" for number in count(1))
        earlier, errors = next(folder for folder in folders if not folder.exists()), []
        paths = [path for pattern in _NOT_ALWAYS_WRITTEN for path in self._folder.glob(pattern)]
        present = {path.relative_to(self._folder).as_posix() for path in paths}
        for name in [*sorted(present - files.keys()), *files]:
            path, recorded = self._folder / name, self._checksums.get(name)
            if name in files and path.exists() and zlib.crc32(files[name]) == recorded:
                continue
            try:
                is_ours = path.is_file() and zlib.crc32(path.read_bytes()) == recorded
                if path.exists() and not (is_ours and name in files):
                    (earlier / name).parent.mkdir(parents=True, exist_ok=True)
                    path.rename(earlier / name)
                if name in files:
                    write_file(path, methodcaller("write", files[name]))
                    self._checksums[name] = zlib.crc32(files[name])
            except OutputError as error:
                errors.append(str(error))
            except OSError as error:
                errors.append(f"cannot move {path}: {error.strerror}; close it, and grade again")
        write_file(self._folder / _RECORD, methodcaller("write", self._saved()))
        if errors:
            raise OutputError(". ".join(errors[:3]))
        return earlier if earlier.exists() else None

    def _load(self, saved: dict[str, Any]) -> None:
        if saved["version"] != _VERSION:
            raise ValueError
        self.marks, self._gradebook = dict(saved["marks"]), saved["gradebook"]
        if saved["assignment"] == self._assignment:
            self._checksums = dict(saved["checksums"])
            self.students = [Submission(**student) for student in saved["students"]]
            for student in self.students:
                report = saved["reports"][student.source]
                tests = [Mark(**test) for test in report["tests"]]
                self.reports[student.source] = Report(**report | {"tests": tests})
                self.code[student.source] = saved["code"][student.source]

    def _saved(self) -> bytes:
        saved = {
            "version": _VERSION,
            "assignment": self._assignment,
            "students": [asdict(replace(student, files=[])) for student in self.students],
            "reports": {s.source: asdict(self.reports[s.source]) for s in self.students},
            "code": {s.source: self.code[s.source] for s in self.students},
            "marks": self.marks,
            "gradebook": self._gradebook,
            "checksums": self._checksums,
        }
        return json.dumps(saved).encode()
