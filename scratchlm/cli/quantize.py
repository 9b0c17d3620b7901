"""`quantize`: store a transformer's weights as 8-bit integers."""

from argparse import Namespace

import scratchlm
from scratchlm.cli.options import add_model, load_model
from scratchlm.cli.parser import Parser
from scratchlm.cli.paths import ModelOutput
from scratchlm.cli.printing import print_result
from scratchlm.nn.layer import Layer


def add_quantize(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument(
        "-o", "--output", type=ModelOutput, metavar="MODEL", required=True, help="the file to write"
    )
    parser.set_defaults(run=_quantize)


def _quantize(args: Namespace) -> None:
    model = load_model(args)
    before = _megabytes(model) if isinstance(model, Layer) else None
    small = scratchlm.quantize(model, in_place=True)
    small.save(args.output)
    print_result(
        {"output": args.output, "megabytes": _megabytes(small), "megabytes_before": before},
        args.json,
    )


def _megabytes(model: Layer) -> float:
    parameters = model.distinct_parameters().values()
    return round(sum(parameter.stored.nbytes for parameter in parameters) / 1e6, 3)
