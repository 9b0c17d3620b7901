"""Scoring and filtering a corpus of any size, a block at a time, on several threads or ranks."""

import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from scratchlm._support.machine import blas_threads, keep_freed_memory, parallel_map
from scratchlm._support.processes import can_fork, forked_map
from scratchlm._support.progress import progress_bar
from scratchlm._support.settings import takes
from scratchlm._support.writing import PathLike, is_device
from scratchlm.errors import InputError, OutputError, SettingsError, option, warn
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.inference.records import Scoring, Tally, record_as_json, require_field, scored_lines
from scratchlm.inference.scoring import require_normalized
from scratchlm.text.documents import RecordFile, text_column
from scratchlm.text.fields import Column, Record, find_field
from scratchlm.text.files import (
    DEFAULT_ENCODING,
    Paths,
    Reading,
    file_name,
    list_files,
)
from scratchlm.text.json_lines import json_records, texts_at_once, to_json
from scratchlm.text.numbering import warn_of_unknown_words
from scratchlm.text.results import check_results_name, packed, writing_results

Value = TypeVar("Value")
Write = Callable[[bytes], object]
Document = tuple[str, str, str]
"""A text, its record's fields as a JSON object, and the given text."""
Block = Sequence[list[str]]
"""The same three, as a list of each."""

_CHARACTERS_AT_ONCE = 1 << 22
_BYTES_WORTH_FORKING = 1 << 22
_SCORES_LENGTH = 64
_SMALL_BLOCK = 1 << 16
"""In characters, where a token takes much time or memory. Its texts are batched by length."""


