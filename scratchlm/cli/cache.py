"""`cache`: give a recurrent model a neural cache."""

from argparse import Namespace

import scratchlm
from scratchlm.adaptation.cache import CacheSettings
from scratchlm.cli.options import add_field, add_model, load_model, print_result
from scratchlm.cli.parser import InputPath, ModelOutput, Parser, given
from scratchlm.cli.train import read_valid_text
from scratchlm.inference.protocol import require_language_model


def add_cache(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument(
        "--valid", type=InputPath, metavar="TEXT", required=True, help="held-out text to fit it on"
    )
    parser.add_argument(
        "-o", "--output", type=ModelOutput, metavar="MODEL", required=True, help="the file to write"
    )
    add_field(parser)
    parser.add_settings(CacheSettings(), "cache", leave_out=["sharpness", "weight"])
    parser.set_defaults(run=_cache)


def _cache(args: Namespace) -> None:
    model = require_language_model(load_model(args))
    valid = read_valid_text(args, model.vocabulary)
    cache = scratchlm.NeuralCache.fit(model, valid, **given(args, CacheSettings))  # type: ignore[arg-type]
    cache.save(args.output)
    print_result({"output": args.output, **vars(cache.settings)}, args.json)
