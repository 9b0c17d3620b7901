"""The neural cache of Grave, Joulin and Usunier (2017): words that were just used come again."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._arrays import Floats, Ids, State, checked_ids
from scratchlm.errors import InputError
from scratchlm.fused.kernels.softmax import masked_softmax
from scratchlm.inference.mixture import fit_weights, interpolate
from scratchlm.inference.protocol import LanguageModel
from scratchlm.models.settings import CacheSettings
from scratchlm.models.stream import StreamModel
from scratchlm.storage import Record, Savable
from scratchlm.text.corpus import Corpus, Text, as_corpus
from scratchlm.text.vocabulary import BOS

_SHARPNESSES = 0.025 * 1.5 ** np.arange(12)
_EMPTY = BOS
"""`<s>` never follows anything, so it can mark a slot that is not yet filled."""


class NeuralCache(LanguageModel, Savable):
    """Remembers the last few features hⱼ, each with the word wⱼ that followed, and attends to them.

        p_cache(w | hₜ) = Σ softmaxⱼ(θ hₜ · hⱼ), over the remembered j < t for which wⱼ = w
        p = (1 − λ) p_model + λ p_cache, or p_model alone before there is anything to remember

    It adapts to the text that it reads, from earlier tokens only, and has no weights to train.
    Its state is (the model's state, the features (B, size, D), the words (B, size)).
    The keywords are the fields of `CacheSettings`: θ is `sharpness`, and λ is `weight`.
    """

    adaptive = True

    def __init__(self, model: StreamModel, **settings: Any) -> None:
        if not isinstance(model, StreamModel):
            raise InputError(
                f"a cache needs an rnn, lstm or attention model, not this {type(model).__name__}"
            )
        self.model, self.vocabulary = model, model.vocabulary
        self.settings = CacheSettings(**settings)

    @classmethod
    def fit(
        cls, model: StreamModel, valid: Corpus | Text, size: int = CacheSettings.size
    ) -> "NeuralCache":
        """The cache under which held-out text is likeliest: θ from a grid, and λ by EM."""
        cache = cls(model, size=size)
        own, *cached = cache._part_scores(as_corpus(valid, model.vocabulary).ids, _SHARPNESSES)
        pairs = [np.stack([own, scores]) for scores in cached]
        weights = [fit_weights(pair) for pair in pairs]
        best = np.argmax([interpolate(*trial).sum() for trial in zip(pairs, weights, strict=True)])
        return cls(
            model, size=size, sharpness=_SHARPNESSES[best], weight=min(weights[best][1], 0.99)
        )

    def start(self, batch: int = 1) -> State:
        inner, size = self.model.start(batch), self.settings.size
        keys = np.zeros((batch, size, inner[0].shape[1]), inner[0].dtype)
        return inner, keys, np.full((batch, size), _EMPTY)

    def advance(self, state: State, ids: ArrayLike) -> State:
        (inner, keys, words), ids = state, checked_ids(ids, len(self.vocabulary))
        keys = np.concatenate([keys[:, 1:], inner[0][:, None]], axis=1)
        return self.model.advance(inner, ids), keys, np.column_stack([words[:, 1:], ids])

    def log_probs(self, state: State) -> Floats:
        inner, keys, words = state
        attention = self.settings.sharpness * np.einsum("bsd,bd->bs", keys, inner[0])
        masked_softmax(attention, words != _EMPTY)
        p = np.exp(self.model.log_probs(inner), dtype=np.float64)
        p *= 1 - self.settings.weight * attention.sum(axis=1, keepdims=True)
        np.add.at(p, (np.arange(len(p))[:, None], words), self.settings.weight * attention)
        with np.errstate(divide="ignore"):
            return np.log(p)

    def score(self, corpus: Corpus, *, stream: bool = True) -> Floats:
        self.check_vocabulary(corpus)
        texts, settings = [corpus.ids] if stream else corpus, self.settings
        parts = np.hstack([self._part_scores(ids, [settings.sharpness]) for ids in texts])
        return interpolate(parts, [1 - settings.weight, settings.weight])

    def _part_scores(self, ids: Ids, sharpnesses: Sequence[float] | Floats) -> Floats:
        """Each token's log p_model, and below it its log p_cache for each θ."""
        stretches = []
        for features, targets, similarity, visible, matches in self._stretches(ids):
            rows = [self.model.output.score(features, targets)]
            for sharpness in sharpnesses:
                attention = float(sharpness) * similarity
                masked_softmax(attention, visible)
                with np.errstate(divide="ignore"):
                    rows.append(np.log(np.einsum("ts,ts->t", attention, matches)))
            stretches.append(rows)
        scores = np.hstack(stretches)
        scores[1:, 0] = scores[0, 0]
        return scores

    def _stretches(self, ids: Ids) -> Iterator[tuple[Any, ...]]:
        """For T tokens at a time: features, targets, and three arrays (T, size + T)."""
        size = self.settings.size
        _, (keys,), (words,) = self.start()
        for features, targets in self.model.stretches(ids[:, None]):
            features, targets = features[:, 0], targets[:, 0]
            keys, words = np.vstack([keys[-size:], features]), np.append(words[-size:], targets)
            age = np.arange(len(targets))[:, None] + size - np.arange(len(words))
            visible = (age >= 1) & (age <= size) & (words != _EMPTY)
            matches = (targets[:, None] == words).astype(keys.dtype)
            yield features, targets, features @ keys.T, visible, matches

    def describe(self) -> dict[str, Any]:
        return {"kind": "cache", **vars(self.settings), "model": self.model.describe()}

    def to_record(self) -> Record:
        return Record("cache", {"settings": vars(self.settings)}, parts=[self.model.to_record()])

    @classmethod
    def from_record(cls, record: Record, model: StreamModel, **user_code: Any) -> "NeuralCache":
        """The inverse of `to_record`, given the model that its part holds."""
        return cls(model, **record.header["settings"])