class Ranks(Protocol):
    """The processes that `mpiexec` started, as `training.distributed.ranks.join_ranks` gives."""

    rank: int
    size: int

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, in the order of the ranks."""


@takes(Scoring)
def score_files(
    model: LanguageModel,
    paths: Paths,
    output: PathLike | None = None,
    *,
    field: str | None = None,
    format: str | None = None,
    encoding: str = DEFAULT_ENCODING,
    progress: bool = False,
    ranks: Ranks | None = None,
    **options: Any,
) -> Tally:
    """Write each document that passes, with its scores, as JSON Lines or CSV, in order.

    `output` is compressed as its suffix says, and None is standard output. With `ranks`, each
    scores a share of the files, and the output is the same as from one process.
    """
    settings = Scoring(**options)
    has_limit = settings.max_perplexity or settings.max_bits_per_byte
    (require_normalized if has_limit else require_language_model)(model)
    job = _Job(model, settings, list_files(paths), field, format, encoding, output, progress)
    if output is not None:
        _check_output(output, job.files)
    if ranks and ranks.size > 1:
        tally = _share(job, ranks)
    elif output is None:
        tally = job.require_text(job.run(job.files, lambda data: sys.stdout.write(data.decode())))
    else:
        with writing_results(output) as write:
            tally = job.require_text(job.run(job.files, write))
    warn_of_unknown_words(tally.oov, tally.words, model.vocabulary.tokenizer, training=False)
    return tally


@dataclass
class _Job:
    """This thread reads and writes, while others score and compress."""

    model: LanguageModel
    settings: Scoring
    files: list[PathLike]
    field: str | None
    format: str | None
    encoding: str
    output: PathLike | None
    progress: bool

    def run(self, files: Sequence[PathLike], write: Write) -> Tally:
        keep_freed_memory()  # Every block allocates the same large arrays again.
        total = Tally()
        size = sum(map(_size, files)) or None
        is_large = (size or 0) > _BYTES_WORTH_FORKING
        each = forked_map if is_large and _is_our_ngram(self.model) and can_fork() else parallel_map
        with progress_bar("scoring", size, "B", show=self.progress, unit_scale=True) as bar:
            for data, tally, position in each(self._score, self._blocks(files)):
                write(data)
                total = total.plus(tally)
                bar.set_postfix_str(f"{total.documents:,} scored, {total.kept:,} kept", False)
                bar.update(max(position - bar.n, 0))
        return total

    def require_text(self, tally: Tally) -> Tally:
        if not tally.documents:
            others = ", and so are the other files" * (len(self.files) > 1)
            raise InputError(f"{file_name(self.files[0])} is empty{others}")
        return tally

    def _score(self, item: tuple[Block, int]) -> tuple[bytes, Tally, int]:
        (texts, objects, contexts), position = item
        given = contexts if self.settings.given else None
        lines, tally = scored_lines(self.model, texts, objects, given, self.settings)
        return packed(lines, self.output), tally, position

    def _blocks(self, files: Sequence[PathLike]) -> Iterator[tuple[Block, int]]:
        """Each block, and how many bytes had been read from the disk by its end."""
        done = 0
        for path in files:
            reading = Reading()
            for block in self._blocks_of(RecordFile(path, self.format, self.encoding, reading)):
                yield block, done + reading.position()
            done += _size(path)

    def _blocks_of(self, file: RecordFile) -> Iterator[Block]:
        settings, column = self.settings, text_column(file, self.field)
        is_costly = self.model.context or settings.per_word or "per_token" in settings.names
        most = _SMALL_BLOCK if is_costly else _CHARACTERS_AT_ONCE
        if column and file.is_json_lines and not (settings.given or settings.per_word):
            first = 1
            for lines in _groups(map(str.strip, file.whole_lines()), len, most):
                if texts := texts_at_once(lines, column, frozenset(settings.names)):
                    yield texts, lines, []
                elif any(lines):
                    yield _columns(self._of_records(json_records(lines, file.name, first), column))
                first += len(lines)
            return
        records = column and self._of_records(file.records([column]), column)
        documents = records or self._of_lines(file)
        yield from map(_columns, _groups(documents, lambda each: sum(map(len, each)), 2 * most))

    def _of_records(self, records: Iterable[Record], column: Column) -> Iterator[Document]:
        names, given = frozenset(self.settings.names), self.settings.given
        for record in records:
            text = record.text(column)
            context = require_field(record, given, "given").text(given) if given else ""
            if given and self.model.vocabulary.tokenizer.newline_is_text:
                _warn_of_no_space(context, text)
            shown = _without(record, column) if self.settings.per_word else record
            yield text, record_as_json(shown, names), context

    def _of_lines(self, file: RecordFile) -> Iterator[Document]:
        if self.settings.given:
            raise InputError(f"{file.name} is plain text, which has no field for {option('given')}")
        start = f'{{"file": {to_json(file.name)}, ' if len(self.files) > 1 else "{"
        for n, text in self.model.vocabulary.tokenizer.sentences(file.lines()):
            own = "" if self.settings.per_word else f', "text": {to_json(text)}'
            yield text, f'{start}"line": {n}{own}}}', ""


def _is_our_ngram(model: LanguageModel) -> bool:
    """It is so fast that the time goes to JSON, which threads must take in turns.

    A user's subclass, patch or tokenizer is never forked, since what it changes would be lost.
    """
    is_patched = getattr(model.score, "__module__", None) != type(model).__module__
    is_ours = type(model).__module__ == "scratchlm.ngram.model" and not is_patched
    return is_ours and not model.vocabulary.tokenizer.own_class


def _groups(
    items: Iterable[Value], size: Callable[[Value], int], most: int
) -> Iterator[list[Value]]:
    """Lists of about `most` characters. An item counts as more, since its scores take room too."""
    group, total = [], 0
    for item in items:
        group.append(item)
        if (total := total + size(item) + _SCORES_LENGTH) >= most:
            yield group
            group, total = [], 0
    if group:
        yield group


def _columns(documents: Iterable[Document]) -> Block:
    return [list(column) for column in zip(*documents, strict=True)]


def _without(record: Record, column: Column) -> Record:
    """A word's row does not repeat the whole text. A record with nothing else gives its line."""
    name = find_field(column, tuple(record.fields))
    fields = {key: value for key, value in record.fields.items() if key != name}
    return record._replace(fields=fields or {"line": record.line}, json="")


def _warn_of_no_space(given: str, text: str) -> None:
    if re.fullmatch(r"[\w.,:;?!][a-z]", given[-1:] + text[:1], re.ASCII | re.IGNORECASE):
        warn("some texts follow the given text with no space: begin a new word with one")


def _share(job: _Job, ranks: Ranks) -> Tally:
    """Each rank scores a run of files into a part beside the output. Rank 0 joins the parts."""
    if job.output is None or any(path == "-" or is_device(path) for path in job.files):
        cure = f"name the files, and the {option('output')}"
        raise SettingsError(f"{ranks.size} ranks share files, not pipes: {cure}")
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
            with writing_results(job.output) as write:
                for rank in range(ranks.size):
                    with Path(folder, str(rank)).open("rb") as source:
                        for data in iter(partial(source.read, 1 << 20), b""):
                            write(data)
    return tally


def _check_output(output: PathLike, files: Sequence[PathLike]) -> None:
    check_results_name(output)
    if Path(output).is_file() and any(
        _size(path) and Path(path).samefile(output) for path in files
    ):
        raise OutputError(f"{output} is also an input, and would be lost: choose another output")


def _size(path: PathLike) -> int:
    return Path(path).stat().st_size if path != "-" and Path(path).is_file() else 0
