"""The feed-forward language model of Bengio et al. (2003), and the neural bigram."""

from dataclasses import dataclass
from typing import Any

from scratchlm._support.arrays import Floats, Ids, Rng
from scratchlm._support.settings import Settings, setting, takes
from scratchlm.models.base import DROPOUT_HELP, TIED_HELP, Seed, word_head
from scratchlm.models.context import ContextModel
from scratchlm.models.parts import EMBEDDING_HELP
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.dropout import Dropout
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.layers.tanh import Tanh
from scratchlm.nn.losses.softmax_head import SoftmaxHead
from scratchlm.nn.parameter import Gradients, Parameter
from scratchlm.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class WindowSettings(Settings):
    """The sizes of a `WindowModel`."""

    window: int = setting(4, "how many earlier words it sees", at_least=1, at_most=100)
    embedding: int | None = setting(
        None,
        f"{EMBEDDING_HELP} (default: `hidden`; if that is 0, words are one-hot)",
        at_least=1,
    )
    hidden: int = setting(256, "the size of a hidden layer; 0 for none", at_least=0)
    layers: int = setting(1, "how many hidden layers", at_least=0, at_most=1000)
    dropout: float = setting(0.3, DROPOUT_HELP, at_least=0, below=1)
    tied: bool = setting(True, TIED_HELP)


def window_network(
    vocabulary: Vocabulary, sizes: WindowSettings, rng: Rng
) -> tuple[Layer, SoftmaxHead]:
    """ids -> embedding -> concatenate -> (dropout -> linear -> tanh) … -> dropout -> output."""
    depth, words = sizes.layers if sizes.hidden else 0, len(vocabulary)
    if not depth and sizes.embedding is None:
        regression = _OneHotRegression(sizes.window, words, rng)
        return regression, SoftmaxHead(None, words, never=vocabulary.never_predicted)
    size = sizes.embedding or sizes.hidden
    layers = {"embedding": Embedding(words, size, rng), "concatenate": _Concatenate()}
    width = sizes.window * size
    for n in range(depth):
        layers[f"dropout{n}"] = Dropout(sizes.dropout)
        layers[f"hidden{n}"] = Linear(width, sizes.hidden, rng)
        layers[f"tanh{n}"] = Tanh()
        width = sizes.hidden
    layers["dropout"] = Dropout(sizes.dropout)
    if sizes.tied and (width != size or not depth):
        layers["projection"], width = Linear(width, size, rng), size
    network = Sequential(**layers)
    return network, word_head(vocabulary, network, width, sizes.tied, rng)


class WindowModel(ContextModel):
    """h = tanh([E[w₁]; …; E[wₖ]] Uᵀ + d), and p(w | w₁ … wₖ) = softmax(h Wᵀ + b).

    If tied, W is E. Where h is not of E's size, a linear layer then projects it.

    With no hidden layer and no embedding size, the words stay one-hot, and this is multinomial
    logistic regression: p = softmax(Σⱼ one_hot(wⱼ) Wⱼ + b). With a window of 1 that has a free
    logit for every pair of words, so training converges to the counted bigram.
    """

    kind = "window"
    network_prefix = "network."
    settings: WindowSettings

    @takes(WindowSettings)
    def __init__(
        self, vocabulary: Vocabulary, *, seed: Seed = 0, fused: bool = True, **options: Any
    ) -> None:
        sizes = WindowSettings(**options)
        super().__init__(
            vocabulary, sizes, lambda rng: window_network(vocabulary, sizes, rng), seed, fused
        )

    def parameters(self) -> dict[str, Parameter]:
        """The embedding has the same first name as in every other model."""
        first = {"embedding.weight": self.embedding.weight} if hasattr(self, "embedding") else {}
        return first | super().parameters()


class _Concatenate(Layer):
    """Lay k vectors end to end. Shapes: (k, N, D) -> (N, k D)."""

    def forward(self, x: Floats) -> tuple[Floats, int]:
        return x.swapaxes(0, 1).reshape(x.shape[1], -1), len(x)

    def backward(self, dy: Floats, k: int, grads: Gradients) -> Floats:
        return dy.reshape(len(dy), k, -1).swapaxes(0, 1)


class _OneHotRegression(Layer):
    """logits = Σⱼ one_hot(wⱼ) Wⱼ, which is row wⱼ of each Wⱼ (V, V). Shapes: (k, N) -> (N, V)."""

    def __init__(self, window: int, words: int, rng: Rng) -> None:
        self.positions = [Embedding(words, words, rng) for _ in range(window)]

    def forward(self, contexts: Ids) -> tuple[Floats, Ids]:
        rows = [table.forward(ids)[0] for table, ids in zip(self.positions, contexts, strict=True)]
        return sum(rows[1:], start=rows[0]), contexts

    def backward(self, d_logits: Floats, contexts: Ids, grads: Gradients) -> None:
        for table, ids in zip(self.positions, contexts, strict=True):
            table.backward(d_logits, ids, grads)
