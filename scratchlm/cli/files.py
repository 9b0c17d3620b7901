"""`info` and `export`: commands about a model's file."""

from argparse import Namespace

from scratchlm.cli.options import add_model, load_model
from scratchlm.cli.parser import Parser
from scratchlm.cli.paths import OutputPath
from scratchlm.cli.printing import print_result
from scratchlm.errors import SettingsError
from scratchlm.text.compression import format_suffix


def add_info(parser: Parser) -> None:
    add_model(parser)
    parser.set_defaults(run=_info)


def _info(args: Namespace) -> None:
    print_result(load_model(args).describe(), args.json)


def add_export(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument(
        "output",
        type=OutputPath,
        metavar="OUT",
        help="ends in .arpa, .vec or .bin, or in .json for a tokenizer",
    )
    parser.set_defaults(run=_export)


def _export(args: Namespace) -> None:
    suffix = format_suffix(args.output)
    if suffix == ".arpa":
        from scratchlm.ngram.arpa import write_arpa

        write_arpa(load_model(args), args.output)
    elif suffix in (".vec", ".bin"):
        from scratchlm.vectors.files import write_vectors

        write_vectors(load_model(args), args.output)
    elif args.output.lower().endswith(".json"):
        from scratchlm.text.tokenizer_json import write_tokenizer_json

        if not hasattr(model := load_model(args), "vocabulary"):
            raise SettingsError(f"{args.model} has no tokenizer to export")
        write_tokenizer_json(model.vocabulary, args.output)
    else:
        raise SettingsError(
            f"the name {args.output} picks no format: end it in .arpa, .vec, .bin or .json"
        )
    if args.json:
        print_result({"output": args.output}, as_json=True)
