"""Reading Canvas's exported gradebook or Moodle's grading worksheet, and finding a student's row.

The rules for Moodle's names are those of its `downloader.php` and `gradingtable.php`.
"""

import html
import re
import unicodedata
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from scratchlm.course.platforms.canvas import letters
from scratchlm.course.platforms.downloads import Submission
from scratchlm.course.platforms.sheet import Cell, read_rows
from scratchlm.course.settings import read_time
from scratchlm.errors import InputError, SettingsError, option
from scratchlm.text.files import DEFAULT_ENCODING, open_bytes

Row = dict[str, Cell]
"""A student's cells, under their headings in lower case."""

_HEADERS = (("student", "id"), ("lastname", "id"), ("identifier", "grade"))
_COLUMN_ID = re.compile(r" \((\d+)\)$")
_OTHER_IDS = ("sis user id", "sis login id", "id number", "email address", "username")
_NOT_IN_FOLDERS = re.compile(r"[\x00-\x1f&<>\"`|':\\/*?]")


class Gradebook:
    """`rows` and `names` are by student id. `column` is the heading of the one to fill.

    That is the column that the argument names, or else the one with the assignment's title.
    """

    def __init__(self, path: Path, column: str | None, assignment: str, encoding: str) -> None:
        self._path = path
        # As plain UTF-8, a byte-order mark is kept if it is there, and is not added if it is not.
        self.encoding = "utf-8" if encoding == DEFAULT_ENCODING else encoding
        self.text = self._read()
        delimiter, header, rows = self._table()
        self.titles = {title.casefold(): title for title in header}
        self.platform = "moodle" if "identifier" in self.titles else "canvas"
        self.rows: dict[str, Row] = {}
        for row in rows:
            # Moodle writes "Participant 11", and a spreadsheet may have made 11.0 of Canvas's 11.
            written = value(row, "identifier" if self.platform == "moodle" else "id")
            number = re.sub(r"^.*\s|[.,]0+$", "", written)
            if number.isdecimal() and self.rows.setdefault(number, row) is not row:
                raise InputError(f"{path} has two rows with the id {number}: delete one")
        self.names = {n: _name(row) or value(row, "identifier") for n, row in self.rows.items()}
        if self.platform == "moodle":
            self.column = "grade"
            most = {number: value(row, "maximum grade") for number, row in self.rows.items()}
        else:
            possible = self._points_possible(rows)
            self.column = self._choose(possible, column, assignment)
            most = dict.fromkeys(self.rows, possible[self.column])
        if [*map(str.casefold, header)].count(self.column) > 1:
            raise InputError(f"{path} has two columns named {self.titles[self.column]}: delete one")
        self.points = {number: self._points(text) for number, text in most.items()}
        written = "".join(most.values())
        self.decimal_comma = "," in written or (delimiter == ";" and "." not in written)

    def identify(self, submission: Submission) -> list[Submission]:
        """The submission with what its row says, once for each member if it is a Moodle team's.

        If it has no row, or might have another, its `row` stays empty.
        """
        if submission.row or submission.doubt:
            return [submission]
        is_team = submission.platform == "moodle" and "group" in self.titles
        numbers = self._members(submission) if is_team else self._rows_of(submission)
        if not numbers or (len(numbers) > 1 and not is_team):
            return [submission]
        found = []
        for number in numbers:
            row = self.rows[number]
            aliases = [number, _name(row), *(value(row, column) for column in _OTHER_IDS)]
            student = replace(submission, row=f"{self.platform} {number}", aliases=aliases)
            if is_team:
                student.name, student.id = self.names[number], number
            if submission.platform == "moodle" and "status" in self.titles:
                status = value(row, "status")  # Submitted for grading - 2 days 3 hours late - ...
                student.late = bool(re.search(r"\blate\b", status, re.IGNORECASE))
                student.submitted = _moodle_time(value(row, "last modified (submission)"))
                student.extended = _moodle_time(status)
            found.append(student)
        return found

    def _rows_of(self, submission: Submission) -> list[str]:
        """A platform's own id is looked up in its own column alone. Names alone never match."""
        if submission.platform in ("canvas", "moodle"):
            row = self.rows.get(submission.id) if submission.platform == self.platform else None
            # A team's folder has the group's id, which some participant may have too.
            if row and (self.platform == "canvas" or _is_folder_of(submission.name, _name(row))):
                return [submission.id]
            return []
        own = {text.casefold() for text in (submission.id or submission.name, submission.email)}
        if submission.source.startswith(f"gradescope/submission_{submission.id}/"):
            own.remove(submission.id)  # With no student id, this is only the submission's number.
        columns = _OTHER_IDS if submission.platform else (*_OTHER_IDS, "id")
        return [
            number
            for number, row in self.rows.items()
            if (own - {""}) & {value(row, column).casefold() for column in columns}
        ]

    def _members(self, team: Submission) -> list[str]:
        """A team's folder has its group's name. If two groups would have that folder, nobody."""
        groups = {number: value(row, "group") for number, row in self.rows.items()}
        folder = _as_folder(team.name)
        # Moodle escapes the group's name as HTML before it removes the characters.
        named = {
            g for g in groups.values() if folder in map(_as_folder, (g, html.escape(g, False)))
        }
        return [number for number in groups if {groups[number]} == named]

    def _read(self) -> str:
        with open_bytes(self._path) as file:
            content = file.read()
        try:
            return content.decode(self.encoding)
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{self._path} is not {self.encoding} text: export it again as CSV, "
                f"or pass {option('encoding')}, such as cp1252"
            ) from error

    def _table(self) -> tuple[str, list[str], list[Row]]:
        """The delimiter, which depends on the platform's language, the header, and the rest."""
        for delimiter in ",;\t":
            rows = read_rows(self.text, delimiter)
            for row in rows:
                header = [unicodedata.normalize("NFKC", cell.value) for cell in row]
                lower = [title.casefold() for title in header]
                if any(set(lower) >= {*pair} for pair in _HEADERS):
                    return delimiter, header, [dict(zip(lower, r, strict=False)) for r in rows]
        raise InputError(
            f"{self._path} has neither Canvas's columns Student and ID, nor Moodle's Identifier "
            "and Grade: export the gradebook or the grading worksheet again, as CSV and in English"
        )

    def _points_possible(self, rows: list[Row]) -> dict[str, str]:
        """The points of each column that is an assignment, even if they are missing."""
        for row in rows:
            if any(letters(cell.value) == "pointspossible" for cell in row.values()):
                return {
                    title: cell.value
                    for title, cell in row.items()
                    if cell.value[:1].isdigit() or (_COLUMN_ID.search(title) and not cell.value)
                }
        raise InputError(f"{self._path} has no Points Possible row: export it again from Canvas")

    def _choose(self, possible: dict[str, str], column: str | None, assignment: str) -> str:
        """Canvas heads a column `Title (ID)`. It may be named by the whole, the title or the id."""

        def spellings(heading: str) -> list[str]:
            parts = [heading, *_COLUMN_ID.split(heading)[: 2 if column else 1]]
            return [re.sub(r"[\s_]", "", part) for part in parts]

        wanted = unicodedata.normalize("NFKC", column or assignment)
        found = [h for h in possible if re.sub(r"[\s_]", "", wanted.casefold()) in spellings(h)]
        if len(found) == 1:
            return found[0]
        if not possible:
            raise InputError(f"{self._path} has no assignment with points: make one in Canvas")
        titles = "; ".join(self.titles[heading] for heading in found or possible)
        raise InputError(
            f"{self._path} has {'several columns' if found else 'no column'} named {wanted}: "
            f"name the one to fill with {option('column')}, from among: {titles}"
        )

    def _points(self, text: str) -> float:
        if not (points := read_number(text)):
            raise InputError(
                f"the column {self.titles[self.column]} of {self._path} must be out of a number "
                f"of points, such as 10 or 10.00, not {text!r}"
            )
        return points


