"""The flags that choose a tokenizer."""

from argparse import Namespace
from dataclasses import replace

from scratchlm.cli.field import add_encoding
from scratchlm.cli.options import add_plugin, plugins
from scratchlm.cli.parser import Parser, given
from scratchlm.errors import SettingsError, quote
from scratchlm.text.tokenizers import Tokenizer
from scratchlm.text.tokenizers.tokenizer import RULES


def add_tokenizer(parser: Parser) -> None:
    """How text is read, and cut into tokens."""
    parser.add_argument(
        "--tokenizer",
        dest="kind",
        type=str,
        metavar="NAME",
        help=f"how to cut text into tokens: {', '.join(RULES)}, or a class in a --plugin file "
        "(default: word)",
    )
    parser.add_settings(Tokenizer(), "text", leave_out=["kind"])
    add_plugin(parser)
    add_encoding(parser)


def read_tokenizer(args: Namespace, start: Tokenizer | None = None) -> Tokenizer:
    """The tokenizer that the flags of `add_tokenizer` ask for, as changes to any `start`."""
    flags = given(args, Tokenizer)
    if (name := flags.get("kind", "word")) not in RULES:
        own = plugins(args).get(flags.pop("kind"))
        if not (isinstance(own, type) and issubclass(own, Tokenizer)):
            raise SettingsError(
                f"--tokenizer must be one of {', '.join(RULES)}, "
                f"or a Tokenizer class in a --plugin file, not {quote(name)}"
            )
        start = start if type(start) is own else own()
    if start is None or flags.get("kind", start.kind) != start.kind:
        return Tokenizer(**flags)
    return replace(start, **flags) if flags else start
