"""`explain` and `stats`: looking inside a model, and at a text."""

import logging
import os
import re
import sys
import tempfile
import textwrap
from argparse import Namespace
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import scratchlm.explain as views
from scratchlm import vectors
from scratchlm._support.writing import is_device
from scratchlm.cli.options import (
    add_field,
    add_json,
    add_model,
    add_tokenizer,
    load_model,
    print_result,
    read_model_file,
    read_tokenizer,
    text_options,
)
from scratchlm.cli.parser import InputPath, OutputPath, Parser, given
from scratchlm.errors import InputError, SettingsError, import_extra
from scratchlm.explain.settings import Counting, Explaining, plot_format
from scratchlm.explain.texts import TextFile
from scratchlm.storage import is_model_file
from scratchlm.text.corpus import Corpus
from scratchlm.text.files import file_name

if TYPE_CHECKING:
    from scratchlm.explain.assembly import Explainable

_ENDS_IN_A_SUFFIX = re.compile(r"\S\.[A-Za-z][A-Za-z\d]{0,4}\s*$")
_VECTOR_FILE = re.compile(r"\.(vec|bin)(\.gz|\.bz2|\.xz|\.zst)?$", re.IGNORECASE)


def add_explain(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument(
        "text",
        type=InputPath,
        metavar="TEXT",
        nargs="?",
        help="a file, or - for standard input. If no file has this name, and it has a space and "
        "does not look like a path, it is the text itself (default: a sample from the model)",
    )
    parser.add_argument(
        "-o", "--output", type=OutputPath, metavar="PAGE", required=True, help="the HTML to write"
    )
    parser.add_argument(
        "--text", dest="words", type=str, metavar="WORDS", help="the text itself, in place of TEXT"
    )
    parser.add_argument(
        "--target",
        type=InputPath,
        metavar="TEXT",
        help="for seq2seq: TEXT's translation, read by the same rule (default: the model's own)",
    )
    parser.add_argument("--target-text", type=str, metavar="WORDS", help="the translation itself")
    parser.add_argument(
        "--versus",
        type=InputPath,
        metavar="TEXT",
        help="a text with as many tokens, read by the same rule: adds activation patching",
    )
    parser.add_argument("--versus-text", type=str, metavar="WORDS", help="that text itself")
    parser.add_argument(
        "--compare",
        type=InputPath,
        metavar="MODEL",
        action="append",
        default=[],
        help="another model, which reads the same text on the same page; may be repeated",
    )
    add_field(parser)
    parser.add_settings(Explaining(), "limits")
    parser.set_defaults(run=_explain)


def _explain(args: Namespace) -> None:
    if [args.text, args.target, args.versus].count("-") > 1:
        raise SettingsError("only one of TEXT, --target and --versus can be standard input")
    require_html(args.output)
    name, *others = page_names([args.model, *args.compare])
    with ExitStack() as stack:
        text = _text(args.text, args.words, "--text", args, stack)
        target = _text(args.target, args.target_text, "--target-text", args, stack)
        compared = (load_model(args, path) for path in args.compare)
        page = views.explain(
            _open(args.model, args),
            text,
            target=target,
            versus=_text(args.versus, args.versus_text, "--versus-text", args, stack),
            compare=dict(zip(others, compared, strict=True)),
            name=name,
            **given(args, Explaining),
        )
    page.save(args.output)
    for notice in page.notices:
        logging.getLogger(__name__).info(notice)
    result: dict[str, object] = {"output": args.output, "views": list(page)}
    if "tokens" in page:
        result |= {"tokens": len(page["tokens"].tokens), "perplexity": page["tokens"].perplexity}
    print_result(result | ({"notices": page.notices} if args.json else {}), args.json)


def require_html(path: str) -> None:
    """Refuse a name that promises another format."""
    if Path(path).suffix.lower() not in ("", ".html", ".htm"):
        raise SettingsError(f"the page is HTML, so {path} will not do: end it in .html")


def page_names(paths: list[str]) -> list[str]:
    """A page gets shared, so it names no folder. Equal names are numbered in the order given."""
    names = [Path(path).absolute().name for path in paths]
    return [name + f" #{n}" * (names.count(name) > 1) for n, name in enumerate(names, 1)]


def text_file(path: str, args: Namespace, stack: ExitStack, is_reread: bool) -> TextFile:
    """A pipe can be read only once, so it is copied if several models must read it."""
    if is_reread and (path == "-" or (is_device(path) and not Path(path).is_dir())):
        copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), Path(file_name(path)).name)
        copy.write_bytes(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes())
        path = str(copy)
    return TextFile(path, **text_options(args))


def _text(
    argument: str | None, words: str | None, flag: str, args: Namespace, stack: ExitStack
) -> Iterable[str] | None:
    """A file, or the text that was typed. A mistyped name never passes as a sentence."""
    if words is not None:
        if argument is not None:
            raise SettingsError(f"{flag} takes the place of {argument}: give only one of them")
        return words
    if argument is None:
        return None
    if argument == "-" or os.path.lexists(argument):  # `Path.exists` raises for a long sentence.
        return text_file(
            argument, args, stack, is_reread=any([args.compare, args.versus, args.versus_text])
        )
    folder = re.split(r"[/\\]", argument)[0]
    is_in_a_folder = folder != argument and (folder in ("", "~") or os.path.lexists(folder))
    if len(argument.split()) < 2 or is_in_a_folder or _ENDS_IN_A_SUFFIX.search(argument):
        raise InputError(
            f"there is no file {argument!r}: check the name or, if this is the text itself, "
            f"pass it with {flag}"
        )
    logging.getLogger(__name__).info("No file is called %r, so it is taken as text.", argument[:60])
    return argument


def _open(path: str, args: Namespace) -> "Explainable":
    if _VECTOR_FILE.search(path) and Path(path).is_file() and not is_model_file(path):
        return read_model_file(vectors.load_vectors, path, args)
    return load_model(args, path)


def add_stats(parser: Parser) -> None:
    parser.add_argument(
        "text", type=InputPath, metavar="TEXT", nargs="+", help="text files; - is standard input"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=OutputPath,
        metavar="PLOT",
        help="also write the plot: .html, .png, .svg or .pdf",
    )
    parser.add_argument(
        "--valid",
        type=InputPath,
        metavar="TEXT",
        help="the text to find unseen n-grams in (default: TEXT's last tenth, against the rest)",
    )
    parser.add_settings(Counting(), "n-grams")
    add_tokenizer(parser)
    add_field(parser)
    add_json(parser)
    parser.set_defaults(run=_stats)


def _stats(args: Namespace) -> None:
    order, tokenizer = Counting(**given(args, Counting)).order, read_tokenizer(args)
    if args.output is not None:  # Any mistake is reported before a long text is read.
        plot_format(args.output)
        import_extra("matplotlib", "plot")
    read = partial(Corpus.from_files, **text_options(args))
    text = read(args.text, tokenizer)
    # A tokenizer that learns has now done so, and --valid must be cut in the same way.
    valid = None if args.valid is None else read(args.valid, text.vocabulary.tokenizer)
    found = views.stats(text, valid, order=order)
    if args.output is not None:
        found.save(args.output)
    print_result(found.describe(), args.json)
    if not args.json:
        from scratchlm.explain.text_stats import EXPONENTS

        print(f"\n{textwrap.fill(EXPONENTS, 88)}")
