"""Whatever one function does, it costs only that function."""

import os
import re
import sys
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, strategies as st

from scratchlm.course.comparing import difference, equal, show
from scratchlm.course.sandbox.inside import wire
from scratchlm.course.sandbox.sandbox import Code, Disqualified, Sandbox, check_user
from scratchlm.course.settings import Rules
from scratchlm.errors import SettingsError
from tests.course.helpers import check, failures, feedback, solution

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this")
as_root = pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="needs root")

STUBBORN_LOOP = "while True:\n        try: sum(range(1000))\n        except BaseException: pass"
FAULTS = [
    (STUBBORN_LOOP, "time limit"),
    pytest.param("9**9**9", "time limit", marks=linux),
    pytest.param("import time; time.sleep(999)", "slept", marks=linux),
    pytest.param("np.ones(10**9)", "memory limit", marks=linux),
    pytest.param("global hog; hog = []\n    while 1: hog += [[0] * 9999]", "limit", marks=linux),
    ("while True: print('x' * 10_000)", "too much output"),
    ("for n in range(1001): open(str(n), 'w').close()", "too many files|time limit"),
    ("for n in range(7): open(str(n), 'w').truncate(15 * 10**6)", "too large"),
    ("import os; os._exit(0)", "ended the process"),
    ("import ctypes; ctypes.string_at(0)" if os.name == "posix" else "exit()", "crash|exit"),
    ("import sys; sys.exit(3)", "sys.exit()"),
    ("input('x? ')", "input()"),
    ("raise KeyboardInterrupt", "KeyboardInterrupt"),
    ("return ITSELF()", "RecursionError"),
    ("import torch.nn", "importing torch is not allowed"),
    ("import importlib; importlib.import_module('scratchlm')", "scratchlm is not allowed"),
    ("a = []; a.append(a); return a", "RecursionError"),
    ("return [0.123456] * 300_000", "far more data|time limit"),
]


@pytest.fixture(scope="module")
def faulty():
    """One sandbox for all the faults, so that it is started again only when one kills it."""
    bodies = [getattr(fault, "values", fault)[0] for fault in FAULTS]
    names = {body: f"f{number}" for number, body in enumerate(bodies)}
    code = "".join(f"def {name}():\n    {body}\n" for body, name in names.items())
    code = (
        f"import numpy as np\n{code.replace('ITSELF', names['return ITSELF()'])}def g(): return 7"
    )
    rules = Rules(seconds=0.4, megabytes=128)
    with closing(Sandbox(Code({"a.py": code}, {}), [*names.values(), "g"], rules)) as box:
        yield box, names


@pytest.mark.parametrize(("body", "message"), FAULTS)
def test_a_fault_is_explained_and_other_functions_still_run(body, message, faulty):
    box, names = faulty
    try:
        said = box.call(names[body], []).error
    except Disqualified as reason:
        said = str(reason)
    assert re.search(message, said)
    assert box.call("g", []).value == 7


def test_a_fault_costs_only_its_function(tmp_path):
    code = """
    import os
    def tanh_backward(dy, cache): os._exit(0)
    def linear_backward(dy, cache): raise KeyboardInterrupt
    """
    report = check(tmp_path, "linear tanh sigmoid", solution("backprop", code))
    assert {name.partition(":")[0] for name in failures(report)} == {
        "linear_backward",
        "tanh_backward",
    }
    assert "ended the process" in feedback(report, "tanh_backward")


def sandbox(code, user=None, **rules):
    return closing(Sandbox(Code({"a.py": code}, {}), ["f"], Rules(**rules), user))


def test_a_loop_and_an_error_give_their_line():
    with sandbox("def f(n):\n    1 / n\n    while True: n += 1", seconds=0.2) as box:
        assert box.call("f", [0]).error.endswith("by zero\n  in a.py, line 2: 1 / n")
        with pytest.raises(Disqualified, match=r"a\.py, line 3: while"):
            box.call("f", [1])


@linux
def test_naps_add_up():
    with sandbox("import time\ndef f(): time.sleep(0.9)", seconds=1) as box:
        box.call("f", [])
        with pytest.raises(Disqualified, match="time limit"):
            for _ in range(9):
                box.call("f", [])


def test_stray_output_does_not_garble_a_reply():
    code = "import os, sys\ndef f(): os.write(1, b'}' * 10**5); sys.stdout = None; return 7"
    with sandbox(code) as box:
        assert [box.call("f", []).value for _ in range(2)] == [7, 7]


def test_the_child_has_neither_the_library_nor_the_environment(monkeypatch):
    monkeypatch.setenv("COURSE_SECRET", "1")
    with sandbox("import os, sys\ndef f():\n    return [*sys.modules, *os.environ]") as box:
        names = box.call("f", []).value
    assert "numpy" in names
    assert not [name for name in names if name.startswith(("scratchlm", "numba", "COURSE"))]


def test_the_instructor_chooses_what_is_banned():
    with sandbox("def f(code):\n    exec(code)", banned="math, numpy.linalg") as box:
        for line in ("import math", "from numpy import linalg", "import numpy.linalg as la"):
            assert "not allowed" in box.call("f", [line]).error
        assert box.call("f", ["import scratchlm.errors, math2"]).error.startswith("importing math2")
        assert box.call("f", ["import scratchlm.errors"]).error == ""


def test_only_the_listed_packages_may_be_imported():
    code = "def f(code):\n    import importlib\n    exec(code)"
    with sandbox(code, packages="tqdm >= 4") as box:
        for line in ("import scipy.special", "importlib.import_module('pytest')", "import inside"):
            said = box.call("f", [line]).error
            assert "not allowed in this assignment: you may import the standard library" in said
        assert box.call("f", ["import json, numpy.fft, tqdm; list(tqdm.tqdm('ab'))"]).error == ""


@as_root
def test_root_can_run_students_as_another_user():
    with sandbox(
        "import os, heapq\ndef f():\n    return os.getuid(), os.getgroups()", "nobody"
    ) as box:
        uid, groups = box.call("f", []).value
    assert uid != 0
    assert groups == []


@pytest.mark.parametrize("user", ["root", "no-such-user"])
def test_a_user_who_would_protect_nothing_is_refused(user):
    with pytest.raises(SettingsError, match="ordinary user"):
        check_user(user)


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
ARRAYS = st.sampled_from([np.zeros((0, 2)), np.eye(2), np.float32(1), np.array([np.nan, np.inf])])
VALUES = st.recursive(
    LEAVES | ARRAYS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(LEAVES, inner)
    ),
    max_leaves=6,
)


@given(VALUES)
def test_any_value_survives_the_wire_and_can_be_judged(value):
    received = wire.loads(wire.dumps(value))
    assert wire.dumps(received) == wire.dumps(value)
    for expected in (np.full((2, 2), 0.37), 0.37, {("a",): 37}, [np.ones(2) / 3], "word"):
        assert not equal(received, expected)
        assert difference(received, expected)
        assert show(received)


@pytest.mark.parametrize(
    "line",
    [
        b"\x80\x04K\x01.",
        b'{"array": ["|O", [1], "AAAAAAAAAAA="]}',
        b'{"array": ["<f8", [99999, 99999], ""]}',
        b'{"dict": [[[], 1]]}',
        b'{"class": 1}',
        b"[" * 100_000,
    ],
    ids=range(6),
)
def test_a_line_that_is_not_plain_data_is_refused(line):
    with pytest.raises(ValueError):
        wire.loads(line)
