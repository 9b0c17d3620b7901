"""What a model is: the facts that `scratchlm info` gives."""

from collections.abc import Iterator, Mapping
from typing import Any

from scratchlm.explain.markup import safe, table
from scratchlm.explain.view import View
from scratchlm.inference.protocol import LanguageModel
from scratchlm.storage import Savable

_SHOWN_ELSEWHERE = ("history", "model", "models")


class Summary(View):
    """`facts` is the model's `describe()`."""

    title = "The model"

    def __init__(self, model: Savable | LanguageModel) -> None:
        self.facts: dict[str, Any] = (
            model.describe()
            if isinstance(model, Savable)
            else {"kind": type(model).__name__.strip("_"), **model.vocabulary.describe()}
        )

    def _body(self) -> str:
        return "".join(facts({k: v for k, v in self.facts.items() if k not in _SHOWN_ELSEWHERE}))


def facts(values: Mapping[str, object]) -> Iterator[str]:
    """Yield HTML for named values. A list of rows becomes a table."""
    yield "<dl>"
    for key, value in values.items():
        if isinstance(value, list) and value and isinstance(value[0], Mapping):
            columns = list(value[0])
            rows = [[_shown(row.get(column)) for column in columns] for row in value]
            yield f"<dt>{_name(key)}<dd>{table([_name(column) for column in columns], rows)}"
        elif shown := _shown(value):
            yield f"<dt>{_name(key)}<dd>{shown}"
    yield "</dl>"


def _name(key: str) -> str:
    return safe(key.replace("_", " "))


def _shown(value: object) -> str:
    if isinstance(value, Mapping):
        given = {key: inner for key, inner in value.items() if inner is not None}
        return ", ".join(f"{_name(key)} <b>{_shown(inner)}</b>" for key, inner in given.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_shown, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
    return "" if value is None else safe(value)
