"""The feed-forward language model of Bengio et al. (2003), and the neural bigram."""

from typing import Any

import numpy as np

from scratchlm._arrays import Floats, Ids, State
from scratchlm.models.base import Rng, word_output
from scratchlm.models.context import ContextModel
from scratchlm.models.settings import WindowSettings
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer, require_room
from scratchlm.nn.layers.dropout import Dropout
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.layers.tanh import Tanh
from scratchlm.nn.losses.softmax_loss import SoftmaxLoss
from scratchlm.text.batches import Batch
from scratchlm.text.vocabulary import BOS, Vocabulary


class WindowModel(ContextModel):
    """h = tanh([E[w₁]; …; E[wₖ]] Uᵀ + d), and p(w | w₁ … wₖ) = softmax(h Wᵀ + b).

    If tied, W is E. Where h is not of E's size, a linear layer then projects it.

    With no hidden layer and no embedding size, the words stay one-hot, and this is multinomial
    logistic regression: p = softmax(Σⱼ one_hot(wⱼ) Wⱼ + b). With a window of 1 that has a free
    logit for every pair of words, so training converges to the counted bigram.

    The keywords are the fields of `WindowSettings`.
    """

    kind = "window"

    def __init__(self, vocabulary: Vocabulary, *, seed: int = 0, **settings: Any) -> None:
        sizes, rng = WindowSettings(**settings), np.random.default_rng(seed)
        super().__init__(vocabulary, sizes)
        depth, words = sizes.layers if sizes.hidden else 0, len(vocabulary)
        if not depth and sizes.embedding is None:
            self.network: Layer = _OneHotRegression(sizes.window, words, rng)
            self.output = SoftmaxLoss(words, never=BOS)
            return
        size = sizes.embedding or sizes.hidden
        require_room(depth * sizes.hidden**2)
        self.embedding = Embedding(words, size, rng)
        layers: dict[str, Layer] = {"embedding": self.embedding, "concatenate": _Concatenate()}
        width = sizes.window * size
        for n in range(depth):
            layers[f"dropout{n}"] = Dropout(sizes.dropout)
            layers[f"hidden{n}"] = Linear(width, sizes.hidden, rng)
            layers[f"tanh{n}"] = Tanh()
            width = sizes.hidden
        layers["dropout"] = Dropout(sizes.dropout)
        if sizes.tied and (width != size or not depth):
            layers["projection"] = Linear(width, size, rng)
        self.network = Sequential(**layers)
        self.output = word_output(self.embedding, None if sizes.tied else width, rng)

    @property
    def window(self) -> int:
        return self.settings.window

    def features(self, batch: Batch, state: State, rng: Rng) -> tuple[tuple[Floats, State], Any]:
        features, cache = self.network.forward(batch.inputs.T, rng)
        return (features, state), cache

    def features_backward(
        self, d_features: Floats, d_state: State, cache: Any, grads: Gradients
    ) -> State:
        self.network.backward(d_features, cache, grads)
        return d_state


class _Concatenate(Layer):
    """Lay k vectors end to end. Shapes: (N, k, D) -> (N, k D)."""

    def forward(self, x: Floats) -> tuple[Floats, tuple[int, ...]]:
        return x.reshape(len(x), -1), x.shape

    def backward(self, dy: Floats, shape: tuple[int, ...], grads: Gradients) -> Floats:
        return dy.reshape(shape)


class _OneHotRegression(Layer):
    """logits = Σⱼ one_hot(wⱼ) Wⱼ, which is row wⱼ of each Wⱼ (V, V). Shapes: (N, k) -> (N, V)."""

    def __init__(self, window: int, words: int, rng: Rng) -> None:
        require_room(window * words * words)
        self.positions = [Embedding(words, words, rng) for _ in range(window)]

    def forward(self, contexts: Ids, rng: Rng = None) -> tuple[Floats, Ids]:
        rows = [
            table.forward(ids)[0] for table, ids in zip(self.positions, contexts.T, strict=True)
        ]
        return sum(rows[1:], start=rows[0]), contexts

    def backward(self, d_logits: Floats, contexts: Ids, grads: Gradients) -> None:
        for table, ids in zip(self.positions, contexts.T, strict=True):
            table.backward(d_logits, ids, grads)
