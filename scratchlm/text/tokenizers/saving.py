"""A tokenizer is saved as its settings. A user's class is saved by name only."""

import inspect
import json
from collections.abc import Mapping
from typing import Any

from scratchlm.errors import ModelFileError, SettingsError, option
from scratchlm.text.tokenizers.pretrained import PretrainedTokenizer
from scratchlm.text.tokenizers.tokenizer import BPETokenizer, Tokenizer

_PLAIN_DATA = (int, float, str, tuple, list, dict, set, frozenset)


def tokenizer_from_json(saved: Mapping[str, Any], classes: Mapping[str, object]) -> Tokenizer:
    """The tokenizer that a model file describes. `classes` holds the user's classes by name."""
    settings = {name: _with_tuples(value) for name, value in saved.items()}
    if (name := settings.pop("class", None)) is None:
        if "definition" in settings:
            return PretrainedTokenizer(**settings)
        return (BPETokenizer if "merges" in settings else Tokenizer)(**settings)
    found = classes.get(name)
    if not (isinstance(found, type) and issubclass(found, Tokenizer)):
        raise ModelFileError(
            f"this model needs your tokenizer class {name}, and a model file holds no code: "
            f"give it with {option('classes')}"
        )
    try:
        return found(**settings)
    except TypeError as error:
        raise ModelFileError(f"{name} has changed since this model was saved: {error}") from error


def require_savable(tokenizer: Tokenizer) -> None:
    """A setting that was left out of the file would silently change the tokens after loading."""
    settings = tokenizer.get_settings()
    problem = f"cannot save the tokenizer {type(tokenizer).__name__}"
    accepted = inspect.getfullargspec(type(tokenizer).__init__)
    for name in accepted.args[1:] + accepted.kwonlyargs:
        if name not in settings:
            raise SettingsError(f"{problem}: keep its argument {name} as self.{name}")
    for name, value in settings.items():
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise SettingsError(
                f"{problem}: make its setting {name} a number, a string, or a tuple of those"
            ) from None
    rebuilt = type(tokenizer)(**settings)  # type: ignore[arg-type]
    for name, value in vars(tokenizer).items():
        is_data = isinstance(value, _PLAIN_DATA) and not name.startswith("_")
        if is_data and getattr(rebuilt, name, None) != value:
            raise SettingsError(
                f"{problem}: its constructor does not restore self.{name}: make that an argument"
            )


def _with_tuples(value: Any) -> Any:
    """JSON turns tuples into lists, which a frozen dataclass cannot hash."""
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
