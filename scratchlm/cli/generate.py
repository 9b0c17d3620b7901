"""`generate`: a continuation, or a number of whole lines."""

from argparse import Namespace

from scratchlm.cli.field import add_field
from scratchlm.cli.options import add_model, load_model
from scratchlm.cli.parser import Parser, given
from scratchlm.cli.paths import InputPath
from scratchlm.cli.printing import print_json
from scratchlm.inference.decoding import Decoding, stream_text


def add_generate(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument(
        "--prompt", type=str, default="", metavar="TEXT", help="the text to continue"
    )
    parser.add_argument(
        "--count", type=int, metavar="N", help="write N whole lines, of up to 1,000 tokens each"
    )
    parser.add_argument(
        "--new-only",
        type=InputPath,
        metavar="TEXT",
        help="write only lines that are not in this file",
    )
    parser.add_argument(
        "--documents", action="store_true", help="for a bpe model: count documents, not lines"
    )
    add_field(parser)
    parser.add_settings(Decoding(), "decoding")
    parser.set_defaults(run=_generate)


def _generate(args: Namespace) -> None:
    model, decoding = load_model(args), given(args, Decoding)
    if args.count is None and args.new_only is None and not args.documents:
        pieces = stream_text(model, args.prompt, Decoding(**decoding))
        if not args.json:
            for piece in pieces:
                print(piece, end="", flush=True)
        texts = ["".join(pieces)]  # What is left to print.
    else:
        from scratchlm.inference.lines import generate_lines
        from scratchlm.text.documents import iter_documents

        old = iter_documents(args.new_only or [], args.field, args.encoding)
        texts = generate_lines(
            model,
            1 if args.count is None else args.count,
            args.prompt,
            new_only=(document.text for document in old),
            documents=args.documents,
            **decoding,
        )
    for text in texts:
        if args.json:
            print_json({"text": text})
        else:
            print(text)
