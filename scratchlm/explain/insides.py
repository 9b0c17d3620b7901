"""The views that one model has, by its kind. They come from its own forward pass."""

from collections.abc import Iterable

import numpy as np

from scratchlm._arrays import Floats
from scratchlm.explain.attention import Attention
from scratchlm.explain.backoff import Backoff
from scratchlm.explain.curves import Curves
from scratchlm.explain.embedding_map import EmbeddingMap, mapped_ids
from scratchlm.explain.gates import Gates, activations, stepped_states
from scratchlm.explain.passage import Passage
from scratchlm.explain.view import View
from scratchlm.models.attention import AttentionModel
from scratchlm.models.base import TrainableModel
from scratchlm.models.recurrent import RecurrentModel
from scratchlm.ngram.model import NgramModel
from scratchlm.text.batches import Batch
from scratchlm.text.vocabulary import Vocabulary
from scratchlm.vectors.word_vectors import EmbeddingModel, WordVectors


def reading_views(model: object, passage: Passage) -> dict[str, View]:
    """What goes on inside a language model as it reads."""
    if isinstance(model, NgramModel):
        return {"backoff": Backoff(model, passage)}
    if not isinstance(model, RecurrentModel | AttentionModel):
        return {}
    # The end token makes the start state.
    inputs = np.append(model.vocabulary.end_id, passage.ids(model.vocabulary))[:, None]
    _, cache = model.features(Batch(inputs, inputs), model.initial_state(1), None)
    values = activations(cache.rnn)
    if isinstance(model, RecurrentModel) and model.fused is None:
        values |= stepped_states(model.rnn, model.embedding.forward(inputs)[0])
    views: dict[str, View] = {}
    if isinstance(model, AttentionModel):
        weights = cache.attention.weights[0, :, -len(inputs) :]
        views["attention"] = Attention(weights[:-1, :-1], passage)
    return {**views, "gates": Gates({name: v[:, 1:] for name, v in values.items()}, passage)}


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
    if isinstance(model, EmbeddingModel) and isinstance(model, TrainableModel):
        return map_views("embeddings", model.vocabulary, model.embedding.weight.value, tokens)
    return {}


def map_views(
    name: str, vocabulary: Vocabulary, vectors: Floats, tokens: Iterable[str]
) -> dict[str, View]:
    """A map under this name, unless there are not even two words to put on it."""
    ids, own = mapped_ids(vocabulary, vectors, tokens)
    return {name: EmbeddingMap(vocabulary.labels(ids), vectors[ids], own)} if len(ids) > 1 else {}
