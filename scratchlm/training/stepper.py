"""One training step, with the batch shared out among threads, and among ranks if there are any."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from itertools import chain
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Rng, State, map_leaves
from scratchlm._support.machine import ThreadPool, blas_threads, keeping_large_arrays, usable_cores
from scratchlm.models.base import TrainableModel
from scratchlm.nn.layer import Layer
from scratchlm.nn.optimizers.base import Optimizer
from scratchlm.nn.parameter import Gradients
from scratchlm.text.batches import Batch, Epoch
from scratchlm.training.distributed.ranks import ALONE, Ranks
from scratchlm.training.objectives.base import NextToken, Objective

# With less than this to do, a thread costs more than it saves.
_ROWS_PER_THREAD = 4
_PRODUCTS_PER_THREAD = 20_000_000
_WEIGHTS_FOR_THREADED_UPDATE = 500_000


class StepResult(NamedTuple):
    """`loss` and `metrics` are the objective's means over `size`. `tokens` counts the targets."""

    loss: float
    gradient_norm: float
    size: float
    tokens: int
    metrics: dict[str, float]


def useful_threads(model: TrainableModel, batch: Batch) -> int:
    """How many threads a batch like this can keep busy."""
    # Without a recurrence, even one row of a batch makes large matrix products.
    by_rows = batch.examples // (1 if model.context else _ROWS_PER_THREAD)
    by_work = model.count_weights() * batch.targets.size // _PRODUCTS_PER_THREAD
    return max(min(usable_cores(), by_rows, by_work), 1)


class Stepper:
    """Each thread runs forward and backward on its own shard of a batch, into its own gradients.

    The optimiser then steps along their sum. This beats a threaded BLAS, since everything between
    the matrix products runs in parallel too. Use it in a `with` block, which holds BLAS to one
    thread. `states` is each shard's recurrent state, carried from one batch to the next.
    `penalty` is a further loss on the features. It steers the gradient, and is not reported.

    With several ranks, each has `threads` of the shards. They pool their gradients, and all take
    the same step. Each also gets every shard's state, so that rank 0 can always save a checkpoint.
    """

    def __init__(
        self,
        model: TrainableModel,
        optimizer: Optimizer,
        threads: int,
        *,
        objective: Objective | None = None,
        penalty: Layer | None = None,
        ranks: Ranks = ALONE,
        precision: str = "float32",
    ) -> None:
        self.model, self.objective, self.penalty = model, objective or NextToken(), penalty
        self.optimizer, self.precision = model.fused_like_this(optimizer), precision
        self.ranks, self.shards = ranks, ranks.size * threads
        self._own_shards = range(ranks.rank * threads, (ranks.rank + 1) * threads)
        self.states: list[State] = []
        self._entered = ExitStack()
        self._pool = ThreadPool(threads)
        is_large = model.count_weights() >= _WEIGHTS_FOR_THREADED_UPDATE
        self._each_parameter = self._pool.each if is_large else map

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
        self, epoch: Epoch, numbers: Sequence[int], seed: tuple[int, ...], head: Layer | None = None
    ) -> StepResult:
        """Update the model once, from the batches of an epoch that have these numbers."""
        shards = {
            k: [batch for i in numbers for batch in epoch.shard(i, k, self.shards)]
            for k in self._own_shards
        }
        counts = [(self.objective.size(batch), batch.tokens) for batch in chain(*shards.values())]
        size, tokens = map(sum, zip(*chain(*self.ranks.gather(counts)), strict=True))

        def run_shard(k: int) -> tuple[tuple[Counter[str], State], Gradients]:
            means, state, grads = Counter[str](), self.states[k], Gradients()
            rng = np.random.default_rng((*seed, k)) if self.objective.allows_dropout else None
            with np.errstate(all="ignore"), self._products():  # The loop looks for NaN itself.
                for batch in shards[k]:
                    share = self.objective.size(batch) / (size or 1)
                    shares, state = self._add_gradients(batch, state, share, rng, head, grads)
                    means.update(shares)
            return (means, state), grads

        outputs, own = zip(*self._pool.each(run_shard, self._own_shards), strict=True)
        gradients = self.ranks.pool(own, list(self.optimizer.parameters.values()))
        shard_means, states = zip(*chain(*self.ranks.gather(outputs)), strict=True)
        self.states = list(states)
        with np.errstate(all="ignore"):
            norm = self.optimizer.step(*gradients, each=self._each_parameter)
        means: dict[str, float] = {}
        for name, share in chain.from_iterable(each.items() for each in shard_means):
            means[name] = means.get(name, 0.0) + share
        return StepResult(means.pop("loss"), norm, size, tokens, means)

    def _add_gradients(
        self,
        batch: Batch,
        carried: State,
        share: float,
        rng: Rng,
        head: Layer | None,
        grads: Gradients,
    ) -> tuple[dict[str, float], State]:
        """Forward and backward, for a batch that is this share of the step.

        Return its share of the loss and of each metric, and the state for the next batch.
        """
        model, objective = self.model, self.objective
        state = carried if batch.continues else model.initial_state(len(batch.targets))
        (log_probs, state), model_cache = model.forward(batch, state, rng, head)
        loss, objective_cache = objective.forward(log_probs, batch)

        d_log_probs, d_features = objective.backward(share, objective_cache), None
        if self.penalty:
            d_features = self.penalty.backward(
                share, self.penalty.forward(model_cache.features)[1], grads
            )
        # Truncated backpropagation through time: later batches send no gradient.
        d_state = map_leaves(np.zeros_like, state)
        model.backward((d_log_probs, d_state), model_cache, grads, d_features)
        shares = {name: share * float(x) for name, x in objective.metrics(log_probs, batch).items()}
        shares["loss"] = share * float(loss) + model.add_prior(share, grads)
        return shares, state if batch.continues else carried

    def _products(self) -> AbstractContextManager[None]:
        """The precision of the fused layers' matrix products, within a block."""
        if not self.model.fused:
            return nullcontext()
        from scratchlm.fused.matmul import precision  # It imports Numba.

        return precision(self.precision)
