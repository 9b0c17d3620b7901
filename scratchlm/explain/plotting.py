"""Matplotlib's figures, and their inline SVG, which supports dark mode."""

import io
import re
import warnings
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any

from scratchlm._support.arrays import Floats
from scratchlm.errors import MissingExtraError, import_extra, warn
from scratchlm.explain.markup import notice, printable, safe
from scratchlm.explain.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure as Figure
else:  # matplotlib is optional, so only a type checker imports it here.
    Axes = Figure = Any

# Okabe and Ito's blue, vermilion and green, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN = "#0072b2", "#c25400", "#007d5b"
INK, MUTED, GRID, PAPER = "#1f2328", "#59636e", "#d8dee4", "#ffffff"
_CSS_VARIABLES = {
    BLUE: "blue",
    ORANGE: "orange",
    GREEN: "green",
    INK: "ink",
    MUTED: "muted",
    GRID: "grid",
    PAPER: "paper",
}
_STYLE = {
    **dict.fromkeys(["text.color", "axes.labelcolor"], INK),
    **dict.fromkeys(["axes.edgecolor", "xtick.color", "ytick.color"], MUTED),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "legend.frameon"], False),
    "grid.color": GRID,
    "axes.axisbelow": True,
    "text.parse_math": False,  # A token may hold dollar signs.
    "svg.fonttype": "none",  # The browser draws the text, in any script.
    "svg.hashsalt": "scratchlm",  # Equal plots give equal bytes.
}

PHONE = 3.6
"""The width of a phone's page, in inches. A figure that was shrunk to it could not be read."""


class Plot(View):
    """A view that matplotlib draws."""

    @abstractmethod
    def _draw(self, figure: Figure, narrow: bool) -> None:
        """Size an empty figure, and draw on it. A narrow one is as wide as `PHONE`."""

    def figure(self) -> Figure:
        """A new matplotlib `Figure`."""
        figure = self._figure(narrow=False)
        # Jupyter knows how to show a figure only once pyplot has started, which this never does.
        vars(figure)["_repr_png_"] = partial(_png, figure)
        return figure

    def _figure(self, narrow: bool) -> Figure:
        with styled():
            figure = import_extra("matplotlib.figure", "plot").Figure(layout="constrained")
            self._draw(figure, narrow)
        return figure

    def _svg(self) -> str:
        try:
            wide, narrow = (svg(self._figure(narrow), self.title) for narrow in (False, True))
        except MissingExtraError as error:
            warn(f"no plots, since {error}")  # That names a path, so it stays off a shared page.
            return notice("This plot needs matplotlib.")
        return f'<div class="plot wide">{wide}</div><div class="plot narrow">{narrow}</div>'


def _png(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png")
    return file.getvalue()


@contextmanager
def styled() -> Iterator[None]:
    """Our own style, whatever the user's matplotlib is set to."""
    with import_extra("matplotlib.style", "plot").context(["default", _STYLE]):
        yield


def svg(figure: Figure, description: str) -> str:
    """HTML for a figure, with each of our colours replaced by the style sheet's variable."""
    file = io.StringIO()
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph |Matplotlib currently")  # The browser draws text.
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(file, format="svg", metadata=no_metadata)
    inside = file.getvalue().partition("<svg")[2].partition(">")[2]

    def themed(tag: re.Match[str]) -> str:  # Only tags change, and never the text between them.
        text = re.sub(r' id="[a-zA-Z.\d]+_\d+"', "", tag[0])  # The next figure repeats these.
        for colour, name in _CSS_VARIABLES.items():
            text = text.replace(colour, f"var(--{name})")
        return re.sub(r"'DejaVu Sans',[^;\"]*", "Verdana, 'DejaVu Sans', sans-serif", text)

    width, height = 72 * figure.get_size_inches()
    return (
        f'<svg viewBox="0 0 {width:g} {height:g}" style="width:{width:g}pt" '
        f'role="img" aria-label="{safe(description)}">{re.sub("<[^>]+>", themed, inside)}'
    )


def line_chart(figure: Figure, narrow: bool, lines: Mapping[str, Floats]) -> Axes:
    """A line for each model, through points of shape (2, N). Their dashes differ, as colours do."""
    figure.set_size_inches(PHONE if narrow else 7.5, 3.6)
    axes, longest = figure.subplots(), 22 if narrow else 49
    styles = zip(lines.values(), cycle([BLUE, ORANGE, GREEN]), cycle(["-", "--", ":", "-."]))
    drawn = [axes.plot(*xy, f".{dashes}", color=colour)[0] for xy, colour, dashes in styles]
    names = map(printable, lines)  # The ends of long paths are what tells them apart.
    axes.legend(drawn, [name if len(name) <= longest else "…" + name[-longest:] for name in names])
    axes.locator_params("x", integer=True)
    axes.grid()
    return axes


def log_scale(axes: Axes, which: str) -> None:
    """Make "x", "y" or both of them logarithmic, with plain numbers at the ticks."""
    ticker = import_extra("matplotlib.ticker", "plot")
    for name in which:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        axis.set_major_formatter(lambda x, _: f"{x:,g}".replace("e-0", "e-").replace("e+0", "e"))
        axis.set_minor_locator(ticker.NullLocator())
