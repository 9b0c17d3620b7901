"""`train seq2seq` and `translate`."""

from argparse import Namespace

from scratchlm.cli import train
from scratchlm.cli.field import add_field, text_options
from scratchlm.cli.options import add_model, load_model
from scratchlm.cli.parser import Parser, given
from scratchlm.cli.paths import InputPath
from scratchlm.cli.printing import print_json
from scratchlm.cli.tokenizer_options import read_tokenizer
from scratchlm.cli.training_text import open_vocabulary_source
from scratchlm.errors import SettingsError
from scratchlm.models.seq2seq.translation import Translating, translate_lines
from scratchlm.text.documents import iter_documents
from scratchlm.text.pairs import Pair, read_pairs
from scratchlm.text.parallel import ParallelCorpus
from scratchlm.text.vocabulary import VocabularyLimits


def add_train(parser: Parser) -> None:
    train.add_train(parser)
    parser.add_argument(
        "--target",
        type=InputPath,
        metavar="TEXT",
        action="append",
        help="the other side, once for each TEXT; without it, TEXT has a tab between the sides",
    )
    parser.add_argument(
        "--valid-target", type=InputPath, metavar="TEXT", help="the other side of --valid"
    )
    parser.set_defaults(run=_train)


def _train(args: Namespace) -> None:
    def read(source: str, target: str | None) -> list[Pair]:
        return list(read_pairs(source, target, **text_options(args)))

    initial = train.check_settings(args)
    targets = args.target or [None] * len(args.text)
    if len(targets) != len(args.text):
        raise SettingsError(f"give --target once for each of the {len(args.text)} source files")
    if args.valid_target and not args.valid:
        raise SettingsError("--valid-target needs its source side: pass --valid too")
    other = initial or open_vocabulary_source(args)
    tokenizer = read_tokenizer(args, other.vocabulary.tokenizer if other else None)
    pairs = [pair for files in zip(args.text, targets, strict=True) for pair in read(*files)]
    limits = given(args, VocabularyLimits)
    corpus = ParallelCorpus.from_pairs(pairs, tokenizer, fused=args.fused, **limits)
    valid = read(args.valid, args.valid_target) if args.valid else None
    source, target = (
        train.with_unknown_word(side, args).vocabulary for side in (corpus.source, corpus.target)
    )
    if other:
        source, target = getattr(other, "source_vocabulary", source), other.vocabulary
    train.train_and_report(initial or train.new_model(args, source, target), corpus, valid, args)


def add_translate(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument(
        "text", type=InputPath, metavar="TEXT", nargs="?", default="-", help="default: stdin"
    )
    add_field(parser)
    parser.add_settings(Translating(), "decoding")
    parser.set_defaults(run=_translate)


def _translate(args: Namespace) -> None:
    settings = Translating(**given(args, Translating))
    lines = (document.text for document in iter_documents(args.text, **text_options(args)))
    for number, translation in enumerate(translate_lines(load_model(args), lines, settings), 1):
        if args.json:
            print_json({"line": number, "translation": translation})
        else:
            print(translation, flush=True)
