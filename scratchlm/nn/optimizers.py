"""Turning gradients into a step: SGD and Adam, with clipping."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from scratchlm._arrays import Floats
from scratchlm.fused.kernels import updates
from scratchlm.fused.summing import Total, total_gradient
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer


class Optimizer(ABC):
    """Changes a layer's parameters in place.

    With `clip`, a gradient g whose norm over all parameters is above it becomes g clip / ‖g‖.
    If `lazy`, rows of an embedding that a step did not use are left alone: no momentum carries
    them on, and they do not decay. That is not the exact rule, but its cost is independent of V.
    """

    def __init__(
        self, layer: Layer, lr: float, weight_decay: float, clip: float, lazy: bool, slots: int
    ) -> None:
        self.lr, self.weight_decay, self.clip, self.lazy = lr, weight_decay, clip, lazy
        self.steps = 0
        self.parameters = layer.distinct_parameters()
        self.slots: dict[str, list[Floats]] = {}
        """The running averages of each parameter."""
        for name, parameter in self.parameters.items():
            value = parameter.value = np.asarray(parameter.value, order="C")
            self.slots[name] = [np.zeros_like(value) for _ in range(slots)]

    def step(self, *shards: Gradients, each: Callable[..., Iterable[Any]] = map) -> float:
        """Step along the sum of these gradients, and return its norm before clipping.

        Nothing changes if that is not finite. `each` is `map`, or that of a pool of threads.
        """

        def total(name: str) -> Total:
            return total_gradient(self.parameters[name], shards, self.lazy)

        def update(name: str) -> None:
            ids, gradient, _ = totals[name]
            arrays = map(totals[name].matrix, [self.parameters[name].value, *self.slots[name]])
            self._update(ids, gradient, numbers.astype(gradient.dtype), *arrays)

        totals = dict(zip(self.parameters, each(total, self.parameters), strict=True))
        norm = math.sqrt(sum(part.squared_norm for part in totals.values()))
        if math.isfinite(norm):
            self.steps += 1
            scale = self.clip / norm if 0 < self.clip < norm else 1.0
            numbers = np.array([scale, self.lr, self.weight_decay, *self._numbers()])
            list(each(update, self.parameters))
        return norm

    @abstractmethod
    def _numbers(self) -> list[float]:
        """The kernel's further scalars."""

    @abstractmethod
    def _update(self, *arrays: Floats) -> None:
        """Call the kernel."""


class SGD(Optimizer):
    """Stochastic gradient descent, with momentum μ and weight decay λ.

    v = μ v + g + λ w      w = w − lr v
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

    def _numbers(self) -> list[float]:
        return [self._momentum]

    def _update(self, *arrays: Floats) -> None:
        ids, gradient, numbers, weights, *velocity = arrays
        updates.sgd(ids, gradient, numbers, weights, velocity[0] if velocity else weights)


class Adam(Optimizer):
    """Each weight's step is its mean gradient over its root mean square. Decay is as in AdamW.

    m = β₁ m + (1 − β₁) g      m̂ = m / (1 − β₁ᵗ)
    v = β₂ v + (1 − β₂) g²     v̂ = v / (1 − β₂ᵗ)
    w = w − lr (m̂ / (√v̂ + ε) + λ w)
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

    def _numbers(self) -> list[float]:
        return [self.epsilon, *self.betas, *(1 / (1 - beta**self.steps) for beta in self.betas)]

    def _update(self, *arrays: Floats) -> None:
        updates.adam(*arrays)
