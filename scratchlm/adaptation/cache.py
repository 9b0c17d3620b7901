"""The neural cache of Grave, Joulin and Usunier (2017): words that were just used come again."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, State, checked_ids
from scratchlm._support.settings import Settings, setting, takes
from scratchlm.errors import InputError
from scratchlm.inference.mixture import fit_weights, interpolate
from scratchlm.inference.protocol import LanguageModel
from scratchlm.models.neural import NeuralModel
from scratchlm.models.saving import Classes
from scratchlm.nn.layers.attention import Attention
from scratchlm.storage import Record, Savable
from scratchlm.text.corpus import Corpus, Text, as_corpus

_SHARPNESSES = 0.025 * 1.5 ** np.arange(12)
_EMPTY = -1
"""The word in a slot that is not yet filled."""


@dataclass(frozen=True)
class CacheSettings(Settings):
    """For a neural cache."""

    size: int = setting(500, "how many tokens it remembers", at_least=1, at_most=20_000)
    sharpness: float = setting(0.3, "θ, which multiplies the similarities", at_least=0, at_most=100)
    weight: float = setting(0.1, "λ, the cache's share of the probability", at_least=0, below=1)


class Chunk(NamedTuple):
    """T tokens in a row: the features (T, D) that predict them, their ids, and their log p."""

    features: Floats
    targets: Ids
    log_probs: Floats


class NeuralCache(LanguageModel, Savable):
    """Remembers the last few features hⱼ, each with the word wⱼ that followed, and attends to them.

        p_cache(w | hₜ) = Σⱼ softmaxⱼ(θ hₜ · hⱼ), over the remembered j < t for which wⱼ = w
        p = (1 − λ) p_model + λ p_cache, or p_model alone before there is anything to remember

    It adapts to the text that it reads, from earlier tokens only, and has no weights to train.
    Its state is (the model's state, the features (B, size, D), the words (B, size)).
    θ is `sharpness`, and λ is `weight`.
    """

    adaptive = True

    @takes(CacheSettings)
    def __init__(self, model: NeuralModel, **options: Any) -> None:
        if not isinstance(model, NeuralModel):
            raise InputError(
                f"a cache needs a recurrent model or a transformer, not this {type(model).__name__}"
            )
        self.model, self.vocabulary, self.context = model, model.vocabulary, model.context
        self.settings, self.fused = CacheSettings(**options), model.fused
        self._softmax = model.fused_like_this(Attention())._softmax

    def __repr__(self) -> str:
        return f"<NeuralCache of {self.settings.size:,} tokens, on {self.model!r}>"

    @classmethod
    def fit(
        cls, model: NeuralModel, valid: Corpus | Text, size: int = CacheSettings.size
    ) -> "NeuralCache":
        """The cache under which held-out text is likeliest: θ from a grid, and λ by EM."""
        cache = cls(model, size=size)
        chunks = cache._read(
            as_corpus(valid, model.vocabulary, special=False, fused=model.fused).ids
        )
        own, *cached = cache._part_scores(chunks, _SHARPNESSES)
        pairs = [np.stack([own, scores]) for scores in cached]
        weights = [fit_weights(pair) for pair in pairs]
        best = np.argmax([interpolate(*trial).sum() for trial in zip(pairs, weights, strict=True)])
        return cls(
            model, size=size, sharpness=_SHARPNESSES[best], weight=min(weights[best][1], 0.99)
        )

    def start(self, batch: int = 1) -> State:
        return self._remembering_nothing(self.model.start(batch))

    def read_prompt(self, ids: Ids) -> State:
        if self.vocabulary.starts_prompts or not len(ids):
            return self.read(ids)
        state = self._remembering_nothing(self.model.read_prompt(ids[:1]))
        for token in ids[1:]:
            state = self.advance(state, [token])
        return state

    def _remembering_nothing(self, inner: State) -> State:
        (batch, width), size = inner[0].shape, self.settings.size
        return inner, np.zeros((batch, size, width), inner[0].dtype), np.full((batch, size), _EMPTY)

    def advance(self, state: State, ids: ArrayLike) -> State:
        (inner, keys, words), ids = state, checked_ids(ids, len(self.vocabulary))
        keys = np.concatenate([keys[:, 1:], inner[0][:, None]], axis=1)
        return self.model.advance(inner, ids), keys, np.column_stack([words[:, 1:], ids])

    def log_probs(self, state: State) -> Floats:
        inner, keys, words = state
        similarity = np.einsum("bsd,bd->bs", keys, inner[0])
        attention = self._softmax(self.settings.sharpness * similarity, words != _EMPTY)
        p = np.exp(self.model.log_probs(inner), dtype=np.float64)
        p *= 1 - self.settings.weight * attention.sum(axis=1, keepdims=True)
        np.add.at(p, (np.arange(len(p))[:, None], words), self.settings.weight * attention)
        with np.errstate(divide="ignore"):
            return np.log(p)

    def score(self, corpus: Corpus, *, stream: bool = True) -> Floats:
        corpus.require_vocabulary(self.vocabulary)
        texts = [corpus.ids] if stream else corpus
        return np.concatenate([self.score_chunks(self._read(ids)) for ids in texts])

    def score_chunks(self, chunks: Iterable[Chunk]) -> Floats:
        """log p of each token of one text, given what the model made of each chunk of it."""
        parts, weight = (
            self._part_scores(chunks, [self.settings.sharpness]),
            self.settings.weight,
        )
        return interpolate(parts, [1 - weight, weight])

    def _read(self, ids: Ids) -> Iterator[Chunk]:
        for features, steps in self.model.chunks(ids[None]):
            log_probs = self.model.output.score(features[0], ids[steps])
            yield Chunk(features[0], ids[steps], log_probs)

    def _part_scores(
        self, chunks: Iterable[Chunk], sharpnesses: Sequence[float] | Floats
    ) -> Floats:
        """Each token's log p_model, and below it its log p_cache for each θ."""
        size, parts = self.settings.size, []
        _, (keys,), (words,) = self.start()
        for features, targets, log_probs in chunks:
            keys, words = np.vstack([keys[-size:], features]), np.append(words[-size:], targets)
            age = np.arange(len(targets))[:, None] + size - np.arange(len(words))  # (T, size + T)
            visible = (age >= 1) & (age <= size) & (words != _EMPTY)
            matches = (targets[:, None] == words).astype(keys.dtype)
            similarity, rows = features @ keys.T, [log_probs]
            for sharpness in sharpnesses:
                attention = self._softmax(float(sharpness) * similarity, visible)
                with np.errstate(divide="ignore"):
                    rows.append(np.log(np.einsum("ts,ts->t", attention, matches)))
            parts.append(rows)
        scores = np.hstack(parts)
        scores[1:, 0] = scores[0, 0]
        return scores

    def describe(self) -> dict[str, Any]:
        return {"kind": "cache", **vars(self.settings), "model": self.model.describe()}

    def to_record(self) -> Record:
        return Record("cache", {"settings": vars(self.settings)}, parts=[self.model.to_record()])

    @classmethod
    def from_record(cls, record: Record, model: NeuralModel, *, classes: Classes) -> "NeuralCache":
        """The inverse of `to_record`, given the model that its part holds."""
        return cls(model, **record.header["settings"])
