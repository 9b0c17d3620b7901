"""Finding a corpus's own concepts: words that stand together more often than chance allows.

    npmi(x, y) = log(p(x, y) / (p(x) p(y))) / −log p(x, y)

It is 0 for independent words and 1 for words that occur only together. Plain mutual
information, the numerator, would favour whatever is rare.
"""

from collections import Counter
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.settings import takes
from scratchlm.retrieval.concepts import BARRIERS, content_words, lemma, normal_forms, pieces
from scratchlm.retrieval.field import Field
from scratchlm.retrieval.files import Documents, as_documents
from scratchlm.retrieval.settings import Mining


@takes(Mining)
def mine_concepts(documents: Documents, **options: Any) -> list[str]:
    """Concepts for a `Lexicon`: pairs of content words, then triples, each the commonest first.

    Words are neighbours if only stop words are between them. A triple is a mined pair, taken as one
    word x, and the word y after it.
    """
    mining, texts = Mining(**options), as_documents(documents).values()
    spellings: dict[str, list[str]] = {}

    def analyze(piece: str) -> list[str]:
        for word, form in content_words(piece):
            spellings.setdefault(form, []).append(word)
        return normal_forms(piece)

    # The full stop keeps a concept from running on into the next document.
    field = Field.build((" ".join([*pieces(text), "."]) for text in texts), analyze)
    is_barrier = np.isin(field.terms, [field.ids[b] for b in BARRIERS if b in field.ids])
    words = np.where(is_barrier, -1, field.terms).astype(np.int64)

    pairs, pair_at = _collocations(words[:-1], words, 1, mining)
    triples, _ = _collocations(pair_at[:-1], words, 2, mining)
    runs = pairs + [(*pairs[x], y) for x, y in triples]
    names = {w: _name(field.words[w], spellings) for w in set().union(*runs)}
    return ["_".join(names[w] for w in run) for run in runs]


def npmi(joint: Ids, x: Ids, y: Ids, total: int) -> Floats:
    """From the counts of pairs, of their two halves, and of all words."""
    p_joint = joint / total
    return np.log(p_joint / (x / total * (y / total))) / -np.log(p_joint)


def _collocations(
    left: Ids, words: Ids, span: int, mining: Mining
) -> tuple[list[tuple[int, ...]], Ids]:
    """Join each unit of `span` words to the word after it. −1 marks a place with no unit.

    Returns the (unit, word) pairs that pass, and the number of the one at each place.
    """
    right, size = words[span:], int(words.max()) + 1
    places = np.flatnonzero((left >= 0) & (right >= 0))
    keys, which, joint = np.unique(
        left[places] * size + right[places], return_inverse=True, return_counts=True
    )
    x, y = np.divmod(keys, size)
    counts = np.bincount(words[words >= 0])
    strength = npmi(joint, np.bincount(left[left >= 0])[x], counts[y], counts.sum())
    passed = np.flatnonzero((joint >= mining.min_count) & (strength >= mining.min_npmi - 1e-12))
    passed = passed[np.argsort(-joint[passed], kind="stable")]
    numbers = np.full(len(keys), -1, np.int64)
    numbers[passed] = np.arange(len(passed))
    found = np.full(len(left), -1, np.int64)  # It is multiplied by the number of words.
    found[places] = numbers[which]
    return list(zip(x[passed].tolist(), y[passed].tolist(), strict=True)), found


def _name(form: str, spellings: dict[str, list[str]]) -> str:
    """A real word for a normal form, which must lead back to that form in a lexicon."""
    word = Counter(spellings[form]).most_common(1)[0][0]
    return lemma(word) if normal_forms(lemma(word)) == [form] else word
