"""A Gradescope autograder: writing its zip file, and what that runs.

setup.sh, run_autograder, requirements.txt
scratchlm/      this package, which is on no index
assignment/     settings.ini, and the files that it names

To try a bundle, give it another root. The variable PYTHON picks the interpreter.

    export AUTOGRADER_ROOT=$PWD/trial
    mkdir -p trial/submission && cp handout/week3.py trial/submission
    unzip -q autograder.zip -d trial/source
    bash trial/source/setup.sh && trial/source/run_autograder
    cat trial/results/results.json
"""

import io
import json
import os
import re
import sys
import time
import zipfile
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from scratchlm._support.writing import PathLike, replacing
from scratchlm.course.assignments.assignment import BUILT_IN, Assignment
from scratchlm.course.assignments.loading import load_assignment, read_settings
from scratchlm.course.assignments.secret_seed import with_secret_seed
from scratchlm.course.grading.checking import Checking
from scratchlm.course.grading.files import files_in
from scratchlm.course.grading.rehearsal import rehearse, unreadable_python
from scratchlm.course.grading.report import Mark, Report
from scratchlm.course.platforms.downloads import Submission, by_name
from scratchlm.course.platforms.late import penalized, with_penalties
from scratchlm.course.sandbox.confinement import require_container_confinement
from scratchlm.course.settings import read_time
from scratchlm.errors import InputError, OutputError, SettingsError
from scratchlm.text.files import DEFAULT_ENCODING, read_lines

_PACKAGE = Path(__file__).parents[2]
_SCRIPTS = {"setup.sh": "setup.sh", "run_autograder": "run_autograder.sh"}
_SETTINGS = "assignment/settings.ini"
_STUDENT = "nobody"
_REQUIREMENTS = ("lazy_loader>=0.4", "numpy>=1.26", "threadpoolctl>=3.5", "tqdm>=4.60")
_PYTHONS = ("3.10", "3.11")
"""The versions that Ubuntu 22.04 has."""


def write_bundle(
    assignment: PathLike, output: PathLike, *, encoding: str = DEFAULT_ENCODING
) -> None:
    """Write the zip file to upload to Gradescope. It holds the answers: keep it from students."""
    loaded = load_assignment(assignment, encoding)
    if loaded.is_self_check:
        raise InputError(f"{assignment} is a self-check: name the settings file that it came from")
    if loaded.rules.python not in (None, *_PYTHONS):
        raise SettingsError(
            f"{assignment}: Gradescope's image, Ubuntu 22.04, cannot install Python "
            f"{loaded.rules.python}: set python to {' or '.join(_PYTHONS)}"
        )
    for due in filter(None, [loaded.late.due, *loaded.extensions.values()]):
        read_time(due, f"in {assignment}, a due time", needs_zone=True)
    loaded = with_secret_seed(loaded, Path(output).parent)
    rules, shares_library = loaded.rules, "scratchlm" not in loaded.rules.banned_modules
    members = {
        name: (Path(__file__).parent / source)
        .read_text("utf-8")
        .replace("@VERSION@", rules.python or "3")
        .replace("@STUDENTS_MAY_IMPORT_SCRATCHLM@", str(shares_library).lower())
        .encode()
        for name, source in _SCRIPTS.items()
    }
    # The built-in exercises need no Numba or SciPy, and a small image is quicker to build.
    requirements = [*_REQUIREMENTS, *rules.requirements]
    if loaded.model or rules.exercises or shares_library:
        requirements += ["numba>=0.61,<0.69", "scipy>=1.11"]
    members["requirements.txt"] = "".join(f"{line}\n" for line in requirements).encode()
    members |= _assignment_files(assignment, rules.hidden_seed, output, encoding)
    for file in sorted(_PACKAGE.rglob("*")):
        if file.is_file() and "__pycache__" not in file.parts:
            members[file.relative_to(_PACKAGE.parent).as_posix()] = file.read_bytes()
    with replacing(output) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3  # Unix, or unzip would ignore the permissions.
            entry.external_attr = (0o100755 if name in _SCRIPTS else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def _assignment_files(
    assignment: PathLike, seed: int | None, output: PathLike, encoding: str
) -> dict[str, bytes]:
    """The settings, rewritten to hold the secret seed, and to name copies of their files."""
    if assignment in BUILT_IN:
        written = f"[assignment]\nname = {assignment}\nhidden_seed = {seed}\n[points]\n{assignment}"
        return {_SETTINGS: written.encode()}
    settings, files = read_settings(assignment, encoding), {}
    if seed is not None:
        spellings = [key for key in settings["assignment"] if re.match("(?i)hidden.seed", key)]
        settings["assignment"].update(dict.fromkeys(spellings or ["hidden_seed"], str(seed)))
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
    if problem := unreadable_python(user):
        print(f"warning: {problem}", file=sys.stderr)
    assignment = load_assignment(root / "source" / _SETTINGS)
    try:
        require_container_confinement(user)
        rehearse(assignment, user)
        penalty = _late_penalty(assignment, root / "submission_metadata.json")
    except SettingsError as error:  # Gradescope then reports a failed autograder, not a mark.
        sys.exit(f"The autograder is not set up correctly: {error}")
    deadline = started + assignment.rules.deadline
    checking = Checking(assignment, files_in(root / "submission"), user, deadline=deadline)
    for report in checking.run():
        results = _with_total_withheld(penalized(report, penalty)).to_json()
        with replacing(root / "results" / "results.json") as file:
            file.write(json.dumps(results, allow_nan=False, indent=1).encode())


def _late_penalty(assignment: Assignment, metadata: Path) -> float:
    """An extension moves a user's own due date. A group gets its members' least penalty."""
    if not (assignment.late.penalty or assignment.late.per_day) or not metadata.exists():
        return 0.0
    details, members = json.loads(metadata.read_bytes()), []
    submitted, due = details["created_at"], details["assignment"]["due_date"]
    for user in details["users"]:
        own_due = (user.get("assignment") or {}).get("due_date") or due
        late = datetime.fromisoformat(submitted) > datetime.fromisoformat(own_due)
        member = Submission(user["name"], "gradescope", user.get("sid") or "", late, user["email"])
        members.append(replace(member, submitted=submitted, extended=own_due * (own_due != due)))
    judged = with_penalties(by_name(members), assignment.late, assignment.extensions)
    return min((member.penalty for member in judged.values()), default=0.0)


def _with_total_withheld(report: Report) -> Report:
    """Gradescope withholds the total while a test is yet to be shown, but not for a `hidden` one.

    So the points of the hidden tests move to one test, which is shown with the published grades.
    """
    hidden = [test for test in report.tests if test.visibility == "hidden"]
    if not hidden:
        return report
    score, most = sum(test.score for test in hidden), sum(test.max_score for test in hidden)
    total = Mark("Hidden tests", score, most, score == most, visibility="after_published")
    tests = [
        replace(test, score=0, max_score=0, feedback=f"{test.score:g} of {test.max_score:g}")
        if test in hidden
        else test
        for test in report.tests
    ]
    return replace(report, tests=[*tests, total])


if __name__ == "__main__":
    run_autograder(Path(sys.argv[1]))
