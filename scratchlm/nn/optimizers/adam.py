"""Adam (Kingma and Ba, 2015), with the weight decay of AdamW (Loshchilov and Hutter, 2019)."""

from collections.abc import Sequence

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.nn.layer import Layer
from scratchlm.nn.optimizers.base import Optimizer


class Adam(Optimizer):
    """Each weight's step is its mean gradient m, over the gradient's root mean square √v.

        m′ = β₁ m + (1 − β₁) g          m̂ = m′ / (1 − β₁ᵗ)
        v′ = β₂ v + (1 − β₂) g ⊙ g      v̂ = v′ / (1 − β₂ᵗ)
        w′ = w − lr (m̂ / (√v̂ + ε) + λ w)

    The averages start at 0, so at step t they are too small. Dividing by 1 − βᵗ corrects that.
    """

    def __init__(
        self,
        layer: Layer,
        lr: float,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
        clip: float = 0.0,
        lazy: bool = False,
    ) -> None:
        super().__init__(layer, lr, weight_decay, clip, lazy, slots=2)
        self.betas, self.epsilon = betas, epsilon

    def update(self, g: Floats, decay: float, w: Floats, *slots: Floats) -> Sequence[Floats]:
        (m, v), (beta1, beta2) = slots, self.betas
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g * g
        m_hat = m / (1 - beta1**self.steps)
        v_hat = v / (1 - beta2**self.steps)
        return [w - self.lr * (m_hat / (np.sqrt(v_hat) + self.epsilon) + decay * w), m, v]
