"""`train seq2seq` and `translate`."""

from argparse import Namespace
from dataclasses import replace

import scratchlm
from scratchlm.cli.options import add_model, check_output, load_model
from scratchlm.cli.parser import Parser, given
from scratchlm.cli.printing import print_json
from scratchlm.cli.train import add_trained, read_settings, train_and_report, with_unknown_word
from scratchlm.errors import SettingsError
from scratchlm.models.settings import Seq2SeqSettings, Translating
from scratchlm.text.files import read_lines
from scratchlm.text.parallel import ParallelCorpus, read_pairs
from scratchlm.text.tokenizer import Tokenizer
from scratchlm.text.vocabulary import VocabularyLimits


def add_train(parser: Parser) -> None:
    add_trained(parser, "seq2seq", Seq2SeqSettings, is_stream=False)
    parser.add_argument(
        "--target",
        metavar="TEXT",
        action="append",
        help="the other side, once for each TEXT; without it, TEXT has a tab between the sides",
    )
    parser.add_argument("--valid-target", metavar="TEXT", help="the other side of --valid")
    parser.set_defaults(run=_train)


def _train(args: Namespace) -> None:
    sizes, training = read_settings(args)
    targets = args.target or [None] * len(args.text)
    if len(targets) != len(args.text):
        raise SettingsError(f"give --target once for each of the {len(args.text)} source files")
    if args.valid_target and not args.valid:
        raise SettingsError("--valid-target needs its source side: pass --valid too")
    check_output(args.output, *args.text, *targets, args.valid, args.valid_target)
    other = scratchlm.load(args.vocab_from) if args.vocab_from else None
    tokenizer = replace(
        other.vocabulary.tokenizer if other else Tokenizer(), **given(args, Tokenizer)
    )
    files = zip(args.text, targets, strict=True)
    pairs = [pair for source, target in files for pair in read_pairs(source, target, args.encoding)]
    corpus = ParallelCorpus.from_pairs(pairs, tokenizer, **given(args, VocabularyLimits))
    valid = list(read_pairs(args.valid, args.valid_target, args.encoding)) if args.valid else None
    source, target = (
        with_unknown_word(side, args).vocabulary for side in (corpus.source, corpus.target)
    )
    if other:
        source, target = getattr(other, "source_vocabulary", source), other.vocabulary
    model = scratchlm.Seq2SeqModel(source, target, **sizes)
    train_and_report(model, corpus, valid, args, **training)


def add_translate(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument("text", metavar="TEXT", nargs="?", default="-", help="default: stdin")
    parser.add_settings(Translating(), "decoding")
    parser.set_defaults(run=_translate)


def _translate(args: Namespace) -> None:
    from scratchlm.models.translation import translate_lines

    settings = Translating(**given(args, Translating))
    lines = read_lines(args.text, args.encoding)
    for number, translation in enumerate(translate_lines(load_model(args), lines, settings), 1):
        if args.json:
            print_json({"line": number, "translation": translation})
        else:
            print(translation, flush=True)
