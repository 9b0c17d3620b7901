"""The maximum-entropy, or log-linear, language model."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from scratchlm._arrays import Floats, State
from scratchlm._machine import require_memory
from scratchlm.errors import ModelFileError, SettingsError
from scratchlm.models.base import Rng, TrainableModel
from scratchlm.models.context import ContextModel
from scratchlm.models.maxent_features import Feature, FunctionFeatures, NgramFeatures
from scratchlm.models.settings import MaxentSettings
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Parameter
from scratchlm.nn.losses.softmax_loss import SoftmaxLoss
from scratchlm.storage import Record
from scratchlm.text.batches import Batch
from scratchlm.text.corpus import Corpus
from scratchlm.text.vocabulary import BOS, Vocabulary


class MaxentModel(ContextModel):
    """p(w | h) = exp(a · f(h, w)) / Z(h), where h is the last `order` − 1 words.

    The features f are indicators of the n-grams in the first text that it is trained on, unless
    `ngrams` is false, and any `features` of your own: functions f(history, word) of a tuple of
    words and a word, in a list or by name. The unigrams' weights are the output's bias.

    Training on N tokens minimises −(1 / N) (Σ log p(w | h) − ‖a‖² / 2σ²). The gradient is
    (expected counts of f − observed counts + a / σ²) / N. So with no prior, the fitted model
    expects each feature just as often as it occurred.

    The other keywords are the fields of `MaxentSettings`. The weights start at 0, whatever `seed`.
    """

    kind = "maxent"

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        features: Iterable[Feature] | Mapping[str, Feature] = (),
        ngrams: bool = True,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        super().__init__(vocabulary, MaxentSettings(**settings))
        functions = _by_name(features)
        if not functions and not ngrams:
            raise SettingsError("without n-grams, the model needs features of your own")
        self.uses_ngrams, self.tokens = ngrams, 0
        self.ngrams = NgramFeatures(np.zeros(0, np.int64), np.zeros(0, np.int64), len(vocabulary))
        self.functions = FunctionFeatures(functions, vocabulary) if functions else None
        self.output = SoftmaxLoss(len(vocabulary), never=BOS)

    @property
    def window(self) -> int:
        return self.settings.order - 1

    def parameters(self) -> dict[str, Parameter]:
        parameters = super().parameters()
        if not self.uses_ngrams:
            del parameters["output.bias"]
        return {name: found for name, found in parameters.items() if found.value.size}

    def prepare(self, data: Corpus) -> None:
        if self.uses_ngrams and not self.tokens:
            needed = 60 * len(data.ids) * self.window
            require_memory(needed, "finding the features", "lower --order, or use less text")
            examples = self.examples(data, np.arange(len(data.ids)))
            self.ngrams = NgramFeatures.seen_in(*examples[:2], len(self.vocabulary))
            super().prepare(data)
        self.tokens = len(data.ids)

    def features(self, batch: Batch, state: State, rng: Rng) -> tuple[tuple[Floats, State], Any]:
        scores, contexts = self.ngrams.forward(batch.inputs)
        values = None
        if self.functions:
            more, values = self.functions.forward(batch.inputs)
            scores = scores + more
        return (scores, state), (contexts, values)

    def features_backward(
        self, d_features: Floats, d_state: State, cache: Any, grads: Gradients
    ) -> State:
        contexts, values = cache
        self.ngrams.backward(d_features, contexts, grads)
        if self.functions:
            self.functions.backward(d_features, values, grads)
        return d_state

    def forward(self, batch: Batch, state: State, rng: Rng = None) -> tuple[Any, Any]:
        (loss, state), cache = super().forward(batch, state, rng)
        squares = sum(float(a.value @ a.value) for a in self.parameters().values())
        return (loss + self._prior_strength() * squares / 2, state), cache

    def backward(self, d_output: tuple[Floats, State], cache: Any, grads: Gradients) -> State:
        if strength := self._prior_strength():
            for a in self.parameters().values():
                grads.add(a, float(d_output[0]) * strength * a.value)
        return super().backward(d_output, cache, grads)

    def feature_weights(self, top: int | None = None) -> dict[tuple[str, ...] | str, float]:
        """The weights, largest in size first, by an n-gram's words or a function's name."""
        weights: dict[tuple[str, ...] | str, float] = {}
        if self.uses_ngrams:
            bias, weight = self.output.bias.value, self.ngrams.weight.value
            weights |= {(w,): float(bias[i]) for i, w in enumerate(self.vocabulary) if i != BOS}
            largest = np.argsort(-np.abs(weight), kind="stable")[:top]
            ngrams = (
                tuple(self.vocabulary.words[i] for i in ids) for ids in self.ngrams.ngrams(largest)
            )
            weights.update(zip(ngrams, weight[largest].tolist(), strict=True))
        if self.functions:
            weights.update(
                zip(self.functions.names, self.functions.weight.value.tolist(), strict=True)
            )
        return dict(sorted(weights.items(), key=lambda item: -abs(item[1]))[:top])

    def describe(self) -> dict[str, Any]:
        largest = [
            {
                "feature": feature if isinstance(feature, str) else " ".join(feature),
                "weight": weight,
            }
            for feature, weight in self.feature_weights(20).items()
        ]
        return {**super().describe(), "largest_weights": largest}

    def to_record(self) -> Record:
        record = super().to_record()
        names = self.functions.names if self.functions else []
        record.header |= {"features": names, "ngrams": self.uses_ngrams, "tokens": self.tokens}
        record.arrays |= {"ngrams.keys": self.ngrams.keys, "ngrams.pairs": self.ngrams.pairs}
        return record

    @classmethod
    def _untrained(cls, vocabulary: Vocabulary, record: Record, user_code: Any) -> TrainableModel:
        header, given = record.header, _by_name(user_code.get("features", ()))
        if missing := [name for name in header["features"] if name not in given]:
            raise ModelFileError(
                f"this model has features of your own ({', '.join(missing)}), and a file holds no "
                "code: open it from Python with scratchlm.load(path, features=[...])"
            )
        features = {name: given[name] for name in header["features"]}
        model = cls(vocabulary, features=features, ngrams=header["ngrams"], **header["settings"])
        keys, pairs = (record.array(f"ngrams.{name}", np.int64, None) for name in ("keys", "pairs"))
        model.ngrams = NgramFeatures(keys, pairs, len(vocabulary))
        model.tokens = int(header["tokens"])
        return model

    def _prior_strength(self) -> float:
        """1 / Nσ², or 0 for no prior."""
        spread = self.tokens * self.settings.prior_variance
        return 1 / spread if spread else 0.0


def _by_name(features: Iterable[Feature] | Mapping[str, Feature]) -> dict[str, Feature]:
    if isinstance(features, Mapping):
        return dict(features)
    functions = list(features)
    named = {getattr(function, "__name__", ""): function for function in functions}
    if len(named) < len(functions):
        raise SettingsError("two features have the same name: pass a dict from names to functions")
    return named
