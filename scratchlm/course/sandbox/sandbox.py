"""Calling a student's functions in a child process, and starting it again when one kills it."""

import math
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scratchlm.course.sandbox import packages
from scratchlm.course.sandbox.confinement import restrictions
from scratchlm.course.sandbox.process import Child, Stopped
from scratchlm.course.settings import Rules
from scratchlm.errors import SettingsError

_START = (
    "import sys; sys.path[:] = [*filter(None, sys.path), *sys.argv[1:]]; "
    "from inside.runner import main; sys.path.pop(); main()"
)
_REASONS = {
    "time": "it ran past the time limit of {seconds:g} s: is there an infinite loop?",
    "sleep": "it slept or waited past the time limit of {seconds:g} s",
    "memory": "it went past the memory limit of {megabytes} MB",
    "disk": "it wrote too many files, or files that are too large",
    "output": "it printed too much output: remove the print calls",
    "crash": "it crashed Python, or ended the process",
    "garbled": "it sent the grader something that is not a reply",
}
_READING_SECONDS = 10
_MOST_NOTES = 10


class Disqualified(Exception):
    """A function broke a limit, and is not called again. The message says how."""


class Code(NamedTuple):
    """A script under its name or each cell under its number, and the modules that they import."""

    cells: Mapping[str, str]
    helpers: Mapping[str, str]
    """The text of each helper module, under a path such as `utils.py`."""


@dataclass(frozen=True)
class Reply:
    """The outcome of one call, as the child reports it. Only the types have been checked."""

    value: Any = None
    error: str = ""
    printed: str = ""
    seconds: float = 0.0
    changed: list[int] = field(default_factory=list)
    """The positions of the arguments that the call changed."""
    nudges: int = 0
    quotient: bool = False
    """The last two are the evidence that `inside.differences` gathers."""


class Sandbox:
    """A loaded submission. `notes` tells of the parts that could not be loaded."""

    def __init__(
        self,
        code: Code,
        functions: Sequence[str],
        rules: Rules,
        user: str | None = None,
        deadline: float = math.inf,
    ) -> None:
        self.notes: list[str] = []
        self.unreadable = ""
        """Why no function at all can be called, if that is so."""
        self._code = {**code._asdict(), "functions": list(functions)}
        self._rules, self._user, self._deadline = rules, user, deadline
        self._child: Child | None = None
        self._spent: dict[str, float] = defaultdict(float)
        self._skipped: dict[int, str] = {}

    def call(self, name: str, arguments: Sequence[object], **options: object) -> Reply:
        """Call a function, as `Runner.call` describes. All its calls share one time limit."""
        self.load()
        if self.unreadable:
            raise Disqualified(self.unreadable)
        left = self._rules.seconds - self._spent[name]
        try:
            if left <= 0:
                raise Stopped("time")
            reply = self._ask("call", left, name=name, arguments=list(arguments), **options)
        except Stopped as stopped:
            raise Disqualified(self._explain(stopped)) from None
        assert self._child
        self._spent[name] += max(0.0, reply.seconds) + self._child.idled
        return reply

    def close(self) -> None:
        """End the child. The next call starts another."""
        if self._child:
            self._child.close()
        self._child = None

    def _ask(self, do: str, seconds: float, **request: object) -> Reply:
        assert self._child
        try:
            # Waiting is measured coarsely, so the parent's clock allows at least the whole limit.
            patience = max(seconds, self._rules.seconds)
            return _checked(self._child.ask({"do": do, "seconds": seconds, **request}, patience))
        except Stopped:
            self.close()
            raise

    def load(self) -> None:
        """Start a child and load the code. If a statement kills the child, retry without it."""
        while not self._child and not self.unreadable:
            self._start()
            try:
                reply = self._ask("read", _READING_SECONDS, **self._code)
                if reply.error:
                    raise Stopped("crash")
            except Stopped:
                self.unreadable = "the code is too long or too deeply nested for Python to read"
                return
            notes, plan = reply.value  # No student's code has run yet, so this can be trusted.
            for note in notes:
                self._note(note)
            self._run_statements(plan)

    def _run_statements(self, plan: list[tuple[str, bool]]) -> None:
        seconds = self._rules.seconds
        for index, (place, is_quick) in enumerate(plan):
            if not is_quick and self._spent[""] > 3 * seconds:
                self._skipped.setdefault(index, "the code outside functions took too long")
            try:
                if index in self._skipped:
                    self._ask("skip", seconds, index=index, reason=self._skipped[index])
                    continue
                reply = self._ask("run", seconds, index=index)
            except Stopped as stopped:
                if index in self._skipped:
                    self.unreadable = f"the code outside functions failed: {self._explain(stopped)}"
                self._spent[""] += seconds
                self._skipped[index] = self._explain(stopped)
                self._note(f"Skipped {place}\n  because {self._skipped[index]}")
                return
            if reply.seconds > seconds / 10:  # What is quick must not add up over restarts.
                self._spent[""] += reply.seconds
            if reply.error:
                reason = reply.error.removesuffix(f"\n  in {place}")
                self._note(f"Skipped {place}\n  because {reason}")

    def _start(self) -> None:
        here, banned = Path(__file__).parent, self._rules.banned_modules
        names = ["numpy", *self._rules.package_names]
        allowed = [module for name in names for module in packages.locate(name).modules]
        shares_library = "scratchlm" not in banned
        installed = packages.with_requirements(
            [*names, *(packages.LIBRARY_REQUIREMENTS if shares_library else ())]
        )
        folders = [Path(np.__file__).parents[1], *filter(None, (p.folder for p in installed))]
        readable = [path for p in installed for path in p.paths if path.name != "scratchlm"]
        if shares_library:
            allowed.append("scratchlm")
            folders.append(here.parents[2])
            readable += packages.library_without_answers(set(folders))
        settings = {
            "megabytes": self._rules.megabytes,
            "banned": banned,
            "allowed": allowed,
            "user": self._user or "",
            **restrictions(readable),
        }
        arguments = ["-s", "-c", _START, *map(str, [*dict.fromkeys(folders), here])]
        self._child = Child(arguments, settings, deadline=self._deadline)

    def _note(self, note: str) -> None:
        if note not in self.notes and len(self.notes) < _MOST_NOTES:
            self.notes.append(note)

    def _explain(self, stopped: Stopped) -> str:
        reason = _REASONS.get(stopped.reason, _REASONS["garbled"]).format(**vars(self._rules))
        return f"{reason}\n  in {stopped.where}" if stopped.where else reason


def check_user(user: str | None) -> None:
    """Refuse a user that the child processes could not switch to, or that is root."""
    if user is None:
        return
    if sys.platform != "win32":
        import os
        import pwd

        with suppress(KeyError):
            if os.geteuid() == 0 and pwd.getpwnam(user).pw_uid != 0:
                return
    raise SettingsError(
        f"cannot run students' code as {user}: run as root, and name an ordinary user, "
        "such as nobody"
    )


def _checked(message: dict[str, Any]) -> Reply:
    blank = vars(Reply())
    for name, value in message.items():
        if name not in blank or (name != "value" and type(value) is not type(blank[name])):
            raise Stopped("garbled")
    if not all(type(position) is int for position in message.get("changed", ())):
        raise Stopped("garbled")
    return Reply(**{**message, **{k: message.get(k, "")[:1000] for k in ("error", "printed")}})
