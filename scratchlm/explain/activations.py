"""The views of what a model computes as it reads: its activations, or its back-off paths."""

import numpy as np

from scratchlm.explain.attention import Attention
from scratchlm.explain.backoff import Backoff
from scratchlm.explain.gates import Gates
from scratchlm.explain.heads import Heads
from scratchlm.explain.lens import LogitLens
from scratchlm.explain.passage import Passage
from scratchlm.explain.view import View
from scratchlm.models.neural import NeuralModel
from scratchlm.ngram.model import NgramModel

_LONGEST_WINDOW = 257
"""The start and 256 tokens. Every head of every layer has a weight for each pair of them."""


def activation_views(model: object, passage: Passage) -> dict[str, View]:
    """A view for each kind of activation that the model names."""
    if isinstance(model, NgramModel):
        return {"backoff": Backoff(model, passage)}
    if not isinstance(model, NeuralModel):
        return {}
    # The first token that is read makes the start state, and takes a place in a bounded context.
    ids = np.append(model.vocabulary.first_id, passage.ids(model.vocabulary))
    ids = ids[: min(model.context, _LONGEST_WINDOW)] if model.context else ids
    if not (shown := Passage(passage[: len(ids) - 1])):
        return {}
    values = dict(model.activations_of(ids))
    views: dict[str, View] = {}
    if (weights := values.pop("attention", None)) is not None:
        weights = weights[..., :-1, :-1]
        views["attention"] = (
            Attention(weights, shown) if weights.ndim == 2 else Heads(weights, passage)
        )
    if (lens := values.pop("lens", None)) is not None:
        log_probs = (model.output.log_probs(features[:-1]) for features in lens)
        views["lens"] = LogitLens(log_probs, model.vocabulary, passage)
    if values:
        after_start = {name: x[..., 1:, :] for name, x in values.items()}
        views["gates"] = Gates(after_start, passage, is_recurrent=model.is_recurrent)
    return views
