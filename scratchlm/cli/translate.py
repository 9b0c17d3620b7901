"""`train seq2seq` and `translate`."""

from argparse import Namespace

from scratchlm.cli import train
from scratchlm.cli.options import (
    add_model,
    add_target,
    add_texts,
    load_model,
    print_json,
    read_text_pairs,
    read_tokenizer,
    text_options,
)
from scratchlm.cli.parser import InputPath, Parser, given
from scratchlm.cli.train import open_vocabulary_source
from scratchlm.errors import SettingsError
from scratchlm.models.seq2seq.translation import Translating, translate_lines
from scratchlm.text.documents import iter_documents
from scratchlm.text.pairs import read_pairs
from scratchlm.text.parallel import ParallelCorpus
from scratchlm.text.vocabulary import VocabularyLimits


def add_train(parser: Parser) -> None:
    train.add_train(parser)
    add_target(parser)
    parser.add_argument(
        "--valid-target", type=InputPath, metavar="TEXT", help="the other side of --valid"
    )
    parser.set_defaults(run=_train)


def _train(args: Namespace) -> None:
    initial = train.check_settings(args)
    if args.valid_target and not args.valid:
        raise SettingsError("--valid-target needs its source side: pass --valid too")
    other = initial or open_vocabulary_source(args)
    tokenizer = read_tokenizer(args, other.vocabulary.tokenizer if other else None)
    limits = given(args, VocabularyLimits)
    corpus = ParallelCorpus.from_pairs(read_text_pairs(args), tokenizer, fused=args.fused, **limits)
    valid = args.valid and list(read_pairs(args.valid, args.valid_target, **text_options(args)))
    # Words seen once become <unk>, so that the model learns how likely an unknown word is.
    drops_rare_words = tokenizer.tokens_are_words and not (limits or other)
    source, target = (
        side.limited(min_count=2).vocabulary
        if drops_rare_words and side.vocabulary.unk_id not in side.ids
        else side.vocabulary
        for side in (corpus.source, corpus.target)
    )
    if other:
        source, target = getattr(other, "source_vocabulary", source), other.vocabulary
    train.train_and_report(initial or train.new_model(args, source, target), corpus, valid, args)


def add_translate(parser: Parser) -> None:
    add_model(parser)
    add_texts(parser)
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
