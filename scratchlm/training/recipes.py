"""Named sets of flags. docs/results.md gives what each one reaches."""

from typing import Any, NamedTuple


class Recipe(NamedTuple):
    """The kind of model, and values for the fields of its text, model and training settings."""

    kind: str
    text: dict[str, Any]
    model: dict[str, Any]
    training: dict[str, Any]


DEFAULTS: dict[str, dict[str, Any]] = {}
"""Where a kind of model needs other defaults than `Training`'s own."""

_TOKENISED = {"kind": "whitespace"}

RECIPES = {
    "ptb-lstm": Recipe(
        "lstm",
        _TOKENISED,
        {"hidden": 200, "layers": 2, "dropout": 0.2},
        {"optimizer": "sgd", "lr": 20, "epochs": 6},
    ),
}
