"""The passage of a document that shows best why it matches a query."""

import numpy as np

from scratchlm._support.arrays import Mask
from scratchlm.retrieval.field import Field, Query

_LONGEST_SNIPPET = 600


def best_passage(field: Field, query: Query, d: int, width: int) -> tuple[int, int]:
    """The `width` positions in a row with the most of the query's terms. Rare terms count more.

    gain(passage) = Σ_w c(w, q) log(1 + √tf(w, passage) (D + 1) / df(w)), for D documents
    """
    document = field.document(d)
    width = min(width, len(document))
    gains = np.zeros(len(document) - width + 1)
    for w, c in query.items():
        so_far = np.append(0, np.cumsum(document == w))
        tf = so_far[width:] - so_far[: len(gains)]
        gains += c * np.log1p(np.sqrt(tf) * (len(field.lengths) + 1) / field.df[w])
    return centred(np.isin(document, [*query]), int(gains.argmax()), width)


def centred(is_match: Mask, start: int, width: int) -> tuple[int, int]:
    """Move a passage so that the matches in it are in its middle. Shape of is_match: (|d|,)."""
    held = start + np.flatnonzero(is_match[start : start + width])
    if held.size:
        start = int(held[0] + held[-1] + 1 - width) // 2
    start = min(max(start, 0), len(is_match) - width)
    return start, start + width


def excerpt(text: str, spans: list[tuple[int, int]], is_match: Mask, at_start: bool) -> str:
    """The text of a passage, on one line. Shape of is_match: (the passage's terms,).

    `spans` has the place in the text of each of its terms, and of the next term if there is one.
    """
    left = spans[0][0] if spans and not at_start else 0
    right = spans[-2][1] if len(spans) > len(is_match) else len(text)
    first_match = spans[is_match.argmax()][0] if is_match.any() else left
    if first_match - left > _LONGEST_SNIPPET // 2:
        left = first_match
    shown = " ".join(text[left:right].split())
    goes_on = right < len(text) or len(shown) > _LONGEST_SNIPPET
    return ("… " if left else "") + shown[:_LONGEST_SNIPPET] + (" …" if goes_on else "")
