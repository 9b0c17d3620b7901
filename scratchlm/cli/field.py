"""The flag that every command which reads documents shares."""

from scratchlm.cli.parser import Parser
from scratchlm.text.files import DEFAULT_ENCODING


def add_field(parser: Parser) -> None:
    """--field, which is None unless the user gives it."""
    parser.add_argument(
        "--field",
        type=str,
        metavar="NAME",
        help="where JSON Lines, CSV, TSV or Parquet has the text (default: text); "
        "for pairs, two names, as in de,en",
    )


def add_encoding(parser: Parser) -> None:
    parser.add_argument(
        "--encoding", type=str, default=DEFAULT_ENCODING, help="of the text files (default: UTF-8)"
    )
