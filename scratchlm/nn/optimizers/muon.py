"""Muon (Jordan et al., 2024), with its steps scaled to the size of Adam's (Liu et al., 2025)."""

from collections.abc import Iterator, Sequence

import numpy as np

from scratchlm._arrays import Floats
from scratchlm._settings import suggests_keywords
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.optimizers.adam import Adam
from scratchlm.nn.parameter import Parameter


class Muon(Adam):
    """Momentum, made orthogonal, for the matrix of each `Linear`. Adam for all other parameters.

        M′ = μ M + G
        W′ = W − lr (0.2 √max(rows, columns) orthogonalize(G + μ M′) + λ W)

    A matrix's gradient is mostly a few directions with large singular values. Making them all 1
    lets the other directions learn as fast. The factor gives the step a root mean square of 0.2,
    as Adam's has in practice, so that one learning rate serves both.
    """

    @suggests_keywords
    def __init__(
        self,
        layer: Layer,
        lr: float,
        *,
        momentum: float = 0.9,
        weight_decay: float = 0.0,
        clip: float = 0.0,
        lazy: bool = False,
    ) -> None:
        super().__init__(layer, lr, weight_decay=weight_decay, clip=clip, lazy=lazy)
        self.momentum = momentum
        matrices = set(_linear_weights(layer))
        for name, parameter in self.parameters.items():
            if parameter in matrices:
                del self.slots[name][1:]  # M is their one running average, where Adam has two.

    def update(self, g: Floats, decay: float, w: Floats, *slots: Floats) -> Sequence[Floats]:
        if len(slots) == 2:
            return super().update(g, decay, w, *slots)
        m = self.momentum * slots[0] + g
        step = 0.2 * max(w.shape) ** 0.5 * orthogonalize(g + self.momentum * m)
        return [w - self.lr * (step + decay * w), m]


def orthogonalize(x: Floats) -> Floats:
    """Roughly U Vᵀ, for the singular value decomposition X = U S Vᵀ, by Newton-Schulz iteration.

    X′ = (a I + b A + c A A) X, where A = X Xᵀ, keeps U and V, and takes each singular value s to
    a s + b s³ + c s⁵. Five such steps bring every s from 0.002 to 1 to between 0.68 and 1.21.
    """
    if len(x) > x.shape[1]:  # A is then the smaller of the two squares.
        return orthogonalize(x.T).T
    a, b, c = 3.4445, -4.7750, 2.0315
    x = x / (np.linalg.norm(x) + 1e-30)  # Now no singular value is above 1.
    identity = np.eye(len(x), dtype=x.dtype)
    for _ in range(5):
        square = x @ x.T
        x = (a * identity + b * square + c * (square @ square)) @ x
    return x


def _linear_weights(part: object) -> Iterator[Parameter]:
    if isinstance(part, Linear):
        yield part.weight
    part = vars(part) if isinstance(part, Layer) else part
    if isinstance(part, dict | list | tuple):
        for inner in part.values() if isinstance(part, dict) else part:
            yield from _linear_weights(inner)
