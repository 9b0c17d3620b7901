"""`train skipgram`, `train cbow`, and `vectors`: the questions that word vectors answer."""

from argparse import SUPPRESS, Namespace

from scratchlm import vectors
from scratchlm.cli.options import (
    add_encoding,
    add_field,
    add_json,
    add_plugin,
    open_vectors,
    print_json,
    print_result,
    table,
    text_options,
)
from scratchlm.cli.parser import InputPath, OutputPath, Parser, given
from scratchlm.cli.train import add_training_text, read_training_text, read_valid_text
from scratchlm.storage import check_model_name
from scratchlm.text.compression import format_suffix
from scratchlm.text.vocabulary import VocabularyLimits
from scratchlm.vectors.evaluation import Scoring
from scratchlm.vectors.files import SUFFIXES
from scratchlm.vectors.settings import MIN_COUNT, VectorTraining


def add_train(parser: Parser) -> None:
    add_training_text(parser, OutputPath)  # `_train` checks the name, as it knows more formats.
    parser.add_settings(VectorTraining(), "training", leave_out=["method"])
    parser.epilog = (
        f"With no limit on the vocabulary, --min-count is {MIN_COUNT}. "
        "A MODEL that ends in .vec, .txt or .bin, and then perhaps in .gz, .bz2, .xz or .zst, "
        "is written in word2vec's format."
    )
    parser.set_defaults(run=_train, method=parser.name)


def _train(args: Namespace) -> None:
    settings = given(args, VectorTraining)
    VectorTraining(**settings)  # Refuses a bad setting before the text is read.
    if not (given(args, VocabularyLimits) or args.vocab_from):
        args.min_count = MIN_COUNT
    is_word2vec = format_suffix(args.output) in SUFFIXES
    if not is_word2vec:
        check_model_name(args.output)
    corpus = read_training_text(args)
    trained = vectors.train_vectors(corpus, read_valid_text(args, corpus.vocabulary), **settings)
    if is_word2vec:
        vectors.write_vectors(trained, args.output)
    else:
        trained.save(args.output)
    if args.json:
        print_json({"output": args.output, **trained.describe()})


def add_vectors(parser: Parser) -> None:
    parser.add_commands(
        {
            "similar": ("list the words nearest to a word", _add_similar),
            "analogy": ("list the words nearest to WORD - MINUS + PLUS", _add_analogy),
            "eval": ("score vectors on analogies or on rated pairs of words", _add_eval),
        }
    )


def _add_source(parser: Parser) -> None:
    parser.add_argument(
        "model",
        metavar="VECTORS",
        type=InputPath,
        help="trained vectors, a neural model, or a word2vec, fastText .vec or GloVe file",
    )
    add_plugin(parser)
    add_json(parser)


def _add_question(parser: Parser) -> None:
    _add_source(parser)
    parser.add_argument(  # The vectors are the only file here.
        "--encoding", dest="model_encoding", type=str, default=SUPPRESS, help="as --model-encoding"
    )
    parser.add_argument("word", metavar="WORD", type=str, help="such as king")
    parser.add_argument("--top", type=int, default=10, metavar="N", help="answers (default: 10)")


def _add_similar(parser: Parser) -> None:
    _add_question(parser)
    parser.set_defaults(run=_similar)


def _similar(args: Namespace) -> None:
    _print_words(open_vectors(args.model, args).similar(args.word, args.top), args.json)


def _add_analogy(parser: Parser) -> None:
    _add_question(parser)
    parser.add_argument("minus", metavar="MINUS", type=str, help="such as male")
    parser.add_argument("plus", metavar="PLUS", type=str, help="such as female")
    parser.set_defaults(run=_analogy)


def _analogy(args: Namespace) -> None:
    source = open_vectors(args.model, args)
    _print_words(source.analogy(args.word, args.minus, args.plus, args.top), args.json)


def _print_words(answers: list[tuple[str, float]], as_json: bool) -> None:
    rows = [{"word": word, "cosine": cosine} for word, cosine in answers]
    if as_json:
        print_json(rows)
    else:
        print(*table(rows), sep="\n")


def _add_eval(parser: Parser) -> None:
    _add_source(parser)
    parser.add_argument(
        "files",
        metavar="FILE",
        nargs="+",
        type=InputPath,
        help="four words a line, or two words and a rating",
    )
    add_field(parser, "the column of the ratings, or three columns, as in left,right,rating")
    add_encoding(parser)
    parser.add_settings(Scoring(), "scoring")
    parser.set_defaults(run=_eval)


def _eval(args: Namespace) -> None:
    source = open_vectors(args.model, args)
    options = {**text_options(args), **given(args, Scoring)}
    for place, path in enumerate(args.files):
        scores = vectors.evaluate_vectors(source, path, **options)
        if place and not args.json:
            print()
        print_result({"file": path, **scores}, args.json)
