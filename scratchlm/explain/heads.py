"""The attention weights of each head of a transformer."""

import math

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.explain.attention import START, text_with_start
from scratchlm.explain.markup import as_base64, cut_notice, data, menus
from scratchlm.explain.passage import Passage
from scratchlm.explain.view import View

_WEIGHTS_ON_A_PAGE = 600_000
"""Each is a byte, or 4/3 in base 64."""


class Heads(View):
    """`weights[layer, head, t]` is the attention from which `tokens[t]` is predicted.

    Column j is the position that read `keys[j]`: the start, and then each token but the last.
    """

    title = "Attention heads"

    def __init__(self, weights: Floats, passage: Passage) -> None:
        self.weights, self.tokens = weights, passage.labels[: weights.shape[-1]]
        self._passage = passage
        self.keys = [START.token, *self.tokens[:-1]]

    def _body(self) -> str:
        layers, heads, steps, _ = self.weights.shape
        steps = min(steps, max(math.isqrt(2 * _WEIGHTS_ON_A_PAGE // (layers * heads)), 1))
        queries, keys = np.tril_indices(steps)  # The weights of later keys are all 0.
        # Taking the square root gives small weights more of a byte's 256 levels.
        levels = 255 * np.sqrt(np.nan_to_num(self.weights[:, :, queries, keys]))
        return (
            "<p>Pick a head, and point at a token to shade the tokens that the head attended to "
            "while the model predicted it. The square has a row for each predicted token, and a "
            "column for each token that it may attend to.</p>"
            + cut_notice(steps, self._passage)
            + menus("Layer", "Head")
            + f'<canvas width="{steps}" height="{steps}" role="img" '
            'aria-label="The weights of this head, as a square"></canvas>'
            + text_with_start(Passage(self._passage[:steps]))
            + data(
                "heads",
                self._passage,
                # Rounding makes ties, among which the largest weight must still come first.
                largest=self.weights[:, :, :steps].argmax(axis=3).tolist(),
                layers=layers,
                heads=heads,
                levels=as_base64(levels),
            )
        )
