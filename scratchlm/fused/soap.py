"""`SOAP`, with Adam's kernel between the two rotations."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.fused.kernels import updates
from scratchlm.fused.matmul import matmul
from scratchlm.fused.optimizers import FusedAdam
from scratchlm.nn.optimizers.base import Total
from scratchlm.nn.optimizers.soap import MATRIX_RATE, SOAP


class FusedSOAP(SOAP, FusedAdam):
    """The same steps as `SOAP`."""

    def matmul(self, a: Floats, b: Floats) -> Floats:
        return matmul(a, b)

    def _apply(self, name: str, total: Total, scale: float) -> None:
        w, slots = self.parameters[name].value, self.slots[name]
        if len(slots) == 2:
            return super()._apply(name, total, scale)
        g = total.gradient if scale == 1 else scale * total.gradient
        slots[:] = m, v, _, basis = self.follow_axes(g, *slots)
        lr, step = MATRIX_RATE * self.lr, np.zeros_like(w)
        corrections = (1 / (1 - beta**self.steps) for beta in self.betas)
        scalars = np.array([1, lr, 0, self.epsilon, *self.betas, *corrections], w.dtype)
        g, arrays = self.rotate(g, basis).ravel(), (step.ravel(), m.ravel(), v.ravel())
        pieces, every_piece = -(-w.size // updates.PIECE), np.zeros(0, np.int32)
        updates.adam(pieces, w.size, every_piece, updates.PIECE, g, scalars, arrays)
        w *= 1 - lr * self._decay(name)
        w += self.rotate(step, basis.T)
        return None
