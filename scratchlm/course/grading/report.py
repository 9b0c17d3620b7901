"""One student's marks: as text, and as Gradescope's `results.json`."""

import re
import textwrap
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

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


@dataclass(frozen=True)
class Report:
    """The result of checking one submission. Print it for the student's feedback."""

    tests: list[Mark]
    notes: list[str] = field(default_factory=list)
    perplexity: float | None = None
    seconds: float = 0.0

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
            "output": printable("\n".join(self.notes)),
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

    def __str__(self) -> str:
        lines = [*self.notes, ""] if self.notes else []
        width = max(len(test.name) for test in self.tests)
        # Results that fail for one reason are listed together, above that reason.
        for feedback, tests in groupby(self.tests, key=lambda test: test.feedback):
            for test in tests:
                points = f"{round(test.score, 2):g}/{round(test.max_score, 2):g}"
                lines.append(f"{'ok' if test.passed else 'FAIL':4}  {test.name:{width}}  {points}")
            if feedback:
                prose, *rest = feedback.split("\n")
                lines += [" " * 6 + line for line in [*textwrap.wrap(prose, 94), *rest]]
        return printable("\n".join([*lines, "", f"Score: {self.score:g} of {self.max_score:g}"]))


def printable(text: str) -> str:
    """Text without the characters that would command a terminal, or that UTF-8 cannot hold."""
    return _CONTROL.sub("\ufffd", text)
