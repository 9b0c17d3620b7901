"""One training step, with the batch shared out among threads."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from scratchlm._arrays import State, map_leaves
from scratchlm._machine import usable_cores
from scratchlm.models.base import TrainableModel
from scratchlm.models.batches import Batch
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.optimizers import Optimizer

# With less than this to do, a thread costs more than it saves.
_ROWS_PER_THREAD = 4
_PRODUCTS_PER_THREAD = 20_000_000
_WEIGHTS_FOR_THREADED_UPDATE = 1_000_000


def threads_that_pay(model: TrainableModel, batch: Batch) -> int:
    """How many threads a batch like this can keep busy."""
    by_rows = batch.targets.shape[-1] // _ROWS_PER_THREAD
    by_work = model.count_weights() * batch.targets.size // _PRODUCTS_PER_THREAD
    return max(min(usable_cores(), by_rows, by_work), 1)


class Stepper:
    """Each thread runs forward and backward on its own shard of a batch, into its own gradients.

    The optimiser then steps along their sum. This beats a threaded BLAS, since everything between
    the matrix products runs in parallel too. Use it in a `with` block, which holds BLAS to one
    thread. `states` is each shard's recurrent state, carried from one batch to the next.
    """

    def __init__(self, model: TrainableModel, optimizer: Optimizer, threads: int) -> None:
        self.model, self.optimizer, self.threads = model, optimizer, threads
        self.states: list[State] = []
        self.blas = ThreadpoolController()
        self._pool = ThreadPoolExecutor(threads)
        is_large = model.count_weights() >= _WEIGHTS_FOR_THREADED_UPDATE
        self._each_parameter = self._each if is_large else map

    def __enter__(self) -> "Stepper":
        self._limit = self.blas.limit(limits=1, user_api="blas")
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown()
        self._limit.restore_original_limits()

    def reset(self, batch_size: int) -> None:
        """Go back to the state before an epoch's first batch."""
        rows = (len(range(k, batch_size, self.threads)) for k in range(self.threads))
        self.states = [self.model.initial_state(count) for count in rows]

    def step(self, batch: Batch, seed: tuple[int, ...]) -> tuple[float, float]:
        """Update the model. Return the batch's mean loss, and its gradient's norm."""
        tokens = np.count_nonzero(batch.mask)

        def run_shard(k: int) -> tuple[float, Gradients]:
            shard, grads = batch.shard(k, self.threads), Gradients()
            share = np.count_nonzero(shard.mask) / tokens
            if not share:
                return 0.0, grads
            with np.errstate(all="ignore"):  # The trainer looks for NaN itself.
                rng = np.random.default_rng((*seed, k))
                (loss, self.states[k]), cache = self.model.forward(shard, self.states[k], rng)
                # Here backpropagation through time is truncated: later batches send no gradient.
                d_state = map_leaves(np.zeros_like, self.states[k])
                self.model.backward((share, d_state), cache, grads)
            return float(share * loss), grads

        losses, shards = zip(*self._each(run_shard, range(self.threads)), strict=True)
        with np.errstate(all="ignore"):
            return sum(losses), self.optimizer.step(*shards, each=self._each_parameter)

    def _each(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        return (self._pool.map if self.threads > 1 else map)(function, items)