def value(row: Row, heading: str) -> str:
    """A cell's text, which is empty if the row has no such cell."""
    return row[heading].value if heading in row else ""


def read_number(text: str) -> float | None:
    """A mark, with a decimal point or comma. None for anything else, such as 1,000."""
    text = unicodedata.normalize("NFKC", text)
    is_plain = re.fullmatch(r"\d+(\.\d+|,\d\d?|,\d{4,})?", text)
    return float(text.replace(",", ".")) if is_plain else None


def _name(row: Row) -> str:
    parts = (value(row, heading) for heading in ("student", "full name", "lastname", "firstname"))
    return ", ".join(filter(None, parts))


def _as_folder(name: str) -> str:
    """What is left of a name once Moodle and any system have made a folder's name of it."""
    return re.sub(r"[\s_]", "", _NOT_IN_FOLDERS.sub("", unicodedata.normalize("NFC", name)))


def _is_folder_of(folder: str, full_name: str) -> bool:
    """Whether it is that name, perhaps in another order or with a middle name, or is blind."""
    if folder == "Participant" or letters(folder) == letters(full_name):
        return True
    fewer, more = sorted(({*map(letters, name.split())} for name in (folder, full_name)), key=len)
    return len(fewer) > 1 and fewer <= more


def _moodle_time(text: str) -> str:
    """`Monday, 1 March 2027, 5:00 PM`, anywhere in the text, in ISO format. It may be absent."""
    with suppress(SettingsError):
        if found := re.search(r"\w+\s\w+,?\s\d{4},\s[^-]*[^-\s]", text):
            return read_time(found[0], "").isoformat(timespec="minutes")
    return ""
