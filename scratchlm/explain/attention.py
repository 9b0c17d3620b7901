"""Attention weights: over a model's own past states, or over the source of a translation."""

from collections.abc import Sequence

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.errors import import_extra
from scratchlm.explain.markup import data, label, running_text
from scratchlm.explain.passage import Passage, Word
from scratchlm.explain.plotting import PHONE, Axes, Figure, Plot
from scratchlm.explain.view import View

_PLOTTED, _PLOTTED_ON_A_PHONE = 40, 12
"""Tokens along each side of a plot. More could not be labelled."""

START = Word("(start)", "(start)")


class AttentionRows(View):
    """Row t of `weights` (…, T, T) is the attention on reading `keys[t]`, to predict `tokens[t]`.

    Column j is the place that read `keys[j]`: the start, and then each token but the last.
    """

    def __init__(self, weights: Floats, passage: Passage) -> None:
        """The `weights` given have one more row and column, from reading the last token."""
        self.weights, self.tokens = weights[..., :-1, :-1], passage.labels[: weights.shape[-1] - 1]
        self.keys = [START.token, *self.tokens[:-1]]
        self._weights, self._passage = weights, passage

    def _text(self, steps: int) -> str:
        """The start and this many tokens. All are keys, and the tokens are queries too."""
        words = Passage([START, self._passage[0]._replace(spaced=True), *self._passage[1:steps]])
        return running_text(words, "keys queries", ["", *[' tabindex="0"'] * steps])


class Attention(AttentionRows, Plot):
    """A recurrent model's attention over its own past states. Shape of `weights`: (T, T)."""

    title = "Attention"

    def _draw(self, figure: Figure, narrow: bool) -> None:
        tokens = [START.token, *self._passage.marked]
        axes = _heat_map(figure, narrow, self._weights, tokens, tokens)
        axes.set(xlabel="token attended to (key)", ylabel="token being read (query)")

    def _body(self) -> str:
        return (
            "<p>Point at a token to shade the states that the model attended to on reading it. A "
            "larger weight has a stronger shade. The plot shows the first tokens.</p>"
            + self._text(len(self.tokens))
            + data("attention", self._passage, rows=_visible_weights([self._weights[1:]]))
            + self._svg()
        )


class Alignment(Plot):
    """`weights[i][t, j]` is how much `targets[i][t]` attended to `sources[i][j]`, in sentence i."""

    title = "Alignment"

    def __init__(self, weights: Sequence[Floats], pairs: Sequence[tuple[Passage, Passage]]) -> None:
        self.weights = list(weights)
        self.sources = [source.labels for source, _ in pairs]
        self.targets = [target.labels for _, target in pairs]
        self._pairs = pairs

    def _draw(self, figure: Figure, narrow: bool) -> None:
        source, target = self._pairs[0]
        axes = _heat_map(figure, narrow, self.weights[0], target.marked, source.marked)
        axes.set(xlabel="source token", ylabel="target token being written")

    def _body(self) -> str:
        targets = Passage(word for _, target in self._pairs for word in target)
        pairs = "".join(
            running_text(source, "keys")
            + running_text(target, "queries", [' tabindex="0"'] * len(target))
            for source, target in self._pairs
        )
        return (
            "<p>Point at a token of a translation to shade the source tokens that it attended to. "
            "A larger weight has a stronger shade. The plot shows the first sentence.</p>"
            f'<div class="pairs">{pairs}</div>'
            + data("attention", targets, rows=_visible_weights(self.weights))
            + self._svg()
        )


def _visible_weights(blocks: Sequence[Floats]) -> list[list[tuple[int, float]]]:
    """For each query, (a key's number, per cent), largest first: four, and all over 0.5%."""
    rows, first_key = [], 0
    for block in blocks:
        for row in block:
            kept = np.argsort(-row, kind="stable")[: max(np.count_nonzero(row > 0.005), 4)]
            percents = [(j, float(f"{100 * row[j]:.3g}")) for j in kept.tolist() if row[j] > 0]
            rows.append([(first_key + j, percent) for j, percent in percents])
        first_key += block.shape[1]
    return rows


def _heat_map(
    figure: Figure, narrow: bool, weights: Floats, rows: list[str], columns: list[str]
) -> Axes:
    most = _PLOTTED_ON_A_PHONE if narrow else _PLOTTED
    weights = weights[:most, :most]
    height, width = weights.shape
    inches = max(2.6 + 0.17 * width, 4.5), max(1.6 + 0.17 * height, 3.5)
    figure.set_size_inches((PHONE, 4.4) if narrow else inches)
    # One colour, from clear to solid, shows on a light or a dark background.
    colors = import_extra("matplotlib.colors", "plot")
    ramp = colors.LinearSegmentedColormap.from_list("attention", ["#1f84d600", "#1f84d6ff"])
    norm = colors.PowerNorm(0.5, vmin=0, vmax=1)  # A square root keeps small weights visible.
    axes = figure.subplots()
    image = axes.imshow(weights, cmap=ramp, norm=norm, interpolation="none", aspect="auto")
    axes.set_xticks(range(width), [label(w, 16) for w in columns[:width]], rotation=90, size=8)
    axes.set_yticks(range(height), [label(w, 16) for w in rows[:height]], size=8)
    place, ticks = "top" if narrow else "right", [0, 0.1, 0.5, 1]
    figure.colorbar(image, label="weight", location=place, ticks=ticks, format="%g")
    return axes
