"""The names of the files in a download from Canvas, by the rules of its `content_zipper.rb`.

A name is NAME[_LATE]_USERID_FILEID_ORIGINAL, where NAME is a student's or a group's, in lower case.
NAME never has digits between two underscores. It may end in digits, though, and ORIGINAL may start
with them, so `group_2_502_9002_hw.py` could be user 2's `9002_hw.py` or user 502's `hw.py`.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import NamedTuple

_AFTER_NAME = re.compile(
    r"(?P<late>(?:LATE|late)_)?(?P<id>\d+|anon_[^\W_]+)_"
    r"(?:(?P<file_id>\d+)_(?P<file>.+)|(?:text|link)\.html)"
)


class Reading(NamedTuple):
    """One way to read a name. `start` is all that comes before the file's id."""

    name: str
    late: bool
    id: str
    file_id: int
    file: str
    start: str


def readings(name: str) -> list[Reading]:
    """Every way in which Canvas could have made this name. An anonymous one has no NAME."""
    found = []
    for cut in [0, *(underscore.end() for underscore in re.finditer("_", name))]:
        owner = name[:cut].removesuffix("_")
        if re.search(r"/|_\d+_", owner):
            break
        if match := _AFTER_NAME.fullmatch(name, cut):
            start, file_id = name[: match.end("id") + 1], int(match["file_id"] or 0)
            late, file = bool(match["late"]), match["file"] or name
            found.append(Reading(owner, late, match["id"], file_id, file, start))
            if late or not match["id"].isdecimal():
                return found[-1:]
    return [reading for reading in found if reading.name] or found


def likeliest_readings(names: Iterable[str], roster: Mapping[str, str]) -> dict[str, list[Reading]]:
    """For each name that is Canvas's, its one reading, or several if the evidence cannot decide.

    `roster` has the gradebook's students, by id.
    """
    found = {name: possible for name in names if (possible := readings(name))}
    certain = [possible[0] for possible in found.values() if len(possible) == 1]
    known = {(letters(reading.name), reading.id) for reading in certain}
    known |= {(letters(name), number) for number, name in roster.items()}
    digits = {len(str(reading.file_id)) for reading in certain}  # These ids come from one counter.

    def evidence(reading: Reading) -> tuple[bool, bool, bool]:
        is_known = (letters(reading.name), reading.id) in known
        return is_known, reading.id in roster, len(str(reading.file_id)) in digits

    return {
        name: [reading for reading in possible if evidence(reading) == max(map(evidence, possible))]
        for name, possible in found.items()
    }


def letters(name: str) -> str:
    """A name in any script, without its case, accents, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.casefold())))
