"""`train` under `mpiexec`: only rank 0 prints, and some inputs cannot be shared."""

import io
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

from scratchlm.cli.paths import input_paths
from scratchlm.errors import InputError, MissingExtraError, SettingsError
from scratchlm.storage import is_device
from scratchlm.training.distributed.launch import join_ranks, launched_as
from scratchlm.training.distributed.ranks import Ranks
from scratchlm.training.times import remember_training_time


@contextmanager
def only_rank_0_prints() -> Iterator[None]:
    """Rank 0 hears of any other rank's error, so nothing is lost."""
    if launched_as()[0] == 0:
        yield
        return
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        yield


def train_together(parse: Callable[[Sequence[str]], Namespace], arguments: Sequence[str]) -> None:
    """Run `train`. The ranks meet before anything else, so that they can share any error."""
    try:
        ranks = join_ranks()
    except MissingExtraError:
        if launched_as()[0]:
            return  # If this rank failed too, the launcher might kill rank 0 before it printed.
        raise
    with ranks.together():
        args = parse(arguments)
        if ranks.size > 1:
            _require_shareable(args, ranks)
        started = time.perf_counter()
        args.run(args)
        if not getattr(args, "uses_trainer", False):  # The trainer keeps its own clock.
            remember_training_time(args.output, time.perf_counter() - started)


def _require_shareable(args: Namespace, ranks: Ranks) -> None:
    if not getattr(args, "uses_trainer", False):
        raise SettingsError(
            f"this kind of model trains in one process, not {ranks.size}: run it without mpiexec"
        )
    for path in input_paths(args):
        if path == "-" or (is_device(path) and not Path(path).is_dir()):
            name = "standard input" if path == "-" else f"the pipe {path}"
            raise InputError(
                f"{ranks.size} ranks cannot each read {name}: save it to a file, and name that"
            )
