"""`tokenize`: show how a model cuts text into tokens."""

from argparse import Namespace

from scratchlm.cli.options import add_field, add_model, load_model, print_json, text_options
from scratchlm.cli.parser import InputPath, Parser
from scratchlm.errors import InputError
from scratchlm.pretrained.folder import is_pretrained
from scratchlm.pretrained.opening import load_vocabulary
from scratchlm.text.documents import iter_documents
from scratchlm.text.tokenizer_json import read_tokenizer_json
from scratchlm.text.vocabulary import Vocabulary


def add_tokenize(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument(
        "text",
        metavar="TEXT",
        nargs="*",
        type=InputPath,
        help="files or folders (default: standard input)",
    )
    add_field(parser)
    parser.set_defaults(run=_tokenize)


def _tokenize(args: Namespace) -> None:
    """Print one line of JSON for each line or record."""
    vocabulary = _read_vocabulary(args)
    for document in iter_documents(args.text or "-", **text_options(args)):
        try:
            ids = vocabulary.encode(document.text)
        except InputError as error:
            raise InputError(f"{document.file}, line {document.line}: {error}") from error
        print_json({"tokens": vocabulary.labels(ids), "ids": ids.tolist()})


def _read_vocabulary(args: Namespace) -> Vocabulary:
    if args.model.lower().endswith(".json"):
        return read_tokenizer_json(args.model)
    if is_pretrained(args.model):
        return load_vocabulary(args.model)
    vocabulary = getattr(load_model(args), "vocabulary", None)
    if not isinstance(vocabulary, Vocabulary):
        raise InputError(f"{args.model} has no tokenizer: name a model from scratchlm train")
    return vocabulary
