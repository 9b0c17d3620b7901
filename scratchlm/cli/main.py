"""The list of commands, and the one place where an error becomes a line of text."""

import io
import logging
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial

from scratchlm import __version__
from scratchlm.cli.parser import Commands, Parser
from scratchlm.errors import ScratchlmError, with_flags

KINDS: Commands = {
    "ngram": ("counts with smoothing; Kneser-Ney by default", "ngram.add_train"),
    "maxent": ("a log-linear model over n-gram features", "train.add_maxent"),
    "logbilinear": ("predicts the next word's embedding", "train.add_logbilinear"),
    "window": ("a feed-forward network over the last few words", "train.add_window"),
    "autoencoder": ("squeezes each word through a small vector", "train.add_autoencoder"),
    "rnn": ("a plain recurrent network", "train.add_rnn"),
    "lstm": ("a long short-term memory network", "train.add_lstm"),
    "attention": ("a recurrent network that attends to its past", "train.add_attention"),
    "seq2seq": ("an encoder and a decoder, for translation", "translate.add_train"),
    "skipgram": ("word vectors: a word predicts its context", "vectors.add_skipgram"),
    "cbow": ("word vectors: the context predicts a word", "vectors.add_cbow"),
}
COMMANDS: Commands = {
    "demo": ("train small models on text that ships with Python", "demo.add_demo"),
    "sample": ("write the demo's text to a folder", "demo.add_sample"),
    "train": ("train a model on text files", KINDS),
    "eval": ("measure a model's perplexity on a text", "use.add_eval"),
    "score": ("give each line's log-probability", "use.add_score"),
    "generate": ("write text", "use.add_generate"),
    "info": ("describe a model file", "files.add_info"),
    "export": ("write a model as ARPA, or its word vectors", "files.add_export"),
    "mix": ("interpolate several models", "mix.add_mix"),
    "cache": ("let a recurrent model adapt to the text that it reads", "cache.add_cache"),
    "translate": ("translate each line with a seq2seq model", "translate.add_translate"),
    "complete": ("suggest the next words, or the rest of one", "apps.add_complete"),
    "correct": ("correct spelling and misused words", "apps.add_correct"),
    "rescore": ("re-rank n-best lists", "apps.add_rescore"),
    "explain": ("write a page that shows what a model does on a text", "explain.add_explain"),
    "stats": ("count a text's tokens, and fit Zipf's and Heaps' laws", "explain.add_stats"),
    "vectors": ("find similar words, solve analogies, evaluate vectors", "vectors.add_vectors"),
    "index": ("index documents for search", "retrieval.add_index"),
    "search": ("rank the documents of an index", "retrieval.add_search"),
    "course": ("hand out, check and grade coursework", "course.add_course"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments[:1] != ["train"]:
        return _report(_run, arguments)
    from scratchlm.cli.ranks import only_rank_0_prints, train_together

    with only_rank_0_prints():
        return _report(partial(train_together, _parse), arguments)


def _parse(arguments: Sequence[str]) -> Namespace:
    parser = Parser(prog="scratchlm", description="Language models from scratch, on a CPU.")
    parser.add_argument("--version", action="version", version=f"scratchlm {__version__}")
    parser.add_commands(COMMANDS)
    return parser.parse_args(arguments)


def _run(arguments: Sequence[str]) -> int | None:
    args = _parse(arguments)
    return args.run(args)


def _report(run: Callable[[Sequence[str]], int | None], arguments: Sequence[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # What we print, we must be able to read back.
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    log = logging.getLogger("scratchlm")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = run(arguments)
            sys.stdout.flush()
            return status or 0
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except (ScratchlmError, OSError) as error:
        return _fail(f"error: {with_flags(error)}")
    except MemoryError:
        return _fail("error: out of memory: use a smaller model, batch or text")


def _show_warning(message: Warning | str, *where: object, **_: object) -> None:
    text = message if isinstance(message, str) else with_flags(message)
    logging.getLogger("scratchlm").warning("warning: %s", text)


def _fail(message: str, status: int = 1) -> int:
    print("scratchlm:", " ".join(message.splitlines()), file=sys.stderr)
    return status
