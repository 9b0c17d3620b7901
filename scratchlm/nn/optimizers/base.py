"""What all optimisers share: summing the gradients, and clipping them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scratchlm._support.arrays import Floats, Ids
from scratchlm.nn.layer import Layer, copy_arrays
from scratchlm.nn.parameter import Gradients, Parameter


class Total(NamedTuple):
    """The whole gradient of `parameter.value[rows]`, and the sum of its squares."""

    rows: Ids | EllipsisType
    gradient: Floats
    squared_norm: float


class Optimizer(ABC):
    """Changes a layer's parameters in place. A subclass writes `update`.

    With `clip`, a gradient g whose norm over all parameters is above it becomes g clip / ‖g‖.
    If `lazy`, rows of an embedding that a step did not use are left alone: no momentum carries
    them on, and they do not decay. That is not the exact rule, but its cost is independent of V.
    """

    def __init__(
        self, layer: Layer, lr: float, weight_decay: float, clip: float, lazy: bool, slots: int
    ) -> None:
        self.lr, self.weight_decay, self.clip, self.lazy = lr, weight_decay, clip, lazy
        self.steps = 0
        self.parameters = {n: p for n, p in layer.distinct_parameters().items() if not p.frozen}
        self.slots: dict[str, list[Floats]] = {}
        """The running averages of each parameter, such as its momentum."""
        for name, parameter in self.parameters.items():
            value = parameter.value = np.asarray(parameter.value, order="C")
            self.slots[name] = [np.zeros_like(value) for _ in range(slots)]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with lr {self.lr:g}, after {self.steps:,} steps>"

    @abstractmethod
    def update(self, g: Floats, decay: float, w: Floats, *slots: Floats) -> Sequence[Floats]:
        """The next weights and slots, from the clipped gradient g and the weight decay λ."""

    def step(self, *shards: Gradients, each: Callable[..., Iterable[Any]] = map) -> float:
        """Step along the sum of these gradients, and return its norm before clipping.

        Nothing changes if that is not finite. `each` is `map`, or that of a pool of threads.
        """
        names = list(self.parameters)
        summed = each(lambda name: self._total(self.parameters[name], shards), names)
        totals: dict[str, Total] = dict(zip(names, summed, strict=True))
        norm = math.sqrt(sum(total.squared_norm for total in totals.values()))
        if math.isfinite(norm):
            self.steps += 1
            scale = self.clip / norm if 0 < self.clip < norm else 1.0
            list(each(lambda name: self._apply(name, totals[name], scale), names))
        return norm

    def state_dict(self) -> dict[str, NDArray[Any]]:
        """A copy of what it has learned: "steps", and each running average as "slot0.NAME"."""
        return {"steps": np.array(self.steps)} | {n: x.copy() for n, x in self.averages().items()}

    def load_state_dict(self, values: Mapping[str, ArrayLike]) -> None:
        """Go on from a `state_dict`. The rate and the other settings stay as they are."""
        copy_arrays(values, self.averages() | {"steps": np.array(0)})
        self.steps = int(np.asarray(values["steps"]))

    def averages(self) -> dict[str, Floats]:
        """The arrays of `slots` themselves, by name."""
        return {f"slot{i}.{n}": x for n, slots in self.slots.items() for i, x in enumerate(slots)}

    def _total(self, parameter: Parameter, shards: Sequence[Gradients]) -> Total:
        gradient = sum((grads[parameter] for grads in shards), np.zeros_like(parameter.value))
        used = [ids for grads in shards for ids, _ in grads.sparse.get(parameter, ())]
        is_sparse = used and not any(parameter in grads.dense for grads in shards)
        rows = np.unique(np.concatenate(used)) if is_sparse and self.lazy else ...
        return Total(rows, gradient[rows], float(np.vdot(gradient, gradient)))

    def _apply(self, name: str, total: Total, scale: float) -> None:
        arrays = [self.parameters[name].value, *self.slots[name]]
        before = (array[total.rows] for array in arrays)
        after = self.update(scale * total.gradient, self._decay(name), *before)
        for array, values in zip(arrays, after, strict=True):
            array[total.rows] = values

    def _decay(self, name: str) -> float:
        return self.weight_decay if self.parameters[name].decay else 0.0
