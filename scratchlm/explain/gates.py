"""The activations that a model names, such as an LSTM's gates and states, at each token."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.explain.markup import as_base64, cut_notice, data, menus, notice, running_text
from scratchlm.explain.passage import Passage
from scratchlm.explain.view import View

_LSTM_NAMES = ("forget_gate", "input_gate", "output_gate", "cell")


class Gates(View):
    """`values[name][layer, t, unit]` is a gate or a state, at the step that reads `tokens[t]`."""

    _most_values = 900_000
    """Each is a byte, or 4/3 in base 64. With the rest of a page, that stays under 2 MB."""

    def __init__(self, values: dict[str, Floats], passage: Passage) -> None:
        """`values` may cover only the start of the passage."""
        # A model with one layer may leave that axis out.
        self.values = {name: x.reshape(-1, *x.shape[-2:]) for name, x in values.items()}
        self.tokens = passage.labels[: next(iter(values.values())).shape[-2]]
        self._is_lstm = all(name in values for name in _LSTM_NAMES)
        shapes = {name: x.shape for name, x in self.values.items()}
        alike = tuple(name for name in shapes if shapes[name] == next(iter(shapes.values())))
        self._shown = _LSTM_NAMES if self._is_lstm else alike  # One table needs one shape.
        self.title = "The recurrent state" if "hidden" in values else "Activations"
        if self._is_lstm:
            self.title = "Gates and cell state"
        self._passage = passage

    def _body(self) -> str:
        values = np.nan_to_num([self.values[name] for name in self._shown]).astype(np.float64)
        names, layers, steps, hidden = values.shape
        # Each unit's row is scaled by its largest size, and then takes a byte for each value.
        is_gate = (values.min(axis=(1, 2, 3)) >= 0) & (values.max(axis=(1, 2, 3)) <= 1)
        scales = np.maximum(np.abs(values).max(axis=2), 1)
        scaled = values / scales[:, :, None]
        levels = np.where(is_gate[:, None, None, None], 254 * scaled, 127 * (scaled + 1))
        by_variation = np.argsort(-levels.std(axis=2).sum(axis=0), axis=1, kind="stable")
        kept = max(self._most_values // (names * layers * (steps + 6)), 1)  # A scale takes 6 more.
        units = np.sort(by_variation[:, :kept], axis=1)
        rows = np.take_along_axis(levels.swapaxes(2, 3), units[None, :, :, None], axis=2)
        equation = "Each value is taken just after the token is read."
        if self._is_lstm:
            equation = (
                "On reading a token, c′ = forget × c + input × candidate, and h′ = output × tanh "
                "c′. A unit remembers for as long as its forget gate stays near 1."
            )
        limited = f"The page has room for the {kept:,} of each layer's {hidden:,} units that vary "
        return (
            f"<p>{equation} The unit that varies most is picked first.</p>"
            + (notice(limited + "most. Python gives them all.") if kept < hidden else "")
            + cut_notice(steps, self._passage)
            + menus("Layer", "Unit", "Colour the text by")
            + '<div class="scroll" tabindex="0"><table class="steps"></table></div>'
            '<p class="legend"></p>'
            + running_text(Passage(self._passage[:steps]), "signed scroll")
            + data(
                "gates",
                self._passage,
                names=[name.replace("_", " ") for name in self._shown],
                isGate=is_gate.tolist(),
                units=units.tolist(),
                mostVaried=by_variation[:, 0].tolist(),
                scales=np.take_along_axis(scales, units[None], axis=2).round(2).tolist(),
                levels=as_base64(rows),
            )
        )
