"""`info` and `export`: commands about a model's file."""

from argparse import Namespace

from scratchlm.cli.options import add_model, check_output, load_model
from scratchlm.cli.parser import Parser
from scratchlm.cli.printing import print_result
from scratchlm.errors import SettingsError


def add_info(parser: Parser) -> None:
    add_model(parser)
    parser.set_defaults(run=_info)


def _info(args: Namespace) -> None:
    print_result(load_model(args).describe(), args.json)


def add_export(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument("output", metavar="OUT", help="ends in .arpa, .arpa.gz, .vec or .bin")
    parser.set_defaults(run=_export)


def _export(args: Namespace) -> None:
    check_output(args.output, args.model)
    if args.output.lower().endswith((".arpa", ".arpa.gz")):
        from scratchlm.ngram.arpa import write_arpa

        write_arpa(load_model(args), args.output)
    elif args.output.lower().endswith((".vec", ".bin")):
        from scratchlm.vectors.files import write_vectors

        write_vectors(load_model(args), args.output)
    else:
        raise SettingsError(
            f"the name {args.output} picks no format: end it in .arpa, .arpa.gz, .vec or .bin"
        )
    if args.json:
        print_result({"output": args.output}, as_json=True)
