"""Stochastic gradient descent."""

from collections.abc import Sequence

from scratchlm._support.arrays import Floats
from scratchlm.nn.layer import Layer
from scratchlm.nn.optimizers.base import Optimizer


class SGD(Optimizer):
    """A step against the gradient g, with momentum μ and weight decay λ.

    v′ = μ v + g + λ w
    w′ = w − lr v′
    """

    def __init__(
        self,
        layer: Layer,
        lr: float,
        *,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        clip: float = 0.0,
        lazy: bool = False,
    ) -> None:
        # With neither, an unused row does not move anyway, and being lazy is exact.
        lazy = lazy or not (momentum or weight_decay)
        super().__init__(layer, lr, weight_decay, clip, lazy, slots=1 if momentum else 0)
        self._momentum = momentum

    def update(self, g: Floats, decay: float, w: Floats, *slots: Floats) -> Sequence[Floats]:
        if not slots:
            return [w - self.lr * (g + decay * w)]
        v = self._momentum * slots[0] + g + decay * w
        return [w - self.lr * v, v]
