"""A transformer with int8 weights, and `quantize`, which makes one from a trained transformer."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
from numpy.typing import DTypeLike

from scratchlm.errors import DivergedError, InputError
from scratchlm.models.base import TrainableModel
from scratchlm.models.saving import Classes
from scratchlm.models.transformer import Transformer, TransformerModel, TransformerSettings
from scratchlm.nn.layer import Layer, sublayers
from scratchlm.nn.layers.quantized import QuantizedEmbedding, QuantizedLinear
from scratchlm.nn.losses.softmax_head import SoftmaxHead
from scratchlm.nn.parameter import ShapesOnly
from scratchlm.storage import Record
from scratchlm.text.vocabulary import Vocabulary


class QuantizedTransformerModel(TransformerModel):
    """A `TransformerModel` whose linear layers, embedding and output hold int8 weights.

    It scores and generates, but it cannot be trained. Norms, biases and positions stay float32.
    """

    kind = "transformer-int8"

    def __init__(self, vocabulary: Vocabulary, sizes: TransformerSettings) -> None:
        """A model of this shape, whose weights `quantize` or a file must fill in."""
        # The float layers give only their shapes. They are never written, so take no memory.
        super().__init__(vocabulary, **asdict(sizes), seed=ShapesOnly(), fused=False)
        words, network = len(vocabulary), self.network
        for parent, name in _linear_layers(network):
            exact = getattr(parent, name)
            outputs, inputs = exact.weight.value.shape
            setattr(parent, name, QuantizedLinear(inputs, outputs, bias=exact.bias is not None))
        network.embedding = QuantizedEmbedding(words, sizes.hidden)
        untied = QuantizedLinear(sizes.hidden, words, bias=False)
        linear = network.embedding.linear if sizes.tied else untied
        self.output = SoftmaxHead(linear, words, never=vocabulary.never_predicted, bias=False)

    @classmethod
    def _empty(cls, vocabulary: Vocabulary, record: Record, classes: Classes) -> TrainableModel:
        return cls(vocabulary, TransformerSettings(**record.header["settings"]))

    def count_weights(self) -> int:
        """As many as the original has. The scales and the padding are no weights."""
        exact = TransformerModel(self.vocabulary, **asdict(self.settings), seed=ShapesOnly())
        return exact.count_weights()

    def astype(self, dtype: DTypeLike) -> "QuantizedTransformerModel":
        """A copy that computes in another precision. Its integers stay integers."""
        converted = super().astype(dtype)
        for name, parameter in converted.distinct_parameters().items():
            if name.endswith(".integers"):
                parameter.value = parameter.value.astype(np.int8)
        return converted


def quantize(model: TransformerModel) -> QuantizedTransformerModel:
    """A copy of a transformer with int8 weights, which is smaller and generates faster.

    `QuantizedLinear` has the method. The model that is given does not change.
    """
    _require_plain_transformer(model)
    small = QuantizedTransformerModel(model.vocabulary, model.settings)
    exact = model.parameters()
    for name, parameter in small.parameters().items():
        if name in exact:  # The norms, biases and positions.
            parameter.value[...] = exact[name].value
    for (parent, name), (exact_parent, _) in zip(
        _linear_layers(small.network), _linear_layers(model.network), strict=True
    ):
        getattr(parent, name).round_from(getattr(exact_parent, name).weight.value)
    small.embedding.linear.round_from(model.embedding.weight.value)
    if not model.settings.tied:
        small.output.linear.round_from(exact["output.weight"].value)
    small.training, small.history = dict(model.training), list(model.history)
    small.step_losses, small.metadata = model.step_losses, dict(model.metadata)
    small.is_trained, small.fused = True, model.fused
    return small


def _linear_layers(network: Transformer) -> Iterator[tuple[Layer, str]]:
    """Each linear layer of the blocks, as the layer that holds it and its name there."""
    for block in network.blocks:
        yield from [(block.attention, "qkv"), (block.attention, "output")]
        yield from [(block.feed_forward, "up"), (block.feed_forward, "down")]


def _require_plain_transformer(model: TransformerModel) -> None:
    """Refuse a model that a `QuantizedTransformerModel` of the same settings would not match."""
    if isinstance(model, QuantizedTransformerModel):
        raise InputError("this model is already quantized")
    if type(model) is not TransformerModel:
        raise InputError(f"only a transformer can be quantized, not this {type(model).__name__}")
    built = TransformerModel(
        model.vocabulary, **asdict(model.settings), seed=ShapesOnly(), fused=model.fused
    )
    if [*map(type, sublayers(model))] != [*map(type, sublayers(built))]:
        raise InputError("this transformer has layers of your own, which cannot be quantized")
    for name, parameter in model.distinct_parameters().items():
        if not np.isfinite(parameter.value).all():
            raise DivergedError(f"{name} holds NaN or infinity, so it cannot be quantized")
