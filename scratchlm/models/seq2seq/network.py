"""The encoder, the decoder, and the attention between them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Cache, Floats, Ids, Mask, Rng, State, map_leaves
from scratchlm._support.settings import setting
from scratchlm.errors import SettingsError, option
from scratchlm.models.parts import CELL_HELP, MakeCell, RecurrentSettings, readout, recurrent_stack
from scratchlm.models.seq2seq.encoder import Encoder
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.attention import Attention
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.parameter import Gradients


@dataclass(frozen=True)
class Seq2SeqSettings(RecurrentSettings):
    """The sizes of a `Seq2SeqModel`."""

    cell: str = setting("lstm", CELL_HELP)
    bidirectional: bool = setting(True, "read the source both ways, each with half of `hidden`")
    attention: bool = setting(True, "let the decoder attend to the encoder's states")
    teacher_forcing: float = setting(
        1.0,
        "how often the decoder trains on the true last word, not its own guess",
        at_least=0,
        at_most=1,
    )
    max_length: int = setting(
        200, "leave out training pairs with more tokens than this on a side", at_least=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bidirectional and self.hidden % 2:
            raise SettingsError(
                f"{option('hidden')} must be even, or pass {option('bidirectional', False)}"
            )


class Source(NamedTuple):
    """The encoder's states (B, S, H), and which of them are not padding (B, S)."""

    states: Floats
    mask: Mask


class Seq2SeqCache(NamedTuple):
    encoder: Cache
    source: Source
    first: State
    embed: Cache
    rnn: Cache
    attention: Cache
    readout: Cache


class Seq2SeqNetwork(Layer):
    """The encoder's final state starts the decoder, which then attends to all its states sⱼ.

        hₜ = cell(E[yₜ₋₁], hₜ₋₁)
        contextₜ = Σⱼ softmaxⱼ(hₜ · sⱼ) sⱼ
        featuresₜ = tanh([hₜ; E[yₜ₋₁]; contextₜ] Uᵀ + d), which has the size of an embedding

    Without attention there is no context.

    Shapes: source and its mask (S, B), the decoder's inputs (T, B) -> features (T, B, D).
    """

    def __init__(
        self, source_words: int, words: int, cell: MakeCell, sizes: Seq2SeqSettings, rng: Rng
    ) -> None:
        size, hidden = sizes.embedding_size, sizes.hidden
        self.hidden, self.teacher_forcing = hidden, sizes.teacher_forcing
        self.encoder = Encoder(source_words, cell, sizes, 1 + sizes.bidirectional, rng)
        self.embedding = Embedding(words, size, rng)
        self.rnn = recurrent_stack(cell, hidden, sizes, rng)
        self.embed = Sequential(words=self.embedding, dropout=self.rnn.dropout)
        self.attention = Attention(scaled=False) if sizes.attention else None
        self.readout = readout(
            hidden + size + hidden * sizes.attention, size, self.rnn.dropout, rng
        )

    def forward(
        self,
        source_ids: Ids,
        mask: Mask,
        inputs: Ids,
        guess: Callable[[Floats], Ids],
        rng: Rng = None,
    ) -> tuple[Floats, Seq2SeqCache]:
        """`guess(features)` gives the likeliest next words, which replace teacher forcing."""
        (states, first), encoder = self.encoder.forward(source_ids, mask, rng)
        source = Source(states, mask.T)
        if rng is not None and self.teacher_forcing < 1:
            inputs = self._with_own_guesses(inputs, first, source, guess, rng)
        xs, embed = self.embed.forward(inputs, rng)
        (hs, _), rnn = self.rnn.forward(xs, first, None, rng)
        features, attention, read = self._read_out(hs, xs, source, rng)
        return features, Seq2SeqCache(encoder, source, first, embed, rnn, attention, read)

    def backward(self, d_features: Floats, cache: Seq2SeqCache, grads: Gradients) -> None:
        d_joined = self.readout.backward(d_features, cache.readout, grads)
        cuts = [self.hidden, self.hidden + d_features.shape[-1]]
        d_hs, d_xs, d_context = np.split(d_joined, cuts, axis=-1)
        d_states = np.zeros_like(cache.source.states)
        if self.attention:
            d_context = d_context.swapaxes(0, 1)
            d_queries, d_keys, d_values = self.attention.backward(d_context, cache.attention, grads)
            d_hs, d_states = d_hs + d_queries.swapaxes(0, 1), d_keys + d_values
        d_last = map_leaves(np.zeros_like, cache.first)
        d_inputs, d_first = self.rnn.backward((d_hs, d_last), cache.rnn, grads)
        self.embed.backward(d_xs + d_inputs, cache.embed, grads)
        self.encoder.backward((d_states, d_first), cache.encoder, grads)

    def step(self, ids: ArrayLike, cells: State, source: Source) -> tuple[Floats, State]:
        """Decode one token of each sentence: (the features for the next, the cells' states)."""
        x, _ = self.embedding.forward(ids)
        h, cells = self.rnn.step(x, cells)
        return self._read_out(h[None], x[None], source, None)[0][0], cells

    def activations(self, cache: Seq2SeqCache) -> dict[str, Floats]:
        """The decoder's, the encoder's as "source.NAME", and any "attention" (T, S)."""
        found = {f"source.{name}": x for name, x in self.encoder.activations(cache.encoder).items()}
        attention = {"attention": cache.attention.weights[0]} if self.attention else {}
        return self.rnn.activations(cache.rnn) | found | attention

    def _read_out(
        self, hs: Floats, xs: Floats, source: Source, rng: Rng
    ) -> tuple[Floats, Cache, Cache]:
        """(features, attention's cache, the readout's cache). Shapes of hs and xs: (T, B, ·)."""
        parts, attention = [hs, xs], None
        if self.attention:
            states, mask = source
            context, attention = self.attention.forward(hs.swapaxes(0, 1), states, states, mask)
            parts.append(context.swapaxes(0, 1))
        features, read = self.readout.forward(np.concatenate(parts, axis=-1), rng)
        return features, attention, read

    def _with_own_guesses(
        self,
        inputs: Ids,
        cells: State,
        source: Source,
        guess: Callable[[Floats], Ids],
        rng: np.random.Generator,
    ) -> Ids:
        """Replace some of the true inputs with the word that the decoder finds likeliest there.

        No gradient passes through that choice, so training then treats them like any inputs.
        """
        inputs = inputs.copy()
        for t in range(1, len(inputs)):
            features, cells = self.step(inputs[t - 1], cells, source)
            guessed = rng.random(len(features)) >= self.teacher_forcing
            inputs[t, guessed] = guess(features[guessed])
        return inputs
