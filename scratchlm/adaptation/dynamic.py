"""Dynamic evaluation (Krause et al., 2017): go on learning from a text while scoring it."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np

from scratchlm._support.arrays import Floats, map_leaves
from scratchlm._support.settings import Settings, setting, takes
from scratchlm.adaptation.cache import Chunk, NeuralCache
from scratchlm.errors import DivergedError, InputError, option
from scratchlm.inference.mixture import Mixture, interpolate
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.inference.scoring import Evaluation, checked_scores, evaluation_of
from scratchlm.models.neural import NeuralModel
from scratchlm.nn.optimizers.adam import Adam
from scratchlm.nn.optimizers.sgd import SGD
from scratchlm.nn.parameter import Gradients
from scratchlm.text.batches import Batch, after
from scratchlm.text.corpus import Corpus, Text, as_corpus

DYNAMIC_RATES = {"sgd": 0.3, "rms": 0.003}


@dataclass(frozen=True)
class DynamicSettings(Settings):
    """For dynamic evaluation."""

    dynamic_lr: float | None = setting(
        None,
        f"the learning rate of `dynamic` (default: {DYNAMIC_RATES['sgd']} for sgd, "
        f"{DYNAMIC_RATES['rms']} for rms)",
        above=0,
    )
    dynamic_bptt: int = setting(20, "tokens between its steps", at_least=1, at_most=1000)
    dynamic_rule: str = setting(
        "sgd",
        "rms scales each weight's step, and draws it back to its trained value",
        choices=tuple(DYNAMIC_RATES),
    )


class AnchoredRMS:
    """Adam without momentum, and with a pull back towards the trained weights w₀.

        w = w + λ (w₀ − w) − lr g / (√v̂ + ε)

    Dividing by the root mean square lets a rare word move as far as a common one. The pull makes
    the model forget a topic within some 1 / λ steps. λ and ε were chosen on PTB's validation text.
    """

    pull = 0.01

    def __init__(self, model: NeuralModel, lr: float) -> None:
        # Weight decay gives the −λ w, and `step` adds the λ w₀.
        adam = Adam(model, lr, betas=(0, 0.999), epsilon=1e-4, weight_decay=self.pull / lr)
        self._adam = model.fused_like_this(adam)
        self._anchors = {p: self.pull * p.value for p in adam.parameters.values() if p.decay}

    def step(self, grads: Gradients) -> float:
        """Update the weights, and return the gradient's norm."""
        norm = self._adam.step(grads)
        for parameter, anchor in self._anchors.items():
            parameter.value += anchor
        return norm


@takes(DynamicSettings)
def evaluate_dynamically(model: LanguageModel, text: Corpus | Text, **options: Any) -> Evaluation:
    """Like `evaluate`, but a copy of the model takes a step after each few tokens.

    A token is scored before it is learnt from. Of a mixture, the recurrent parts learn. A neural
    cache remembers the features that its model gave as it learnt.
    """
    settings = DynamicSettings(**options)
    parts = model.models if isinstance(model, Mixture) else [require_language_model(model)]
    if not any(map(_can_learn, parts)):
        raise InputError(
            "dynamic evaluation needs a recurrent model, such as an lstm, or a mix of one"
        )
    corpus, scores = as_corpus(text, model.vocabulary, special=False, fused=model.fused), []
    for part in parts:
        own = corpus.renumbered(part.vocabulary)
        if _can_learn(part):
            scores.append(dynamic_scores(part, own, settings))
        else:
            scores.append(checked_scores(part, own))
    return evaluation_of(interpolate(np.array(scores), getattr(model, "weights", [1])), corpus)


def dynamic_scores(
    model: NeuralModel | NeuralCache, corpus: Corpus, settings: DynamicSettings
) -> Floats:
    """log p of each token, from a model that has learnt only from the chunks before its own."""
    if isinstance(model, NeuralCache):
        return model.score_chunks(_read_and_learn(model.model, corpus, settings))
    return np.concatenate([each.log_probs for each in _read_and_learn(model, corpus, settings)])


def _can_learn(model: LanguageModel) -> TypeGuard[NeuralModel | NeuralCache]:
    inner = model.model if isinstance(model, NeuralCache) else model
    return isinstance(inner, NeuralModel) and inner.is_recurrent


def _read_and_learn(
    model: NeuralModel, corpus: Corpus, settings: DynamicSettings
) -> Iterator[Chunk]:
    model = copy.deepcopy(model)
    lr, state = settings.dynamic_lr or DYNAMIC_RATES[settings.dynamic_rule], model.initial_state(1)
    is_rms = settings.dynamic_rule == "rms"
    optimizer = AnchoredRMS(model, lr) if is_rms else model.fused_like_this(SGD(model, lr, clip=1))
    inputs, targets = after(model.vocabulary.first_id, corpus.ids), corpus.ids
    for t in range(0, len(targets), settings.dynamic_bptt):
        chunk, grads = slice(t, t + settings.dynamic_bptt), Gradients()
        batch = Batch(inputs[None, chunk], targets[None, chunk])
        with np.errstate(all="ignore"):
            (log_probs, state), cache = model.forward(batch, state)
            d_log_probs = np.full(log_probs.shape, -1 / log_probs.size)  # Of the mean loss.
            model.backward((d_log_probs, map_leaves(np.zeros_like, state)), cache, grads)
            if not np.isfinite(optimizer.step(grads)):
                raise DivergedError(f"dynamic evaluation diverged: lower {option('dynamic_lr')}")
        yield Chunk(cache.features[:, 0], targets[chunk], log_probs[0])
