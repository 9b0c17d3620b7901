"""`eval` and `score`: how likely a model finds a text."""

import logging
import sys
from argparse import Namespace
from dataclasses import asdict

import scratchlm
from scratchlm.adaptation.dynamic import DynamicSettings
from scratchlm.cli.options import (
    add_model,
    add_objectives,
    add_target,
    add_texts,
    add_threads,
    load_model,
    print_json,
    print_result,
    read_text_pairs,
    text_options,
)
from scratchlm.cli.parser import OutputPath, Parser, given
from scratchlm.cli.posttraining import (
    chosen_objective,
    has_conversations,
    read_records,
)
from scratchlm.errors import SettingsError
from scratchlm.inference.protocol import require_language_model
from scratchlm.inference.records import Scoring
from scratchlm.text.conversations import PAIRS
from scratchlm.text.corpus import Corpus


def add_eval(parser: Parser) -> None:
    add_model(parser)
    add_texts(parser, "+")
    add_target(parser)
    parser.add_argument(
        "--beam", type=int, metavar="N", help="for seq2seq's BLEU (default: greedy)"
    )
    parser.add_argument(
        "--dynamic", action="store_true", help="let a recurrent model learn from TEXT as it reads"
    )
    parser.add_settings(DynamicSettings(), "dynamic evaluation")
    add_objectives(parser, training=False)
    parser.set_defaults(run=_eval)


def _eval(args: Namespace) -> None:
    model, dynamic = load_model(args), given(args, DynamicSettings)
    is_dynamic = bool(args.dynamic or dynamic)
    is_transformer = getattr(model, "kind", "").startswith("transformer")
    if args.target or args.beam or hasattr(model, "source_vocabulary"):
        if is_dynamic:
            raise SettingsError("a translation has no dynamic evaluation: leave out --dynamic")
        result = asdict(
            scratchlm.evaluate_translation(model, read_text_pairs(args), beam=args.beam)
        )
    elif (args.reward or is_transformer) and not is_dynamic and has_conversations(args):
        records = read_records(args, args.text)
        objective = chosen_objective(args, records) if records[0].kind != PAIRS else None
        result = scratchlm.evaluate_conversations(model, records, objective)
    else:
        chosen_objective(args, None)  # It refuses the flags that are for prompts.
        vocabulary = require_language_model(model).vocabulary
        corpus = Corpus.from_files(
            args.text, vocabulary=vocabulary, special=False, fused=args.fused, **text_options(args)
        )
        if is_dynamic:
            result = asdict(scratchlm.evaluate_dynamically(model, corpus, **dynamic))
        else:
            result = asdict(scratchlm.evaluate(model, corpus))
        if is_dynamic or model.adaptive:
            result["adaptive"] = True
    print_result(result, args.json)


def add_score(parser: Parser) -> None:
    add_model(parser)
    add_texts(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=OutputPath,
        metavar="FILE",
        help="JSON Lines or CSV, such as scored.jsonl.gz (default: standard output)",
    )
    add_threads(parser)
    parser.add_settings(Scoring(), "scores")
    parser.set_defaults(run=_score)


def _score(args: Namespace) -> None:
    from scratchlm.inference.filtering import score_files
    from scratchlm.training.distributed.ranks import join_ranks

    ranks = join_ranks()
    with ranks.together():
        tally = score_files(
            load_model(args),
            args.text,
            args.output,
            # A bar would be mixed up with results on the same terminal.
            progress=ranks.rank == 0 and (args.output is not None or not sys.stdout.isatty()),
            ranks=ranks,
            **text_options(args),
            **given(args, Scoring),
        )
    if ranks.rank > 0:
        return
    if args.output is not None and args.json:
        print_json({"output": args.output, "documents": tally.documents, "kept": tally.kept})
    elif args.output is not None or tally.kept < tally.documents:
        logging.getLogger("scratchlm").info(
            f"Kept {tally.kept:,} of {tally.documents:,} documents."
        )
