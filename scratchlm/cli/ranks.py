"""`train` under `mpiexec`: only rank 0 prints, and the ranks of a host share one text."""

import io
import os
import socket
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm._support.mapping import MappedFile, blocks_of, reporting_disk_errors
from scratchlm._support.writing import is_device
from scratchlm.cli.parser import input_paths
from scratchlm.errors import InputError, MissingExtraError, SettingsError
from scratchlm.text.corpus import Corpus
from scratchlm.text.vocabulary import Vocabulary
from scratchlm.training.distributed.ranks import Ranks, join_ranks, launched_as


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
        args.run(args)


def shared_corpus(
    read: Callable[[], Corpus],
    ranks: Ranks,
    vocabulary: Vocabulary | None,
    classes: Mapping[str, object],
    folder: Path | None,
) -> Corpus:
    """Call `read` on the first rank of each host. All of the host's ranks then map its ids.

    So a text is tokenised once a host, and the system keeps one copy of the pages that are in use.
    """
    hosts = ranks.gather(socket.gethostname())
    reader = hosts.index(hosts[ranks.rank])
    found: tuple[Any, ...] = ()
    with ExitStack() as until_all_have_mapped:
        if ranks.rank == reader:
            corpus = read()
            with reporting_disk_errors(folder):
                file = until_all_have_mapped.enter_context(tempfile.NamedTemporaryFile(dir=folder))
                file.writelines(block.data for block in blocks_of(corpus.ids))
                file.flush()
            words = None if vocabulary else corpus.vocabulary.to_json()
            found = file.name, corpus.tokens, corpus._continues, words
        name, tokens, continues, words = ranks.gather(found)[reader]
        # Windows lets only a temporary handle open a temporary file.
        flags = os.O_RDONLY | getattr(os, "O_TEMPORARY", 0)
        with os.fdopen(os.open(name, flags), "rb") as shared:
            ids: Ids = np.ndarray(tokens, np.int32, MappedFile.of(shared))
        ranks.gather(None)
    corpus = Corpus(ids, vocabulary or Vocabulary.from_json(words, classes))
    corpus.temp_dir, corpus._continues = folder, continues
    return corpus


def _require_shareable(args: Namespace, ranks: Ranks) -> None:
    if not getattr(args, "uses_trainer", False):
        raise SettingsError(
            f"this kind of model trains in one process, not {ranks.size}: run it without mpiexec"
        )
    if len(set(map(tuple, ranks.gather(list(input_paths(args)))))) > 1:
        raise SettingsError("the ranks name different files: give them all the same command")
    for path in input_paths(args):
        if path == "-" or (is_device(path) and not Path(path).is_dir()):
            name = "standard input" if path == "-" else f"the pipe {path}"
            raise InputError(
                f"{ranks.size} ranks cannot each read {name}: save it to a file, and name that"
            )
