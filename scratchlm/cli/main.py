"""The program's entry point: the list of commands, and how an error becomes a line of text."""

import errno
import io
import logging
import os
import signal
import stat
import sys
import threading
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr, suppress
from functools import partial
from typing import NoReturn, TextIO, cast

from scratchlm import __version__, loading
from scratchlm._support.machine import blas_threads
from scratchlm.cli.parser import Commands, Parser, check_paths, flag
from scratchlm.errors import ScratchlmError, spelling_options
from scratchlm.training.distributed.ranks import launched_as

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


class Terminated(KeyboardInterrupt):
    """SIGTERM, which `kill`, `timeout` and job schedulers send. It cleans up as Ctrl-C does."""


def run_and_report(command: Callable[[], int | None]) -> int:
    """Run a command, print its warnings and any error that a user can cause, return its status."""
    _open_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):  # What we print, we must be able to read back.
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    stderr = cast(TextIO, _NeverFails(sys.stderr))
    with redirect_stderr(stderr), warnings.catch_warnings(), spelling_options(flag):
        log = logging.getLogger("scratchlm")
        log.handlers = [logging.StreamHandler()]
        log.setLevel(logging.INFO)
        warnings.showwarning = _show_warning
        try:
            return _status_of(command)
        finally:
            try:
                sys.stdout.flush()
            except OSError:
                _discard(sys.stdout)


def _status_of(command: Callable[[], int | None]) -> int:
    try:
        with _catching_sigterm():
            status = command()
        sys.stdout.flush()
        return status or 0
    except Terminated:
        return _fail("terminated", 143)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except (ScratchlmError, OSError) as error:
        if _is_closed_pipe(error):  # The reader, such as `head`, has had enough.
            return 0
        return _fail(f"error: {error}")
    except MemoryError:
        return _fail("error: out of memory: use a smaller model, batch or text")
    except RuntimeError as error:
        if "can't start new thread" not in str(error):  # Python has no type for this.
            raise
        return _fail(
            "error: the system will not start so many threads: "
            "pass a smaller --threads, or set OMP_NUM_THREADS=1"
        )


@contextmanager
def _catching_sigterm() -> Iterator[None]:
    def terminate(number: int, frame: object) -> NoReturn:
        raise Terminated

    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


class _NeverFails:
    """Standard error, for a job that must go on when nobody is reading about its progress."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            _discard(self._stream)
        return len(text)

    def flush(self) -> None:
        """Each write has been flushed already."""

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


def _open_closed_streams() -> None:
    """After `>&-`, a stream is None, and the next file to be opened would take its descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: PTH123, SIM115


def _discard(stream: TextIO) -> None:
    """Send a broken stream to the null device, or Python would complain of it again on exit."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _is_closed_pipe(error: Exception) -> bool:
    if sys.platform == "win32" and type(error) is OSError and error.errno == errno.EINVAL:
        return error.filename is None and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    return isinstance(error, BrokenPipeError)


def _show_warning(message: Warning | str, *where: object, **_: object) -> None:
    logging.getLogger("scratchlm").warning("warning: %s", message)


def _fail(message: str, status: int = 1) -> int:
    print("scratchlm:", " ".join(message.splitlines()), file=sys.stderr)
    return status
