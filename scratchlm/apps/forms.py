"""New forms of known words, such as "pitied" from "pity", by rules learnt from a word list.

A rule replaces one ending with another, or adds a prefix. Its weight is the number of pairs of
known words that it links. With any of the V known words as the base,

    p(new word) = (1 / V) Σ_rule p(rule) / (the share of words that the rule applies to),

summed over the rules that make the new word from a known one.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import permutations

_LONGEST_AFFIX, _SHORTEST_STEM = 4, 3
_RULES, _PREFIXES = 150, 4
_LARGEST_FAMILY = 12
"""A stem with more endings than this, such as "con", is no stem but a common start of words."""


class WordForms:
    """The commonest ways in which one word of a list is made from another."""

    def __init__(self, words: Sequence[str]) -> None:
        self.known = set(words)
        families = defaultdict(list)
        for word in words:
            for stem, ending in _cuts(word):
                families[stem].append(ending)
        rules = Counter(
            rule
            for stem, endings in families.items()
            if len(stem) > _SHORTEST_STEM and len(endings) <= _LARGEST_FAMILY
            for rule in permutations(endings, 2)
            if rule[0][:1] != rule[1][:1]  # Otherwise a longer stem has the same rule.
        )
        prefixes = Counter(
            word[:size]
            for word in words
            for size in (2, 3, 4)
            if len(word) > size + 4 and word[size:] in self.known
        )
        common, starts = rules.most_common(_RULES), prefixes.most_common(_PREFIXES)
        total = sum(count for _, count in common) + sum(count for _, count in starts)
        bases = Counter(ending for endings in families.values() for ending in endings)
        self.rules: dict[str, list[tuple[str, float]]] = defaultdict(list)
        """For each new ending: each old one that it replaces, and p(rule) / the words with that."""
        for (old, new), count in common:
            self.rules[new].append((old, count / total / bases[old]))
        self.prefixes = {prefix: count / total / len(words) for prefix, count in starts}

    def probability(self, word: str) -> float:
        """p(word | it is a new form of a known word)."""
        by_ending = sum(
            p
            for stem, ending in _cuts(word)
            for old, p in self.rules.get(ending, ())
            if stem + old in self.known
        )
        return by_ending + sum(
            p
            for prefix, p in self.prefixes.items()
            if word.startswith(prefix) and word[len(prefix) :] in self.known
        )


def _cuts(word: str) -> list[tuple[str, str]]:
    """Each way to cut a word into a stem and an ending, which may be empty."""
    first = max(len(word) - _LONGEST_AFFIX, _SHORTEST_STEM)
    return [(word[:i], word[i:]) for i in range(first, len(word) + 1)]
