"""The half of a sequence-to-sequence model that reads the source."""

from typing import Any

import numpy as np

from scratchlm._arrays import Floats, Ids, State
from scratchlm.fused.recurrent import FUSED_LAYERS
from scratchlm.models.base import Rng, recurrent_stack
from scratchlm.models.settings import Seq2SeqSettings
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.text.batches import PAD

_FORWARDS, _BACKWARDS = slice(None), slice(None, None, -1)


class Encoder(Layer):
    """A recurrent stack over the source and, if bidirectional, a second one over its reverse.

    Their states are laid side by side. Padding leaves a state as it is, so the final state is
    the one after a sentence's own last word or, going backwards, its first.

    Shapes: source (S, B) -> (states (B, S, H), the final state of each layer).
    """

    def __init__(self, words: int, sizes: Seq2SeqSettings, rng: Rng) -> None:
        size, ways = sizes.embedding or sizes.hidden, 1 + sizes.bidirectional
        embedding, layer = Embedding(words, size, rng), FUSED_LAYERS[sizes.cell]
        stacks = [recurrent_stack(layer, sizes.hidden // ways, sizes, rng) for _ in range(ways)]
        self.embed = Sequential(words=embedding, dropout=stacks[0].dropout)
        self.directions = stacks

    def forward(self, source: Ids, rng: Rng = None) -> tuple[tuple[Floats, State], Any]:
        xs, embedded = self.embed.forward(source, rng)
        outputs, finals, caches = [], [], []
        for stack, order in zip(self.directions, (_FORWARDS, _BACKWARDS), strict=False):
            first = stack.initial_state(source.shape[1])
            (hs, final), cache = stack.forward(xs[order], first, source[order] != PAD, rng)
            outputs.append(hs[order].swapaxes(0, 1))
            finals.append(final)
            caches.append(cache)
        side_by_side: Floats = np.concatenate(finals, axis=-1)  # (layers, h or c, B, H)
        final = tuple(map(tuple, side_by_side))
        return (np.concatenate(outputs, axis=-1), final), (embedded, caches)

    def backward(self, d_output: tuple[Floats, State], cache: Any, grads: Gradients) -> None:
        embedded, caches = cache
        d_outputs, d_finals = (np.split(np.asarray(d), len(caches), axis=-1) for d in d_output)
        d_xs = []
        for k, order in zip(range(len(caches)), (_FORWARDS, _BACKWARDS), strict=False):
            d_hs, d_final = d_outputs[k].swapaxes(0, 1)[order], tuple(d_finals[k])
            d_xs.append(self.directions[k].backward((d_hs, d_final), caches[k], grads)[0][order])
        self.embed.backward(sum(d_xs[1:], start=d_xs[0]), embedded, grads)
