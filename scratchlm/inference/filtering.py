"""Scoring and filtering a corpus of any size, a block at a time, on several threads or ranks."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
from tqdm import tqdm

from scratchlm._support.machine import keep_freed_memory
from scratchlm._support.settings import suggests_keywords
from scratchlm._support.threads import blas_threads, parallel_map
from scratchlm.errors import InputError, OutputError, SettingsError
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.inference.records import Block, Scoring, Tally, scored_lines
from scratchlm.inference.scoring import require_normalized
from scratchlm.storage import PathLike, check_writable, is_device, replacing
from scratchlm.text.advice import warn_of_unknown_words
from scratchlm.text.compression import compress, format_suffix
from scratchlm.text.documents import JSON_SUFFIXES, Entry, open_documents
from scratchlm.text.files import DEFAULT_ENCODING, Paths, Reading, file_name, list_files

Value = TypeVar("Value")
Write = Callable[[bytes], object]

_CHARACTERS_AT_ONCE = 1 << 22
_DOCUMENTS_AT_ONCE = 1 << 15
_DOCUMENTS_WITH_TOKENS_AT_ONCE = 64
_SECONDS_BETWEEN_LOG_LINES = 15


class Ranks(Protocol):
    """The processes that `mpiexec` started, as `training.distributed.launch.join_ranks` gives."""

    rank: int
    size: int

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, in the order of the ranks."""


@suggests_keywords
def score_files(
    model: LanguageModel,
    paths: Paths,
    output: PathLike | None = None,
    *,
    field: str | None = None,
    encoding: str = DEFAULT_ENCODING,
    max_perplexity: float | None = None,
    max_bits_per_byte: float | None = None,
    per_token: bool = False,
    exp_entropy: bool = False,
    progress: bool = False,
    ranks: Ranks | None = None,
) -> Tally:
    """Write each document that passes, with its scores, as JSON Lines. The order is kept.

    `output` is compressed as its suffix says, and None is standard output. With `ranks`, each
    scores a share of the files, and the output is the same as from one process.
    """
    settings = Scoring.pick(locals())
    has_limit = max_perplexity or max_bits_per_byte
    (require_normalized if has_limit else require_language_model)(model)
    job = _Job(model, settings, list_files(paths, encoding), field, encoding, output, progress)
    if output is not None:
        _check_output(output, job.files)
    if ranks and ranks.size > 1:
        tally = _share(job, ranks)
    elif output is None:
        tally = job.require_text(job.run(job.files, lambda data: sys.stdout.write(data.decode())))
    else:
        with replacing(output) as file:
            tally = job.require_text(job.run(job.files, file.write))
    warn_of_unknown_words(tally.oov, tally.words, model.vocabulary.tokenizer, training=False)
    return tally


@dataclass
class _Job:
    """This thread reads and writes, while others parse, score and compress."""

    model: LanguageModel
    settings: Scoring
    files: list[PathLike]
    field: str | None
    encoding: str
    output: PathLike | None
    progress: bool

    def run(self, files: Sequence[PathLike], write: Write) -> Tally:
        keep_freed_memory()  # Every block allocates the same large arrays again.
        total = Tally()
        with closing(_Progress(sum(map(_size, files)), self.progress)) as bar:
            for data, tally, position in parallel_map(self._score, self._blocks(files)):
                write(data)
                total = total.plus(tally)
                bar.show(position, total)
        return total

    def require_text(self, tally: Tally) -> Tally:
        if not tally.documents:
            others = ", and so are the other files" * (len(self.files) > 1)
            raise InputError(f"{file_name(self.files[0])} is empty{others}")
        return tally

    def _score(self, task: tuple[Block, int]) -> tuple[bytes, Tally, int]:
        lines, tally = scored_lines(self.model, task[0], self.settings)
        # A lone surrogate has no UTF-8, and its escape is valid JSON.
        return compress(lines.encode(errors="backslashreplace"), self.output or ""), tally, task[1]

    def _blocks(self, files: Sequence[PathLike]) -> Iterator[tuple[Block, int]]:
        """Each block, with the number of bytes that have been read from the disk by its end."""
        has_tokens = self.settings.per_token or self.settings.exp_entropy
        most = _DOCUMENTS_WITH_TOKENS_AT_ONCE if has_tokens else _DOCUMENTS_AT_ONCE
        done = 0
        for path in files:
            reading = Reading()
            source, entries = open_documents(path, self.field, self.encoding, reading)
            if source.field is None:
                entries = self.model.vocabulary.tokenizer.sentences(
                    str(line) for _, line in entries
                )
            for some in _batched(entries, most):
                position = done + (reading.position() or _size(path))
                yield Block(source, some, len(self.files) > 1), position
            done += _size(path)


