"""The inputs of `ngram`: counting, smoothing and perplexity."""

from scratchlm.course.assignments.drawing import LONG, THIN, Rng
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


def _uneven_sentences(rng: Rng) -> list[list[str]]:
    """A long one, some that share most of it, and many of one word. Case and punctuation count."""
    long = rng.choice(_WORDS, rng.integers(12, 15)).tolist()
    short = [[str(word)] for word in rng.permutation([*"Abcdefg."])]
    return [long, ["A", *long[1:]], *short, long[:5], ["it", *long[2:], "."]]


def _counting(rng: Rng, size: int) -> Outputs:
    if size in THIN + LONG:  # n may be longer than a sentence.
        return _uneven_sentences(rng), {9: 1, 10: 3, 11: 5, 12: 12}[size]
    return _sentences(rng, size), min(1 + size // 2, 4)


def _question(rng: Rng, size: int) -> Outputs:
    """A word, a context, counts and a vocabulary. Each size asks another kind of question."""
    if size in THIN + LONG:
        length = {9: 3, 10: 4, 11: 5, 12: 11}[size]
        return _long_question(rng, size, _uneven_sentences(rng), length, ["dog"])
    sentences = _uneven_sentences(rng) if size == 8 else _sentences(rng, size)
    first, second, *_ = sentences[0]
    vocabulary = [*sorted({w for sentence in sentences for w in sentence}), "</s>", "<unk>"]
    word, context = {
        1: (first, ()),
        2: (first, ("<s>",)),
        3: ("<unk>", (first,)),
        4: (second, ("<s>", first)),
        5: (second, ("<unk>", first)),
        6: (first, (str(rng.choice(["<unk>", "</s>"])),)),
        8: (str(rng.choice([*"bcdefg"])), ("it",)),
    }.get(size) or (str(rng.choice(vocabulary[:-1])), tuple(rng.choice(sentences[0], 2).tolist()))
    return word, context, key.count_ngrams(sentences, len(context) + 1), vocabulary


def _long_question(
    rng: Rng, size: int, sentences: list[list[str]], length: int, unseen: list[str]
) -> Outputs:
    """A context of this length. It is seen whole, or only from some word on."""
    vocabulary = [
        "</s>",
        "<unk>",
        *unseen,
        *sorted({w for sentence in sentences for w in sentence}),
    ]
    padded = ["<s>", *sentences[0], "</s>"]
    start = {9: 0, 10: len(padded) - length - 1}.get(size, rng.integers(len(padded) - length))
    *context, word = padded[start : start + length + 1]
    vocabulary = rng.permutation(vocabulary).tolist()
    if size in THIN:  # A word that follows the context is the vocabulary's last, or its first.
        vocabulary.sort(key=lambda other: other == word, reverse=size == 10)
    if size in (10, 11) and rng.random() < 0.7:
        context[rng.integers(length - 1)] = "<unk>"
    if size != 10 and rng.random() < 0.5:
        word = str(rng.choice(vocabulary))
    return word, tuple(context), key.count_ngrams(sentences, length + 1), vocabulary


def _question_and_k(rng: Rng, size: int) -> Outputs:
    return *_question(rng, size), float(rng.choice([0.01, 0.25, 0.6, 2.0]))


def _question_and_number(rng: Rng, size: int) -> Outputs:
    return *_question(rng, size), float(rng.choice([0.05, 0.25, 0.6, 0.75, 0.9]))


def _backoff_question(rng: Rng, size: int) -> Outputs:
    """A long context gets few words, since a correct recursion may make V calls at each order."""
    if size not in THIN + LONG:
        return _question_and_number(rng, size)
    sentences = [rng.choice(_WORDS[:3], 8).tolist() for _ in range(3)]
    return *_long_question(rng, size, sentences, 4 if size in LONG else 3, []), 0.6


def _text_and_model(rng: Rng, size: int) -> Outputs:
    sentences = _uneven_sentences(rng) if size in THIN else _sentences(rng, size)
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
    exercise(key.add_k_prob, _question_and_k, "probability", draws=4),
    exercise(key.interpolated_prob, _question_and_number, "probability", draws=4),
    exercise(key.stupid_backoff_score, _question, "score", draws=4),
    exercise(key.backoff_prob, _backoff_question, "probability", draws=4),
    exercise(key.kneser_ney_prob, _question_and_number, "probability", draws=4),
    exercise(key.perplexity, _text_and_model, "perplexity"),
]
