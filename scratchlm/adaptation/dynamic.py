"""Dynamic evaluation (Krause et al., 2017): go on learning from a text while scoring it."""

import copy
from typing import Any

import numpy as np

from scratchlm._arrays import Floats, map_leaves
from scratchlm.errors import DivergedError, InputError
from scratchlm.inference.mixture import Mixture, interpolate
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.inference.scoring import Evaluation, summarize
from scratchlm.models.settings import DYNAMIC_RATES, DynamicSettings
from scratchlm.models.stream import StreamModel
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer
from scratchlm.nn.optimizers import SGD, Adam
from scratchlm.text.batches import Batch, previous
from scratchlm.text.corpus import Corpus, Text, as_corpus


class AnchoredRMS(Adam):
    """Adam without momentum, and with a pull back towards the trained weights w₀.

        w = w + λ (w₀ − w) − lr g / (√v̂ + ε)

    Dividing by the root mean square lets a rare word move as far as a common one. The pull makes
    the model forget a topic within some 1 / λ steps. λ and ε were chosen on PTB's validation text.
    """

    pull = 0.01

    def __init__(self, layer: Layer, lr: float) -> None:
        # Weight decay gives the −λ w, and `step` adds the λ w₀.
        super().__init__(layer, lr, betas=(0, 0.999), epsilon=1e-4, weight_decay=self.pull / lr)
        self._anchors = {found: self.pull * found.value for found in self.parameters.values()}

    def step(self, *shards: Gradients, each: Any = map) -> float:
        norm = super().step(*shards, each=each)
        for parameter, anchor in self._anchors.items():
            parameter.value += anchor
        return norm


def evaluate_dynamically(model: LanguageModel, text: Corpus | Text, **settings: Any) -> Evaluation:
    """Like `evaluate`, but a copy of the model takes a step after each few tokens.

    A token is scored before it is learnt from. Of a mixture, the recurrent parts learn.
    The keywords are the fields of `DynamicSettings`.
    """
    parts = model.models if isinstance(model, Mixture) else [require_language_model(model)]
    if not any(isinstance(part, StreamModel) for part in parts):
        raise InputError(
            "dynamic evaluation needs an rnn, lstm or attention model, or a mix of one"
        )
    corpus, chosen = as_corpus(text, model.vocabulary), DynamicSettings(**settings)
    scores = []
    for part in parts:
        own = corpus.renumbered(part.vocabulary)
        learns = isinstance(part, StreamModel)
        scores.append(dynamic_scores(part, own, chosen) if learns else part.score(own))
    return summarize(interpolate(np.array(scores), getattr(model, "weights", [1])), corpus.ids)


def dynamic_scores(model: Any, corpus: Corpus, settings: DynamicSettings) -> Floats:
    """log p of each token, from a model that has learnt only from the stretches before its own."""
    model = copy.deepcopy(model)
    lr, state = settings.dynamic_lr or DYNAMIC_RATES[settings.dynamic_rule], model.initial_state(1)
    optimizer = AnchoredRMS(model, lr) if settings.dynamic_rule == "rms" else SGD(model, lr, clip=1)
    inputs, targets, scores = previous(corpus.ids)[:, None], corpus.ids[:, None], []
    for t in range(0, len(targets), settings.dynamic_bptt):
        stretch, grads = slice(t, t + settings.dynamic_bptt), Gradients()
        with np.errstate(all="ignore"):
            (_, state), cache = model.forward(Batch(inputs[stretch], targets[stretch]), state)
            model.backward((1.0, map_leaves(np.zeros_like, state)), cache, grads)
            if not np.isfinite(optimizer.step(grads)):
                raise DivergedError("dynamic evaluation diverged: lower --dynamic-lr")
        scores.append(cache.output.log_probs)
    return np.concatenate(scores)
