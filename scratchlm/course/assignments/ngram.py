"""The inputs of `ngram`: counting, smoothing and perplexity."""

from scratchlm.course.assignments.drawing import Rng
from scratchlm.course.assignments.exercise import Outputs
from scratchlm.course.assignments.known_mistakes import exercise
from scratchlm.course.assignments.solutions import ngram as key

_WORDS = ["a", "cat", "sat", "on", "it"]


def _sentences(rng: Rng, size: int) -> list[list[str]]:
    """The last repeats the first, so that a count is not the same as a continuation count."""
    words = _WORDS[: 2 + size // 3]
    lengths = rng.integers(2, 3 + size // 2, size=(size + 1) // 2)
    sentences = [rng.choice(words, length).tolist() for length in lengths]
    return sentences + sentences[: size > 1]


def _counting(rng: Rng, size: int) -> Outputs:
    return _sentences(rng, size), min(1 + size // 2, 4)


def _question(rng: Rng, size: int) -> Outputs:
    """A word, a context, counts and a vocabulary. Each size asks another kind of question."""
    sentences = _sentences(rng, size)
    first, second, *_ = sentences[0]
    vocabulary = [*sorted({w for sentence in sentences for w in sentence}), "</s>", "<unk>"]
    word, context = {
        1: (first, ()),
        2: (first, ("<s>",)),
        3: ("<unk>", (first,)),
        4: (second, ("<s>", first)),
        5: (second, ("<unk>", first)),
        6: (first, (str(rng.choice(["<unk>", "</s>"])),)),
    }.get(size) or (str(rng.choice(vocabulary[:-1])), tuple(rng.choice(sentences[0], 2).tolist()))
    return word, context, key.count_ngrams(sentences, len(context) + 1), vocabulary


def _question_and_number(rng: Rng, size: int) -> Outputs:
    return *_question(rng, size), float(rng.choice([0.25, 0.6, 0.75, 0.9]))


def _text_and_model(rng: Rng, size: int) -> Outputs:
    sentences = _sentences(rng, size)
    words = sorted({word for sentence in sentences for word in sentence})
    if size == 8:  # The product of this many probabilities underflows.
        sentences = [rng.choice(words, 900).tolist()]
    probs: dict[tuple[str, str], float] = {}
    for previous in ["<s>", *words]:
        weights = rng.uniform(0.2, 1, len(words) + 1)
        row = (weights / weights.sum()).round(3).tolist()
        probs |= {(previous, word): p for word, p in zip([*words, "</s>"], row, strict=True)}
    return sentences, probs


EXERCISES = [
    exercise(key.count_ngrams, _counting, "counts"),
    exercise(key.add_k_prob, _question_and_number, "probability"),
    exercise(key.interpolated_prob, _question_and_number, "probability"),
    exercise(key.stupid_backoff_score, _question, "score"),
    exercise(key.backoff_prob, _question_and_number, "probability"),
    exercise(key.kneser_ney_prob, _question_and_number, "probability"),
    exercise(key.perplexity, _text_and_model, "perplexity"),
]
