"""How many threads train a model, and which of two ways they share a batch.

By rows: each thread runs the whole model on its own shard of the batch, into its own gradients.
The threads then never wait for each other, but each needs rows, and a copy of every gradient.

As a team: one thread runs the model on the whole batch, into one set of gradients, and all of
them share each matrix product and each large loop. That needs the fused layers.
"""

from collections.abc import Sequence

from scratchlm._support.machine import usable_cores
from scratchlm.models.base import TrainableModel
from scratchlm.nn.layer import Layer, readable_class, sublayers
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.learned_positions import LearnedPositions
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.quantized import QuantizedLinear
from scratchlm.nn.layers.recurrent import Recurrent
from scratchlm.nn.parameter import Parameter
from scratchlm.text.batches import Batch

# With less than this to do, a thread costs more than it saves.
_ROWS_PER_THREAD = 4
_PRODUCTS_PER_THREAD = 20_000_000

_MOST_WEIGHTS_COPIED = 4_000_000
"""Their gradients take 16 MB, which is under a tenth of what the smallest run needs."""


def useful_threads(model: TrainableModel, batch: Batch) -> int:
    """How many threads a batch like this can keep busy."""
    most = model.count_weights() * batch.targets.size // _PRODUCTS_PER_THREAD
    if not _suits_a_team(model):
        # Without a recurrence, even one row of a batch makes large matrix products.
        most = min(most, batch.examples // (1 if model.context else _ROWS_PER_THREAD))
    return max(min(usable_cores(), most), 1)


def count_shards(model: TrainableModel, threads: int, examples: int, *, sampled: bool) -> int:
    """Into how many shards these threads split a batch of so many examples. A team has one.

    If the softmax is `sampled`, the output's gradient is only a few rows, and costs little to copy.
    """
    if not _suits_a_team(model):
        return max(min(threads, examples), 1)
    dense = _multiplied(model) - (_parameters([model.output]) if sampled else set())
    by_rows = threads <= examples and (threads - 1) * _size(dense) <= _MOST_WEIGHTS_COPIED
    return threads if by_rows else 1


def _suits_a_team(model: TrainableModel) -> bool:
    """Whether fused products do nearly all of the work. A layer of your own runs on one thread."""
    tables = [x for x in sublayers(model) if isinstance(x, Embedding | LearnedPositions)]
    multiplied = _multiplied(model)
    return _size(multiplied) > 10 * _size(_parameters([model]) - multiplied - _parameters(tables))


def _multiplied(model: TrainableModel) -> set[Parameter]:
    twins = [layer for layer in sublayers(model) if readable_class(layer) is not type(layer)]
    return _parameters([x for x in twins if isinstance(x, Linear | QuantizedLinear | Recurrent)])


def _parameters(layers: Sequence[Layer]) -> set[Parameter]:
    return {parameter for layer in layers for parameter in layer.parameters().values()}


def _size(parameters: set[Parameter]) -> int:
    return sum(parameter.stored.size for parameter in parameters)
