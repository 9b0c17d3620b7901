"""A Gradescope autograder: writing its zip file, and what that runs.

setup.sh, run_autograder, requirements.txt
scratchlm/      this package, which is on no index
assignment/     settings.ini, and the files that it names
"""

import io
import json
import os
import re
import sys
import time
import zipfile
from pathlib import Path

from scratchlm.course.assignments.assignment import BUILT_IN
from scratchlm.course.assignments.loading import load_assignment, read_settings
from scratchlm.course.grading.checking import Checking
from scratchlm.course.grading.files import files_in
from scratchlm.course.grading.rehearsal import rehearse, unreadable_python
from scratchlm.errors import InputError, OutputError, SettingsError
from scratchlm.storage import PathLike, replacing
from scratchlm.text.files import DEFAULT_ENCODING, read_lines

_PACKAGE = Path(__file__).parents[2]
_SCRIPTS = {"setup.sh": "setup.sh", "run_autograder": "run_autograder.sh"}
_SETTINGS = "assignment/settings.ini"
_STUDENT = "nobody"


def write_bundle(
    assignment: PathLike, output: PathLike, *, encoding: str = DEFAULT_ENCODING
) -> None:
    """Write the zip file to upload to Gradescope. It holds the answers: keep it from students."""
    loaded = load_assignment(assignment, encoding)
    if loaded.is_self_check:
        raise InputError(f"{assignment} is a self-check: name the settings file that it came from")
    rules, shares_library = loaded.rules, "scratchlm" not in loaded.rules.banned_modules
    members = {
        name: (Path(__file__).parent / source)
        .read_text("utf-8")
        .replace("@VERSION@", rules.python or "3")
        .replace("@STUDENTS_MAY_IMPORT_SCRATCHLM@", str(shares_library).lower())
        .encode()
        for name, source in _SCRIPTS.items()
    }
    # The built-in exercises need only NumPy, and a small image is quicker to build.
    requirements = ["lazy_loader>=0.4", "numpy>=1.26", *rules.requirements]
    if loaded.model or rules.exercises or shares_library:
        requirements += ["numba>=0.61,<0.69", "scipy>=1.11", "threadpoolctl>=3.5", "tqdm>=4.60"]
    members["requirements.txt"] = "".join(f"{line}\n" for line in requirements).encode()
    members |= _assignment_files(assignment, output, encoding)
    for file in sorted(_PACKAGE.rglob("*")):
        if file.is_file() and "__pycache__" not in file.parts:
            members[file.relative_to(_PACKAGE.parent).as_posix()] = file.read_bytes()
    with replacing(output) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3  # Unix, or unzip would ignore the permissions.
            entry.external_attr = (0o100755 if name in _SCRIPTS else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def _assignment_files(assignment: PathLike, output: PathLike, encoding: str) -> dict[str, bytes]:
    """The settings, rewritten to name copies of their files that lie beside them."""
    if assignment in BUILT_IN:
        return {_SETTINGS: f"[assignment]\nname = {assignment}\n[points]\n{assignment}\n".encode()}
    settings, files = read_settings(assignment, encoding), {}
    if "name" not in map(str.lower, settings["assignment"]):
        settings["assignment"]["name"] = re.sub(r'[\\:*?"<>|]', "_", Path(assignment).stem)
    for section, key, name in (
        ("assignment", "exercises", "exercises.py"),
        ("model", "vocabulary", "vocabulary"),
        ("model", "text", "text.txt"),
    ):
        for written in [other for other in settings[section] if other.lower() == key]:
            if not settings[section][written]:
                continue
            source = Path(assignment).parent / settings[section][written]
            if Path(output).exists() and source.samefile(output):
                raise OutputError(
                    f"{output} is named in {assignment}, and would be lost: choose another output"
                )
            if key == "text":
                content = "".join(f"{line}\n" for line in read_lines(source, encoding)).encode()
            else:
                name += source.suffix if key == "vocabulary" else ""
                content = source.read_bytes()
            settings[section][written], files[f"assignment/{name}"] = name, content
    text = io.StringIO()
    settings.write(text)
    return {_SETTINGS: text.getvalue().encode(), **files}


def run_autograder(root: Path) -> None:
    """Grade `root/submission`, and end by the deadline: a run that Gradescope stops scores 0."""
    started = time.monotonic()
    user = _STUDENT if sys.platform != "win32" and os.geteuid() == 0 else None
    if user is None:
        print("warning: not root, so the student's code runs as you", file=sys.stderr)
    elif problem := unreadable_python(user):
        print(f"warning: {problem}", file=sys.stderr)
    assignment = load_assignment(root / "source" / _SETTINGS)
    try:
        rehearse(assignment, user)
    except SettingsError as error:  # Gradescope then reports a failed autograder, not a mark.
        sys.exit(f"The autograder is not set up correctly: {error}")
    deadline = started + assignment.rules.deadline
    for report in Checking(
        assignment, files_in(root / "submission"), user, deadline=deadline
    ).run():
        with replacing(root / "results" / "results.json") as file:
            file.write(json.dumps(report.to_json(), allow_nan=False, indent=1).encode())


if __name__ == "__main__":
    run_autograder(Path(sys.argv[1]))
