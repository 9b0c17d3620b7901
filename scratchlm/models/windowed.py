"""How a language model runs a network that has no state, such as a transformer."""

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Cache, Floats, Ids, Rng, State
from scratchlm.models.sliding import empty_window, read_in_windows
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer, forward_with_rng
from scratchlm.text.batches import Epoch, window_epoch
from scratchlm.text.corpus import Corpus


class Windowed:
    """The network reads at most `context` tokens, and puts the batch first:

        forward(ids (B, T)) -> (features (B, T, D), cache)

    In training, each window is an example of its own. When it reads a text, its memory is a
    sliding window.
    """

    def __init__(self, network: Layer, context: int) -> None:
        self.network, self.context = network, context

    def epoch(self, corpus: Corpus, batch_size: int, bptt: int, rng: np.random.Generator) -> Epoch:
        return window_epoch(corpus, batch_size, min(bptt, self.context), rng)

    def initial_state(self, batch: int) -> State:
        return ()

    def forward(self, ids: Ids, state: State, rng: Rng) -> tuple[tuple[Floats, State], Cache]:
        """Shapes: ids (B, T) -> features (B, T, D)."""
        features, cache = forward_with_rng(self.network, ids, rng=rng)
        return (features, state), cache

    def backward(self, d_features: Floats, d_state: State, cache: Cache, grads: Gradients) -> State:
        self.network.backward(d_features, cache, grads)
        return d_state

    def empty_memory(self, batch: int) -> State:
        return empty_window(batch)

    def read(self, ids: Ids, memory: State) -> tuple[Floats, State]:
        """Shapes: ids (B, T) -> (features (B, T, D), the next memory)."""
        return read_in_windows(self.network, self.context, ids, memory)

    def step(self, ids: ArrayLike, memory: State) -> tuple[Floats, State]:
        """Shapes: ids (B,) -> (features (B, D), the next memory)."""
        features, memory = self.read(np.reshape(ids, (-1, 1)), memory)
        return features[:, 0], memory
