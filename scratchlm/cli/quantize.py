"""`quantize`: store a transformer's weights as 8-bit integers."""

from argparse import Namespace

import scratchlm
from scratchlm.cli.options import add_model, load_model
from scratchlm.cli.parser import Parser
from scratchlm.cli.paths import ModelOutput
from scratchlm.cli.printing import print_result


def add_quantize(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument(
        "-o", "--output", type=ModelOutput, metavar="MODEL", required=True, help="the file to write"
    )
    parser.set_defaults(run=_quantize)


def _quantize(args: Namespace) -> None:
    model = load_model(args)
    small = scratchlm.quantize(model)
    small.save(args.output)
    before, after = (
        round(sum(found.value.nbytes for found in each.distinct_parameters().values()) / 1e6, 3)
        for each in (model, small)
    )
    print_result({"output": args.output, "megabytes": after, "megabytes_before": before}, args.json)
