"""The half of a sequence-to-sequence model that reads the source."""

import numpy as np

from scratchlm._support.arrays import Cache, Floats, Ids, Mask, Rng, State
from scratchlm.models.parts import MakeCell, RecurrentSettings, recurrent_stack
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.parameter import Gradients

_FORWARDS, _BACKWARDS = slice(None), slice(None, None, -1)


class Encoder(Layer):
    """A recurrent stack over the source and, if bidirectional, a second one over its reverse.

    Their states are laid side by side. Padding leaves a state as it is, so the final state is
    the one after a sentence's own last word or, going backwards, its first.

    Shapes: source and its mask (S, B) -> (states (B, S, H), the final state of each layer).
    """

    def __init__(
        self, words: int, cell: MakeCell, sizes: RecurrentSettings, ways: int, rng: Rng
    ) -> None:
        embedding = Embedding(words, sizes.embedding_size, rng)
        stacks = [recurrent_stack(cell, sizes.hidden // ways, sizes, rng) for _ in range(ways)]
        self.embed = Sequential(words=embedding, dropout=stacks[0].dropout)
        self.directions = stacks

    def forward(
        self, source: Ids, mask: Mask, rng: Rng = None
    ) -> tuple[tuple[Floats, State], Cache]:
        xs, embedded = self.embed.forward(source, rng)
        outputs, finals, caches = [], [], []
        for stack, order in zip(self.directions, (_FORWARDS, _BACKWARDS), strict=False):
            first = stack.initial_state(source.shape[1])
            (hs, final), cache = stack.forward(xs[order], first, mask[order], rng)
            outputs.append(hs[order].swapaxes(0, 1))
            finals.append(final)
            caches.append(cache)
        side_by_side: Floats = np.concatenate(finals, axis=-1)  # (layers, h or c, B, H)
        final = tuple(map(tuple, side_by_side))
        return (np.concatenate(outputs, axis=-1), final), (embedded, caches)

    def backward(self, d_output: tuple[Floats, State], cache: Cache, grads: Gradients) -> None:
        embedded, caches = cache
        d_outputs, d_finals = (np.split(np.asarray(d), len(caches), axis=-1) for d in d_output)
        d_xs = []
        for k, order in zip(range(len(caches)), (_FORWARDS, _BACKWARDS), strict=False):
            d_hs, d_final = d_outputs[k].swapaxes(0, 1)[order], tuple(d_finals[k])
            d_xs.append(self.directions[k].backward((d_hs, d_final), caches[k], grads)[0][order])
        self.embed.backward(sum(d_xs[1:], start=d_xs[0]), embedded, grads)

    def activations(self, cache: Cache) -> dict[str, Floats]:
        """Those of the stack that reads forwards."""
        return self.directions[0].activations(cache[1][0])
