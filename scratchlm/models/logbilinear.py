"""The log-bilinear language model of Mnih and Hinton (2007)."""

from typing import Any, NamedTuple

import numpy as np

from scratchlm._arrays import Floats, Ids, State
from scratchlm.models.base import Rng, word_output
from scratchlm.models.context import ContextModel
from scratchlm.models.settings import LogBilinearSettings
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Parameter
from scratchlm.nn.layers.dropout import Dropout
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.text.batches import Batch
from scratchlm.text.vocabulary import Vocabulary


class LogBilinearCache(NamedTuple):
    ids: Ids
    input_dropout: Floats | None
    vectors: Floats
    output_dropout: Floats | None


class LogBilinearModel(ContextModel):
    """Predict the next word's embedding, and score each word by how well its own agrees.

        r = Σⱼ E[wⱼ] Cⱼ      p(w | w₁ … wₖ) ∝ exp(r · E[w] + b[w])

    Shapes: E (V, D); C (k, D, D), a matrix for each position in the context.
    Gradients: dCⱼ = E[wⱼ]ᵀ dr, dE[wⱼ] = dr Cⱼᵀ.

    The keywords are the fields of `LogBilinearSettings`.
    """

    kind = "logbilinear"

    def __init__(self, vocabulary: Vocabulary, *, seed: int = 0, **settings: Any) -> None:
        sizes, rng = LogBilinearSettings(**settings), np.random.default_rng(seed)
        super().__init__(vocabulary, sizes)
        k, size = sizes.window, sizes.embedding
        self.embedding = Embedding(len(vocabulary), size, rng)
        self.dropout = Dropout(sizes.dropout)
        self.context_matrices = Parameter.uniform((k, size, size), (k * size) ** -0.5, rng)
        self.output = word_output(self.embedding, None if sizes.tied else size, rng)

    @property
    def window(self) -> int:
        return self.settings.window

    def features(self, batch: Batch, state: State, rng: Rng) -> tuple[tuple[Floats, State], Any]:
        vectors, ids = self.embedding.forward(batch.inputs)  # (k, N, D)
        vectors, input_dropout = self.dropout.forward(vectors, rng)
        predicted = (vectors @ self.context_matrices.value).sum(axis=0)
        predicted, output_dropout = self.dropout.forward(predicted, rng)
        return (predicted, state), LogBilinearCache(ids, input_dropout, vectors, output_dropout)

    def features_backward(
        self, d_features: Floats, d_state: State, cache: Any, grads: Gradients
    ) -> State:
        d_predicted = self.dropout.backward(d_features, cache.output_dropout, grads)
        grads.add(self.context_matrices, cache.vectors.swapaxes(1, 2) @ d_predicted)
        d_vectors = d_predicted @ self.context_matrices.value.swapaxes(1, 2)
        d_vectors = self.dropout.backward(d_vectors, cache.input_dropout, grads)
        self.embedding.backward(d_vectors, cache.ids, grads)
        return d_state
