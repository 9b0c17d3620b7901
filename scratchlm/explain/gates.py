"""The gates and states of recurrent layers over time, from the caches of a forward pass."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from scratchlm._arrays import Floats
from scratchlm.explain.markup import data, notice, running_text
from scratchlm.explain.passage import Passage
from scratchlm.explain.view import View
from scratchlm.fused.recurrent import FusedCache
from scratchlm.nn.layers.lstm_cell import LSTMCell
from scratchlm.nn.layers.recurrent import Recurrent
from scratchlm.nn.layers.stack import Stack

VALUES_ON_A_PAGE = 900_000
"""Each is a byte, or 4/3 in base 64. With the rest of a page, that stays under 2 MB."""

_OF_AN_LSTM = ("forget_gate", "input_gate", "output_gate", "cell")


def activations(caches: Sequence[Any]) -> dict[str, Floats]:
    """What a stack computed at each step, by name, for a batch of one. Shapes: (layers, T, H)."""
    layers = [_activations(cache.layer, cache.inner) for _, cache in caches]
    names = [name for name in layers[0] if all(name in layer for layer in layers)]
    return {name: np.stack([layer[name] for layer in layers]) for name in names}


def _activations(layer: Recurrent, cache: Any) -> dict[str, Floats]:
    cell, is_lstm = layer.cell, isinstance(layer.cell, LSTMCell)
    if isinstance(cache, FusedCache):
        found = dict(zip(("hidden", "cell"), cache.states[:, 1:, 0], strict=False))
        if is_lstm:
            names = ("input_gate", "forget_gate", "candidate", "output_gate")
            found |= dict(zip(names, np.split(cache.gates[:, 0], 4, axis=-1), strict=True))
        return found
    # A cell of the user's own keeps what it likes. Show each named value that has one per unit.
    return {
        name: np.concatenate([getattr(step, name) for step in cache.steps])
        for name in getattr(cache.steps[0], "_fields", ())
        if name != "x" and getattr(getattr(cache.steps[0], name), "shape", 0) == (1, cell.hidden)
    }


def stepped_states(stack: Stack, xs: Floats) -> dict[str, Floats]:
    """The states after each input (T, 1, in), which a cell's own cache need not hold."""
    state, states = stack.initial_state(1), []
    for x in xs:
        states.append(state := stack.step(x, state)[1])
    steps = range(len(states[0][0]))
    names = ["hidden", *(f"state_{k}" for k in steps[1:])]
    if isinstance(stack.layers[0].cell, LSTMCell):
        names[1] = "cell"
    return {
        names[k]: np.stack([np.concatenate([layer[k] for layer in s]) for s in states], axis=1)
        for k in steps
    }


class Gates(View):
    """`values[name][layer, t, unit]` is a gate or a state, at the step that reads `tokens[t]`."""

    def __init__(self, values: dict[str, Floats], passage: Passage) -> None:
        self.values, self.tokens = values, passage.labels
        self._is_lstm = all(name in values for name in _OF_AN_LSTM)
        self._shown = _OF_AN_LSTM if self._is_lstm else tuple(values)
        self.title = "Gates and cell state" if self._is_lstm else "The recurrent state"
        self._passage, self._room = passage, VALUES_ON_A_PAGE

    def _body(self) -> str:
        values = np.nan_to_num([self.values[name] for name in self._shown]).astype(np.float64)
        names, layers, steps, hidden = values.shape
        # Each unit's row is scaled by its largest size, and then takes a byte for each value.
        is_gate = (values.min(axis=(1, 2, 3)) >= 0) & (values.max(axis=(1, 2, 3)) <= 1)
        scales = np.maximum(np.abs(values).max(axis=2), 1)
        scaled = values / scales[:, :, None]
        levels = np.where(is_gate[:, None, None, None], 254 * scaled, 127 * (scaled + 1))
        busiest = np.argsort(-levels.std(axis=2).sum(axis=0), axis=1, kind="stable")
        kept = max(self._room // (names * layers * (steps + 6)), 1)  # A scale takes 6 more.
        units = np.sort(busiest[:, :kept], axis=1)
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
            + '<p class="controls"><label>Layer <select name="layer"></select></label> '
            '<label>Unit <select name="unit"></select></label> '
            '<label>Colour the text by <select name="value"></select></label></p>'
            '<div class="scroll" tabindex="0"><table class="steps"></table></div>'
            '<p class="legend"></p>'
            + running_text(self._passage, "signed scroll")
            + data(
                "gates",
                names=[name.replace("_", " ") for name in self._shown],
                isGate=is_gate.tolist(),
                units=units.tolist(),
                busiest=busiest[:, 0].tolist(),
                scales=np.take_along_axis(scales, units[None], axis=2).round(2).tolist(),
                levels=base64.b64encode(rows.round().astype(np.uint8).tobytes()).decode(),
            )
        )
