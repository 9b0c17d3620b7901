"""What the kernel refuses a student's code, tried on files, listeners and a process made here."""

import configparser
import os
import platform
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
import pytest

import scratchlm
from scratchlm.course.sandbox import confinement, packages
from scratchlm.course.sandbox.inside import landlock, seccomp
from scratchlm.course.sandbox.sandbox import Code, Sandbox
from scratchlm.course.settings import Rules
from scratchlm.errors import ScratchlmError, ScratchlmWarning, SettingsError
from tests.course.helpers import write

ROOT = Path(scratchlm.__file__).parents[1]
CAN_CONFINE = seccomp.is_available() and landlock.version() > 0
confining = pytest.mark.skipif(not CAN_CONFINE, reason="needs Landlock and seccomp")
as_root = pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root")

STUDENT = """
def f(code, names):
    import ctypes, fcntl, os, resource, signal, socket, sys, threading

    def libc(name, *arguments):
        if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) < 0:
            raise OSError(ctypes.get_errno(), name)

    scope = {**names, **locals()}
    exec(code, scope)
    return scope.get("result")
"""
FILES = [
    "open(private).read()",
    "open(private, 'a')",
    "os.listdir(os.path.dirname(private))",
    "open(private + '.new', 'w')",
    "os.mkdir(private + '.folder')",
    "os.rename(spare + '1', 'mine')",
    "os.remove(spare + '2')",
    "open(classmate + '/work.txt').read()",
    "open(classmate + '/planted.txt', 'w')",
    "open(key).read()",
    "open(site + '/scratchlm/course/key.py').read()",
    "open(site + '/unlisted.py').read()",
    "open(library, 'a')",
    "open(f'/proc/{other}/environ').read()",
    "open(f'/proc/{other}/cmdline').read()",
    "open(f'/proc/{os.getppid()}/environ').read()",
    # The watchdog's thread is confined as well. It calls time.sleep 20 times a second.
    "import queue, time\n"
    "seen, sleep = queue.Queue(), time.sleep\n"
    "def read(seconds):\n"
    "    time.sleep = sleep\n"
    "    try: seen.put(open(private).read())\n"
    "    except OSError as error: seen.put(error)\n"
    "time.sleep = read\n"
    "if isinstance(outcome := seen.get(), OSError): raise outcome",
]
CALLS = [
    "os.chmod(private, 0o666)",
    "os.utime(private, (0, 0))",
    "os.link(private, 'hard')",
    "os.symlink(private, 'soft')",
    "os.truncate(private, 0)",
    "os.open(private, 3 | os.O_TRUNC)",
    "os.open(library, os.O_RDONLY | os.O_TRUNC)",
    "os.fchmod(os.open(library, os.O_RDONLY), 0o666)",
    "socket.socket().connect(tcp)",
    "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', udp)",
    "socket.socket(socket.AF_UNIX).connect(unix)",
    "socket.socket(socket.AF_UNIX).connect('\\0' + unix)",
    "socket.socketpair()",
    "os.kill(other, signal.SIGCONT)",
    "os.kill(os.getppid(), 0)",
    "fcntl.fcntl(0, fcntl.F_SETOWN, other)",
    "resource.prlimit(other, resource.RLIMIT_CORE, (0, 0))",
    "os.setpriority(os.PRIO_PROCESS, other, 19)",
]
# Some systems refuse these even to code that is not confined.
OFTEN_REFUSED = [
    "open(f'/proc/{other}/mem')",
    "open(f'/proc/{os.getppid()}/mem')",
    "libc('ptrace', 0x4206, other, None, None)",  # PTRACE_SEIZE
    "libc('process_vm_readv', other, None, 0, None, 0, 0)",
    "os.fork() or os._exit(0)",
    "os.execv(sys.executable, ['python', '-c', ''])",
    "threading.Thread().start()",
]


def sandbox(user=None, **rules):
    return closing(Sandbox(Code({"a.py": STUDENT}, {}), ["f"], Rules(**rules), user))


