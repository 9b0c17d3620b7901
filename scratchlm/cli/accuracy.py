"""`accuracy`: how often a model prefers the right answer."""

from argparse import Namespace

from scratchlm.cli.options import (
    add_field,
    add_model,
    add_threads,
    load_model,
    print_result,
    text_options,
)
from scratchlm.cli.parser import InputPath, OutputPath, Parser, given
from scratchlm.inference.accuracy import Accuracy, Asking, accuracy
from scratchlm.text.json_lines import to_json
from scratchlm.text.results import check_results_name, packed, writing_results


def add_accuracy(parser: Parser) -> None:
    add_model(parser)
    meaning = "minimal pairs, multiple choice, or passages whose last word is to be predicted"
    parser.add_argument("files", type=InputPath, metavar="FILE", nargs="+", help=meaning)
    add_field(parser, "the field that has the question or the passage (default: a usual name)")
    meaning = "write each question's result here, as .jsonl or .csv"
    parser.add_argument("-o", "--output", type=OutputPath, metavar="FILE", help=meaning)
    add_threads(parser)
    parser.add_settings(Asking(), "questions")
    parser.set_defaults(run=_accuracy)


def _accuracy(args: Namespace) -> None:
    if args.output:
        check_results_name(args.output)
    result = accuracy(load_model(args), args.files, **text_options(args), **given(args, Asking))
    if args.output:
        with writing_results(args.output) as write:
            write(packed("".join(to_json(item) + "\n" for item in result.items), args.output))
    print_result(summary_of(result), args.json)


def summary_of(result: Accuracy) -> dict[str, object]:
    """The figures that apply to this kind of question."""
    return {k: v for k, v in vars(result).items() if v is not None and k != "items"}
