"""The optimisers, with the clipping and the update in one pass over the weights."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scratchlm._support.arrays import Floats
from scratchlm.fused.kernels import updates
from scratchlm.fused.summing import total_gradient
from scratchlm.nn.optimizers.adam import Adam
from scratchlm.nn.optimizers.base import Optimizer, Total
from scratchlm.nn.optimizers.sgd import SGD
from scratchlm.nn.parameter import Gradients, Parameter

_ONLY_ROW = np.zeros(1, np.int32)


@lru_cache(4)  # Within a step, most parameters have the same ones.
def _scalars(dtype: np.dtype, *values: float) -> Floats:
    return np.array(values, dtype)


class _FusedOptimizer(Optimizer):
    def _total(self, parameter: Parameter, shards: Sequence[Gradients]) -> Total:
        return total_gradient(parameter, shards, self.lazy)

    def _arguments(self, name: str, total: Total, scale: float, *more: float) -> list[NDArray[Any]]:
        """What an update's kernel takes. To the kernel, a dense gradient is one long row."""
        arrays = [total.gradient, value := self.parameters[name].value, *self.slots[name]]
        shape = (1, -1) if total.rows is ... else (-1, value[0].size)
        gradient, *arrays = [array.reshape(shape) for array in arrays]
        hyperparameters = _scalars(value.dtype, scale, self.lr, self._decay(name), *more)
        return [_ONLY_ROW if total.rows is ... else total.rows, gradient, hyperparameters, *arrays]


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
