"""Linear interpolation of language models, with weights fitted by EM."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, State, checked_ids
from scratchlm.errors import InputError, ScratchlmWarning, SettingsError, option, quote
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.inference.scoring import checked_scores
from scratchlm.storage import Record, Savable
from scratchlm.text.corpus import Corpus, Text, as_corpus
from scratchlm.text.tokenizers import Tokenizer
from scratchlm.text.vocabulary import Vocabulary

_ONLY_CUT = Tokenizer("whitespace"), Tokenizer("ascii_whitespace")


class Mixture(LanguageModel, Savable):
    """p(w | history) = Σₖ λₖ pₖ(w | history), where the weights λ sum to 1.

    The models have the same words, in any order. The state is the tuple of their states.
    """

    def __init__(self, models: Iterable[LanguageModel], weights: Iterable[float]) -> None:
        self.models = tuple(map(require_language_model, models))
        self.vocabulary = _shared_vocabulary(self.models)
        self.weights = _checked_weights(weights, len(self.models))
        self.adaptive = any(model.adaptive for model in self.models)
        self.fused = any(model.fused for model in self.models)
        self.context = min((model.context for model in self.models if model.context), default=None)
        # Each model's id for each of the mixture's words.
        self._ids = [model.vocabulary.ids_of(self.vocabulary) for model in self.models]

    def __repr__(self) -> str:
        terms = zip(self.weights, self.models, strict=True)
        return f"<Mixture {' + '.join(f'{w:.3f} {type(model).__name__}' for w, model in terms)}>"

    def start(self, batch: int = 1) -> State:
        return tuple(model.start(batch) for model in self.models)

    def log_probs(self, state: State) -> Floats:
        parts = zip(self.models, state, self._ids, strict=True)
        log_probs = [model.log_probs(own).take(ids, axis=1) for model, own, ids in parts]
        return interpolate(np.stack(log_probs), self.weights)

    def advance(self, state: State, ids: ArrayLike) -> State:
        parts = zip(self.models, state, self._translated(ids), strict=True)
        return tuple(model.advance(own, tokens) for model, own, tokens in parts)

    def read(self, ids: Ids) -> State:
        parts = zip(self.models, self._translated(ids), strict=True)
        return tuple(model.read(tokens) for model, tokens in parts)

    def read_prompt(self, ids: Ids) -> State:
        parts = zip(self.models, self._translated(ids), strict=True)
        return tuple(model.read_prompt(tokens) for model, tokens in parts)

    def read_on(self, state: State | None, ids: Ids) -> State:
        if state is None:
            return super().read_on(None, ids)
        parts = zip(self.models, state, self._translated(ids), strict=True)
        return tuple(model.read_on(own, tokens) for model, own, tokens in parts)

    def join(self, states: Sequence[State]) -> State:
        return tuple(model.join(own) for model, *own in zip(self.models, *states, strict=True))

    def select(self, state: State, rows: ArrayLike) -> State:
        return tuple(model.select(own, rows) for model, own in zip(self.models, state, strict=True))

    def score(self, corpus: Corpus, *, stream: bool = True) -> Floats:
        return interpolate(part_scores(self, corpus, stream=stream), self.weights)

    def _translated(self, ids: ArrayLike) -> list[Ids]:
        checked = checked_ids(ids, len(self.vocabulary))
        return [theirs[checked] for theirs in self._ids]

    def describe(self) -> dict[str, Any]:
        models = [
            model.describe() if isinstance(model, Savable) else {"kind": type(model).__name__}
            for model in self.models
        ]
        summary = {"kind": "mixture", "weights": list(self.weights)}
        return {**summary, **self.vocabulary.describe(), "models": models}

    def to_record(self) -> Record:
        parts = []
        for model in self.models:
            if not isinstance(model, Savable):
                raise InputError(
                    f"a {type(model).__name__} cannot be saved, so neither can its mixture: "
                    "keep the weights, and mix again"
                )
            parts.append(model.to_record())
        return Record("mixture", {"weights": list(self.weights)}, parts=parts)

    @classmethod
    def from_record(
        cls, record: Record, *parts: LanguageModel, classes: Mapping[str, object]
    ) -> "Mixture":
        """The inverse of `to_record`, given the models that its parts hold."""
        return cls(parts, record.header["weights"])


def mix(
    models: Iterable[LanguageModel],
    valid: Corpus | Text | None = None,
    *,
    weights: Iterable[float] | None = None,
) -> Mixture:
    """Mix models with the given weights, or else with those that suit `valid`, or else equally."""
    models = list(models)
    mixture = Mixture(models, [1 / len(models) for _ in models] if weights is None else weights)
    if weights is not None or valid is None:
        return mixture
    if isinstance(valid, Corpus) and any(valid.vocabulary == m.vocabulary for m in models):
        valid = valid.renumbered(mixture.vocabulary)
    corpus = as_corpus(valid, mixture.vocabulary, fused=mixture.fused)
    return Mixture(models, fit_weights(part_scores(mixture, corpus)))


def part_scores(mixture: Mixture, corpus: Corpus, *, stream: bool = True) -> Floats:
    """log pₖ of each token under each of the models. Shape: (K, tokens)."""
    corpus.require_vocabulary(mixture.vocabulary)
    scores = []
    with warnings.catch_warnings():  # One model's zero need not make the mixture's.
        warnings.filterwarnings("ignore", "the perplexity is infinite", ScratchlmWarning)
        for model, ids in zip(mixture.models, mixture._ids, strict=True):
            own = Corpus(ids[corpus.ids], model.vocabulary)
            scores.append(checked_scores(model, own, stream=stream))
    return np.array(scores, np.float64)


def interpolate(log_probs: Floats, weights: Sequence[float]) -> Floats:
    """log Σₖ λₖ pₖ. Shapes: (K, ...) -> (...)."""
    with np.errstate(divide="ignore"):
        log_weights = np.log(weights).astype(log_probs.dtype)
        terms = log_probs + log_weights.reshape(-1, *[1] * (log_probs.ndim - 1))
        top = np.maximum(terms.max(axis=0), -1e30)  # Finite, even where every pₖ is 0.
        return top + np.log(np.exp(terms - top).sum(axis=0))


def fit_weights(log_probs: Floats) -> list[float]:
    """The weights under which tokens are likeliest, by EM. Shape of log_probs: (K, tokens).

        E: rₖₜ = λₖ pₖₜ / Σⱼ λⱼ pⱼₜ, the chance that model k produced token t
        M: λₖ = the mean of rₖₜ over t

    The log-likelihood is concave, and is within max(new λ / old λ) − 1 a token of its peak.
    """
    possible = log_probs[:, log_probs.max(axis=0) > -np.inf]
    if not possible.size:
        raise InputError("every model gives the whole text probability 0: use a smoothed model")
    p = np.exp(possible - possible.max(axis=0))  # Scaling a token's column changes no rₖₜ.
    weights = np.full(len(p), 1 / len(p))
    for _ in range(2000):
        growth = p @ (1 / (weights @ p)) / p.shape[1]
        weights *= growth
        if growth.max() < 1 + 1e-7:
            break
    return weights.tolist()


def _checked_weights(weights: Iterable[float], count: int) -> tuple[float, ...]:
    given = np.array(list(weights), np.float64)
    if given.shape != (count,) or not np.all(given >= 0) or not abs(given.sum() - 1) < 0.011:
        raise SettingsError(
            f"{option('weights')} takes {count} numbers, none negative, that sum to 1, "
            f"not {given.tolist()}"
        )
    # 0.33 three times means thirds. Weights that are already right keep their last bit.
    return tuple((given if abs(given.sum() - 1) < 1e-12 else given / given.sum()).tolist())


def advice_to_share_words() -> str:
    """The cure for models whose vocabularies differ."""
    return f"train one of them again, and give it the other's words with {option('vocabulary')}"


def _shared_vocabulary(models: Sequence[LanguageModel]) -> Vocabulary:
    """The first model's vocabulary. One that only cuts at white space gives way to another."""
    if len(models) < 2:
        raise InputError(f"a mixture needs at least two models, not {len(models)}")
    first = set(models[0].vocabulary)
    for number, model in enumerate(models, 1):
        if not model.normalized:
            raise InputError(
                f"model {number} gives scores that do not sum to 1, so it cannot be mixed: "
                f"train it with another {option('smoothing')}"
            )
        if unshared := first.symmetric_difference(model.vocabulary):
            raise InputError(
                f"models 1 and {number} have different vocabularies ({len(first):,} and "
                f"{len(model.vocabulary):,} words; only one has {quote(min(unshared))}): "
                + advice_to_share_words()
            )
    own = [m.vocabulary for m in models if m.vocabulary.tokenizer not in _ONLY_CUT]
    if len({vocabulary.tokenizer for vocabulary in own}) > 1:
        raise InputError(f"these models tokenise text differently: {advice_to_share_words()}")
    return own[0] if own else models[0].vocabulary
