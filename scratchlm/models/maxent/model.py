"""The maximum-entropy, or log-linear, language model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scratchlm._support.arrays import Rng
from scratchlm._support.machine import require_memory
from scratchlm._support.settings import Settings, setting, takes
from scratchlm.errors import SettingsError, option
from scratchlm.models.base import Seed
from scratchlm.models.context import ContextModel
from scratchlm.models.maxent.features import AllFeatures, Feature, NgramFeatures
from scratchlm.models.saving import Classes, find_class
from scratchlm.nn.layer import Layer
from scratchlm.nn.losses.softmax_head import SoftmaxHead
from scratchlm.nn.parameter import Gradients, Parameter
from scratchlm.storage import Record
from scratchlm.text.corpus import Corpus
from scratchlm.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class MaxentSettings(Settings):
    """The settings of a `MaxentModel`."""

    order: int = setting(3, "the longest n-gram that is a feature", at_least=1, at_most=100)
    prior_variance: float = setting(4.0, "σ² of the Gaussian prior; 0 for no prior", at_least=0)


class MaxentModel(ContextModel):
    """p(w | h) = exp(a · f(h, w)) / Z(h), where h is the last `order` − 1 words.

    The features f are indicators of the n-grams in the first text that it is trained on, unless
    `ngrams` is false, and any `features` of your own: functions f(history, word) of a tuple of
    words and a word, in a list or by name. The unigrams' weights are the output's bias.

    Training on N tokens minimises −(1 / N) (Σₙ log p(wₙ | hₙ) − ‖a‖² / 2σ²). The gradient is
    (expected counts of f − observed counts + a / σ²) / N. So with no prior, the fitted model
    expects each feature just as often as it occurred.

    σ² is `prior_variance`, or 0 for no prior. The weights start at 0, whatever `seed`.
    """

    kind = "maxent"
    settings: MaxentSettings
    network: AllFeatures

    @takes(MaxentSettings)
    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        features: Iterable[Feature] | Mapping[str, Feature] = (),
        ngrams: bool = True,
        seed: Seed = 0,
        fused: bool = True,
        **options: Any,
    ) -> None:
        functions = _by_name(features)
        if not functions and not ngrams:
            raise SettingsError("without n-grams, the model needs features of your own")

        def build(rng: Rng) -> tuple[Layer, SoftmaxHead]:
            output = SoftmaxHead(
                None, len(vocabulary), never=vocabulary.never_predicted, bias=ngrams
            )
            return AllFeatures(functions, vocabulary), output

        super().__init__(vocabulary, MaxentSettings(**options), build, seed, fused)
        self.classes, self.tokens = functions, 0
        """N, the number of tokens that it was last trained on."""

    @property
    def window(self) -> int:
        return self.settings.order - 1

    def parameters(self) -> dict[str, Parameter]:
        return {name: found for name, found in super().parameters().items() if found.value.size}

    def prepare(self, data: Corpus, bptt: int | None = None) -> None:
        if self.output.bias and not self.tokens:
            needed = 60 * data.tokens * self.window
            require_memory(
                needed, "finding the features", f"lower {option('order')}, or use less text"
            )
            examples = self.examples(data, np.arange(data.tokens))
            self._use(NgramFeatures.seen_in(examples.inputs.T, examples.targets, self.vocabulary))
            super().prepare(data)
        self.tokens = data.tokens

    def add_prior(self, share: float, grads: Gradients) -> float:
        """‖a‖² / 2Nσ², whose gradient is a / Nσ²."""
        if not (spread := self.tokens * self.settings.prior_variance):
            return 0.0
        for a in self.parameters().values():
            grads.add(a, share / spread * a.value)
        return (
            share / spread * sum(float(a.value @ a.value) for a in self.parameters().values()) / 2
        )

    def feature_weights(self, top: int | None = None) -> dict[tuple[str, ...] | str, float]:
        """The weights, largest in size first, by an n-gram's words or a function's name."""
        weights: dict[tuple[str, ...] | str, float] = {}
        if self.output.bias:
            never = self.vocabulary.never_predicted
            bias, weight = self.output.bias.value, self.ngrams.weight.value
            weights |= {(w,): float(bias[i]) for i, w in enumerate(self.vocabulary) if i != never}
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

    def header(self) -> dict[str, Any]:
        own = {"features": list(self.classes), "ngrams": bool(self.output.bias)}
        return super().header() | own | {"tokens": self.tokens}

    def extra_arrays(self) -> dict[str, NDArray[Any]]:
        own = {"ngrams.keys": self.ngrams.keys, "ngrams.pairs": self.ngrams.pairs}
        return super().extra_arrays() | own

    @classmethod
    def _empty(cls, vocabulary: Vocabulary, record: Record, classes: Classes) -> "MaxentModel":
        header = record.header
        features = {name: find_class(name, classes) for name in header["features"]}
        model = cls(
            vocabulary,
            features=features,
            ngrams=header["ngrams"],
            fused=False,
            **header["settings"],
        )
        keys, pairs = (record.array(f"ngrams.{name}", np.int64, None) for name in ("keys", "pairs"))
        model._use(NgramFeatures(keys, pairs, len(vocabulary)))
        model.tokens = int(header["tokens"])
        return model

    def _use(self, ngrams: NgramFeatures) -> None:
        self.network.ngrams = ngrams
        self.fused = self.fused  # The new layer needs its twin too.


def _by_name(features: Iterable[Feature] | Mapping[str, Feature]) -> dict[str, Feature]:
    if isinstance(features, Mapping):
        return dict(features)
    functions = list(features)
    named = {getattr(function, "__name__", ""): function for function in functions}
    if len(named) < len(functions):
        raise SettingsError("two features have the same name: pass a dict from names to functions")
    return named
