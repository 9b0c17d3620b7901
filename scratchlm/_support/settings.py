"""Settings are frozen dataclasses. Each field declares its default, meaning and range once.

The constructor checks the range, and the command line builds its flags from the same fields.
`@takes` makes them the keywords of a public function, so that `help()` shows them. A field's help
puts another option's name between backticks, and the command line shows that as a flag.
"""

import difflib
import functools
import inspect
import math
import numbers
import operator
import textwrap
import typing
from collections.abc import Callable, Collection
from dataclasses import Field, dataclass, field, fields
from typing import Any, ParamSpec, TypeVar

from scratchlm.errors import SettingsError, option

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
AnySettings = TypeVar("AnySettings", bound="Settings")

_BOUNDS: dict[str, Any] = {
    "at_least": operator.ge,
    "above": operator.gt,
    "at_most": operator.le,
    "below": operator.lt,
}
_ACCEPTED = {
    bool: (bool, "true or false"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "a string"),
}


def setting(default: Any, help: str, *, choices: Collection[str] = (), **bounds: float) -> Any:
    """Declare a field. The bounds are `at_least`, `above`, `at_most` and `below`."""
    return field(default=default, metadata={"help": help, "choices": choices, "bounds": bounds})


def value_type(declared: Field[Any]) -> Any:
    """The type of a field, less any `| None`."""
    options = typing.get_args(declared.type)
    return options[0] if type(None) in options else declared.type


def takes(
    settings: "type[Settings]", *, leave_out: Collection[str] = (), **defaults: object
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Make the fields of `settings` the keywords that a function's `**options` accepts.

    They join its signature and its docstring, and any other keyword is a TypeError. The function
    gets those that its caller gave, and any `defaults` that differ from the fields' own.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        signature = inspect.signature(function)
        known = {n: p for n, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
        usual, described = vars(settings()), []
        for declared in fields(settings):
            if (name := declared.name) not in known and name not in leave_out:
                default, kind = defaults.get(name, usual[name]), inspect.Parameter.KEYWORD_ONLY
                known[name] = inspect.Parameter(
                    name, kind, default=default, annotation=declared.type
                )
                line = f"{name}: {declared.metadata.get('help', '')}"
                described.append(textwrap.fill(line, 90, subsequent_indent="    "))

        @functools.wraps(function)
        def checked(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            for name in keywords.keys() - known.keys():
                close = difflib.get_close_matches(name, known, 1)
                cure = f"did you mean {close[0]!r}?" if close else "help() lists them"
                called = function.__qualname__.removesuffix(".__init__")
                raise TypeError(f"{called}() has no keyword {name!r}: {cure}")
            return function(*args, **(defaults | keywords))  # type: ignore[arg-type]

        vars(checked)["__signature__"] = signature.replace(parameters=list(known.values()))
        checked.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", *described])
        return checked

    return decorate


@dataclass(frozen=True)
class Settings:
    """The base of every group of settings."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value, kind = getattr(self, declared.name), value_type(declared)
            if kind not in _ACCEPTED or (value is None and kind is not declared.type):
                continue
            if rule := _broken_rule(declared, value):
                raise SettingsError(f"{option(declared.name)} must be {rule}, not {value!r}")
            # NumPy's scalars become Python's, which JSON can hold.
            object.__setattr__(self, declared.name, kind(value))


def _broken_rule(declared: Field[Any], value: Any) -> str | None:
    accepted, description = _ACCEPTED[value_type(declared)]
    if not isinstance(value, accepted):
        return description
    if isinstance(value, float) and not math.isfinite(value):
        return "a finite number"
    choices = declared.metadata.get("choices")
    if choices and value not in choices:
        return "one of " + ", ".join(choices)
    for name, bound in declared.metadata.get("bounds", {}).items():
        if not _BOUNDS[name](value, bound):
            return f"{name.replace('_', ' ')} {bound}"
    return None
