"""One training step, with the batch shared out among threads, and among ranks if there are any."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from typing import Any

import numpy as np

from scratchlm._support.arrays import State, map_leaves
from scratchlm._support.machine import keeping_large_arrays, usable_cores
from scratchlm._support.threads import blas_threads
from scratchlm.fused import matmul
from scratchlm.fused.twins import fuse
from scratchlm.models.base import TrainableModel
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.losses.activation_penalty import ActivationPenalty
from scratchlm.nn.losses.sampled_softmax import Candidates
from scratchlm.nn.optimizers.base import Optimizer
from scratchlm.text.batches import Batch
from scratchlm.training.distributed.ranks import ALONE, Ranks

# With less than this to do, a thread costs more than it saves.
_ROWS_PER_THREAD = 4
_PRODUCTS_PER_THREAD = 20_000_000
_WEIGHTS_FOR_THREADED_UPDATE = 500_000


def useful_threads(model: TrainableModel, batch: Batch) -> int:
    """How many threads a batch like this can keep busy."""
    # Without a recurrence, even one row of a batch makes large matrix products.
    by_rows = batch.targets.shape[-1] // (
        1 if getattr(model, "context", None) else _ROWS_PER_THREAD
    )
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
        self,
        model: TrainableModel,
        optimizer: Optimizer,
        threads: int,
        ranks: Ranks = ALONE,
        precision: str = "float32",
    ) -> None:
        self.model, self.threads, self.ranks = model, threads, ranks
        self.optimizer, self.precision = fuse(optimizer, model.fused), precision
        self.shards = ranks.size * threads
        self._own_shards = range(ranks.rank * threads, (ranks.rank + 1) * threads)
        self.states: list[State] = []
        self._entered = ExitStack()
        self._pool = ThreadPoolExecutor(threads)
        is_large = model.count_weights() >= _WEIGHTS_FOR_THREADED_UPDATE
        self._each_parameter = self._each if is_large else map

    def __enter__(self) -> "Stepper":
        self._entered.enter_context(keeping_large_arrays())
        self._entered.enter_context(blas_threads(1))
        self._entered.enter_context(self._pool)
        return self

    def __exit__(self, *error: object) -> None:
        self._entered.close()

    def reset(self, batch_size: int) -> None:
        """Go back to the state before an epoch's first batch."""
        rows = (len(range(k, batch_size, self.shards)) for k in range(self.shards))
        self.states = [self.model.initial_state(count) for count in rows]

    def step(
        self,
        batches: Batch | Sequence[Batch],
        seed: tuple[int, ...],
        candidates: Candidates | None = None,
        penalty: ActivationPenalty | None = None,
    ) -> tuple[float, float]:
        """Update the model once, from a batch or from several in a row.

        Return the mean loss of their tokens, and the norm of its gradient.
        """
        batches = [batches] if isinstance(batches, Batch) else batches
        tokens = sum(batch.tokens for batch in batches)

        def run_shard(k: int) -> tuple[tuple[float, State], Gradients]:
            total, state, grads = 0.0, self.states[k], Gradients()
            rng = np.random.default_rng((*seed, k))
            for shard in (batch.shard(k, self.shards) for batch in batches):
                if not (share := shard.tokens / tokens):
                    continue
                # The trainer looks for NaN itself.
                with np.errstate(all="ignore"), matmul.precision(self.precision):
                    (loss, state), cache = self.model.forward(
                        shard, state, rng, candidates, penalty
                    )
                    # Truncated backpropagation through time: later batches send no gradient.
                    self.model.backward((share, map_leaves(np.zeros_like, state)), cache, grads)
                # A penalty steers the gradient, but is no part of how well the text was predicted.
                total += float(share * (loss - cache.penalty))
                del cache  # The next batch needs its memory.
            return (total, state), grads

        outputs, own = zip(*self._each(run_shard, self._own_shards), strict=True)
        shards = self.ranks.pool(own, list(self.optimizer.parameters.values()))
        losses, states = zip(*chain(*self.ranks.gather(outputs)), strict=True)
        self.states = list(states)
        with np.errstate(all="ignore"):
            return sum(losses), self.optimizer.step(*shards, each=self._each_parameter)

    def _each(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        """`map` over distinct items, where each thread takes the next one when it is free.

        This thread works too, since to wake a sleeping one takes as long as a small item.
        """
        results = dict.fromkeys(items)
        waiting = iter(list(results))

        def work() -> None:
            for item in waiting:
                results[item] = function(item)

        helpers = [self._pool.submit(work) for _ in range(self.threads - 1)]
        work()
        for helper in helpers:
            helper.result()
        return results.values()
