"""The texts that the engine writes: each one is a sample or a beam search."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.machine import require_memory
from scratchlm.errors import InputError, option
from scratchlm.inference.decoding import Decoding, choose, likeliest, penalize_repeats
from scratchlm.inference.prompts import Prompt
from scratchlm.inference.protocol import LanguageModel

StoppingRule: TypeAlias = Callable[[list[int]], bool]
"""Whether a text is finished, given the ids that were written after its prompt."""


def ends_with(tokens: Collection[int]) -> StoppingRule:
    """The rule that stops after any of these tokens."""
    return lambda ids: ids[-1] in tokens


@dataclass(eq=False, repr=False)
class Row(ABC):
    """A text that is being written. With no stopping rule, it goes on to `settings.max_tokens`."""

    model: LanguageModel
    prompt: Prompt
    settings: Decoding
    stop: StoppingRule | None = None
    rng: np.random.Generator | None = None
    """By default, one that is seeded with `settings.seed`."""

    def __post_init__(self) -> None:
        self.ids: list[int] = []
        """The tokens that are settled so far. They include the one that stopped the row."""
        self.finish_reason: Literal["stop", "length", "no token"] | None = None
        if not self.settings.max_tokens:
            self.finish_reason = "length"
        self.needs = "log_probs" if self.settings.repetition_penalty == 1 else "logits"
        """The model's method whose scores `extend` takes."""
        self._rng = self.rng or np.random.default_rng(self.settings.seed)
        self.on_token: Callable[[Floats, int], object] | None = None
        """A sample calls this with the model's own scores (V,), and the token that it chose."""
        vocabulary = self.model.vocabulary
        self.banned = list(vocabulary.padding_ids)
        if not self.settings.unk and vocabulary.unk_id is not None:
            self.banned.append(vocabulary.unk_id)

    @abstractmethod
    def extend(self, scores: Floats) -> list[tuple[int, int]]:
        """From the scores of this row's n states (n, V), choose how to go on.

        Each pair of the result is (which of the n states, the token that it reads next).
        A row that returns none has finished.
        """

    def write_at_once(self) -> list[int]:
        """Finish the row and return its ids, if the model has a faster way than single steps."""
        return []

    def allowed(self, scores: Floats, is_first: bool) -> Floats:
        """The scores, with −∞ for each token that may not come next."""
        if is_first and self.prompt.may_follow is not None:
            scores = np.where(self.prompt.may_follow, scores, -np.inf)
        if self.banned:
            scores = scores.copy()
            scores[:, self.banned] = -np.inf
        return scores

    def check(self) -> None:
        """Raise an error if the row finished because no token was possible."""
        if self.finish_reason == "no token":
            raise InputError("the model allows no token here: allow <unk>, or change the prompt")


class Sample(Row):
    """Each token is drawn at random, or is the likeliest one, and is never taken back."""

    def extend(self, scores: Floats) -> list[tuple[int, int]]:
        settings, logits = self.settings, self.allowed(scores, not self.ids)[0]
        if settings.repetition_penalty != 1:
            seen = list({*self.prompt.ids, *self.ids})
            logits = penalize_repeats(logits, seen, settings.repetition_penalty)
        token = choose(logits, settings, self._rng, self.model.fused)
        if token is None:
            self.finish_reason = "no token"
            return []
        self.ids.append(token)
        if self.on_token:
            self.on_token(scores[0], token)
        if self.stop and self.stop(self.ids):
            self.finish_reason = "stop"
        elif len(self.ids) == settings.max_tokens:
            self.finish_reason = "length"
        return [] if self.finish_reason else [(0, token)]

    def write_at_once(self) -> list[int]:
        settings, state = self.settings, self.prompt.state
        is_cut = settings.is_greedy or settings.top_k or settings.top_p
        if is_cut or self.stop or self.needs == "logits" or self.prompt.may_follow is not None:
            return []
        count, temperature = settings.max_tokens, settings.temperature
        if ids := self.model.fast_sample(state, count, temperature, self.banned, self._rng):
            self.ids, self.finish_reason = ids, "length"
        return self.ids


class Hypothesis(NamedTuple):
    """A continuation, and its log-probability."""

    ids: list[int]
    log_prob: float


class BeamSearch(Row):
    """Keeps the `settings.beam` likeliest continuations at each step.

    A hypothesis that meets the stopping rule is finished, and the beam narrows by one.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self.width = self.settings.beam or 1
        needed = 32 * self.width * len(self.model.vocabulary)
        require_memory(needed, f"a beam of {self.width:,}", f"lower {option('beam')}")
        self.live = [Hypothesis([], 0.0)]
        self.finished: list[Hypothesis] = []

    def extend(self, scores: Floats) -> list[tuple[int, int]]:
        parents, length = self.live, len(self.live[0].ids) + 1
        totals = self.allowed(scores, length == 1) + [[parent.log_prob] for parent in parents]
        best = likeliest(totals.ravel(), self.width - len(self.finished))
        self.live, going_on = [], []
        for place in best[totals.flat[best] > -np.inf].tolist():
            parent, token = divmod(place, totals.shape[1])
            grown = Hypothesis([*parents[parent].ids, token], float(totals[parent, token]))
            if self.stop and self.stop(grown.ids):
                self.finished.append(grown)
            else:
                self.live.append(grown)
                going_on.append((parent, token))
        if self.live and length < self.settings.max_tokens:
            return going_on
        self.finish_reason = "stop" if self.finished else "length" if self.live else "no token"
        self.ids = next((hypothesis.ids for hypothesis in self.ranked()), [])
        return []

    def ranked(self) -> list[Hypothesis]:
        """The finished hypotheses, or else the others, by log p / lengthᵅ. α is the penalty."""
        alpha = self.settings.length_penalty
        found = self.finished or self.live
        return sorted(found, key=lambda one: -one.log_prob / max(len(one.ids), 1) ** alpha)


def new_row(
    model: LanguageModel,
    prompt: Prompt,
    settings: Decoding,
    stop: StoppingRule | None = None,
    rng: np.random.Generator | None = None,
) -> Row:
    """The kind of row that the settings ask for."""
    return (BeamSearch if settings.beam else Sample)(model, prompt, settings, stop, rng)
