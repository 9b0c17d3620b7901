"""Bag of concepts: a text as the multi-word ideas in it, however it inflects and pads them."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from scratchlm.errors import InputError, SettingsError, import_extra, quote, warn
from scratchlm.retrieval.analyzer import is_word, stemmer, tokens
from scratchlm.retrieval.english import FUNCTION_WORDS, NEGATIONS
from scratchlm.retrieval.files import Documents, as_documents
from scratchlm.retrieval.settings import Matching

PUNCTUATION, NEGATION = "<punctuation>", "<negation>"
BARRIERS = (PUNCTUATION, NEGATION)
"""A match never skips one: "bought no presents" is not about buying presents."""


@dataclass
class _Node:
    """A trie: the words that can come next, and the concept that ends here."""

    following: dict[str, "_Node"] = field(default_factory=dict)
    concept: str | None = None


class Lexicon:
    """Concepts, such as "buy_christmas_present" or "ice cream", and how to find them in English.

    A text holds a concept if it has the concept's words in order, in any inflection, with at
    most `max_gap` other content words between each two, and no punctuation or negation.
    """

    def __init__(self, concepts: Iterable[str], *, max_gap: int = Matching.max_gap) -> None:
        names = [] if isinstance(concepts, str) else list(concepts)
        if isinstance(concepts, str) or not all(isinstance(name, str) for name in names):
            raise InputError("a lexicon takes a list of strings, such as ['ice_cream']")
        usable = {"_".join(name.split()): _has_content(name) for name in names}
        if unusable := [name for name in usable if not usable[name]]:
            message = f"left out {len(unusable)} of the concepts, such as {quote(unusable[0])}"
            warn(f"{message}: they have no content word")
        self.concepts = tuple(filter(usable.get, usable))
        self.max_gap = Matching(max_gap).max_gap

    def __repr__(self) -> str:
        return f"<Lexicon of {len(self.concepts):,} concepts>"

    def find(self, text: str) -> list[str]:
        """Every occurrence of a concept, by where it starts. Occurrences may overlap."""
        words, root = normal_forms(text), self._trie
        return [
            concept
            for start, word in enumerate(words)
            if word in root.following
            for concept in self._matches(words, start)
        ]

    def _matches(self, words: list[str], start: int) -> Iterator[str]:
        """The concepts that start at one word, each once, the shortest first."""
        # Nodes of one depth in the trie, each with the places at which a match has reached it.
        level = [(self._trie.following[words[start]], {start})]
        while level:
            deeper = []
            for node, places in level:
                if node.concept is not None:
                    yield node.concept
                if not node.following:
                    continue
                reached: dict[str, set[int]] = {}
                for i in places:
                    for j in range(i + 1, min(i + 2 + self.max_gap, len(words))):
                        if words[j] in node.following:
                            reached.setdefault(words[j], set()).add(j)
                        if words[j] in BARRIERS:
                            break
                deeper += [(node.following[word], ends) for word, ends in reached.items()]
            level = deeper

    @cached_property
    def _trie(self) -> _Node:
        """Concepts with the same normal forms are one concept, under the first one's name."""
        root = _Node()
        for concept in self.concepts:
            node = root
            for word in normal_forms(concept.replace("_", " ")):
                node = node.following.setdefault(word, _Node())
            node.concept = node.concept or concept
        return root


class ConceptModel:
    """A unigram model over concepts: p(c) = (count(c) + k) / (N + k V), where k is `add`.

    N counts the concepts that the documents hold, and V the lexicon's distinct ones.
    """

    def __init__(self, lexicon: Lexicon, documents: Documents, *, add: float = 1.0) -> None:
        if not 0 <= add < math.inf:
            raise SettingsError(f"add must be a finite number of at least 0, not {add!r}")
        texts = as_documents(documents).values()
        self.lexicon = lexicon
        self.counts = Counter(concept for text in texts for concept in lexicon.find(text))
        if not self.counts:
            raise InputError("no concept of the lexicon is in the documents: add text or concepts")
        distinct = [concept for concept in lexicon.concepts if concept in lexicon.find(concept)]
        total = self.counts.total() + add * len(distinct)
        self.probabilities = {c: (self.counts[c] + add) / total for c in distinct}

    def __repr__(self) -> str:
        return f"<ConceptModel of {len(self.probabilities):,} concepts>"

    def log_prob(self, text: str) -> float:
        """Σ log p(c) over the concepts of a text. A text with none has 0."""
        found = [self.probabilities[concept] for concept in self.lexicon.find(text)]
        return math.fsum(math.log(p) if p else -math.inf for p in found)


def normal_forms(text: str) -> list[str]:
    """A text's content words as stem(lemma(word)), and its barriers."""
    return [form for piece in pieces(text) for _, form in content_words(piece)]


def pieces(text: str) -> list[str]:
    """Split at white space. A blank line, as after a heading, counts as a full stop."""
    return re.sub(r"\n\s*\n", " . ", text).split()


@lru_cache(maxsize=1 << 18)
def content_words(piece: str) -> tuple[tuple[str, str], ...]:
    """Each token that is no stop word, with its normal form or the barrier that it is."""
    pairs = []
    for token in tokens(piece):
        if not is_word(token):
            pairs.append((token, PUNCTUATION))
        elif token in NEGATIONS or token.endswith("n't"):
            pairs.append((token, NEGATION))
        elif token not in FUNCTION_WORDS:
            pairs.append((token, stemmer("english")([lemma(token)])[0]))
    return tuple(pairs)


def lemma(word: str) -> str:
    """The dictionary's form, which no stemmer finds for "bought" or "mice"."""
    return import_extra("simplemma", "text").lemmatize(word, lang="en").lower()


def _has_content(concept: str) -> bool:
    words = tokens(concept.replace("_", " "))
    return any(is_word(word) and word not in FUNCTION_WORDS for word in words)
