"""The list of commands, and the program's entry point."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from scratchlm import __version__, loading
from scratchlm._support.threads import blas_threads
from scratchlm.cli.console import run_and_report
from scratchlm.cli.parser import Commands, Parser
from scratchlm.cli.paths import check_paths
from scratchlm.training.distributed.launch import launched_as

KINDS: Commands = {name: (k.help, k.command) for name, k in loading.KINDS.items() if k.help}
COMMANDS: Commands = {
    "demo": ("train small models on text that ships with Python", "demo.add_demo"),
    "sample": ("write the demo's text to a folder", "demo.add_sample"),
    "train": ("train a model on text files", KINDS),
    "eval": ("measure a model's perplexity on a text", "use.add_eval"),
    "score": ("score each line or record, and filter a corpus", "use.add_score"),
    "accuracy": ("answer minimal pairs, multiple choice or last words", "accuracy.add_accuracy"),
    "compare": ("put several models' scores on one text in a table", "compare.add_compare"),
    "generate": ("write text", "generate.add_generate"),
    "tokenize": ("show how a model cuts text into tokens", "tokenize.add_tokenize"),
    "info": ("describe a model file", "files.add_info"),
    "export": (
        "write a model as ARPA, GGUF or a Hugging Face folder, or its vectors or tokenizer",
        "files.add_export",
    ),
    "quantize": ("store a transformer's weights as int8", "quantize.add_quantize"),
    "mix": ("interpolate several models", "mix.add_mix"),
    "cache": ("let a recurrent model adapt to the text that it reads", "cache.add_cache"),
    "translate": ("translate each line with a seq2seq model", "translate.add_translate"),
    "complete": ("suggest the next words, or the rest of one", "apps.add_complete"),
    "correct": ("correct spelling and misused words", "apps.add_correct"),
    "rescore": ("re-rank n-best lists", "apps.add_rescore"),
    "chat": ("talk to an instruction-tuned model", "chat.add_chat"),
    "serve": ("answer OpenAI's completions API over HTTP", "serve.add_serve"),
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
    if launched_as()[1] == 1 or arguments[:1] not in (["train"], ["score"]):
        return run_and_report(partial(_run, arguments))  # Only those two run under mpiexec.
    from scratchlm.cli.ranks import only_rank_0_prints, train_together

    run = partial(train_together, _parse) if arguments[0] == "train" else _run
    with only_rank_0_prints():
        return run_and_report(partial(run, arguments))


def _parse(arguments: Sequence[str]) -> Namespace:
    parser = Parser(prog="scratchlm", description="Language models from scratch, on a CPU.")
    parser.add_argument("--version", action="version", version=f"scratchlm {__version__}")
    parser.add_commands(COMMANDS)
    args = parser.parse_args(arguments)
    check_paths(args)
    return args


def _run(arguments: Sequence[str]) -> int | None:
    args = _parse(arguments)
    limit = getattr(args, "thread_limit", None)
    with blas_threads(limit) if limit else nullcontext():
        return args.run(args)
