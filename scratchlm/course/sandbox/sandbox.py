"""Calling a student's functions in a child process, and starting it again when one kills it."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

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
    "output": "it printed too much output: remove the print calls",
    "crash": "it crashed Python, or ended the process",
    "garbled": "it sent the grader something that is not a reply",
}
_READING_SECONDS = 10
_MOST_NOTES = 10


class Disqualified(Exception):
    """A function broke a limit, and is not called again. The message says how."""


@dataclass(frozen=True)
class Reply:
    """What came of one call. It is the child's word, so only the types are certain."""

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
        self, cells: dict[str, str], functions: Sequence[str], rules: Rules, user: str | None = None
    ) -> None:
        self.notes: list[str] = []
        self._code = {"cells": cells, "functions": list(functions)}
        self._rules, self._user = rules, user
        self._child: Child | None = None
        self._spent: dict[str, float] = defaultdict(float)
        self._skipped: dict[int, str] = {}
        self._unreadable = ""

    def call(self, name: str, arguments: Sequence[Any], **options: Any) -> Reply:
        """Call a function, as `Runner.call` describes. All its calls share one time limit."""
        self.load()
        if self._unreadable:
            raise Disqualified(self._unreadable)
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

    def _ask(self, do: str, seconds: float, **request: Any) -> Reply:
        assert self._child
        try:
            # Waiting is measured coarsely, so the parent's clock allows at least the whole limit.
            patience = max(seconds, self._rules.seconds)
            return _checked(self._child.ask({"do": do, "seconds": seconds, **request}, patience))
        except Stopped:
            self.close()
            raise

    def load(self) -> None:
        """Start a child, and again without any statement that kills it, until one lives."""
        while not self._child and not self._unreadable:
            self._start()
            try:
                reply = self._ask("read", _READING_SECONDS, **self._code)
                if reply.error:
                    raise Stopped("crash")
            except Stopped:
                self._unreadable = "the code is too long or too deeply nested for Python to read"
                return
            notes, plan = reply.value  # No student's code has run yet, so this is sound.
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
                    self._unreadable = (
                        f"the code outside functions failed: {self._explain(stopped)}"
                    )
                self._spent[""] += seconds
                self._skipped[index] = self._explain(stopped)
                self._note(f"Skipped {place}\n  because {self._skipped[index]}")
                return
            if reply.seconds > seconds / 10:  # What is quick must not add up over restarts.
                self._spent[""] += reply.seconds
            if reply.error:
                self._note(f"Skipped {place}\n  because {reply.error}")

    def _start(self) -> None:
        here, banned = Path(__file__).parent, self._rules.banned_modules
        folders = [Path(np.__file__).parents[1], here]
        if "scratchlm" not in banned:
            folders.insert(1, here.parents[2])
        settings = {"megabytes": self._rules.megabytes, "banned": banned, "user": self._user or ""}
        self._child = Child(["-s", "-c", _START, *map(str, folders)], settings)

    def _note(self, note: str) -> None:
        if note not in self.notes and len(self.notes) < _MOST_NOTES:
            self.notes.append(note)

    def _explain(self, stopped: Stopped) -> str:
        reason = _REASONS.get(stopped.reason, _REASONS["garbled"]).format(**vars(self._rules))
        return f"{reason}\n  in {stopped.where}" if stopped.where else reason


def check_user(user: str | None) -> None:
    """Refuse now a user whom the children could not become."""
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