class _Progress:
    """A bar on a terminal. In a log file, it is a line now and then."""

    def __init__(self, total_bytes: int, shown: bool) -> None:
        self._total, self._shown, self._logged = total_bytes, shown, time.perf_counter()
        self._bar = tqdm(
            total=total_bytes or None,
            disable=not (shown and sys.stderr.isatty()),
            leave=False,
            unit="B",
            unit_scale=True,
        )

    def show(self, position: int, tally: Tally) -> None:
        text = f"{tally.documents:,} scored, {tally.kept:,} kept"
        if not self._bar.disable:
            self._bar.set_postfix_str(text, refresh=False)
            self._bar.update(position - self._bar.n)
        elif self._shown and time.perf_counter() - self._logged >= _SECONDS_BETWEEN_LOG_LINES:
            self._logged = time.perf_counter()
            print(f"{position / self._total:4.0%} {text}" if self._total else text, file=sys.stderr)

    def close(self) -> None:
        self._bar.close()


def _share(job: _Job, ranks: Ranks) -> Tally:
    """Each rank scores a run of files into a part beside the output. Rank 0 joins the parts."""
    if job.output is None or any(path == "-" or is_device(path) for path in job.files):
        raise SettingsError(f"{ranks.size} ranks share files, not pipes: name the files, and -o")
    sizes = np.array([_size(path) + 1 for path in job.files])
    owners = (ranks.size * (sizes.cumsum() - sizes / 2) / sizes.sum()).astype(int)
    mine = [path for path, owner in zip(job.files, owners, strict=True) if owner == ranks.rank]
    with ExitStack() as cleanup:
        folder = ""
        if ranks.rank == 0:
            beside = None if is_device(job.output) else Path(job.output).resolve().parent
            parts = tempfile.TemporaryDirectory(
                prefix=".parts-", dir=beside, ignore_cleanup_errors=True
            )
            folder = cleanup.enter_context(parts)
        folder = ranks.gather(folder)[0]
        with Path(folder, str(ranks.rank)).open("wb") as part, blas_threads(1):
            own = job.run(mine, part.write)
        tally = job.require_text(reduce(Tally.plus, ranks.gather(own)))
        if ranks.rank == 0:
            with replacing(job.output) as file:
                for rank in range(ranks.size):
                    with Path(folder, str(rank)).open("rb") as source:
                        shutil.copyfileobj(source, file)
    return tally


def _check_output(output: PathLike, files: Sequence[PathLike]) -> None:
    if format_suffix(output) not in ("", *JSON_SUFFIXES):
        raise OutputError(
            f"scores are written as JSON Lines, which the name {output} does not say: "
            "end it in .jsonl, and then in .gz, .bz2, .xz or .zst if you wish"
        )
    check_writable(output)
    compress(b"", output)  # Its library may be missing.
    if Path(output).is_file() and any(
        _size(path) and Path(path).samefile(output) for path in files
    ):
        raise OutputError(f"{output} is also an input, and would be lost: choose another output")


def _batched(entries: Iterator[Entry], most: int) -> Iterator[list[Entry]]:
    block: list[Entry] = []
    size = 0
    for entry in entries:
        block.append(entry)
        if isinstance(entry[1], str):
            size += len(entry[1])
        else:
            size += sum(len(value) for value in entry[1].values() if isinstance(value, Sized))
        if size >= _CHARACTERS_AT_ONCE or len(block) >= most:
            yield block
            block, size = [], 0
    if block:
        yield block


def _size(path: PathLike) -> int:
    return Path(path).stat().st_size if path != "-" and Path(path).is_file() else 0
