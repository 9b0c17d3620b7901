"""One training step, with the batch shared out among threads, and among ranks if there are any."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from scratchlm._arrays import State, map_leaves
from scratchlm._machine import keep_freed_memory, usable_cores
from scratchlm.models.base import TrainableModel
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.optimizers import Optimizer
from scratchlm.text.batches import Batch
from scratchlm.training.distributed.ranks import ALONE, Ranks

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

    With several ranks, each has `threads` of the shards. They pool their gradients, and all take
    the same step. Each also gets every shard's state, so that rank 0 can always save a checkpoint.
    """

    def __init__(
        self, model: TrainableModel, optimizer: Optimizer, threads: int, ranks: Ranks = ALONE
    ) -> None:
        self.model, self.optimizer, self.threads, self.ranks = model, optimizer, threads, ranks
        self.shards = ranks.size * threads
        self._own_shards = range(ranks.rank * threads, (ranks.rank + 1) * threads)
        self.states: list[State] = []
        self.blas = ThreadpoolController()
        self._pool = ThreadPoolExecutor(threads)
        is_large = model.count_weights() >= _WEIGHTS_FOR_THREADED_UPDATE
        self._each_parameter = self._each if is_large else map

    def __enter__(self) -> "Stepper":
        keep_freed_memory()
        self._limit = self.blas.limit(limits=1, user_api="blas")
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown()
        self._limit.restore_original_limits()

    def reset(self, batch_size: int) -> None:
        """Go back to the state before an epoch's first batch."""
        rows = (len(range(k, batch_size, self.shards)) for k in range(self.shards))
        self.states = [self.model.initial_state(count) for count in rows]

    def step(self, batch: Batch, seed: tuple[int, ...]) -> tuple[float, float]:
        """Update the model. Return the batch's mean loss, and its gradient's norm."""
        tokens = np.count_nonzero(batch.mask)

        def run_shard(k: int) -> tuple[tuple[float, State], Gradients]:
            shard, grads = batch.shard(k, self.shards), Gradients()
            share = np.count_nonzero(shard.mask) / tokens
            if not share:
                return (0.0, self.states[k]), grads
            with np.errstate(all="ignore"):  # The trainer looks for NaN itself.
                rng = np.random.default_rng((*seed, k))
                (loss, state), cache = self.model.forward(shard, self.states[k], rng)
                # Here backpropagation through time is truncated: later batches send no gradient.
                d_state = map_leaves(np.zeros_like, state)
                self.model.backward((share, d_state), cache, grads)
            # A penalty steers the gradient, but is no part of how well the text was predicted.
            return (float(share * (loss - getattr(cache, "penalty", 0))), state), grads

        outputs, own = zip(*self._each(run_shard, self._own_shards), strict=True)
        shards = self.ranks.pool(own, list(self.optimizer.parameters.values()))
        losses, states = zip(*chain(*self.ranks.gather(outputs)), strict=True)
        self.states = list(states)
        with np.errstate(all="ignore"):
            return sum(losses), self.optimizer.step(*shards, each=self._each_parameter)

    def _each(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        return (self._pool.map if self.threads > 1 else map)(function, items)
