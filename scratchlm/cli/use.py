"""`eval`, `score` and `generate`: what any next-token model can do."""

from argparse import Namespace
from dataclasses import asdict
from itertools import islice
from typing import Any

import scratchlm
from scratchlm.cli.options import add_model, load_model
from scratchlm.cli.parser import Parser, given
from scratchlm.cli.printing import print_json, print_result
from scratchlm.errors import InputError
from scratchlm.inference.decoding import Decoding
from scratchlm.inference.protocol import require_language_model
from scratchlm.models.settings import DynamicSettings
from scratchlm.text.corpus import Corpus
from scratchlm.text.files import read_lines
from scratchlm.text.parallel import read_pairs

_SENTENCES_AT_ONCE = 4096


def add_eval(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument("text", metavar="TEXT", help="held-out text; - is standard input")
    parser.add_argument("--target", metavar="TEXT", help="for seq2seq: TEXT's translations")
    parser.add_argument(
        "--beam", type=int, metavar="N", help="for seq2seq's BLEU (default: greedy)"
    )
    parser.add_argument(
        "--dynamic", action="store_true", help="let a recurrent model learn from TEXT as it reads"
    )
    parser.add_settings(DynamicSettings(), "dynamic evaluation")
    parser.set_defaults(run=_eval)


def _eval(args: Namespace) -> None:
    model = load_model(args)
    if args.target or args.beam or hasattr(model, "source_vocabulary"):
        pairs = read_pairs(args.text, args.target, args.encoding)
        result = asdict(scratchlm.evaluate_translation(model, pairs, beam=args.beam))
    else:
        vocabulary = require_language_model(model).vocabulary
        corpus = Corpus.from_files(args.text, vocabulary=vocabulary, encoding=args.encoding)
        dynamic = given(args, DynamicSettings)
        if args.dynamic or dynamic:
            result = asdict(scratchlm.evaluate_dynamically(model, corpus, **dynamic))
        else:
            result = asdict(scratchlm.evaluate(model, corpus))
        if args.dynamic or dynamic or model.adaptive:
            result["adaptive"] = True
    print_result(result, args.json)


def add_score(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument("text", metavar="TEXT", nargs="?", default="-", help="default: stdin")
    parser.add_argument(
        "--per-token",
        action="store_true",
        help="add each token's log-probability and branching factor",
    )
    parser.set_defaults(run=_score)


def _score(args: Namespace) -> None:
    model = require_language_model(load_model(args))
    tokenizer = model.vocabulary.tokenizer
    sentences = tokenizer.sentences(read_lines(args.text, args.encoding))
    block = list(islice(sentences, _SENTENCES_AT_ONCE))
    if not block:
        raise InputError(f"{'standard input' if args.text == '-' else args.text} is empty")
    while block:
        corpus = Corpus.from_sentences([text for _, text in block], model.vocabulary)
        log_probs = scratchlm.score_sentences(model, corpus).tolist()
        for (line, text), log_prob, ids in zip(block, log_probs, corpus, strict=True):
            result = {"line": line, "text": text, "log_prob": log_prob, "tokens": len(ids)}
            if args.per_token:
                result["per_token"] = _per_token(model, text)
            print_json(result)
        block = list(islice(sentences, _SENTENCES_AT_ONCE))


def _per_token(model: Any, text: str) -> list[dict[str, Any]]:
    tokens = list(map(asdict, scratchlm.score_tokens(model, text)))
    if hasattr(model, "trace"):  # An n-gram model also says which order answered.
        for token, path in zip(tokens, model.trace(text), strict=True):
            token["order"] = path.order
    return tokens


def add_generate(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument("--prompt", default="", metavar="TEXT", help="the text to continue")
    parser.add_settings(Decoding(), "decoding")
    parser.set_defaults(run=_generate)


def _generate(args: Namespace) -> None:
    text = scratchlm.generate(load_model(args), args.prompt, **given(args, Decoding))
    if args.json:
        print_json({"text": text})
    else:
        print(text)
