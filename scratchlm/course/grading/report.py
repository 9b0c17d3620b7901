"""One student's marks: as text, as HTML, and as Gradescope's `results.json`."""

import html
import re
import textwrap
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from scratchlm.errors import option

EXAMPLE = "The smallest input on which it fails:"
NOT_WRITTEN, NO_CODE = "not written", "no code"

_WIDTH, _EXAMPLE_LINES = 100, 24
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass(frozen=True)
class Mark:
    """One test. `mistake` is for the instructor: it is set even where `feedback` is withheld."""

    name: str
    score: float
    max_score: float
    passed: bool
    feedback: str = ""
    mistake: str = ""
    visibility: str = "visible"

    @property
    def function(self) -> str:
        """The name of the function under test."""
        return self.name.partition(":")[0]


@dataclass(frozen=True, repr=False)
class Report:
    """The result of checking one submission. Print it for the student's feedback.

    `status` is graded, partly read, unreadable, grader failed, or ambiguous if two files could be
    the submission. `problems` says why.
    """

    tests: list[Mark]
    notes: list[str] = field(default_factory=list)
    perplexity: float | None = None
    seconds: float = 0.0
    status: str = "graded"
    problems: list[str] = field(default_factory=list)
    environment: str = ""

    @property
    def score(self) -> float:
        """The points earned."""
        return round(sum(test.score for test in self.tests), 4)

    @property
    def max_score(self) -> float:
        """The points on offer."""
        return round(sum(test.max_score for test in self.tests), 4)

    def to_json(self) -> dict[str, Any]:
        """Gradescope's `results.json`. Every format is text, since students' words appear."""
        results: dict[str, Any] = {
            "score": self.score,
            "execution_time": round(self.seconds, 2),
            "output": printable("\n".join([*self.notes, self.environment])),
            "output_format": "text",
            "test_output_format": "text",
            "test_name_format": "text",
            "visibility": "visible",
            "stdout_visibility": "hidden",
            "tests": [
                {
                    "name": test.name,
                    "score": round(test.score, 6),
                    "max_score": round(test.max_score, 6),
                    "status": "passed" if test.passed else "failed",
                    "output": printable(test.feedback),
                    "output_format": "text",
                    "visibility": test.visibility,
                }
                for test in self.tests
            ],
        }
        if self.perplexity is not None:
            entry = {"name": "Perplexity", "value": round(self.perplexity, 4), "order": "asc"}
            results["leaderboard"] = [entry]
        return results

    def brief(self) -> str:
        """A line for each function, each mistake's advice, and the first failing input alone."""
        lines: list[str] = []
        unwritten: list[str] = []
        examples: list[str] = []
        for function, tests in self._by_function().items():
            if _is_unwritten(tests):
                unwritten.append(function)
                continue
            lost = [test.name.partition(": ")[2] for test in tests if not test.passed]
            lines.append(_line(f"{function}: {', '.join(lost)}" if lost else function, tests, 40))
            for advice, example in _feedback(tests):
                lines += _indented(advice)
                if example and not examples:
                    shown = _indented(EXAMPLE + example)
                    cut = len(shown) > _EXAMPLE_LINES
                    lines += shown[:_EXAMPLE_LINES] + _indented("  ...") * cut
                    examples += [function] * (1 + cut)
                elif example:
                    examples.append(function)
        if unwritten:
            lines += textwrap.wrap(f"Not written yet: {', '.join(unwritten)}", _WIDTH)
        if len(examples) > 1:
            lines.append(f"To see a whole failing input, add {option('only', examples[1])}.")
        return self._framed(lines)

    def __str__(self) -> str:
        lines = []
        width = max(len(test.name) for test in self.tests)
        # Results that fail for one reason are listed together, above that reason.
        for feedback, tests in groupby(self.tests, key=lambda test: test.feedback):
            lines += [_line(test.name, [test], width) for test in tests]
            lines += _indented(feedback) if feedback else []
        return self._framed(lines)

    def __repr__(self) -> str:
        failed = sum(not test.passed for test in self.tests)
        return f"<Report: {self.score:g} of {self.max_score:g}, with {failed} tests failed>"

    def _repr_html_(self) -> str:
        """What a notebook shows: a row for each function, with its failing input folded away."""
        rows = []
        for function, tests in self._by_function().items():
            parts = [] if not _is_unwritten(tests) else ["Not written yet"]
            for advice, example in _feedback(tests) if not parts else ():
                parts.append(f'<div style="white-space: pre-wrap">{_escaped(advice)}</div>')
                if example:
                    pre = f"<pre>{_escaped(example[1:])}</pre>"
                    parts.append(f"<details><summary>{EXAMPLE}</summary>{pre}</details>")
            verdict = "✅" if all(test.passed for test in tests) else "❌"
            cells = [verdict, f"<code>{_escaped(function)}</code>", _points(tests), "".join(parts)]
            rows.append("".join(f'<td style="text-align: left">{cell}</td>' for cell in cells))
        notes = "".join(f"<pre>{_escaped(note)}</pre>" for note in self.notes)
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        score = f"<b>Score: {self.score:g} of {self.max_score:g}.</b> {_escaped(self.environment)}"
        return f'<div class="tex2jax_ignore"><p>{score}</p>{notes}<table>{table}</table></div>'

    def _by_function(self) -> dict[str, list[Mark]]:
        functions: dict[str, list[Mark]] = {}
        for test in self.tests:
            functions.setdefault(test.function, []).append(test)
        return functions

    def _framed(self, lines: list[str]) -> str:
        notes = [*self.notes, ""] if self.notes else []
        end = filter(None, [self.environment, f"Score: {self.score:g} of {self.max_score:g}"])
        return printable("\n".join([*notes, *lines, "", *end]))


def _is_unwritten(tests: list[Mark]) -> bool:
    """Only a visible test may say so: a hidden one tells nothing but its score."""
    visible = [test for test in tests if test.visibility == "visible"]
    is_blank = all(test.mistake in (NOT_WRITTEN, NO_CODE) for test in visible)
    return bool(visible) and is_blank and not any(test.score for test in tests)


def _feedback(tests: list[Mark]) -> list[tuple[str, str]]:
    """Each different piece of advice, with the first failing input that came with it."""
    found: dict[str, str] = {}
    for test in tests:
        advice, _, example = test.feedback.partition(f"\n{EXAMPLE}")
        found.setdefault(advice, example)
    return [(advice, example) for advice, example in found.items() if advice]


def _points(tests: list[Mark]) -> str:
    score, most = sum(test.score for test in tests), sum(test.max_score for test in tests)
    return f"{round(score, 2):g}/{round(most, 2):g}" if most else "no points"


def _line(label: str, tests: list[Mark], width: int) -> str:
    verdict = "ok" if all(test.passed for test in tests) else "FAIL"
    return f"{verdict:4}  {label:{width}}  {_points(tests)}"


def _indented(feedback: str) -> list[str]:
    prose, *rest = feedback.split("\n")
    return [" " * 6 + line for line in [*textwrap.wrap(prose, _WIDTH - 6), *rest]]


def _escaped(text: str) -> str:
    return html.escape(printable(text))


def printable(text: str) -> str:
    """Text without the characters that would command a terminal, or that UTF-8 cannot hold."""
    return _CONTROL.sub("\ufffd", text)
