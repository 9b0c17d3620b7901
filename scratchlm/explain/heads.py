"""The attention weights of each head of a transformer, and which heads have a known job."""

import math

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.errors import InputError
from scratchlm.explain.attention import AttentionRows
from scratchlm.explain.inside import ids_to_read
from scratchlm.explain.markup import as_base64, cut_notice, data, grid, menus
from scratchlm.explain.passage import Passage
from scratchlm.models.neural import NeuralModel

_WEIGHTS_ON_A_PAGE = 600_000
"""Each is a byte, or 4/3 in base 64."""


def head_scores(model: NeuralModel, seed: int = 0) -> dict[str, Floats]:
    """Mean attention weights (layers, heads), while a model reads 50 random tokens a second time.

    In "A B C … A B C …", a "previous-token" head looks from B to the A just before it. An
    "induction" head looks from the second B to the first C, which followed B (Olsson et al., 2022).
    A small model gets fewer tokens. With under 4 the two can't be told apart, and scores are NaN.
    """
    ordinary = np.delete(np.arange(len(model.vocabulary)), list(model.vocabulary.special_ids))
    n = min(50, len(ordinary), ((getattr(model, "context", None) or 1) - 1) // 2)
    ids = ids_to_read(model, np.tile(np.random.default_rng(seed).permutation(ordinary)[:n], 2))
    if (weights := model.activations_of(ids).get("attention")) is None or weights.ndim != 4:
        raise InputError(f"this {type(model).__name__} has no attention heads: use a transformer")
    t = np.arange(n + 1, 2 * n + 1)
    keys = {"previous-token": t - 1, "induction": t - n + 1}
    return {k: weights[:, :, t, j].sum(axis=2) / (n if n > 3 else np.nan) for k, j in keys.items()}


class Heads(AttentionRows):
    """`weights` is (layers, heads, T, T). `scores` is what `head_scores` gives."""

    title = "Attention heads"

    def __init__(self, weights: Floats, passage: Passage, model: NeuralModel) -> None:
        super().__init__(weights, passage)
        self.scores = head_scores(model)

    def _body(self) -> str:
        layers, heads, steps, _ = self.weights.shape
        steps = min(steps, max(math.isqrt(2 * _WEIGHTS_ON_A_PAGE // (layers * heads)), 1))
        queries, keys = np.tril_indices(steps + 1)  # The weights of later keys are all 0.
        # Taking the square root gives small weights more of a byte's 256 levels.
        levels = 255 * np.sqrt(np.nan_to_num(self._weights[:, :, queries, keys]))
        return (
            self._overview()
            + "<p>Point at a token to shade the tokens that this head attended to on reading it. "
            "The square has the same weights.</p>"
            + cut_notice(steps, self._passage)
            + menus("Layer", "Head")
            + self._text(steps)
            + '<p class="legend">Rows: the token being read (query). Columns: the token attended '
            'to (key). Weight: 0 <span class="ramp"></span> 1, on a square-root scale.</p>'
            '<div class="scroll square" tabindex="0"><div></div><div class="columns"></div>'
            '<div class="rows"></div><canvas role="img" aria-label="This head\'s weights"></canvas>'
            "</div>"
            + data(
                "heads",
                self._passage,
                # Rounding makes ties, among which the largest weight must still come first.
                largest=self._weights[:, :, : steps + 1].argmax(axis=3).tolist(),
                levels=as_base64(levels),
            )
        )

    def _overview(self) -> str:
        """A button for each head, on which page.js draws its weights."""
        letters, lists = np.full(self.weights.shape[:2], "", object), ""
        for kind, scores in self.scores.items():
            letters[scores > 0.5] = mark = f"<mark>{kind[0].upper()}</mark>"
            found = (
                f"layer {i}, head {h} ({scores[i, h]:.0%})" for i, h in np.argwhere(scores > 0.5)
            )
            lists += f"<p>{mark} {kind.capitalize()} heads: {'; '.join(found) or 'none found'}.</p>"
        button = '<button aria-label="Layer {}, head {}"><canvas></canvas>{}</button>'
        rows = {
            f"Layer {i}": [(button.format(i, h, letter), 0) for h, letter in enumerate(row)]
            for i, row in enumerate(letters)
        }
        return (
            "<p>Each small square is a head's weights on the first tokens. Click one to pick it. "
            "To find what a head does, the model also read random tokens twice over. A head is "
            "named if it then gave over half of its weight to the previous token, or to the token "
            "that followed this one the first time, which is induction.</p>"
            + lists
            + grid("Head", map(str, range(len(letters[0]))), rows)
        )
