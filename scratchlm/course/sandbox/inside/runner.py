"""The child's main loop: read a submission, run its statements, and call its functions."""

import ast
import importlib
import io
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterable, Iterator
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from . import landlock, linux, seccomp, wire
from .differences import counting_nudges, divides_by_a_step
from .helper_modules import HelperModules
from .imports import BannedImport, ImportRules, KeyboardUsed, UnlistedImport
from .limits import Channel, Watchdog, set_limit
from .program import Program, Statement

Message = dict[str, object]

_MOST_PRINTED = 2_000_000
_PRINTED_KEPT = 400
_CONFINED = (
    "graded code may use only the files in its own folder, and no processes, threads or network"
)


class Printed(io.TextIOBase):
    """Standard output: keeps its start, drops the rest, and stops a flood."""

    def __init__(self, runner: "Runner") -> None:
        self.runner, self.start, self.count = runner, "", 0

    def write(self, text: str) -> int:
        self.start += text[: _PRINTED_KEPT - len(self.start)]
        self.count += len(text)
        if self.count > _MOST_PRINTED:
            self.runner.channel.stop("output", self.runner.locate())
        return len(text)


class Runner:
    """The methods `read`, `run`, `skip` and `call` are the requests that the parent may make."""

    def __init__(
        self,
        channel: Channel,
        megabytes: int,
        banned: list[str],
        allowed: list[str],
        user: str,
        files: dict[str, Any] | None,
        filter_calls: bool,
    ) -> None:
        self.channel = channel
        self.program = Program({})
        self.undefined: dict[str, str] = {}  # Why each name that should exist does not.
        self.kept: dict[str, tuple[object, list[object]]] = {}
        self.overwritten: dict[str, object] = {}  # Functions whose names scratch work took over.
        if "scratchlm" in allowed:  # The folder that holds it may be the instructor's own.
            importlib.import_module("scratchlm")

        def confine() -> None:
            if user:
                linux.become(user)
            if files or filter_calls:
                linux.drop_privileges()
            if files:
                landlock.restrict(**files)

        self.watchdog = Watchdog(channel, megabytes, self.locate, confine)
        set_limit("RLIMIT_NPROC", 0)
        if filter_calls:  # This comes last, since it lets no thread start.
            seccomp.restrict()
        self.imports = ImportRules(banned, allowed)
        sys.modules["submission"] = ModuleType("submission")
        self.namespace = vars(sys.modules["submission"])
        self.namespace.update(__builtins__=self.imports.builtins, __file__="submission.py")

    def serve(self, do: str, seconds: float, **request: object) -> bytes:
        """Carry out one request within its limits."""
        started = time.process_time()
        sys.stdout = sys.stderr = printed = Printed(self)
        with self.watchdog.allowing(seconds), np.errstate(all="ignore"):
            try:
                reply = getattr(self, do)(**request)
            except MemoryError as error:
                # Free the student's data first, or there may be no memory for the reply.
                self.namespace.clear()
                traceback.clear_frames(error.__traceback__)
                self.channel.stop("memory", self._place(traceback.walk_tb(error.__traceback__)))
            except BaseException as error:
                reply = {"error": self._explain(error)}
            spent = time.process_time() - started
            return wire.dumps({**reply, "printed": printed.start, "seconds": spent})

    def read(self, cells: dict[str, str], helpers: dict[str, str], functions: list[str]) -> Message:
        """Parse the code. Reply with its faults, and with the statements to run."""
        self.program = program = Program(cells)
        self.functions = functions
        self.helpers = HelperModules(helpers, self.imports, self._remember_failure)
        for helper in self.helpers.programs.values():
            program.lines |= helper.lines
            program.broken += helper.broken
        notes = []
        for label, (error, names) in program.broken:
            notes.append(f"Syntax error ({error.msg}) in {program.place(label, error.lineno)}")
            self.undefined.update(dict.fromkeys(names, notes[-1]))
        for statement in program.statements:
            try:
                for module in statement.imports:
                    if module != "scratchlm.course":  # A notebook's check cell imports it.
                        self.imports.check_import(module)
            except BannedImport as refusal:
                place = program.place(statement.label, statement.node.lineno)
                notes.append(f"Skipped {place}\n  because {refusal}")
        self.needed = program.needed_by(functions)
        plan = [(program.place(s.label, s.node.lineno), s.is_quick) for s in self.needed]
        return {"value": (notes, plan)}

    def run(self, index: int) -> Message:
        """Run one top-level statement."""
        statement = self.needed[index]
        for name in self.program.scratch_names(statement, self.functions):
            value = self.namespace.get(name, self.imports.builtins.get(name))
            if _is_code(value):
                self.overwritten[name] = value
        try:
            exec(statement.code, self.namespace)
        except MemoryError:
            raise
        except BaseException as error:
            self._remember_failure(statement, error)
            if not isinstance(error, BannedImport):  # `read` has told of those.
                raise
        return {}

    def skip(self, index: int, reason: str) -> Message:
        """Remember why a statement's names are missing."""
        self.undefined.update(dict.fromkeys(self.needed[index].binds, reason))
        return {}

    def call(
        self,
        name: str,
        arguments: list[object],
        keep_as: str = "",
        cache_from: str = "",
        watch: bool = False,
    ) -> Message:
        """Call a function. A cache may hold anything, so it stays here, under a name."""
        while self.overwritten:
            overwritten, function = self.overwritten.popitem()
            if not _is_code(self.namespace.get(overwritten)):
                self.namespace[overwritten] = function
        if not callable(self.namespace.get(name)):
            return {"error": self.undefined.get(name, f"there is no function named {name}")}
        function, given = self.namespace[name], list(arguments)
        if cache_from:  # The forward pass's inputs must not change now either.
            cache, inputs = self.kept[cache_from]
            given.append(cache)
            arguments = arguments + inputs
        before = list(map(wire.dumps, arguments))
        originals = map(wire.loads, before if watch else [])
        with counting_nudges(originals, self.program.lines) as nudges:
            value = function(*given)
        changed = [i for i, now in enumerate(arguments) if wire.dumps(now) != before[i]]
        reply: Message = {"changed": changed, "nudges": len(nudges)}
        if watch:
            reply["quotient"] = divides_by_a_step(self._code_behind(name))
        if keep_as and isinstance(value, tuple | list) and value:
            self.kept[keep_as] = (value[-1], arguments)
            value = (*value[:-1], None)
        line = wire.dumps(value)  # A generator runs here, where its errors are still the student's.
        if len(line) > wire.MAX_BYTES // 2:
            return {"error": "it returned far more data than the answer holds"}
        return {**reply, "value": wire.loads(line)}

    def locate(self) -> str:
        """The line of the student's code that is running now."""
        frame = sys._current_frames()[threading.main_thread().ident or 0]
        return self._place(reversed(list(traceback.walk_stack(frame))))

    def _code_behind(self, function: str) -> Iterator[ast.stmt]:
        """The statements that a function depends on, in the main file and in helper modules."""
        nodes = [statement.node for statement in self.program.needed_by([function])]
        inner = [node for statement in nodes for node in ast.walk(statement)]
        mentioned = {function, *(getattr(n, "id", getattr(n, "attr", "")) for n in inner)}
        yield from nodes
        for helper in self.helpers.programs.values():
            yield from (statement.node for statement in helper.needed_by(mentioned))

    def _remember_failure(self, statement: Statement, error: BaseException) -> None:
        self.undefined.update(dict.fromkeys(statement.binds, self._explain(error)))

    def _place(self, frames: Iterable[tuple[FrameType, int]]) -> str:
        places = [(frame.f_code.co_filename, line) for frame, line in frames]
        own = [place for place in places if place[0] in self.program.lines]
        return self.program.place(*own[-1]) if own else ""

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, NotImplementedError):
            return "not written yet"
        said = traceback.format_exception_only(error)[-1].strip()[:300]
        if isinstance(error, SystemExit):
            said = "it calls sys.exit(): return a value instead"
        elif isinstance(error, BannedImport | UnlistedImport | KeyboardUsed):
            said = str(error)
        elif isinstance(error, PermissionError) or said.endswith("can't start new thread"):
            said = f"{said}: {_CONFINED}"
        elif isinstance(error, NameError) and error.name in self.undefined:
            said = f"{error.name} is missing: {self.undefined[error.name][:600]}"
        place = self._place(traceback.walk_tb(error.__traceback__))
        return f"{said}\n  in {place}" if place else said


def _is_code(value: object) -> bool:
    return callable(value) or isinstance(value, ModuleType)


def main() -> None:
    """Serve the parent until it closes the pipe. Its first line holds the settings."""
    warnings.simplefilter("ignore")
    channel = Channel()
    requests = iter(channel)
    runner = Runner(channel, **next(requests))
    channel.open()
    for request in requests:
        channel.send(runner.serve(**request))
