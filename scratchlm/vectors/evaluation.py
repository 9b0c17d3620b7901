"""Scoring word vectors on analogy questions, and against ratings of similarity.

Case is ignored, as it is in published figures: a word stands for its most frequent spelling.
A question or pair with an unknown word is left out of the score, and lowers the coverage.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.settings import Settings, setting, takes
from scratchlm._support.writing import PathLike
from scratchlm.text.files import DEFAULT_ENCODING
from scratchlm.text.tokenizers import Tokenizer
from scratchlm.vectors.questions import Analogy, Pair, read_questions
from scratchlm.vectors.word_vectors import WordVectors

_fold = Tokenizer(lowercase=True).normalize
_COSINES_AT_ONCE = 1 << 23


@dataclass(frozen=True)
class Scoring(Settings):
    """The settings of `evaluate_vectors`."""

    most_frequent: int = setting(
        30_000, "analogies are asked and answered among this many words", at_least=4
    )


@takes(Scoring)
def evaluate_vectors(
    model: object,
    path: PathLike,
    *,
    field: str | None = None,
    format: str | None = None,
    encoding: str = DEFAULT_ENCODING,
    **options: Any,
) -> dict[str, Any]:
    """Score word vectors, or a neural model's embedding, on a file of analogies or rated pairs.

    Analogies give `accuracy`, in all and for each of the `sections`. Pairs give the `spearman` and
    `pearson` correlations of cosine with rating. Both give `total`, `covered` and `coverage`.
    A score is None if too little is covered to define it.
    """
    most_frequent = Scoring(**options).most_frequent
    vectors = WordVectors.from_model(model)
    questions = read_questions(path, encoding, field, format)
    if isinstance(questions[0], Pair):
        return _score_pairs(vectors, questions)
    return _score_analogies(vectors, questions, most_frequent)


def _score_analogies(
    vectors: WordVectors, analogies: list[Analogy], most_frequent: int
) -> dict[str, Any]:
    special = vectors.vocabulary.special_ids
    words = list(islice((w for w in vectors if vectors.ids[w] not in special), most_frequent))
    rows: dict[str, int] = {}
    first_spelling = np.array([rows.setdefault(_fold(word), i) for i, word in enumerate(words)])
    covered = [one for one in analogies if all(_fold(word) in rows for word in one.words)]
    correct: Counter[str] = Counter()
    if covered:
        ids = np.array([[rows[_fold(word)] for word in one.words] for one in covered])
        units = vectors.vectors[[vectors.ids[word] for word in words]]
        units /= np.linalg.norm(units, axis=1, keepdims=True)
        blocks = np.array_split(ids[:, :3], 1 + len(ids) * len(words) // _COSINES_AT_ONCE)
        answers = np.concatenate([_answer(units, first_spelling, block) for block in blocks])
        correct.update(covered[i].section for i in np.flatnonzero(answers == ids[:, 3]))

    totals, asked = (Counter(one.section for one in group) for group in (analogies, covered))
    sections = [
        {"section": name, **_accuracy(correct[name], asked[name], total)}
        for name, total in totals.items()
    ]
    overall = _accuracy(correct.total(), len(covered), len(analogies))
    return {"kind": "analogies", **overall, "sections": sections}


def _answer(units: Floats, first_spelling: Ids, asked: Ids) -> Ids:
    """3CosAdd: argmax over d of cos(d, b − a + c), where d is no spelling of a, b or c.

    Shapes: units (V, D), first_spelling (V,), asked (questions, 3) -> (questions,).
    """
    a, b, c = units[asked.T]
    cosines = (b - a + c) @ units.T
    np.put_along_axis(cosines, asked, -np.inf, axis=1)
    best = cosines.argmax(axis=1)
    for i in np.flatnonzero((first_spelling[best, None] == asked).any(axis=1)):
        best[i] = np.where(np.isin(first_spelling, asked[i]), -np.inf, cosines[i]).argmax()
    return first_spelling[best]


def _accuracy(correct: int, covered: int, total: int) -> dict[str, Any]:
    accuracy = correct / covered if covered else None
    return {"accuracy": accuracy, "correct": correct, **_coverage(covered, total)}


def _score_pairs(vectors: WordVectors, pairs: list[Pair]) -> dict[str, Any]:
    from scipy.stats import rankdata

    spelling = {_fold(word): word for word in reversed(list(vectors))}
    covered = [pair for pair in pairs if all(_fold(word) in spelling for word in pair.words)]
    cosines = [vectors.similarity(*(spelling[_fold(w)] for w in pair.words)) for pair in covered]
    ratings = [pair.rating for pair in covered]
    spearman = pearson = None
    if len(set(cosines)) > 1 and len(set(ratings)) > 1:
        spearman = float(np.corrcoef(rankdata(cosines), rankdata(ratings))[0, 1])
        pearson = float(np.corrcoef(cosines, ratings)[0, 1])
    scores = {"kind": "similarity", "spearman": spearman, "pearson": pearson}
    return scores | _coverage(len(covered), len(pairs))


def _coverage(covered: int, total: int) -> dict[str, Any]:
    return {"covered": covered, "total": total, "coverage": covered / total}
