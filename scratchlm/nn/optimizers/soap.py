"""SOAP (Vyas et al., 2024), in its one-sided form: Adam, along the axes that suit each matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.nn.layer import Layer, sublayers
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.losses.softmax_head import SoftmaxHead
from scratchlm.nn.optimizers.adam import Adam

MATRIX_RATE = 0.25
"""A rotated matrix's learning rate, as a share of the rate of the embeddings and the gains."""

_STEPS_FOR_A_SAMPLE, _STEPS_FOR_A_BASIS = 4, 32
_COVARIANCE_DECAY = 0.9


class SOAP(Adam):
    """Adam gives each weight its own step size, but cannot see that gradients are correlated.

    A layer's inputs are, so a few directions take up most of its gradient G, and the others learn
    slowly. SOAP rotates G to axes along which it is uncorrelated, and runs Adam there:

        C′ = 0.9 C + Gᵀ G                 at every 4th step
        Q = the eigenvectors of C         at every 32nd step
        W′ = W − lr (adam(G Q) Qᵀ + λ W)  where adam(·) = m̂ / (√v̂ + ε)

    Adam's averages m and v belong to the rotated axes. So when Q becomes Q R, they become m R and
    v (R ⊙ R). The latter is the variance of a sum of uncorrelated terms.

    Only the weights of `Linear` layers are rotated, at a quarter of the learning rate. The output
    layer and all other parameters get plain Adam. `Adam` has the keywords.

    Shapes: W, G, m and v (N, D); C and Q (D, D). D is the shorter side, so for a wide matrix all
    of this is done to its transpose.
    """

    def __init__(
        self, layer: Layer, lr: float, *, betas: tuple[float, float] = (0.9, 0.99), **options: Any
    ) -> None:
        super().__init__(layer, lr, betas=betas, **options)
        layers = list(sublayers(layer))
        outputs = [head.linear for head in layers if isinstance(head, SoftmaxHead)]
        rotated = {x.weight for x in layers if isinstance(x, Linear) and x not in outputs}
        for name, parameter in self.parameters.items():
            if parameter in rotated:
                basis = np.eye(min(parameter.value.shape), dtype=parameter.value.dtype)
                self.slots[name] += [np.zeros_like(basis), basis]

    def update(self, g: Floats, decay: float, w: Floats, *slots: Floats) -> Sequence[Floats]:
        if len(slots) == 2:
            return super().update(g, decay, w, *slots)
        m, v, covariance, basis = self.follow_axes(g, *slots)
        step, m, v = super().update(self.rotate(g, basis), 0, np.zeros_like(w), m, v)
        change = self.rotate(step, basis.T) - self.lr * decay * w
        return [w + MATRIX_RATE * change, m, v, covariance, basis]

    def follow_axes(
        self, g: Floats, m: Floats, v: Floats, covariance: Floats, basis: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """m, v, C and Q, renewed if that is due. At first it is due at steps 1, 2, 4, 8 and 16."""
        is_power_of_two = self.steps.bit_count() == 1
        if is_power_of_two or self.steps % _STEPS_FOR_A_SAMPLE == 0:
            tall = g if len(g) >= g.shape[1] else g.T
            covariance = _COVARIANCE_DECAY * covariance + self.matmul(tall.T, tall)
        if is_power_of_two or self.steps % _STEPS_FOR_A_BASIS == 0:
            old, basis = basis, np.linalg.eigh(covariance)[1]
            turn = self.matmul(old.T, basis)
            m, v = self.rotate(m, turn), self.rotate(v, turn * turn)
        return m, v, covariance, basis

    def rotate(self, x: Floats, basis: Floats) -> Floats:
        """x Q, or (xᵀ Q)ᵀ if x is wide."""
        return self.matmul(x, basis) if len(x) >= x.shape[1] else self.matmul(basis.T, x)

    def matmul(self, a: Floats, b: Floats) -> Floats:
        """a b. The fused twin takes this product on all its threads."""
        return a @ b
