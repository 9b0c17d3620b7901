"""The optimisers, with the clipping and the update in one pass over the weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scratchlm.fused.kernels import updates
from scratchlm.fused.summing import total_gradient
from scratchlm.nn.optimizers.adam import Adam
from scratchlm.nn.optimizers.base import Optimizer, Total
from scratchlm.nn.optimizers.sgd import SGD
from scratchlm.nn.parameter import Gradients, Parameter

_ONLY_ROW = np.zeros(1, np.int32)


class _FusedOptimizer(Optimizer):
    def _total(self, parameter: Parameter, shards: Sequence[Gradients]) -> Total:
        return total_gradient(parameter, shards, self.lazy)

    def _arguments(self, name: str, total: Total, scale: float, *more: float) -> list[NDArray[Any]]:
        """What an update's kernel takes. To the kernel, a dense gradient is one long row."""
        value = self.parameters[name].value
        ids, width = (_ONLY_ROW, value.size) if total.rows is ... else (total.rows, value[0].size)
        hyperparameters = np.array([scale, self.lr, self._decay(name), *more], value.dtype)
        gradient, *arrays = (
            x.reshape(-1, width) for x in (total.gradient, value, *self.slots[name])
        )
        return [ids, gradient, hyperparameters, *arrays]


class FusedSGD(_FusedOptimizer, SGD):
    """The same steps as `SGD`."""

    def _apply(self, name: str, total: Total, scale: float) -> None:
        ids, gradient, scalars, weights, *slots = self._arguments(
            name, total, scale, self._momentum
        )
        updates.sgd(ids, gradient, scalars, weights, slots[0] if slots else weights)


class FusedAdam(_FusedOptimizer, Adam):
    """The same steps as `Adam`."""

    def _apply(self, name: str, total: Total, scale: float) -> None:
        corrections = (1 / (1 - beta**self.steps) for beta in self.betas)
        updates.adam(*self._arguments(name, total, scale, self.epsilon, *self.betas, *corrections))
