"""The autograder's speed: checking `backprop` once, and grading a class of 200.

    python benchmarks/course.py [STUDENTS]

The class is seeded. Of every 20 submissions, 6 are right, 7 have one to three known mistakes,
1 is the untouched starter, and 6 are broken: by a loop, a crash, a syntax error and so on.
"""

import csv
import json
import random
import statistics
import sys
import tempfile
from pathlib import Path

from harness import print_row, python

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


def write_class(folder, students):
    """Write the submissions, and return the names of the right ones."""
    rng, right, faults = random.Random(0), set(), 0
    starter = write_handout("backprop", folder.parent).read_text("utf-8")
    for number in range(students):
        name, kind, cells = f"student{number:03}", number % 20, [RIGHT]
        if kind < 6:
            right.add(name)
        elif kind < 13:
            cells += [wrong.source for wrong in rng.sample(variants("backprop"), rng.randint(1, 3))]
        elif kind == 13:
            cells = [starter]
        else:
            cells = [RIGHT.replace("def tanh_backward", "def unused")]
            cells.append(f"def tanh_backward(dy, cache):\n    {FAULTS[faults % len(FAULTS)]}")
            faults += 1
        if number % 3:
            (folder / f"{name}.py").write_text("\n\n".join(cells), "utf-8")
        else:
            cells = [{"cell_type": "code", "source": cell} for cell in [*cells, TRAINING_CELL]]
            (folder / f"{name}.ipynb").write_text(json.dumps({"cells": cells}))
    return right


def course(*arguments):
    return python("-m", "scratchlm", "course", *arguments, "--json")


def main(students):
    print_row("Job", "Time", "Peak memory of the largest process", "Result")
    print_row(*["---"] * 4)
    runs = [course("check", "backprop", backprop.__file__) for _ in range(5)]
    seconds, peak = statistics.median(r.seconds for r in runs), max(r.peak_mb for r in runs)
    print_row("check", f"{seconds:.2f} s", f"{peak:.0f} MB", f"{runs[0].result['score']:g} points")
    with tempfile.TemporaryDirectory() as scratch:
        folder, output = Path(scratch, "class"), Path(scratch, "grades")
        folder.mkdir()
        right = write_class(folder, students)
        run = course("grade", "backprop", folder, "-o", output)
        with (output / "grades.csv").open(encoding="utf-8-sig") as table:
            rows = list(csv.DictReader(table))
    full = {row["name"] for row in rows if row["score"] == row["max_score"]}
    result = f"{len(rows)} results, {len(full ^ right)} misjudged as right or wrong"
    print_row(f"grade {students}", f"{run.seconds:.0f} s", f"{run.peak_mb:.0f} MB", result)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