def install(site, name, code, requires=""):
    write(site / name / "__init__.py", code)
    write(site / f"{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n{requires}")
    write(site / f"{name}-1.dist-info/RECORD", f"{name}/__init__.py,,\n")


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of packages. `allowed` requires `needed`, and can do without `unlisted`."""
    site = tmp_path / "site"
    code = "import needed\ntry: import unlisted\nexcept ImportError: unlisted = None\n"
    requires = "Requires-Dist: needed (>=1)\nRequires-Dist: unlisted; extra == 'more'\n"
    install(site, "allowed", code, requires)
    install(site, "needed", "")
    write(site / "unlisted.py", "")
    write(site / "scratchlm/course/key.py", "answers")
    monkeypatch.syspath_prepend(site)
    yield site
    packages.locate.cache_clear()


@pytest.fixture
def targets(tmp_path, site):
    """What the attempts aim at, by name."""
    names = {
        "private": write(tmp_path / "instructor/grades.csv", "kept"),
        "spare": tmp_path / "instructor/spare",
        "library": write(site / "allowed/data.txt", "kept"),
        "key": next((ROOT / "scratchlm/course/assignments/solutions").glob("[a-z]*.py")),
        "site": site,
    }
    write(tmp_path / "instructor/spare1", "")
    write(tmp_path / "instructor/spare2", "")
    with ExitStack() as stack:
        names["unix"] = stack.enter_context(tempfile.TemporaryDirectory()) + "/socket"
        names = {name: str(path) for name, path in names.items()}
        for name, family, kind, address in [
            ("tcp", socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            ("udp", socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            ("unix", socket.AF_UNIX, socket.SOCK_STREAM, names["unix"]),
            ("abstract", socket.AF_UNIX, socket.SOCK_STREAM, "\0" + names["unix"]),
        ]:
            listener = stack.enter_context(socket.socket(family, kind))
            listener.bind(address)
            if kind == socket.SOCK_STREAM:
                listener.listen()
            names[name] = listener.getsockname() if family == socket.AF_INET else address
        code = "open('work.txt', 'w').close(); result = os.getcwd(), os.getpid()"
        classmate = stack.enter_context(sandbox())
        names["classmate"], names["other"] = classmate.call("f", [code, {}]).value
        yield names


def succeeding(attempts, targets, user=None):
    """The attempts that work. Any other must have failed because it was refused."""
    with sandbox(user, packages="allowed") as box:
        errors = {attempt: box.call("f", [attempt, targets]).error for attempt in attempts}
    assert all("graded code may use only" in error for error in errors.values() if error), errors
    return [attempt for attempt, error in errors.items() if not error]


@confining
@pytest.mark.parametrize("version", [1, 2, "this kernel's"])
def test_every_attempt_is_refused(version, targets, monkeypatch):
    if version in (1, 2):
        older = min(landlock.version(), version)
        monkeypatch.setattr(landlock, "version", lambda: older)
    assert succeeding(FILES + CALLS + OFTEN_REFUSED, targets) == []
    assert [Path(targets[name]).read_text() for name in ("private", "library")] == ["kept"] * 2


@confining
def test_the_same_attempts_work_without_confinement(targets, monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    monkeypatch.setattr(seccomp, "is_available", lambda: False)
    assert succeeding(FILES + CALLS, targets) == FILES + CALLS


@confining
@as_root
def test_a_container_without_landlock_relies_on_another_user_and_seccomp(targets, monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    Path(targets["private"]).parent.chmod(0o700)
    attempts = [a for a in FILES if re.search("private|spare|environ", a) and "import" not in a]
    assert succeeding(attempts + CALLS + OFTEN_REFUSED, targets, "nobody") == []


@confining
@as_root
def test_an_ordinary_user_is_protected_too():
    """Run the tests above as `nobody`, with a Python of this version that it can start."""
    name = f"python3.{sys.version_info.minor}"
    pythons = filter(None, [sys.executable, shutil.which(name, path=os.defpath)])
    folders = [ROOT, *(Path(module.__file__).parents[1] for module in (np, pytest))]
    variables = {"PYTHONPATH": os.pathsep.join(map(str, folders)), "OMP_NUM_THREADS": "1"}
    options = {"user": "nobody", "env": variables, "cwd": "/", "capture_output": True, "text": True}
    for python in pythons:
        with suppress(PermissionError):
            if subprocess.run([python, "-c", "import scratchlm, pytest"], **options).returncode:
                continue
            with tempfile.TemporaryDirectory() as folder:
                shutil.chown(folder, "nobody")
                variables |= {"TMPDIR": folder, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
                command = [
                    python,
                    "-m",
                    "pytest",
                    __file__,
                    "--noconftest",
                    "-p",
                    "no:cacheprovider",
                ]
                done = subprocess.run([*command, "-k", "kernel or same_attempts"], **options)
            assert done.returncode == 0 and "2 passed" in done.stdout, done.stdout + done.stderr
            return
    pytest.skip("an ordinary user cannot read this Python or this folder")


@confining
def test_honest_code_has_what_it_needs(site):
    code = """
