"""An n-gram model: a vocabulary, and a back-off table over its ids."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, State, checked_ids
from scratchlm._support.mapping import blocks_of
from scratchlm.errors import InputError, option, quote, warn
from scratchlm.inference.protocol import Continuation, LanguageModel, Summary
from scratchlm.ngram.kernels import UNSEEN
from scratchlm.ngram.phrases import Phrase, listed_tokens, phrase_tokens
from scratchlm.ngram.pruning import prune_by_entropy
from scratchlm.ngram.settings import MAX_ORDER, NgramSettings
from scratchlm.ngram.table import BackoffTable
from scratchlm.ngram.trie import Trie
from scratchlm.storage import Record, Savable
from scratchlm.text.corpus import Corpus
from scratchlm.text.numbering import Numbering
from scratchlm.text.tokenizers import without_markers
from scratchlm.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class BackoffStep:
    """One context that was asked about a token, and the factor that it gave.

    If the model has the context followed by the token, that is `found`, and the factor is their
    probability. If not, the factor is the context's back-off weight.
    """

    context: tuple[str, ...]
    found: bool
    factor: float


@dataclass(frozen=True)
class TokenTrace:
    """How a token got its probability, which is the product of its steps' factors.

    The steps run from the longest context down. Only the last is found: an n-gram of this `order`.
    """

    token: str
    prob: float
    order: int
    steps: tuple[BackoffStep, ...]


class NgramModel(LanguageModel, Savable):
    """p(wₜ | history) = p(wₜ | the last n − 1 words of its sentence).

    `train_ngram` and `scratchlm.load` make one. Its state is those words, padded with `<s>`.
    """

    def __init__(
        self, vocabulary: Vocabulary, table: BackoffTable, details: dict[str, Any]
    ) -> None:
        self.vocabulary = vocabulary
        self.order = table.trie.order
        self.smoothing: str | None = details.get("smoothing")  # An ARPA file does not say.
        self.normalized = self.smoothing != "stupid-backoff"
        self._table = table
        self._details = {name: value for name, value in details.items() if name != "order"}

    def __repr__(self) -> str:
        return f"<NgramModel of order {self.order}, {len(self._table.trie) - 1:,} n-grams>"

    def prob(self, word: str, context: Phrase = ()) -> float:
        """p(word | context), as in `prob("saw", "<s> I")`.

        A context of under n − 1 words that does not start with `<s>` asks a lower order.
        """
        vocabulary = self.vocabulary
        tokens = [word] if word in vocabulary else phrase_tokens(word, vocabulary)
        if len(tokens) != 1:
            raise InputError(f"{quote(word)} is {len(tokens)} tokens: ask about one at a time")
        history = vocabulary.encode(phrase_tokens(context, vocabulary)).tolist()
        return self._trace(history, vocabulary.id(tokens[0])).prob

    def trace(self, sentence: Phrase) -> list[TokenTrace]:
        """The back-off path of each token of one sentence, `</s>` included."""
        vocabulary = self.vocabulary
        if isinstance(sentence, str):
            numbering = Numbering(vocabulary, fused=False)
            encoded = numbering.known_ids(numbering.encode_sentences([sentence]))[:-1]
        else:
            encoded = vocabulary.encode(without_markers(listed_tokens(sentence, vocabulary)))
        ids = [vocabulary.start_id, *encoded.tolist(), vocabulary.end_id]
        return [self._trace(ids[max(t - self.order, 0) : t], ids[t]) for t in range(1, len(ids))]

    def orders(self, corpus: Corpus) -> Ids:
        """The `order` that `trace` gives, for every token of a corpus at once. Shape: (tokens,)."""
        ids, is_first = corpus.ids, np.roll(corpus.ids, 1) == self.vocabulary.end_id
        orders, nodes = np.ones_like(ids), 1 + ids
        for n in range(2, self.order + 1):  # An n-gram is a child of the one that ends before it.
            start = 1 + self.vocabulary.start_id if n == 2 else UNSEEN
            contexts, nodes = (
                np.where(is_first, start, np.roll(nodes, 1)),
                np.full_like(ids, UNSEEN),
            )
            seen = contexts != UNSEEN
            nodes[seen] = self._table.trie.children(contexts[seen], ids[seen])
            orders[nodes != UNSEEN] = n
        return orders

    def _trace(self, history: Sequence[int], token: int) -> TokenTrace:
        """The back-off rule, one step at a time. The kernels are its fast twins."""
        table, context, steps = self._table, self._context(history), []
        while True:
            words = tuple(self.vocabulary.words[i] for i in context)
            node = table.trie.find([*context, token])
            if node != UNSEEN:  # Every unigram is there, so the loop ends.
                steps.append(BackoffStep(words, True, math.exp(table.log_prob[node])))
                prob = math.prod(step.factor for step in steps)
                return TokenTrace(self.vocabulary.words[token], prob, len(words) + 1, tuple(steps))
            node = table.trie.find(context)
            log_weight = table.log_unseen if node == UNSEEN else table.log_backoff[node]
            steps.append(BackoffStep(words, False, math.exp(log_weight)))
            context = context[1:]

    def _context(self, history: Sequence[int]) -> list[int]:
        """The last n − 1 words, or those since the sentence's start with one `<s>`."""
        start, end = self.vocabulary.start_id, self.vocabulary.end_id
        context: list[int] = []
        for token in history[max(len(history) - self.order + 1, 0) :]:
            context = [start] if token in (start, end) else [*context, token]
        return context

    def pruned(self, threshold: float) -> "NgramModel":
        """A smaller model, by relative-entropy pruning. Try thresholds from 1e-8 to 1e-6."""
        NgramSettings(smoothing=self.smoothing or NgramSettings.smoothing, prune=threshold)
        start, end = self.vocabulary.start_id, self.vocabulary.end_id
        table = prune_by_entropy(self._table, threshold, start, end)
        return NgramModel(self.vocabulary, table, {**self._details, "prune": float(threshold)})

    def start(self, batch: int = 1) -> State:
        return (np.full((batch, self.order - 1), self.vocabulary.start_id, np.int32),)

    def log_probs(self, state: State) -> Floats:
        return self._table.distributions(self._histories(state), self.vocabulary.start_id)

    def advance(self, state: State, ids: ArrayLike) -> State:
        histories, ids = self._histories(state), checked_ids(ids, len(self.vocabulary))
        if ids.shape != (len(histories),):
            raise InputError(f"{len(histories)} states take one id each, not shape {ids.shape}")
        advanced = np.concatenate([histories, ids[:, None]], axis=1)[:, 1:]
        start, end = self.vocabulary.start_id, self.vocabulary.end_id
        advanced[(ids == end) | (ids == start)] = start
        return (advanced,)

    def read(self, ids: Ids) -> State:
        context = self._context(checked_ids(ids, len(self.vocabulary)).tolist())
        padding = [self.vocabulary.start_id] * (self.order - 1 - len(context))
        return (np.array([padding + context], np.int32),)

    def read_on(self, state: State | None, ids: Ids) -> State:
        return super().read_on(state, np.atleast_2d(ids)[:, -self.order :])

    def _histories(self, state: State) -> Ids:
        histories = checked_ids(state[0], len(self.vocabulary))
        if histories.shape[1:] != (self.order - 1,):
            raise InputError("this state is from another model: begin with this one's start()")
        return histories

    def score(self, corpus: Corpus, *, stream: bool = True) -> Floats:
        corpus.require_vocabulary(self.vocabulary)
        scores = self._table.score(corpus.ids, self.vocabulary.start_id, self.vocabulary.end_id)
        if stream and scores.min() == -np.inf:  # A stream is scored for its perplexity.
            warn(self._explain_infinity(corpus, scores))
        return scores

    def fast_continuations(
        self, texts: Sequence[Continuation], summary: Summary | None
    ) -> Iterator[tuple[int, Floats]]:
        start, end = self.vocabulary.start_id, self.vocabulary.end_id
        for i, text in enumerate([] if summary else texts):
            ids, count = text.ids[self.vocabulary.starts_prompts :], len(text.ids) - text.start
            scores = self._table.score(ids[-count - self.order :], start, end)[-count:]
            yield i, np.stack([scores, np.zeros(count)])

    def _explain_infinity(self, corpus: Corpus, scores: Floats) -> str:
        t = int(scores.argmin())
        before = corpus.ids[max(t - self.order, 0) : t].tolist()
        context = self._context([self.vocabulary.start_id, *before])
        ngram = " ".join(self.vocabulary.tokens([*context, corpus.ids[t]]))
        is_mle = self.smoothing == "mle"
        cure = f"choose another {option('smoothing')}" if is_mle else "use an open vocabulary"
        return (
            f'the perplexity is infinite: "{ngram}" in sentence '
            f"{corpus.offsets.searchsorted(t, side='right')} has probability 0 (the first of "
            f"{np.count_nonzero(scores == -np.inf):,}): {cure}"
        )

    def describe(self) -> dict[str, Any]:
        details = dict(self._details)
        orders = [{"order": n, "count": size} for n, size in enumerate(self._table.trie.sizes(), 1)]
        for row, discounts in zip(orders, details.pop("discounts", []), strict=False):
            row["discounts"] = discounts
        summary = {"kind": "ngram", "order": self.order, "smoothing": self.smoothing, **details}
        return {**summary, "ngrams": orders, **self.vocabulary.describe()}

    def to_record(self) -> Record:
        table = self._table
        header = {
            "vocabulary": self.vocabulary.to_json(),
            "details": self._details,
            "log_unseen": table.log_unseen,
        }
        arrays = {**vars(table.trie), "log_prob": table.log_prob, "log_backoff": table.log_backoff}
        return Record("ngram", header, arrays, mapped=True)

    @classmethod
    def from_record(
        cls, record: Record, *, classes: Mapping[str, object] | None = None
    ) -> "NgramModel":
        """The inverse of `to_record`. `classes` holds a user's tokenizer class by name."""
        vocabulary = Vocabulary.from_json(record.header["vocabulary"], classes)
        trie = Trie(*(record.array(n, np.int32, None) for n in ("word", "first_child", "starts")))
        trie.check(len(vocabulary))
        table = BackoffTable(
            trie,
            record.array("log_prob", np.float32, len(trie)),
            record.array("log_backoff", np.float32, len(trie.first_child) - 1),
            float(record.header["log_unseen"]),
        )
        parts = chain(blocks_of(table.log_prob), blocks_of(table.log_backoff))
        highest = np.max([table.log_unseen, *(part.max() for part in parts)])
        if trie.order > MAX_ORDER or table.log_backoff[0] != 0 or not highest < 700:
            raise ValueError("the table does not hold log-probabilities")
        return cls(vocabulary, table, dict(record.header["details"]))
