"""The autograder's speed: checking `backprop` once, and a Canvas download of 300 to a gradebook.

    python benchmarks/course.py [STUDENTS]

The class is seeded. Of every 20 submissions, 6 are right, 7 have one to three known mistakes,
1 is the untouched starter, 5 have a function that loops, crashes, does not parse and so on, and
1 cannot be read. Some are late, some zipped, and some handed in twice or with a write-up.
Another 5 students are in the gradebook but hand in nothing.
"""

import csv
import io
import json
import random
import statistics
import sys
import tempfile
import zipfile
from pathlib import Path

from harness import print_row, scratchlm

from scratchlm.course import write_handout
from scratchlm.course.assignments.known_mistakes import variants
from scratchlm.course.assignments.solutions import backprop

RIGHT = Path(backprop.__file__).read_text("utf-8")
FAULTS = [
    "while True: pass",
    "import time; time.sleep(1000)",
    "np.ones((10**5, 10**5))",
    "while True: print(dy)",
    "import os; os._exit(1)",
    "import sys; sys.exit()",
    "input()",
    "import torch",
    "return (dy",
    "return dy.nothing",
]
TRAINING_CELL = "%matplotlib inline\nwhile True:\n    linear_forward(x, W, b)"
ABSENT, POINTS = 5, 50


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def uploads(number, rng, starter):
    """One student's files, the oldest first."""
    kind, cells = number % 20, [RIGHT]
    if kind == 19:
        return {("backprop.pdf", "backprop.zip", "backprop.ipynb")[number % 3]: "%PDF"}
    if 6 <= kind < 13:
        cells += [wrong.source for wrong in rng.sample(variants("backprop"), rng.randint(1, 3))]
    elif kind == 13:
        cells = [starter]
    elif kind > 13:
        cells = [RIGHT.replace("def tanh_backward", "def unused")]
        cells.append(
            f"def tanh_backward(dy, cache):\n    {FAULTS[number // 20 % 2 * 5 + kind - 14]}"
        )
    suffix, code = ".py", "\n\n".join(cells)
    if number % 3 == 0:
        cells = [{"cell_type": "code", "source": cell} for cell in [*cells, TRAINING_CELL]]
        suffix, code = ".ipynb", json.dumps({"cells": cells})
    if number % 7 == 0:
        files = {f"hw/backprop{suffix}": code, "hw/old.py": starter, "__MACOSX/hw/._old.py": ""}
        return {"hw.zip": zipped(files)}
    if number % 7 == 1:
        return {"backprop.py": starter, f"backprop-1{suffix}": code}
    return {f"backprop{suffix}": code, "write-up.pdf": "%PDF"}


def write_class(folder, students):
    """Write submissions.zip and gradebook.csv. A student's id is 1000 plus their number."""
    rng, files = random.Random(0), {}
    starter = write_handout("backprop", folder).read_text("utf-8")
    for number in range(students):
        start = f"student{number}_{'LATE_' * (number % 11 == 0)}{1000 + number}"
        for name, content in uploads(number, rng, starter).items():
            files[f"{start}_{90000 + len(files)}_{name}"] = content
    (folder / "submissions.zip").write_bytes(zipped(files))
    rows = ["Student,ID,Quiz (1),backprop (2)", f"    Points Possible,,5.00,{POINTS}.00"]
    rows += [f'"Student, {number}",{1000 + number},4.00,' for number in range(students + ABSENT)]
    (folder / "gradebook.csv").write_text("\n".join(rows), "utf-8")


def course(*arguments):
    return scratchlm("course", *arguments)


def main(students):
    print_row("Job", "Time", "Peak memory of the largest process", "Result")
    print_row(*["---"] * 4)
    runs = [course("check", "backprop", backprop.__file__) for _ in range(5)]
    seconds, peak = statistics.median(r.seconds for r in runs), max(r.peak_mb for r in runs)
    print_row("check", f"{seconds:.2f} s", f"{peak:.0f} MB", f"{runs[0].result['score']:g} points")
    with tempfile.TemporaryDirectory() as scratch:
        folder, output = Path(scratch), Path(scratch, "grades")
        write_class(folder, students)
        options = ["--gradebook", folder / "gradebook.csv", "-o", output]
        run = course("grade", "backprop", folder / "submissions.zip", *options)
        with (output / "gradebook.csv").open(encoding="utf-8") as table:
            marks = [row["backprop (2)"] for row in csv.DictReader(table)][1:]
    misjudged = sum(
        (mark == str(POINTS)) != (n % 20 < 6) for n, mark in enumerate(marks[:students])
    )
    result = (
        f"{sum(map(bool, marks))} marks, {misjudged} misjudged as right or wrong; listed: "
        f"{len(run.result['problems'])} unreadable, "
        f"{len(run.result['gradebook']['no_submission'])} with no submission"
    )
    print_row(f"grade {students}", f"{run.seconds:.0f} s", f"{run.peak_mb:.0f} MB", result)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 300)
