"""One view of a collection, its words or its concepts, as numbers."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import TypeAlias

import numpy as np
from scipy import sparse

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm.storage import Record
from scratchlm.text.kernels import distinct_pieces, expand

Query: TypeAlias = dict[int, float]
"""c(w, q): how much each term counts. A term that the collection lacks is left out."""


class Field:
    """The terms of D documents, as a forward index and an inverted index.

    By document: d is `terms[offsets[d] : offsets[d + 1]]`, which gives each term's position.
    By term: w's postings are `starts[w] : starts[w + 1]` of `documents`, which rise, and of `tf`.
    """

    def __init__(self, words: Sequence[str], terms: Ids, offsets: Ids) -> None:
        self.words, self.terms, self.offsets = words, terms, offsets
        self.ids = {word: w for w, word in enumerate(words)}
        self.lengths = np.diff(offsets)
        # With a 1 for every token, inverting the index is transposing a sparse matrix.
        ones = np.ones(len(terms), np.int32)
        counts = sparse.csr_matrix((ones, terms, offsets), (len(self.lengths), len(words))).tocsc()
        counts.sum_duplicates()
        self.starts: Ids = counts.indptr.astype(np.int64)
        self.documents: Ids = counts.indices.astype(np.int32)
        self.tf: Ids = counts.data.copy()
        self.df = np.diff(self.starts)

    @classmethod
    def build(cls, texts: Iterable[str], analyze: Callable[[str], list[str]]) -> "Field":
        """Number the terms of some texts, in the order that they first appear.

        A corpus repeats itself, so each distinct piece between spaces is analysed only once.
        """
        text = bytearray()
        for own in texts:
            text += own.replace("\n", " ").encode(errors="surrogatepass") + b"\n"
        occurrences, spellings = distinct_pieces(np.frombuffer(text, np.uint8))
        pieces = spellings.tobytes().decode(errors="surrogatepass").split(" ")[:-1]
        del text, spellings
        ids: dict[str, int] = {}
        runs = [[ids.setdefault(term, len(ids)) for term in analyze(piece)] for piece in pieces]
        runs.append([-1])  # The newline's, which marks where a document ends.
        lengths = np.fromiter(map(len, runs), np.intp)
        terms = expand(occurrences, np.fromiter(chain.from_iterable(runs), np.int32), lengths)
        ends = np.flatnonzero(terms < 0)
        return cls(list(ids), terms[terms >= 0], np.append(0, ends - np.arange(len(ends))))

    def query(self, words: Iterable[str], weight: float = 1.0) -> Query:
        """Count the words that the collection has."""
        query: Query = {}
        for w in map(self.ids.get, words):
            if w is not None:
                query[w] = query.get(w, 0.0) + weight
        return query

    def document(self, d: int) -> Ids:
        """A document's terms, in order."""
        return self.terms[self.offsets[d] : self.offsets[d + 1]]

    def postings(self, w: int) -> slice:
        """Where a term's entries are in `documents` and `tf`."""
        return slice(self.starts[w], self.starts[w + 1])

    def cf(self) -> Ids:
        """How often each term occurs in the whole collection. Shape: (V,)."""
        return np.bincount(self.terms, minlength=len(self.words))

    def counts(self, w: int, documents: Ids) -> Floats:
        """tf of one term in each of some documents."""
        holders, tf = self.documents[self.postings(w)], self.tf[self.postings(w)]
        places = np.minimum(np.searchsorted(holders, documents), len(holders) - 1)
        return np.where(holders[places] == documents, tf[places], 0.0)

    def matching(self, query: Query) -> Mask:
        """Which documents hold any of a query's terms. Shape: (D,)."""
        found = np.zeros(len(self.lengths), bool)
        for w in query:
            found[self.documents[self.postings(w)]] = True
        return found

    def add_to(self, record: Record, name: str) -> None:
        """Store the list by document. The postings follow from it."""
        record.header[name] = self.words
        record.arrays |= {f"{name}.terms": self.terms, f"{name}.offsets": self.offsets}

    @classmethod
    def from_record(cls, record: Record, name: str, size: int) -> "Field":
        """The inverse of `add_to`, for `size` documents."""
        words, terms = saved_names(record, name), record.array(f"{name}.terms", np.int32, None)
        if terms.size and not 0 <= terms.min() <= terms.max() < len(words):
            raise ValueError(f"{name}.terms is out of range")
        field = cls(words, terms, saved_offsets(record, name, size, len(terms)))
        if not field.df.all():
            raise ValueError(f"one of the {name} is in no document")
        return field


def saved_names(record: Record, name: str) -> list[str]:
    """A list of distinct strings from a file's header."""
    names = record.header[name]
    if not isinstance(names, list) or set(map(type, names)) - {str} or len(set(names)) < len(names):
        raise ValueError(f"{name} is not a list of distinct strings")
    return names


def saved_offsets(record: Record, name: str, size: int, total: int) -> Ids:
    """The offsets that cut `total` items into `size` documents."""
    offsets = record.array(f"{name}.offsets", np.int64, size + 1)
    if offsets[0] != 0 or offsets[-1] != total or np.any(offsets[1:] < offsets[:-1]):
        raise ValueError(f"{name}.offsets does not rise from 0 to {total}")
    return offsets
