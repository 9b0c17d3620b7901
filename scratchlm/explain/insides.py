"""The views that one model has, by its kind. They show the activations that it names."""

from collections.abc import Iterable

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.explain.attention import Attention
from scratchlm.explain.backoff import Backoff
from scratchlm.explain.curves import Curves
from scratchlm.explain.embedding_map import EmbeddingMap, mapped_ids
from scratchlm.explain.gates import Gates
from scratchlm.explain.heads import Heads
from scratchlm.explain.lens import LogitLens
from scratchlm.explain.passage import Passage
from scratchlm.explain.view import View
from scratchlm.models.base import TrainableModel
from scratchlm.models.neural import NeuralModel
from scratchlm.ngram.model import NgramModel
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.text.vocabulary import Vocabulary
from scratchlm.vectors.word_vectors import WordVectors

_LONGEST_WINDOW = 257
"""The start and 256 tokens. Every head of every layer has a weight for each pair of them."""


def reading_views(model: object, passage: Passage) -> dict[str, View]:
    """What goes on inside a language model as it reads."""
    if isinstance(model, NgramModel):
        return {"backoff": Backoff(model, passage)}
    if not isinstance(model, NeuralModel):
        return {}
    # The end token makes the start state. A bounded context has room for it and a few more.
    ids = np.append(model.vocabulary.end_id, passage.ids(model.vocabulary))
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


def training_views(model: object) -> dict[str, View]:
    """The curves, for a model that has been trained."""
    if isinstance(model, TrainableModel) and model.history:
        return {"training": Curves(model.history, model.step_losses)}
    if isinstance(model, WordVectors) and model.training.get("history"):
        return {"training": Curves(model.training["history"], np.zeros(0))}
    return {}


def embedding_views(model: object, tokens: Iterable[str]) -> dict[str, View]:
    """The map, for a model that has word vectors."""
    if isinstance(model, WordVectors):
        return map_views("embeddings", model.vocabulary, model.vectors, tokens)
    embedding = getattr(model, "embedding", None)
    if isinstance(model, TrainableModel) and isinstance(embedding, Embedding):
        return map_views("embeddings", model.vocabulary, embedding.weight.value, tokens)
    return {}


def map_views(
    name: str, vocabulary: Vocabulary, vectors: Floats, tokens: Iterable[str]
) -> dict[str, View]:
    """A map under this name, unless there are not even two words to put on it."""
    ids, own = mapped_ids(vocabulary, vectors, tokens)
    return {name: EmbeddingMap(vocabulary.labels(ids), vectors[ids], own)} if len(ids) > 1 else {}
