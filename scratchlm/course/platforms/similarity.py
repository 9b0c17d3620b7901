"""Which submissions are alike, or are like our own keys and layers. It changes no mark.

A fingerprint that k of the n submissions have weighs log((n + 1) / k), and nothing if most have it.

    similarity = the weight that two share / (the lighter one's whole weight + a constant)

The constant keeps two nearly empty files from ranking high for the one line that they share.
"""

import html
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import zip_longest
from pathlib import Path
from string import Template
from typing import NamedTuple

import numpy as np
from scipy import sparse

from scratchlm.course.assignments.assignment import BUILT_IN, Assignment, model_solution
from scratchlm.course.grading.files import File
from scratchlm.course.grading.report import printable
from scratchlm.course.grading.submission import read_code
from scratchlm.course.platforms.fingerprints import Definition, definitions

_PACKAGE = Path(__file__).parents[2]
_LIBRARY = ("nn/layers/*.py", "nn/losses/*.py", "nn/optimizers/*.py", "ngram/smoothing.py")
_FEWEST_LISTED, _LEAST_LISTED = 50, 0.1
_CONSTANT = 20
"""In fingerprints of the greatest weight. A short line has about this many."""

_MOST_OF_A_KEY = 0.8
"""This share of a key's fingerprints is reported as it is, even if the whole class has them."""


class Pair(NamedTuple):
    """Two names, a similarity from 0 to 1, and the functions where the first shares the most."""

    first: str
    second: str
    similarity: float
    functions: list[str]


class Comparison:
    """`pairs` are the most similar, in order: one for each submission, or at least 50.

    `submissions` has the code of each one's files, under a name.
    """

    def __init__(self, assignment: Assignment, submissions: Mapping[str, Collection[str]]) -> None:
        code = {name: definitions(c, assignment.functions) for name, c in submissions.items()}
        self._code = code | _references(assignment)
        self._prints = {name: _all_of(found.values()) for name, found in self._code.items()}
        counts = Counter(fingerprint for name in code for fingerprint in self._prints[name])
        size = len(code)
        self._weights = {
            fingerprint: 0 if k > max(size / 2, 2) else np.log((size + 1) / k)
            for fingerprint in set().union(*self._prints.values())
            for k in [counts[fingerprint] or 1]
        }
        names, scores = list(self._code), self._scores(size)
        ranked = np.argsort(-scores, axis=None, kind="stable")[: max(size, _FEWEST_LISTED)]
        self.pairs = [
            Pair(names[a], names[b], float(scores[a, b]), self._functions(names[a], names[b]))
            for a, b in zip(*np.unravel_index(ranked, scores.shape), strict=True)
            if scores[a, b] >= _LEAST_LISTED
        ]

    def page(self) -> bytes:
        """Each pair side by side, a function to a row, with the unusual lines that they share."""
        sections = []
        for rank, (first, second, similarity, _) in enumerate(self.pairs, 1):
            shared = self._prints[first] & self._prints[second]
            left, right = self._code[first], self._code[second]
            # Helpers with other names are paired in the order in which they are first used.
            helpers = [[a[n] for n in a if n not in b] for a, b in ((left, right), (right, left))]
            functions = [(left[name], right[name]) for name in left if name in right]
            rows = [[f"<th>{_escaped(name)}</th>" for name in (first, second)]]
            rows += [
                [f"<td><pre>{self._marked(side, shared)}</pre></td>" for side in sides]
                for sides in [*functions, *zip_longest(*helpers)]
            ]
            table = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
            title = f"{rank}. <b>{similarity:.0%}</b> {_escaped(first)} and {_escaped(second)}"
            sections.append(
                f"<details{' open' * (rank == 1)}><summary>{title}</summary>"
                f"<table>{table}</table></details>"
            )
        template = Template(Path(__file__).with_name("similarity.html").read_text("utf-8"))
        return template.substitute(pairs="\n".join(sections) or "No two are alike.").encode()

    def _scores(self, size: int) -> np.ndarray:
        """(submissions, submissions + references), with each pair once and one reference each."""
        columns = {fingerprint: at for at, fingerprint in enumerate(self._weights)}
        cells = [(at, columns[f]) for at, own in enumerate(self._prints.values()) for f in own]
        shape = len(self._prints), len(columns)
        has = sparse.csr_array((np.ones(len(cells)), np.transpose(cells)), shape)
        weights = np.fromiter(self._weights.values(), float)
        totals = has @ weights
        shared = (has[:size] @ (has * weights).T).toarray()
        scores = shared / (np.minimum(totals[:size, None], totals) + _CONSTANT * np.log(size + 1))
        plain = (has[:size] @ has[size:].T).toarray() / (has[size:].sum(axis=1) + _CONSTANT)
        scores[:, size:] = np.maximum(scores[:, size:], plain * (plain >= _MOST_OF_A_KEY))
        scores[:, size:] *= scores[:, size:] == scores[:, size:].max(axis=1, keepdims=True)
        return np.triu(scores, 1).round(3)

    def _functions(self, first: str, second: str) -> list[str]:
        weights = {
            name: self._weight(_all_of([definition]) & self._prints[second])
            for name, definition in self._code[first].items()
        }
        return sorted(filter(weights.get, weights), key=lambda name: -round(weights[name], 6))[:3]

    def _marked(self, definition: Definition | None, shared: set[int]) -> str:
        lines = []
        for line, own in zip(*definition or ([], []), strict=True):
            is_shared = self._weight(own & shared) > self._weight(own) / 2
            lines.append(f"<mark>{_escaped(line)}</mark>" if is_shared else _escaped(line))
        return "\n".join(lines)

    def _weight(self, fingerprints: set[int]) -> float:
        return sum(map(self._weights.__getitem__, fingerprints))


def _references(assignment: Assignment) -> dict[str, dict[str, Definition]]:
    """Each name has a slash, which a student's file or folder cannot have."""
    keys = {f"scratchlm/key of {name}": [model_solution(name)] for name in BUILT_IN}
    if assignment.key:
        own = read_code(File.at(assignment.key, "key.py"))
        keys[f"your key/{assignment.key.name}"] = list(own.values())
    found = {name: definitions(code, assignment.functions) for name, code in keys.items()}
    for path in sorted(path for pattern in _LIBRARY for path in _PACKAGE.glob(pattern)):
        name = path.relative_to(_PACKAGE.parent).as_posix()
        found[name] = definitions([path.read_text("utf-8")], None)
    return found


def _all_of(found: Iterable[Definition]) -> set[int]:
    return {fingerprint for one in found for line in one.fingerprints for fingerprint in line}


def _escaped(text: str) -> str:
    return html.escape(printable(text))
