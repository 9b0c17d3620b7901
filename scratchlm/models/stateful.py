"""How a language model runs a network that carries a state, such as an LSTM."""

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Cache, Floats, Ids, Rng, State
from scratchlm.nn.layer import Layer, forward_with_rng, shortcut
from scratchlm.nn.parameter import Gradients
from scratchlm.text.batches import Epoch, stream_epoch
from scratchlm.text.corpus import Corpus


class Stateful:
    """The network has `initial_state(batch)`, and puts time first:

        forward(ids (T, B), state) -> ((features (T, B, D), state), cache)

    It is trained by truncated backpropagation through time: the state flows from batch to batch,
    but its gradient does not. When it reads a text, its memory is that state.
    """

    def __init__(self, network: Layer) -> None:
        self.network = network

    def epoch(self, corpus: Corpus, batch_size: int, bptt: int, rng: np.random.Generator) -> Epoch:
        return stream_epoch(corpus, batch_size, bptt)

    def initial_state(self, batch: int) -> State:
        return self.network.initial_state(batch)  # type: ignore[attr-defined]

    def forward(self, ids: Ids, state: State, rng: Rng) -> tuple[tuple[Floats, State], Cache]:
        """Shapes: ids (B, T) -> features (T, B, D)."""
        return forward_with_rng(self.network, ids.T, state, rng=rng)

    def backward(self, d_features: Floats, d_state: State, cache: Cache, grads: Gradients) -> State:
        return self.network.backward((d_features, d_state), cache, grads)

    def empty_memory(self, batch: int) -> State:
        return self.initial_state(batch)

    def read(self, ids: Ids, memory: State) -> tuple[Floats, State]:
        """Shapes: ids (B, T) -> (features (B, T, D), the next memory)."""
        if ids.shape[1] == 1 and shortcut(self.network, "step"):  # It is faster for one token.
            features, memory = self.step(ids[:, 0], memory)
            return features[:, None], memory
        (features, memory), _ = self.forward(ids, memory, None)
        return features.swapaxes(0, 1), memory

    def step(self, ids: ArrayLike, memory: State) -> tuple[Floats, State]:
        """Shapes: ids (B,) -> (features (B, D), the next memory)."""
        if step := shortcut(self.network, "step"):
            return step(ids, memory)
        features, memory = self.read(np.reshape(ids, (-1, 1)), memory)
        return features[:, 0], memory
