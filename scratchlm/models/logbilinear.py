"""The log-bilinear language model of Mnih and Hinton (2007)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from scratchlm._support.arrays import Floats, Ids, Rng
from scratchlm._support.settings import Settings, setting, takes
from scratchlm.models.base import DROPOUT_HELP, TIED_HELP, Seed, word_head
from scratchlm.models.context import ContextModel
from scratchlm.models.parts import EMBEDDING_HELP
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.dropout import Dropout
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.losses.softmax_head import SoftmaxHead
from scratchlm.nn.parameter import Gradients, Parameter
from scratchlm.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class LogBilinearSettings(Settings):
    """The sizes of a `LogBilinearModel`."""

    window: int = setting(4, "how many earlier words it sees", at_least=1, at_most=100)
    embedding: int = setting(200, EMBEDDING_HELP, at_least=1)
    dropout: float = setting(0.3, DROPOUT_HELP, at_least=0, below=1)
    tied: bool = setting(True, TIED_HELP)


class LogBilinearCache(NamedTuple):
    ids: Ids
    input_dropout: Floats | None
    vectors: Floats
    output_dropout: Floats | None


class LogBilinearNetwork(Layer):
    """r = Σⱼ E[wⱼ] Cⱼ: a prediction of the next word's embedding.

    Shapes: contexts (k, N) -> r (N, D); E (V, D); C (k, D, D), a matrix for each position.
    Gradients: dCⱼ = E[wⱼ]ᵀ dr, dE[wⱼ] = dr Cⱼᵀ.
    """

    def __init__(self, words: int, sizes: LogBilinearSettings, rng: Rng) -> None:
        k, size = sizes.window, sizes.embedding
        self.embedding = Embedding(words, size, rng)
        self.dropout = Dropout(sizes.dropout)
        self.context_matrices = Parameter.uniform((k, size, size), (k * size) ** -0.5, rng)

    def forward(self, contexts: Ids, rng: Rng = None) -> tuple[Floats, LogBilinearCache]:
        vectors, ids = self.embedding.forward(contexts)  # (k, N, D)
        vectors, input_dropout = self.dropout.forward(vectors, rng)
        r = (vectors @ self.context_matrices.value).sum(axis=0)
        r, output_dropout = self.dropout.forward(r, rng)
        return r, LogBilinearCache(ids, input_dropout, vectors, output_dropout)

    def backward(self, dr: Floats, cache: LogBilinearCache, grads: Gradients) -> None:
        dr = self.dropout.backward(dr, cache.output_dropout, grads)
        grads.add(self.context_matrices, cache.vectors.swapaxes(1, 2) @ dr)
        d_vectors: Floats = dr @ self.context_matrices.value.swapaxes(1, 2)
        d_vectors = self.dropout.backward(d_vectors, cache.input_dropout, grads)
        self.embedding.backward(d_vectors, cache.ids, grads)


class LogBilinearModel(ContextModel):
    """p(w | w₁ … wₖ) ∝ exp(r · E[w] + b[w]): a word is likely if its embedding agrees with r."""

    kind = "logbilinear"
    settings: LogBilinearSettings
    network: LogBilinearNetwork

    @takes(LogBilinearSettings)
    def __init__(
        self, vocabulary: Vocabulary, *, seed: Seed = 0, fused: bool = True, **options: Any
    ) -> None:
        sizes = LogBilinearSettings(**options)

        def build(rng: Rng) -> tuple[Layer, SoftmaxHead]:
            network = LogBilinearNetwork(len(vocabulary), sizes, rng)
            return network, word_head(vocabulary, network, sizes.embedding, sizes.tied, rng)

        super().__init__(vocabulary, sizes, build, seed, fused)
