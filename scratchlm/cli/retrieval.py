"""`index` and `search`."""

import re
from argparse import Namespace
from typing import Any

import scratchlm
from scratchlm import retrieval
from scratchlm.cli.options import (
    add_encoding,
    add_field,
    add_json,
    print_json,
    print_result,
    table,
    text_options,
)
from scratchlm.cli.parser import InputPath, ModelOutput, Parser, given
from scratchlm.errors import InputError, SettingsError
from scratchlm.retrieval.analyzer import stemmer
from scratchlm.retrieval.files import read_documents, read_list
from scratchlm.retrieval.results import Hit
from scratchlm.retrieval.settings import Matching, Mining, Ranking
from scratchlm.retrieval.trec import trec_run
from scratchlm.storage import is_model_file

_RUN_DEPTH = 1000
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")  # Such characters could control the terminal.


def add_index(parser: Parser) -> None:
    parser.add_argument(
        "corpus",
        metavar="CORPUS",
        nargs="+",
        type=InputPath,
        help="folders of text files, files of one document a line, or JSON Lines, CSV, TSV or "
        "Parquet with an id, a title and a text; - is standard input",
    )
    parser.add_argument(
        "-o", "--output", metavar="INDEX", type=ModelOutput, required=True, help="the file to write"
    )
    parser.add_argument(
        "--stem", metavar="LANGUAGE", type=str, help="stem the words; english also drops stop words"
    )
    parser.add_argument(
        "--fold-accents", action="store_true", help="ignore accents, so that zurich finds Zürich"
    )
    stop = parser.add_mutually_exclusive_group()
    stop.add_argument(
        "--stop-words",
        metavar="FILE",
        type=InputPath,
        help="drop these words; english is the built-in list",
    )
    stop.add_argument("--no-stop-words", action="store_true", help="drop no words")
    parser.add_argument(
        "--concepts", metavar="FILE", type=InputPath, help="also index these concepts, one a line"
    )
    parser.add_argument(
        "--mine-concepts", action="store_true", help="also index the corpus's own collocations"
    )
    parser.add_settings(Matching(), "matching concepts")
    parser.add_settings(Mining(), "mining concepts")
    add_field(parser)
    add_encoding(parser)
    add_json(parser)
    parser.set_defaults(run=_index)


def _index(args: Namespace) -> None:
    matching, mining = given(args, Matching), given(args, Mining)
    has_concepts = args.concepts is not None or args.mine_concepts
    if mining and not args.mine_concepts:
        raise SettingsError("--min-count and --min-npmi are for mining: add --mine-concepts")
    if matching and not has_concepts:
        raise SettingsError("--max-gap is for concepts: add --concepts FILE or --mine-concepts")
    max_gap = Matching(**matching).max_gap
    Mining(**mining)  # A wrong flag is refused before a long read.
    if args.stem is not None:
        stemmer(args.stem)

    stop_words = [] if args.no_stop_words else args.stop_words
    if args.stop_words not in (None, "english"):
        stop_words = read_list(args.stop_words, args.encoding)
    concepts = [] if args.concepts is None else read_list(args.concepts, args.encoding)
    documents = read_documents(args.corpus, **text_options(args))
    if args.mine_concepts:
        concepts += retrieval.mine_concepts(documents, **mining)
    lexicon = retrieval.Lexicon(concepts, max_gap=max_gap) if has_concepts else None
    index = retrieval.Index(
        documents,
        stem=args.stem,
        stop_words=stop_words,
        fold_accents=args.fold_accents,
        lexicon=lexicon,
    )
    index.save(args.output)
    print_result(index.describe(), args.json)


def add_search(parser: Parser) -> None:
    parser.add_argument(
        "index", metavar="INDEX", type=InputPath, help="a file from scratchlm index"
    )
    parser.add_argument("query", metavar="QUERY", nargs="*", type=str, help="the words to look for")
    parser.add_argument(
        "--queries",
        metavar="FILE",
        nargs="+",
        type=InputPath,
        help="print a TREC run for the queries in these files, in any format that index reads; "
        f"--top is then {_RUN_DEPTH} unless given",
    )
    parser.add_argument("--explain", action="store_true", help="show each term's share of a score")
    parser.add_settings(Ranking(), "ranking")
    add_field(parser)
    add_encoding(parser)
    add_json(parser)
    parser.set_defaults(run=_search)


def _search(args: Namespace) -> None:
    if bool(args.query) == (args.queries is not None):
        raise SettingsError("give either a QUERY or --queries FILE")
    if args.explain and not (args.query or args.json):
        raise SettingsError("a TREC run has no room for --explain: add --json, or give one QUERY")
    settings = given(args, Ranking)
    method = Ranking(**settings).method
    index = _load_index(args.index)
    if args.query:
        query = " ".join(args.query)
        hits = index.search(query, snippets=True, explain=args.explain, **settings)
        if args.json:
            print_json({"query": query, "results": _as_json(hits)})
        else:
            _print_hits(hits)
        return

    queries = read_documents(args.queries, **text_options(args))
    settings = {"top": _RUN_DEPTH, "explain": args.explain, **settings}
    results = ((key, index.search(text, **settings)) for key, text in queries.items())
    if args.json:
        for key, hits in results:
            print_json({"id": key, "query": queries[key], "results": _as_json(hits)})
    else:
        for line in trec_run(results, f"scratchlm-{method}"):
            print(line)


def _load_index(path: str) -> "retrieval.Index":
    # `load` would take any other file, such as a corpus, for an ARPA file.
    index = scratchlm.load(path) if is_model_file(path) else None
    if not isinstance(index, retrieval.Index):
        raise InputError(f"{path} is not an index: make one with scratchlm index CORPUS -o INDEX")
    return index


def _as_json(hits: list[Hit]) -> list[dict[str, Any]]:
    results = []
    for rank, hit in enumerate(hits, 1):
        result: dict[str, Any] = {"rank": rank, "id": hit.id, "score": hit.score}
        if hit.snippet is not None:
            result["snippet"] = hit.snippet
        if hit.shares is not None:
            result["shares"] = [share._asdict() for share in hit.shares]
        results.append(result)
    return results


def _print_hits(hits: list[Hit]) -> None:
    for result in _as_json(hits):
        shares = table(result["shares"]) if "shares" in result else []
        heading = f"{result['rank']}. {result['id']}  ({result['score']:.4f})"
        for line in (heading, *(f"   {line}" for line in (result["snippet"], *shares))):
            print(_CONTROL.sub("\ufffd", line))
