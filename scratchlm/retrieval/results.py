"""What a search returns."""

from typing import NamedTuple


class Share(NamedTuple):
    """One term's part of a score: `score` = `weight` × log p(term | document).

    `field` is "words" or "concepts". `tf` is how often the document has the term.
    """

    term: str
    field: str
    weight: float
    tf: int
    score: float


class Hit(NamedTuple):
    """A document, and the natural log of the probability that its model gives the query.

    `snippet` and `shares` are None unless the search asked for them. The shares sum to the score.
    """

    id: str
    score: float
    snippet: str | None = None
    shares: tuple[Share, ...] | None = None
