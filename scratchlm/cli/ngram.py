"""`train ngram`."""

from argparse import Namespace
from dataclasses import dataclass, fields
from pathlib import Path

from scratchlm._support.machine import allowed_threads, blas_threads
from scratchlm._support.settings import Settings, setting
from scratchlm.cli.options import print_result, read_tokenizer
from scratchlm.cli.parser import OutputPath, Parser, flag, given
from scratchlm.cli.train import add_training_text, read_training_text, read_valid_text
from scratchlm.inference.scoring import evaluate
from scratchlm.ngram.settings import NgramSettings, memory_budget, needs_memory, require_room
from scratchlm.storage import check_model_name
from scratchlm.text.compression import format_suffix
from scratchlm.text.numbering import warn_of_unknown_words

_LISTS = {"lambdas": (float, "X"), "cutoffs": (int, "N")}
_BYTES_PER_TOKEN = 8
"""More than in most text, so a file is refused before it is read only if it cannot fit."""


@dataclass(frozen=True)
class _Shared(Settings):
    seed: int | None = setting(None, "changes nothing: counting is not random", at_least=0)
    threads: int | None = setting(None, "the most to use, on disk and for ARPA", at_least=1)


def add_train(parser: Parser) -> None:
    add_training_text(parser, OutputPath)
    parser.add_settings(NgramSettings(), "model", leave_out=_LISTS)
    group = parser.add_argument_group("one value for each order; the last is repeated")
    for declared in fields(NgramSettings):
        if declared.name in _LISTS:
            kind, metavar = _LISTS[declared.name]
            described = declared.metadata["help"].replace("`valid`", flag("valid"))
            group.add_argument(
                flag(declared.name), nargs="+", type=kind, metavar=metavar, help=described
            )
    group = parser.add_argument_group("a text of any size")
    group.add_argument(
        "--memory",
        type=str,
        metavar="SIZE",
        help="work on disk within this much memory, such as 900M or 2G "
        "(default: only if the text does not fit)",
    )
    parser.add_settings(_Shared(), "as for every kind")
    parser.set_defaults(run=_train)


def _train(args: Namespace) -> None:
    with blas_threads(_Shared(**given(args, _Shared)).threads or allowed_threads()):
        print_result(_train_and_save(args), args.json)


def _train_and_save(args: Namespace) -> dict[str, object]:
    settings = given(args, NgramSettings)
    chosen = NgramSettings(**settings)  # Mistakes are refused before any text is read.
    memory_budget(args.memory, chosen, args.valid is not None)
    is_arpa = format_suffix(args.output) == ".arpa"
    if is_arpa:
        from scratchlm.ngram.arpa import writing

        writing.check_settings(chosen.smoothing, read_tokenizer(args))
    else:
        check_model_name(args.output)
    if needs_memory(chosen, args.valid is not None):
        size = sum(path.stat().st_size for path in map(Path, args.text) if path.is_file())
        require_room(size / _BYTES_PER_TOKEN)
    corpus = read_training_text(args)
    if is_arpa:
        writing.check_vocabulary(corpus.vocabulary)
    warn_of_unknown_words(*corpus.unknown_words(), corpus.vocabulary.tokenizer, training=True)
    valid = read_valid_text(args, corpus.vocabulary)

    from scratchlm.ngram.estimation import train_ngram

    model = train_ngram(corpus, valid=valid, memory=args.memory, **settings)
    if is_arpa:
        writing.write_arpa(model, args.output)
    else:
        model.save(args.output)
    result = {"output": args.output, **model.describe(), "tokens": corpus.tokens}
    if valid is not None and model.normalized:
        result["valid_perplexity"] = evaluate(model, valid).perplexity
    return result
