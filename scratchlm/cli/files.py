"""`info` and `export`: commands about a model's file."""

import os
from argparse import Namespace

from scratchlm.cli.options import add_model, load_model, print_result
from scratchlm.cli.parser import OutputFolder, OutputPath, Parser
from scratchlm.errors import SettingsError
from scratchlm.text.compression import format_suffix


def add_info(parser: Parser) -> None:
    add_model(parser)
    parser.set_defaults(run=_info)


def _info(args: Namespace) -> None:
    print_result(load_model(args).describe(), args.json)


def export_path(name: str) -> OutputPath:
    """A folder if the name ends as a folder's does, and otherwise a file."""
    return (OutputFolder if name.endswith(("/", os.sep)) else OutputPath)(name)


def add_export(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument(
        "output",
        type=export_path,
        metavar="OUT",
        help="ends in .arpa, .vec, .bin, .json (the tokenizer), .gguf (for llama.cpp) or / "
        "(a Hugging Face folder)",
    )
    parser.set_defaults(run=_export)


def _export(args: Namespace) -> None:
    suffix = format_suffix(args.output)
    if isinstance(args.output, OutputFolder):
        from scratchlm.pretrained.writing import check_export_folder, save_pretrained

        check_export_folder(args.output)  # Before a long download.
        save_pretrained(load_model(args), args.output)
    elif suffix == ".arpa":
        from scratchlm.ngram.arpa import write_arpa

        write_arpa(load_model(args), args.output)
    elif suffix in (".vec", ".bin", ".txt"):
        from scratchlm.vectors.files import write_vectors

        write_vectors(load_model(args), args.output)
    elif args.output.lower().endswith(".gguf"):
        from scratchlm.pretrained.gguf import write_gguf

        write_gguf(load_model(args), args.output)
    elif args.output.lower().endswith(".json"):
        from scratchlm.text.tokenizer_json import write_tokenizer_json

        if not hasattr(model := load_model(args), "vocabulary"):
            raise SettingsError(f"{args.model} has no tokenizer to export")
        write_tokenizer_json(model.vocabulary, args.output)
    else:
        raise SettingsError(
            f"{args.output} picks no format: end it in .arpa, .vec, .bin, .json, .gguf or /"
        )
    if args.json:
        print_result({"output": args.output}, as_json=True)
