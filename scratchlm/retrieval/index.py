"""A collection of documents, ready to search."""

from collections.abc import Iterable
from itertools import islice, pairwise
from typing import Any, Literal

import numpy as np

from scratchlm._support.settings import takes
from scratchlm.errors import InputError, option, quote, warn
from scratchlm.retrieval.analyzer import Analyzer, has_unspaced, is_word, tokens
from scratchlm.retrieval.concepts import Lexicon
from scratchlm.retrieval.field import Field, Query, saved_names, saved_offsets
from scratchlm.retrieval.files import Documents, as_documents, require_room
from scratchlm.retrieval.results import Hit
from scratchlm.retrieval.searcher import Recent, Searcher
from scratchlm.retrieval.settings import METHODS, Ranking
from scratchlm.retrieval.snippets import excerpt
from scratchlm.storage import Record, Savable


class Index(Savable):
    """Documents, their terms in order, and the analyser that queries go through too.

    `documents` maps ids to texts, or lists texts, whose ids are then "1", "2" and so on.
    `stem` is a Snowball language. `stop_words` is a list, False for none, or "english" for the
    function words of English, which is the default with an English stemmer.
    With `fold_accents`, "zurich" finds "Zürich". With a `lexicon`, the concepts of each
    document are a second field.
    """

    def __init__(
        self,
        documents: Documents,
        *,
        stem: str | None = None,
        stop_words: Iterable[str] | Literal[False] | None = None,
        fold_accents: bool = False,
        lexicon: Lexicon | None = None,
    ) -> None:
        if not isinstance(lexicon, Lexicon | None):
            raise InputError("lexicon must be a Lexicon, such as Lexicon(['ice_cream'])")
        analyzer = Analyzer(stem, stop_words, fold_accents)
        documents = as_documents(documents)
        texts = documents.values()
        require_room(sum(map(len, texts)))
        words = Field.build(texts, analyzer.terms)
        if not words.words:
            cure = f"add text, or keep the stop words with {option('stop_words', False)}"
            cure = cure if analyzer.stop_words else "add text"
            raise InputError(f"the documents have no words: {cure}")
        concepts = None
        if lexicon is not None:
            concepts = Field.build((" ".join(lexicon.find(text)) for text in texts), str.split)
            if not concepts.words:
                warn(f"no concept was found: give others, or lower {option('min_count')}")
        self._set(documents, analyzer, words, lexicon, concepts)

    def _set(
        self,
        documents: dict[str, str],
        analyzer: Analyzer,
        words: Field,
        lexicon: Lexicon | None,
        concepts: Field | None,
    ) -> None:
        self.documents, self.lexicon = documents, lexicon
        self._ids, self._analyzer = list(documents), analyzer
        self._words, self._concepts = words, concepts
        self._latest: tuple[dict[str, object], Searcher] | None = None
        self._recent: Recent = {}

    def __len__(self) -> int:
        return len(self._ids)

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} documents, {len(self._words.words):,} terms>"

    def analyze(self, text: str) -> list[str]:
        """The terms that this index searches for, given a text as the query."""
        return self._analyzer.terms(text, query=True)

    @takes(Ranking)
    def search(
        self, query: str, *, snippets: bool = False, explain: bool = False, **options: Any
    ) -> list[Hit]:
        """The documents whose models find the query likeliest, the best first.

        `snippets` adds the matching passage to each hit, and `explain` each term's share of
        its score.
        Only documents that share a term with the query count. If none do, a warning says why.
        """
        if not isinstance(query, str):
            raise InputError(f"a query is one string, not a {type(query).__name__}")
        searcher = self._searcher(options)
        words, concepts = self._words.query(self.analyze(query)), {}
        if searcher.concepts and self.lexicon:
            weight = searcher.ranking.concept_weight
            concepts = searcher.concepts.field.query(self.lexicon.find(query), weight)
        if not words and not concepts:
            warn(f"no results for {quote(query)}: {self._why_unknown(query)}")
            return []
        asked, words = words, searcher.with_feedback(words, concepts)
        documents, scores = searcher.best(words, concepts, searcher.ranking.top)
        if not documents.size:
            why = f"no document has all its words; try another {option('method')}"
            warn(f"no results for {quote(query)}: {why}")
        found = zip(documents.tolist(), scores.tolist(), strict=True)
        return [
            Hit(
                self._ids[d],
                score,
                self._snippet(d, asked, words, searcher) if snippets else None,
                tuple(searcher.shares(words, concepts, d)) if explain else None,
            )
            for d, score in found
        ]

    def _searcher(self, settings: dict[str, Any]) -> Searcher:
        """Checking settings takes as long as a search, so it is done only when they change."""
        latest = self._latest
        if latest is None or latest[0] != settings:
            ranking = Ranking(**settings)
            changed = {name for name, value in settings.items() if value != getattr(Ranking, name)}
            for name in sorted(changed - {"top", "method", *METHODS[ranking.method]}):
                warn(f"{option(name)} has no effect on {option('method', ranking.method)}")
            if "concept_weight" in changed and ranking.concept_weight and self.lexicon is None:
                warn(f"{option('concept_weight')} has no effect: the index has no concepts")
            searcher = Searcher(self._words, self._concepts, ranking, self._recent)
            self._latest = latest = settings, searcher
        return latest[1]

    def _why_unknown(self, query: str) -> str:
        if terms := self.analyze(query):
            return f"no document has any of its terms ({', '.join(dict.fromkeys(terms))[:80]})"
        if any(map(is_word, tokens(query))):
            return f"it has only stop words; index with {option('stop_words', False)} to keep them"
        return "it has no words"

    def _snippet(self, d: int, asked: Query, expanded: Query, searcher: Searcher) -> str:
        """The user's own terms choose the passage, unless only feedback found the document."""
        words = asked if np.isin(self._words.document(d), [*asked]).any() else expanded
        text, (start, stop) = self.documents[self._ids[d]], searcher.passage(words, d)
        spans = list(islice(self._analyzer.spans(text), start, stop + 1))
        is_match = np.isin(self._words.document(d)[start:stop], [*words])
        return excerpt(text, spans, is_match, at_start=start == 0)

    def describe(self) -> dict[str, Any]:
        description = {
            "kind": "index",
            "documents": len(self),
            "terms": len(self._words.words),
            "tokens": len(self._words.terms),
            "stem": self._analyzer.stem,
            "stop_words": len(self._analyzer.stop_words),
            "fold_accents": self._analyzer.fold_accents,
        }
        if self.lexicon is not None and self._concepts is not None:
            commonest = np.argsort(-self._concepts.cf(), kind="stable")[:10]
            description["concepts"] = len(self.lexicon.concepts)
            description["commonest_concepts"] = [self._concepts.words[c] for c in commonest]
        return description

    def to_record(self) -> Record:
        # JSON can spell half a surrogate pair, which strict UTF-8 cannot hold.
        texts = [text.encode(errors="surrogatepass") for text in self.documents.values()]
        header: dict[str, Any] = {
            "ids": self._ids,
            "analyzer": {"stem": self._analyzer.stem, "fold_accents": self._analyzer.fold_accents},
            "stop_words": sorted(self._analyzer.stop_words),
        }
        arrays: dict[str, Any] = {
            "text.bytes": np.frombuffer(b"".join(texts), np.uint8),
            "text.offsets": np.cumsum([0, *map(len, texts)], dtype=np.int64),
        }
        record = Record("index", header, arrays)
        self._words.add_to(record, "words")
        if self.lexicon is not None and self._concepts is not None:
            header |= {"lexicon": list(self.lexicon.concepts), "max_gap": self.lexicon.max_gap}
            self._concepts.add_to(record, "concepts")
        return record

    @classmethod
    def from_record(cls, record: Record, **_: object) -> "Index":
        """The inverse of `to_record`. It needs no extra until a query is analysed."""
        ids, text = saved_names(record, "ids"), record.array("text.bytes", np.uint8, None).data
        cuts = pairwise(saved_offsets(record, "text", len(ids), len(text)).tolist())
        texts = [str(text[start:stop], "utf-8", "surrogatepass") for start, stop in cuts]
        words = Field.from_record(record, "words", len(ids))
        analyzer = Analyzer(**record.header.get("analyzer") or {"stem": record.header["stem"]})
        if not isinstance(analyzer.stem, str | None):
            raise ValueError("stem is not a language")
        analyzer.stop_words = frozenset(saved_names(record, "stop_words"))  # Already analysed.
        if "analyzer" not in record.header and any(map(has_unspaced, words.words)):
            words = Field.build(texts, analyzer.terms)  # Such a file lacks the bigrams.
        lexicon = concepts = None
        if "lexicon" in record.header:
            lexicon = Lexicon(saved_names(record, "lexicon"), max_gap=record.header["max_gap"])
            concepts = Field.from_record(record, "concepts", len(ids))
        index = cls.__new__(cls)
        index._set(dict(zip(ids, texts, strict=True)), analyzer, words, lexicon, concepts)
        return index