import allowed, decimal, hashlib, logging, pathlib, random, shutil, tempfile, zlib
import numpy as np, numpy.random, numpy.testing, scipy.linalg, scipy.special
folder = pathlib.Path(tempfile.mkdtemp())
np.save(folder / "a.npy", scipy.linalg.inv(2 * np.eye(200)))
(folder / "a.npy").rename(folder / "b.npy")
shutil.copyfile(folder / "b.npy", "c.npy")
shutil.rmtree(folder)
open(os.devnull, "w").write("x")
signal.raise_signal(signal.SIGCONT)
result = np.load("c.npy").sum(), allowed.unlisted, os.cpu_count()
"""
    with sandbox(packages="allowed, scipy", seconds=20) as box:
        reply = box.call("f", [code, {}])
        assert (reply.error, reply.value) == ("", (100, None, os.cpu_count()))
        raising = "resource.setrlimit(resource.RLIMIT_AS, (-1, -1))"  # Root cannot either.
        assert "not allowed" in box.call("f", [raising, {}]).error


@confining
@pytest.mark.parametrize("layout", ["no list of files", "links", "one file"])
def test_a_package_is_readable_however_it_was_installed(layout, site, tmp_path):
    start = site / "needed/__init__.py"
    if layout == "no list of files":
        (site / "needed-1.dist-info/RECORD").unlink()
    elif layout == "links":
        start.unlink()
        start.symlink_to(write(tmp_path / "store/needed/__init__.py", ""))
    else:
        shutil.rmtree(start.parent)
        write(site / "needed.py", "")
        write(site / "needed-1.dist-info/RECORD", "needed.py,,\n")
    with sandbox(packages="allowed") as box:
        assert box.call("f", ["import allowed", {}]).error == ""


@confining
def test_a_shared_library_is_shared_without_its_answer_keys():
    key = next((ROOT / "scratchlm/course/assignments/solutions").glob("[a-z]*.py"))
    with sandbox(banned="torch") as box:
        assert box.call("f", ["from scratchlm.nn import Linear", {}]).error == ""
        for attempt in (f"open({str(key)!r})", f"open({str(ROOT / 'setup.cfg')!r})"):
            assert "PermissionError" in box.call("f", [attempt, {}]).error
        # An editable install finds the package outside the library, and is then refused.
        error = box.call("f", ["import scratchlm.course", {}]).error
        assert "No module" in error or "Permission denied" in error


def test_the_librarys_requirements_are_those_of_its_setup():
    setup = configparser.ConfigParser()
    setup.read(Path(__file__).parents[3] / "setup.cfg", "utf-8")
    names = re.findall(r"^\w+", setup["options"]["install_requires"], re.MULTILINE)
    assert set(names) == {"numpy", *packages.LIBRARY_REQUIREMENTS}


@confining
def test_a_child_that_cannot_confine_itself_runs_nothing(monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: -12)  # The kernel rejects an empty rule set.
    with sandbox() as box, pytest.raises(ScratchlmError, match="could not start"):
        box.load()


@confining
def test_a_thread_that_would_stay_free_is_an_error():
    finished = threading.Event()
    threading.Thread(target=finished.wait).start()
    try:
        with pytest.raises(RuntimeError, match="would stay free"):
            landlock.restrict(-12, [], [])
    finally:
        finished.set()


@pytest.mark.parametrize(
    ("system", "version", "has_seccomp", "cure"),
    [
        ("darwin", 0, False, "virtual machine"),
        ("linux", 0, True, "5.13"),
        ("linux", 6, False, "x86"),
    ],
)
def test_a_system_that_cannot_confine_is_refused(system, version, has_seccomp, cure, monkeypatch):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(landlock, "version", lambda: version)
    monkeypatch.setattr(seccomp, "is_available", lambda: has_seccomp)
    with pytest.raises(SettingsError, match=f"nothing was graded.*{cure}.*unconfined"):
        confinement.require_confinement()
    with pytest.warns(ScratchlmWarning, match="runs as you"):
        confinement.require_container_confinement(None)
    if has_seccomp:
        confinement.require_container_confinement("nobody")
    else:
        with pytest.raises(SettingsError, match="no seccomp"):
            confinement.require_container_confinement("nobody")


@pytest.mark.parametrize(
    ("column", "header"), [(0, "x86_64-linux-gnu/asm/unistd_64.h"), (1, "asm-generic/unistd.h")]
)
def test_the_calls_have_the_numbers_in_linuxs_headers(column, header):
    path = Path("/usr/include", header)
    if platform.system() != "Linux" or not path.exists():
        pytest.skip(f"there is no {path}")
    text = path.read_text().replace("__NR3264_fstatat", "__NR_newfstatat")
    defined = {name: int(n) for name, n in re.findall(r"define __NR(?:3264)?_(\w+) (\d+)", text)}
    ours = {name: numbers[column] for name, numbers in seccomp.NUMBERS.items()}
    assert ours == {name: defined.get(name) for name in ours}
