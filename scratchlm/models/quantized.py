"""`quantize`, which gives a trained transformer weights of 8 or 4 bits."""

from dataclasses import replace
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats, Ids, rows
from scratchlm._support.progress import progress_bar
from scratchlm.errors import DivergedError, InputError
from scratchlm.models.transformer import TransformerModel
from scratchlm.nn.gptq import rounded_to_4_bits
from scratchlm.nn.layer import Layer, forward_with_rng
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.quantized import QuantizedLinear, is_quantizable, quantize_layers
from scratchlm.nn.replacing import copy_over_same_arrays, replace_layers
from scratchlm.text.batches import after

_BATCHES, _TEXTS, _TOKENS = 2, 16, 256
"""The size of the sample from which 4 bits are calibrated."""


def quantize(model: TransformerModel, *, bits: int = 8, in_place: bool = False) -> TransformerModel:
    """A copy of a transformer with integer weights, which is smaller and faster.

    It scores and generates, and only LoRA can train it. `QuantizedLinear` has the method.
    With `bits=4`, the blocks' weights are fitted to text that the model writes, and `training`
    gets the perplexity on more such text, before and after. Embeddings and the output keep 8 bits.
    With `in_place`, the model itself changes. Each matrix is then freed as soon as it is rounded.
    """
    if not isinstance(model, TransformerModel):
        raise InputError(f"only a transformer can be quantized, not this {type(model).__name__}")
    if model.settings.bits:
        raise InputError("this model is already quantized")
    settings, rng = replace(model.settings, bits=bits or 0), np.random.default_rng(0)
    small = model if in_place else copy_over_same_arrays(model)
    small.merge_updates()
    if bits == 4:
        held_out, log_probs = _samples(small, _TEXTS // 2, rng)
        _calibrate(
            small, np.concatenate([_samples(small, _TEXTS, rng)[0] for _ in range(_BATCHES)])
        )
    quantize_layers(small)
    kept = {id(parameter.stored) for parameter in model.parameters().values() if not in_place}
    for parameter in small.parameters().values():
        if id(parameter.stored) in kept:  # Such as a norm's, which the original may go on training.
            parameter.value = parameter.read().copy()
    small.settings, small.is_trained = settings, True
    small.fused = model.fused
    if bits == 4:
        chunks = small.chunks(held_out)
        scores = [small.output.score(rows(x), held_out[:, some].ravel()) for x, some in chunks]
        small.training["sample_perplexity_before"] = float(np.exp(-log_probs.mean()))
        small.training["sample_perplexity"] = float(np.exp(-np.concatenate(scores).mean()))
    return small


def _samples(model: TransformerModel, texts: int, rng: np.random.Generator) -> tuple[Ids, Floats]:
    """Texts that the model writes, and each token's log-probability. Shapes: (texts, T)."""
    state, ids, scores = model.start(texts), [], []
    for _ in range(min(_TOKENS, model.context or _TOKENS)):
        log_probs = model.log_probs(state)
        totals = np.exp(log_probs).cumsum(axis=1)
        if not np.isfinite(totals[:, -1]).all():
            raise DivergedError("a weight is NaN or infinite, so it cannot be quantized")
        ids.append((totals > rng.random((texts, 1), np.float32) * totals[:, -1:]).argmax(axis=1))
        scores.append(log_probs[np.arange(texts), ids[-1]])
        state = model.advance(state, ids[-1])
    return np.transpose(ids), np.transpose(scores)


def _calibrate(model: TransformerModel, texts: Ids) -> None:
    """Round the blocks in turn. The batch is the texts twice: exact, and through rounded layers."""
    network = model.network
    x = network.embed(np.tile(after(model.vocabulary.first_id, texts), (2, 1)))[0]
    for block in progress_bar("Calibrating", len(network.blocks), "block", iterable=network.blocks):
        replace_layers(
            block, lambda layer: _Rounding(layer) if is_quantizable(layer, Linear) else None
        )
        model.fused = model.fused  # The new layers get their twins too.
        x = forward_with_rng(block, x, rng=None)[0]
        replace_layers(block, lambda layer: layer.rounded if isinstance(layer, _Rounding) else None)


class _Rounding(Layer):
    """Stands in for a `Linear`, and rounds it when it sees both halves of the batch."""

    def __init__(self, exact: Any) -> None:
        self.exact = exact
        self.rounded = QuantizedLinear(*exact.weight.stored.shape[::-1], bias=False, bits=4)
        self.rounded.bias = exact.bias

    def forward(self, x: Floats) -> tuple[Floats, None]:
        exact, actual = np.split(x, 2)
        self.rounded.store(*rounded_to_4_bits(self.exact.weight.read(), exact, actual))
        return np.concatenate([self.exact.forward(exact)[0], self.rounded.forward(actual)[0]]), None
