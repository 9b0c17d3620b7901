"""The formats of the TREC evaluations: topics and documents to read, and a run to write."""

import re
import urllib.parse
from collections.abc import Iterable, Iterator, Sequence

from scratchlm.errors import InputError, quote
from scratchlm.retrieval.results import Hit

_TAG = re.compile(r"</?[A-Za-z][^<>]*>")
_ID = re.compile(r"(?i)<(?:num|docno)>\s*(?:Number:)?([^<]*)")
_TITLE = re.compile(r"(?i)<title>\s*(?:Topic:)?([^<]*)")


def is_trec(first_line: str) -> bool:
    """Whether a file starts with a topic, `<top>`, or a document, `<DOC>`."""
    return first_line.strip().lower().startswith(("<top>", "<doc>"))


def read_trec(lines: Iterable[str]) -> Iterator[tuple[int, str, str]]:
    """(its first line's number, its id, its text) for each. A topic's text is its title."""
    entries: list[tuple[int, list[str]]] = []
    for number, line in enumerate(lines, 1):
        if is_trec(line):
            entries.append((number, []))
        if entries:
            entries[-1][1].append(line)
    for number, own in entries:
        entry = "\n".join(own)
        key, title = _ID.search(entry), _TITLE.search(entry)
        is_topic = "<top>" in own[0].lower()
        text = title[1] if title and is_topic else _TAG.sub(" ", _ID.sub("", entry))
        yield number, key[1] if key else "", text.strip()


def trec_run(
    results: Iterable[tuple[str, Sequence[Hit]]], name: str = "scratchlm"
) -> Iterator[str]:
    """The lines "query Q0 document rank score name" for pairs of a query's id and its hits.

    White space separates the columns, so in an id it is written as in a URL: my%20notes.txt.
    """
    queries: dict[str, str] = {}
    documents: dict[str, str] = {}
    tag = _column(name, {})
    for query, hits in results:
        topic = _column(str(query), queries)
        for rank, hit in enumerate(hits, 1):
            # Evaluators sort by the score again, so rounding it would reorder the run.
            yield f"{topic} Q0 {_column(hit.id, documents)} {rank} {float(hit.score)!r} {tag}"


def _column(key: str, written: dict[str, str]) -> str:
    column = re.sub(r"\s", lambda space: urllib.parse.quote(space[0]), key)
    if written.setdefault(column, key) != key:
        raise InputError(
            f"a run would spell both {quote(key)} and {quote(written[column])} alike: rename one"
        )
    return column
