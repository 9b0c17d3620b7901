"""The flag that every command which reads documents shares."""

from scratchlm.cli.parser import Parser


def add_field(parser: Parser) -> None:
    """--field, which is None unless the user gives it."""
    parser.add_argument(
        "--field",
        type=str,
        metavar="NAME",
        help="where JSON Lines, CSV, TSV or Parquet has the text (default: text); "
        "for pairs, two names, as in de,en",
    )
