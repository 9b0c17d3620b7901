"""The seed of the secret inputs, which is made at first use and kept in a file for regrades."""

import os
import secrets
from dataclasses import replace
from pathlib import Path

from scratchlm._support.writing import PathLike, replacing
from scratchlm.course.assignments.assignment import Assignment
from scratchlm.course.assignments.cases import draw_cases
from scratchlm.course.assignments.handout import make_folder
from scratchlm.course.sandbox.inside import wire
from scratchlm.errors import InputError, warn


def with_secret_seed(assignment: Assignment, folder: PathLike) -> Assignment:
    """The assignment with a `hidden_seed`, so that checking it also tests on secret inputs.

    Unless the settings give one, it is kept in `NAME.secret-seed` beside the settings file. If
    there is no such file, or nothing can be written beside it, the seed is kept in `folder`.
    """
    rules = assignment.rules
    if assignment.is_self_check:
        warn("a self-check holds no secret inputs: grade with the settings file that it came from")
    if assignment.is_self_check or not assignment.tasks:
        return assignment
    seed = rules.hidden_seed
    if not seed or seed == rules.seed:  # Students know both 0 and the visible tests' seed.
        seed = _kept_seed(_seed_file(assignment, Path(folder)))
    for task in assignment.tasks:  # Drawn now, so that a fault in an exercise costs no student.
        seen = {wire.dumps(case.arguments) for case in task.cases}
        if all(wire.dumps(case.arguments) in seen for case in draw_cases(task.exercise, seed)):
            warn(
                f"the secret inputs of {task.exercise.name} are all among its visible ones, so a "
                "table of answers would pass: draw its inputs from rng"
            )
    return replace(assignment, rules=replace(rules, hidden_seed=seed))


def _seed_file(assignment: Assignment, folder: Path) -> Path:
    if assignment.settings_file is None:
        return folder / f"{assignment.name}.secret-seed"
    beside = assignment.settings_file.with_suffix(".secret-seed")
    elsewhere = folder / beside.name
    is_first_use = not elsewhere.exists() and os.access(beside.parent, os.W_OK)
    return beside if beside.exists() or is_first_use else elsewhere


def _kept_seed(path: Path) -> int:
    if not path.exists():
        make_folder(path.parent)
        with replacing(path, new_mode=0o600) as file:
            file.write(b"%d\n" % secrets.randbits(128))
    try:
        text = path.read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise InputError(f"cannot read the secret seed in {path}: {error.strerror}") from error
    if not (text.isdecimal() and len(text) < 100 and int(text)):
        raise InputError(
            f"{path} must hold the secret seed, a whole number above 0: "
            "restore it, or delete it to make a new seed"
        )
    return int(text)
