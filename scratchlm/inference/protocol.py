"""What every next-token model offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, State, leaves, map_leaves
from scratchlm.errors import InputError
from scratchlm.text.corpus import Corpus
from scratchlm.text.vocabulary import Vocabulary

Summary: TypeAlias = Callable[[Floats], Floats | Ids]
"""One number about each whole distribution. Shapes: log-probabilities (N, V) -> (N,)."""


class Continuation(NamedTuple):
    """`ids[start:]` are scored. `ids[:start]` are the context, with any start token.

    If a token spans the join, `begun` is the part of it that the context has already written.
    """

    ids: Ids
    start: int
    begun: str = ""


class LanguageModel(ABC):
    """p(w₁ … wₙ) = Πₜ p(wₜ | w₁ … wₜ₋₁), with the history summed up in a state.

    A state is a tuple of arrays, or of such tuples, whose first axis is the batch. It is a
    value: no method changes one. Log-probabilities are natural. `vocabulary.never_predicted`
    has probability 0. A neural model with a state or a `context`
    remembers past the end token. Any other is back at its start after it.

    A model of your own needs `vocabulary`, `start`, `log_probs` and `advance`.
    """

    vocabulary: Vocabulary

    normalized: bool = True
    """False for a score, such as stupid back-off, that does not sum to 1 over the words."""

    adaptive: bool = False
    """True if the model learns from the text that it scores. Its perplexity is labelled so."""

    context: int | None = None
    """If the model reads a text through a sliding window, the most tokens that it holds."""

    fused: bool = True
    """False makes decoding run its readable NumPy loop, with nothing compiled."""

    @abstractmethod
    def start(self, batch: int = 1) -> State:
        """`batch` copies of the state before a text's first token."""

    @abstractmethod
    def log_probs(self, state: State) -> Floats:
        """log p(next token | state). Shape: (batch, V)."""

    @abstractmethod
    def advance(self, state: State, ids: ArrayLike) -> State:
        """The states after one more token each. Shape of ids: (batch,)."""

    def score(self, corpus: Corpus, *, stream: bool = True) -> Floats:
        """log p of each token of a corpus that has this model's vocabulary. Shape: (tokens,).

        With `stream`, the text is one unbroken stream. Without, each sentence starts afresh.
        This version steps a token at a time. Models replace it with a fast one that agrees.
        """
        corpus.require_vocabulary(self.vocabulary)
        scores = []
        for ids in [corpus.ids] if stream else corpus:
            state = self.start()
            for token in ids:
                scores.append(self.log_probs(state)[0, token])
                state = self.advance(state, [token])
        return np.array(scores, dtype=np.float64)

    def read(self, ids: Ids) -> State:
        """The state, as a batch of one, after the start and then these tokens."""
        state = self.start()
        for token in ids:
            state = self.advance(state, [token])
        return state

    def read_prompt(self, ids: Ids) -> State:
        """Like `read`, but the text starts as the model's tokenizer starts a prompt.

        The two differ only for a neural model whose `vocabulary.starts_prompts` is false. It reads
        nothing before a prompt, unless the prompt is empty.
        """
        return self.read(ids)

    def read_on(self, state: State | None, ids: Ids) -> State:
        """The states after T ≥ 1 more tokens each. Shape of ids: (batch, T), or (T,) for one.

        With None, nothing comes before the ids, so they include a prompt's start token, if any.
        """
        ids = np.atleast_2d(ids)
        if state is None:
            return self.join(
                [self.read_prompt(row[self.vocabulary.starts_prompts :]) for row in ids]
            )
        for tokens in ids.T:
            state = self.advance(state, tokens)
        return state

    def read_and_predict(self, state: State | None, ids: Ids) -> tuple[Floats, State]:
        """Like `read_on` for one text (T,), with `log_probs` after each of its tokens (T, V)."""
        log_probs = []
        for t in range(len(ids)):
            state = self.read_on(state, ids[t : t + 1])
            log_probs.append(self.log_probs(state))
        return np.concatenate(log_probs), cast(State, state)

    def logits(self, state: State) -> Floats:
        """The scores that a softmax turns into `log_probs`. Shape: (batch, V).

        The repetition penalty scales these. A model with no softmax gives its log-probabilities.
        """
        return self.log_probs(state)

    def select(self, state: State, rows: ArrayLike) -> State:
        """Pick, repeat or reorder the members of a batch of states."""
        return map_leaves(lambda array: array[rows], state)

    def join(self, states: Sequence[State]) -> State:
        """Several batches of states as one, in order. Their arrays must differ only in rows."""
        same_leaves = zip(*map(leaves, states), strict=True)
        return map_leaves(lambda _: np.concatenate(next(same_leaves)), states[0])

    def fast_sample(
        self,
        state: State,
        count: int,
        temperature: float,
        banned: list[int],
        rng: np.random.Generator,
    ) -> list[int] | None:
        """The tokens that the engine would sample, if the model has a faster way to find them."""
        return None

    def fast_continuations(
        self, texts: Sequence[Continuation], summary: Summary | None
    ) -> Iterable[tuple[int, Floats]]:
        """The results of `score_continuations`, by index, that the model can find faster."""
        return ()


def require_language_model(model: object) -> LanguageModel:
    """Return the model, or say that it does not predict next tokens."""
    if not isinstance(model, LanguageModel):
        cure = "use a model from scratchlm train ngram or scratchlm train lstm, for example"
        if hasattr(model, "given"):
            cure = "it needs a source, so use scratchlm translate, or model.given(source)"
        raise InputError(f"this {type(model).__name__} is not a next-word model: {cure}")
    return model
