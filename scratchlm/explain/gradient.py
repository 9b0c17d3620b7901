"""How the gradient of one token's loss vanishes or explodes back through time."""

from collections.abc import Mapping
from itertools import accumulate

import numpy as np

from scratchlm._support.arrays import Floats, Ids, State, leaves, map_leaves
from scratchlm.explain.markup import safe, table
from scratchlm.explain.plotting import Figure, Plot, line_chart, log_scale
from scratchlm.models.neural import NeuralModel
from scratchlm.nn.parameter import Gradients
from scratchlm.text.batches import Batch

_MOST_STEPS, _MOST_LOSSES = 50, 16


def gradient_norms(model: NeuralModel, ids: Ids) -> tuple[Ids, Floats]:
    """‖∂ℓₜ/∂s‖, where ℓₜ = −log p(ids[t]) and s is the state before reading ids[t − k].

    s is all that the model carries from step to step: h and c, of every layer. The positions t
    are spread over the text, and run side by side as a batch. The model's own backward pass is
    called a step at a time, which gives the gradient that each step passes to the one before.

    Returns the positions (N,) and the norms (N, K), for k = 1 … K. Needs two tokens or more.
    """
    steps = min(_MOST_STEPS, 3 * len(ids) // 4)
    positions = np.unique(np.linspace(steps, len(ids) - 1, _MOST_LOSSES).round().astype(int))
    columns = ids[positions + np.arange(-steps, 1)[:, None]][..., None]  # (K + 1, N, 1), up to t.
    pieces = np.split(ids, positions - steps)[1:-1]  # From one position's window to the next's.
    _, state = model.join(list(accumulate(pieces, model.read_on, initial=model.start())))
    caches = []
    for inputs in columns[:-2]:
        (features, state), cache = model.features(Batch(inputs, inputs), state, None)
        caches.append((features, cache))
    (log_probs, state), last = model.forward(Batch(columns[-2], columns[-1]), state)

    d_output = -np.ones_like(log_probs), map_leaves(np.zeros_like, state)
    d_state = model.backward(d_output, last, Gradients())
    # The backward pass is linear. So each step can start from norm 1, and the growths multiply:
    # a gradient may then vanish or explode far past what float32 holds.
    growths = [_norms(d_state)]
    for features, cache in reversed(caches):
        d_state = _divided(d_state, growths[-1])
        d_state = model.features_backward(np.zeros_like(features), d_state, cache, Gradients())
        growths.append(_norms(d_state))
    return positions, np.cumprod(growths, axis=0).T


def _norms(d_state: State) -> Floats:
    """The norm of each member of the batch, over all its arrays. Shape: (N,)."""
    parts = [d.reshape(len(d), -1) for d in leaves(d_state) if d is not None]
    return np.linalg.norm(np.concatenate(parts, axis=1, dtype=np.float64), axis=1)


def _divided(d_state: State, norms: Floats) -> State:
    """Each member of the batch by its own norm, unless that is 0."""
    divisors = np.where(norms > 0, norms, 1)
    return map_leaves(lambda d: d if d is None else (d.T / divisors).T.astype(d.dtype), d_state)


class GradientDecay(Plot):
    """For each model, by name: `positions` (N,) and `norms` (N, K), as in `gradient_norms`.

    `decay` (K,) is what is plotted: the median over the positions of norms[:, k] / norms[:, 0].
    """

    title = "The gradient back through time"

    def __init__(self, models: Mapping[str, tuple[NeuralModel, Ids]]) -> None:
        self.positions: dict[str, Ids] = {}
        self.norms: dict[str, Floats] = {}
        self.decay: dict[str, Floats] = {}
        for name, (model, ids) in models.items():
            self.positions[name], norms = gradient_norms(model, ids)
            self.norms[name] = norms
            self.decay[name] = np.median(norms / np.maximum(norms[:, :1], 1e-300), axis=0)

    def _draw(self, figure: Figure, narrow: bool) -> None:
        lines = {
            name: np.array([np.arange(1, len(decay) + 1), np.where(decay > 0, decay, np.nan)])
            for name, decay in self.decay.items()
        }
        axes = line_chart(figure, narrow, lines)
        axes.axhline(1, linewidth=0)  # The scale holds even if every gradient is 0.
        log_scale(axes, "y")
        low, high = axes.get_ylim()
        axes.set(xlabel="steps back", ylabel="norm, relative to 1 step back")
        axes.set_ylim(min(low, 0.08), max(high, 1.2))

    def _body(self) -> str:
        longest = max(map(len, self.decay.values()))
        steps = sorted({k for k in (2, 5, 10, 20) if k < longest} | {longest})
        rows = [
            [safe(name), *(f"{decay[k - 1]:.2g}" if k <= len(decay) else "" for k in steps)]
            for name, decay in self.decay.items()
        ]
        return (
            "<p>The norm of the gradient of one token's loss, with respect to the recurrent state "
            f"that many steps earlier: the median over up to {_MOST_LOSSES} tokens of this text. "
            "Where it is near 0, training cannot teach the model to use a token from that far "
            "back.</p>" + self._svg() + table(["Steps back", *map(str, steps)], rows)
        )
