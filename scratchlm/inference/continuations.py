"""log p(continuation | context), for many continuations that may share their contexts.

Conditional scores, surprisal and accuracy are each a few lines on `score_continuations`.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm.inference.normalization import check_distributions, checked_scores
from scratchlm.inference.protocol import Continuation, LanguageModel, Summary
from scratchlm.text.corpus import Corpus
from scratchlm.text.vocabulary import Vocabulary

_TOKENS_AT_ONCE = 256


def encode_continuation(vocabulary: Vocabulary, given: str, text: str, end: bool) -> Continuation:
    """A text right after the given one, which starts as a prompt does.

    Subwords are cut as they are in the joined text: "it is " + "late" has the token " late".
    """
    context = vocabulary.encode(given, special=True)
    can_join = vocabulary.tokenizer.newline_is_text and len(context)
    if can_join and not any(token in text for token in vocabulary.spelled_tokens):
        ids = vocabulary.encode(given + text, special=True)
        start = shared_length(context, ids)
        begun = "".join(vocabulary.labels(context[start:]))
        for label in vocabulary.labels(ids[start:]) if begun else []:
            if not begun.startswith(label):
                break
            start, begun = start + 1, begun.removeprefix(label)
    else:
        ids, start, begun = np.append(context, vocabulary.encode(text)), len(context), ""
    first = [vocabulary.first_id] * (vocabulary.starts_prompts or not start)
    whole = np.array([*first, *ids.tolist(), *[vocabulary.end_id] * end], np.int32)
    return Continuation(whole, len(first) + start, begun)


def continuations_of(
    vocabulary: Vocabulary, sentences: list[str], counts: Ids, given: Sequence[str] | None
) -> tuple[list[str], list[Continuation]]:
    """Each sentence's context, and its ids. Of a text's sentences, the first follows the given."""
    contexts = np.full(len(sentences), "", object)
    contexts[counts.cumsum() - counts] = "" if given is None else list(given)
    pairs = zip(contexts, sentences, strict=True)
    return contexts.tolist(), [encode_continuation(vocabulary, *pair, end=True) for pair in pairs]


def score_continuations(
    model: LanguageModel, texts: Sequence[Continuation], summary: Summary | None = None
) -> list[Floats]:
    """For each text, log p of its T scored tokens, over the `summary` of their distributions.

    A context that neighbouring texts share is read once. Shapes: each (2, T).

    Where the context has begun a token, only the tokens that begin in that way can follow:

        p(" cat" | "The ca") = p(" cat" | "The") / Σᵥ p(v | "The"), over all v like " ca…"

    A space alone is no such beginning. It belongs to the word after it, wherever it was typed.
    """
    found: dict[int, Floats] = {}
    waiting = [i for i, text in enumerate(texts) if text.start < len(text.ids)]
    fallbacks = partial(_as_sentences, model), partial(_one_at_a_time, model)
    for method in (model.fast_continuations, *fallbacks):
        scored = method([texts[i] for i in waiting], summary)
        found |= {waiting[place]: scores for place, scores in scored}
        waiting = [i for i in waiting if i not in found]
    for i, (ids, start, begun) in enumerate(texts):
        if begun.strip() and start < len(ids):
            may_follow = starting_with(model.vocabulary, begun)
            if may_follow[ids[start]]:
                log_probs = model.log_probs(model.read_on(None, ids[:start]))
                found[i][0, 0] -= np.logaddexp.reduce(log_probs[0, may_follow], dtype=np.float64)
    return [found.get(i, np.zeros((2, 0))) for i in range(len(texts))]


def _as_sentences(
    model: LanguageModel, texts: Sequence[Continuation], summary: Summary | None
) -> Iterator[tuple[int, Floats]]:
    """A sentence with no context needs only `model.score`, which takes all of them at once."""
    vocabulary, end = model.vocabulary, model.vocabulary.end_id
    alone = [
        i
        for i, (ids, start, _) in enumerate(texts)
        if start == 1 and ids[0] == vocabulary.first_id and end not in ids[1:-1]
    ]
    if alone and not summary:
        sentences = [np.append(texts[i].ids[1:][texts[i].ids[1:] != end], end) for i in alone]
        corpus = Corpus(np.concatenate(sentences), vocabulary)
        scores = np.split(checked_scores(model, corpus, stream=False), corpus.offsets[1:-1])
        for i, row in zip(alone, scores, strict=True):
            yield i, np.stack([row, np.zeros(len(row))])[:, : len(texts[i].ids) - 1]


def _one_at_a_time(
    model: LanguageModel, texts: Sequence[Continuation], summary: Summary | None
) -> Iterator[tuple[int, Floats]]:
    """The definition. A state is a value, so every continuation can start from the same one."""
    context: Ids = np.zeros(0, np.int32)
    after_context = None
    for i, (ids, start, _) in enumerate(texts):
        if not np.array_equal(context, ids[: start - 1]):
            context = ids[: start - 1]
            after_context = model.read_on(None, context) if len(context) else None
        state, parts = after_context, []
        for t in range(start, len(ids), _TOKENS_AT_ONCE):
            targets = ids[t : t + _TOKENS_AT_ONCE]
            log_probs, state = model.read_and_predict(state, ids[t - 1 : t - 1 + len(targets)])
            check_distributions(model, log_probs)
            parts.append(picked(log_probs, np.arange(len(targets)), targets, summary))
        yield i, np.hstack(parts)


def picked(log_probs: Floats, rows: Ids, targets: Ids, summary: Summary | None) -> Floats:
    """log p of each target in its row, and that row's summary. Shapes: (N, V) -> (2, targets)."""
    summaries = summary(log_probs)[rows] if summary else np.zeros(len(rows))
    return np.stack([log_probs[rows, targets], summaries], dtype=np.float64)


def shared_length(first: Ids, second: Ids) -> int:
    """How many ids two texts have in common at their start."""
    length = min(len(first), len(second))
    return int(np.append(first[:length] != second[:length], True).argmax())


def starting_with(vocabulary: Vocabulary, text: str) -> Mask:
    """Which tokens' text starts with this. Shape: (V,)."""
    return np.array([label.startswith(text) for label in _labels(vocabulary)])


@lru_cache(maxsize=2)
def _labels(vocabulary: Vocabulary) -> list[str]:
    return vocabulary.labels(np.arange(len(vocabulary)))
