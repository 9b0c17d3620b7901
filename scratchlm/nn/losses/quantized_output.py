"""The last layer of a quantized model."""

from scratchlm._support.arrays import Floats
from scratchlm.nn.layers.quantized import QuantizedLinear
from scratchlm.nn.losses.softmax_loss import SoftmaxLoss


class QuantizedOutput(SoftmaxLoss):
    """`SoftmaxOutput` with int8 weights: p = softmax(linear(x)). It has no backward pass.

    To tie the weights, pass the `linear` of a `QuantizedEmbedding`.

    Shapes: x (N, in) -> log-probabilities (N, V).
    """

    def __init__(self, linear: QuantizedLinear, *, never: int | None = None) -> None:
        super().__init__(len(linear.integers.value), never=never, bias=False)
        self.linear = linear

    def _logits(self, x: Floats) -> Floats:
        return self.linear.forward(x)[0]
