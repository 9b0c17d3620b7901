"""Where backward passes put the gradients of parameters."""

from collections import defaultdict

import numpy as np

from scratchlm._support.arrays import Floats, Ids, checked_ids
from scratchlm.errors import InputError
from scratchlm.nn.parameter import Parameter


class Gradients:
    """The sum of everything added for each parameter: `grads[parameter]`.

    A parameter that is used twice, at two time steps or in two tied layers, is added to twice.
    What is added is kept, not copied, so do not change it afterwards. Each thread has its own.
    """

    def __init__(self) -> None:
        self.dense: dict[Parameter, Floats] = {}
        self.sparse: dict[Parameter, list[tuple[Ids, Floats]]] = defaultdict(list)

    def add(self, parameter: Parameter, gradient: Floats) -> None:
        """Add a gradient of the parameter's own shape."""
        if np.shape(gradient) != parameter.value.shape:
            raise InputError(
                f"a gradient of shape {np.shape(gradient)} was added "
                f"to a parameter of shape {parameter.value.shape}"
            )
        earlier = self.dense.get(parameter)
        self.dense[parameter] = gradient if earlier is None else earlier + gradient

    def add_rows(self, parameter: Parameter, ids: Ids, gradient: Floats) -> None:
        """Add each `gradient[i]` to row `ids[i]`. Ids may repeat. Other rows cost nothing."""
        size, *row_shape = parameter.value.shape
        if gradient.shape != (*np.shape(ids), *row_shape):
            raise InputError(
                f"ids of shape {np.shape(ids)} need rows of shape "
                f"{(*np.shape(ids), *row_shape)}, not {gradient.shape}"
            )
        flat = checked_ids(ids, size).ravel()
        self.sparse[parameter].append((flat, gradient.reshape(len(flat), *row_shape)))

    def __repr__(self) -> str:
        return f"<Gradients of {len({*self.dense, *self.sparse})} parameters>"

    def __getitem__(self, parameter: Parameter) -> Floats:
        """The whole gradient, as a new array. Zeros if nothing was added."""
        total = np.zeros_like(parameter.value)
        total += self.dense.get(parameter, 0)
        for ids, gradient in self.sparse.get(parameter, ()):
            np.add.at(total, ids, gradient)
        return total
