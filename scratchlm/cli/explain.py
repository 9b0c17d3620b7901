"""`explain` and `stats`: looking inside a model, and at a text."""

import logging
import os
import re
import textwrap
from argparse import Namespace
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import scratchlm.explain as views
from scratchlm.cli.field import add_field
from scratchlm.cli.options import add_json, add_model, load_model
from scratchlm.cli.parser import Parser, given
from scratchlm.cli.paths import InputPath, OutputPath
from scratchlm.cli.printing import print_result
from scratchlm.cli.tokenizer_options import add_tokenizer, read_tokenizer
from scratchlm.errors import InputError, SettingsError, import_extra
from scratchlm.explain.settings import Counting, Explaining, plot_format
from scratchlm.text.corpus import Corpus
from scratchlm.text.documents import iter_texts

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
        "--compare",
        type=InputPath,
        metavar="MODEL",
        action="append",
        default=[],
        help="another model, whose gradient is plotted beside this one's; may be repeated",
    )
    add_field(parser)
    parser.add_settings(Explaining(), "limits")
    parser.set_defaults(run=_explain)


def _explain(args: Namespace) -> None:
    if args.text == args.target == "-":
        raise SettingsError("only one of TEXT and --target can be standard input")
    settings = Explaining(**given(args, Explaining))
    if Path(args.output).suffix.lower() in (".npz", ".txt", ".png", ".svg", ".pdf"):
        raise SettingsError(f"the page is HTML, so {args.output} will not do: end it in .html")
    text = _lines(args.text, args.words, "--text", args)
    target = _lines(args.target, args.target_text, "--target-text", args)
    paths = [args.model, *args.compare]
    names = [Path(path).name for path in paths]  # A page gets shared, so it names no folder,
    names = names if len(set(names)) == len(names) else paths  # unless that tells models apart.
    page = views.explain(
        _open(args.model, args),
        text,
        target=target,
        compare={n: _open(p, args) for n, p in zip(names[1:], args.compare, strict=True)},
        name=names[0],
        max_tokens=settings.max_tokens,
    )
    page.save(args.output)
    for notice in page.notices:
        logging.getLogger(__name__).info(notice)
    result: dict[str, object] = {"output": args.output, "views": list(page)}
    if "tokens" in page:
        result |= {"tokens": len(page["tokens"].tokens), "perplexity": page["tokens"].perplexity}
    print_result(result | ({"notices": page.notices} if args.json else {}), args.json)


def _is_file(name: str) -> bool:
    """`Path.exists` would raise for a sentence that is too long to be a name."""
    return name == "-" or os.path.lexists(name)


def _lines(
    argument: str | None, words: str | None, flag: str, args: Namespace
) -> Iterable[str] | None:
    """A file's lines, or the text that was typed. A mistyped name never passes as a sentence."""
    if words is not None:
        if argument is not None:
            raise SettingsError(f"{flag} takes the place of {argument}: give only one of them")
        return [words]
    if argument is None:
        return None
    if _is_file(argument):
        return chain.from_iterable(iter_texts(argument, args.field, args.encoding))
    folder = re.split(r"[/\\]", argument)[0]
    is_in_a_folder = folder != argument and (folder in ("", "~") or _is_file(folder))
    if len(argument.split()) < 2 or is_in_a_folder or _ENDS_IN_A_SUFFIX.search(argument):
        raise InputError(
            f"there is no file {argument!r}: check the name or, if this is the text itself, "
            f"pass it with {flag}"
        )
    logging.getLogger(__name__).info("No file is called %r, so it is taken as text.", argument[:60])
    return [argument]


def _open(path: str, args: Namespace) -> Any:
    if _VECTOR_FILE.search(path) and Path(path).is_file():
        from scratchlm.cli.vectors import open_vectors
        from scratchlm.storage import is_model_file

        if not is_model_file(path):
            return open_vectors(path, args.encoding)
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
    read = partial(Corpus.from_files, encoding=args.encoding, field=args.field)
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
