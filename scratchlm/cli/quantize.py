"""`quantize`: store a transformer's weights as integers of 8 or 4 bits."""

from argparse import Namespace

import scratchlm
from scratchlm.cli.options import add_model, load_model, print_result
from scratchlm.cli.parser import ModelOutput, Parser
from scratchlm.nn.layer import Layer


def add_quantize(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument(
        "-o", "--output", type=ModelOutput, metavar="MODEL", required=True, help="the file to write"
    )
    parser.add_argument(
        "--bits",
        type=int,
        choices=(8, 4),
        default=8,
        help="8, or 4, which is smaller and faster, but less exact and takes minutes (default: 8)",
    )
    parser.set_defaults(run=_quantize)


def _quantize(args: Namespace) -> None:
    model = load_model(args)
    before = _megabytes(model) if isinstance(model, Layer) else None
    small = scratchlm.quantize(model, bits=args.bits, in_place=True)
    small.save(args.output)
    sizes = {"output": args.output, "megabytes": _megabytes(small), "megabytes_before": before}
    loss = {name: value for name, value in small.training.items() if "sample_perplexity" in name}
    print_result(sizes | loss, args.json)


def _megabytes(model: Layer) -> float:
    parameters = model.distinct_parameters().values()
    return round(sum(parameter.stored.nbytes for parameter in parameters) / 1e6, 3)
