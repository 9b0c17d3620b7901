"""Scripts and notebooks as students really hand them in."""

import pytest

from scratchlm.course import check_submission
from scratchlm.course.sandbox.inside.program import Program
from tests.course.helpers import (
    check,
    failures,
    feedback,
    notebook,
    settings,
    solution,
    write,
    write_zip,
)

TANH = "def tanh_forward(x):\n    return np.tanh(x), x\n"
TANH_BACKWARD = "def tanh_backward(dy, x):\n    return dy / np.cosh(x) ** 2\n"


def test_magics_and_training_cells_do_not_stop_a_notebook(tmp_path):
    cells = [
        "%matplotlib inline\n!pip install x \\\n  y\nimport matplotlib.pyplot as plt, numpy as np",
        "%%bash\necho 'not python",
        "pip install numpy",
        "def tanh_forward(x):\n    raise NotImplementedError",
        "np.tanh?\nfiles = !ls\n%time TWO = (5\n% 3)\nif files:\n    !ls",
        f"%%time\n{TANH}",
        TANH_BACKWARD.replace("** 2", "** TWO"),
        "x = np.load('data.npy')\nwhile True:\n    y, cache = tanh_forward(x)",
        "name = input()\nplt.plot(y)\nexit()",
    ]
    report = check(tmp_path, "tanh", notebook(*cells), name="a.ipynb")
    assert (failures(report), report.notes) == ({}, [])


def test_a_syntax_error_gives_its_cell_and_costs_only_its_function(tmp_path):
    cells = ["import numpy as np", TANH, TANH_BACKWARD.replace(":", "")]
    report = check(tmp_path, "tanh", notebook(*cells), name="a.ipynb")
    assert list(failures(report)) == ["tanh_backward: dx"]
    assert "Syntax error" in report.notes[0]
    assert "cell 4, line 1: def tanh_backward(dy, x)" in feedback(report, "tanh_backward")


@pytest.mark.parametrize(
    ("broken", "line"),
    [
        ("def g(x):\n    return (x +\n", 6),
        ("def g(x):\n", 5),
        ("def g(x):\n    a = 1\n  b = 2\n", 7),
        ('def g(x):\n    """Unended\n', 6),
        ("def g(x):\n    nonlocal y\n", 6),
        ("def g(x):\n    return “x”\n", 6),
    ],
)
def test_the_blocks_around_a_syntax_error_survive(broken, line):
    program = Program({"a.py": f'"""Title\nSecond line\n"""\nA = 1\n{broken}B = 2\n{TANH}'})
    ((_, (error, names)),) = program.broken
    assert (error.lineno, names[0]) == (line, "g")
    assert [name for s in program.statements for name in s.binds][-3:] == ["A", "B", "tanh_forward"]


def test_only_what_a_function_needs_is_run():
    lines = [
        "TABLE = {}",
        "for i in range(3): TABLE[i] = i",
        "TABLE.update(a=1)",
        "def register(g): TABLE[g.__name__] = g",
        "@register\ndef helper(): pass",
        "def f(x): return TABLE[x]",
        "x = load()",
        "print(f(x))",
        "def train(): f(1)",
        "train()",
    ]
    program = Program({"a.py": "\n".join(lines)})
    assert [statement.node.lineno for statement in program.needed_by(["f"])] == [1, 2, 3, 4, 6, 7]


def test_a_fault_outside_functions_costs_only_those_that_use_its_names(tmp_path):
    code = """
    import torch
    SCALE = 1
    while True: SCALE = 1

    def tanh_backward(dy, cache):
        return torch.tensor(dy)

    def sigmoid_forward(x):
        return sigmoid(x) * SCALE, (x, sigmoid(x))
    """
    report = check(tmp_path, "tanh sigmoid", solution("backprop", code), "seconds = 0.3")
    assert list(failures(report)) == ["tanh_backward: dx"]
    assert "importing torch is not allowed" in feedback(report, "tanh_backward")
    assert ["not allowed" in report.notes[0], "time limit" in report.notes[1]] == [True, True]


@pytest.mark.parametrize(
    ("header", "encoding", "newline"),
    [("# é", "utf-8-sig", "\r\n"), ("# coding: cp1252\n# é", "cp1252", "\n")],
)
def test_a_script_is_decoded_as_python_would(header, encoding, newline, tmp_path):
    code = f"{header}\nimport numpy as np\n{TANH}{TANH_BACKWARD}"
    (tmp_path / "A.PY").write_bytes(code.replace("\n", newline).encode(encoding))
    assert check_submission(settings(tmp_path, "tanh"), tmp_path / "A.PY").score == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.py", TANH.encode("utf-16"), "save it as UTF-8"),
        ("a.py", b"#" * 600_000, "characters of code"),
        ("a.py", b"x = " + b"1+" * 100_000 + b"1", "cannot read this block|too deeply nested"),
        ("a.py", b"", "no function named tanh_forward"),
        ("a.ipynb", b'{"cells": [', "not a notebook"),
        ("a.ipynb", b'{"cells": [{"cell_type": "code", "source": [1]}]}', "not a notebook"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_run_still_gets_a_report(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    report = check_submission(settings(tmp_path, "tanh"), tmp_path / name)
    assert (report.score, report.max_score) == (0, 2)
    assert any(part in str(report) for part in message.split("|"))


def test_scratch_work_does_not_replace_a_function(tmp_path):
    cells = [
        "%pylab inline\nid = 2\nabs = 0",
        "def tanh_forward(x):\n    display(x)\n    return sign(x) * tanh(abs(x)), x",
        "def square(x):\n    return x**id",
        "def tanh_backward(dy, x):\n    return dy / max(map(square, [np.cosh(x)]), key=len)",
        "from builtins import max\ntanh_forward = ones((2, 2))\nsquare = square(3)",
        "len = 0\nfor max in range(3): len += max\nnp = None",
    ]
    report = check(tmp_path, "tanh", notebook(*cells), name="a.ipynb")
    assert (failures(report), report.notes) == ({}, [])


def test_helper_modules_are_imported_under_the_same_rules(tmp_path):
    files = {
        "hw.py": "from shapes import tanh_forward, sigmoid_forward\nfrom lib.slopes import *",
        "shapes.py": f"import matplotlib\nimport numpy as np\n{TANH}"
        "def sigmoid_forward(x):\n    import torch",
        "lib/slopes.py": f"from .base import np\n{TANH_BACKWARD}",
        "lib/base.py": "import numpy as np",
        "unused.py": "syntax error",
    }
    for name, code in files.items():
        write(tmp_path / "s" / name, code)
    homework = settings(tmp_path, "tanh sigmoid")
    at_home = check_submission(homework, tmp_path / "s/hw.py")
    assert at_home.score == 2
    assert at_home.notes == [
        "hw.py imports lib/base.py, lib/slopes.py, shapes.py: hand in all of these files."
    ]
    assert "torch is not allowed" in feedback(at_home, "sigmoid_forward")
    assert "in shapes.py, line 6" in feedback(at_home, "sigmoid_forward")
    zipped = write_zip(tmp_path / "a.zip", {f"work/{name}": code for name, code in files.items()})
    assert check_submission(homework, zipped).tests == at_home.tests
