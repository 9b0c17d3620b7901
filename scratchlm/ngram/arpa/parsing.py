"""The header and the sections of an ARPA file, as the various toolkits write them."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, TextIO

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.machine import parallel_map
from scratchlm._support.writing import PathLike
from scratchlm.errors import ModelFileError, quote
from scratchlm.ngram.arpa.kernels import parse_lines
from scratchlm.ngram.settings import MAX_ORDER
from scratchlm.ngram.spellings import Spellings, spell
from scratchlm.text.tokenizers import END, START, UNKNOWN, Tokenizer

SPECIAL_WORDS = (UNKNOWN, START, END)
TOKENIZER_COMMENT = "# scratchlm tokenizer: "
KENLM_TOKENIZER = Tokenizer("ascii_whitespace")
"""For a file without that comment."""

_LARGEST_WEIGHT = 99
"""No real back-off weight has a larger log₁₀."""
_LONGEST_PREAMBLE = 10_000
_BLOCK_CHARACTERS = 1 << 20
_LINES_WORTH_COMPILING = 20_000


class Section(NamedTuple):
    """The n-grams of one order, with their natural logarithms and their line numbers."""

    ngrams: Ids
    log_prob: Floats
    log_backoff: Floats
    lines: Ids


class Parser:
    """Reads a file in order. `line` is the first line that is not yet understood."""

    def __init__(self, file: TextIO, path: PathLike) -> None:
        self.file, self.path, self.number, self.line = file, path, 0, ""
        self.ids = {word: i for i, word in enumerate(SPECIAL_WORDS)}
        self.tokenizer: str | None = None  # Its settings as JSON, if the preamble has them.
        self._read_ahead = ""  # What followed a heading in its block.

    def error(self, problem: str, number: int | None = None) -> ModelFileError:
        """The error for a problem on this line, or on the given one."""
        return ModelFileError(f"{self.path}, line {number or self.number}: {problem}")

    def expect(self, heading: str) -> None:
        """Refuse the file unless this line is the heading."""
        if "".join(self.line.lower().split()) != heading:
            raise self.error(f"expected {heading}, not {quote(self.line)}")

    def skip_preamble(self) -> bool:
        r"""Read up to `\data\`, and return whether it was found."""
        for self.number in range(1, _LONGEST_PREAMBLE + 1):
            line = self.file.readline().strip().lstrip("\ufeff")
            if line.startswith(TOKENIZER_COMMENT):
                self.tokenizer = line.removeprefix(TOKENIZER_COMMENT)
            elif line.lower() == "\\data\\":
                return True
        return False

    def header(self) -> list[int]:
        """How many n-grams each order should have."""
        sizes: list[int] = []
        self._next_line()
        while not sizes or not self.line.startswith("\\"):
            n = len(sizes) + 1
            match = re.fullmatch(rf"(?i)ngram\s*{n}\s*=\s*(\d{{1,18}})", self.line)
            if n > MAX_ORDER:
                raise self.error(f"the highest order that can be read is {MAX_ORDER}")
            if not match:
                raise self.error(f"expected ngram {n}=COUNT, not {quote(self.line)}")
            sizes.append(int(match[1]))
            self._next_line()
        return sizes

    def section(self, n: int, size: int) -> Section:
        """Read the n-grams of one order, up to the next heading."""
        self.expect(f"\\{n}-grams:")
        if n > 1 and size >= _LINES_WORTH_COMPILING:
            parse = partial(self._parse_block, n, spell(list(self.ids)))
            blocks = list(parallel_map(parse, self._blocks()))
        else:  # Unigrams get their ids in the order of their lines.
            blocks = [self._parse_block(n, None, block) for block in self._blocks()]
        if not self.line:
            raise self._stops_early()
        section = Section(*map(np.concatenate, zip(*blocks, strict=True)))
        if (found := len(section.lines)) != size:
            raise self.error(f"{found} {n}-grams end here, but the header says {size}")
        return section

    def parse_line(self, line: str, n: int, number: int) -> tuple[list[int], tuple[float, float]]:
        """The ids of one line's n-gram, and its two logarithms."""
        # As in KenLM, only spaces and tabs separate fields. `split()` would cut at more.
        fields = list(filter(None, line.replace("\t", " ").split(" ")))
        try:
            (log_backoff,) = ["0"] if len(fields) == n + 1 else fields[n + 1 :]
            numbers = float(fields[0]), float(log_backoff)
        except ValueError:
            wanted = f"a log-probability, a {n}-gram and perhaps a back-off weight"
            raise self.error(f"expected {wanted}, not {quote(line)}", number) from None
        if "\0" in line:
            raise self.error("this is binary, not text: it has a NUL", number)
        if n == 1:
            return [self.ids.setdefault(fields[1], len(self.ids))], numbers
        try:
            return [self.ids[word] for word in fields[1 : n + 1]], numbers
        except KeyError as error:
            problem = f"the word {quote(error.args[0])} is not among the 1-grams"
            raise self.error(problem, number) from None

    def _parse_block(self, n: int, words: Spellings | None, block: tuple[Ids, int, int]) -> Section:
        """Given `words`, the kernel reads the usual lines. `parse_line` reads the rest."""
        text, first, count = block
        ngrams, numbers = np.empty((count, n), np.int32), np.full((count, 2), np.nan)
        lines = np.arange(first, first + count, dtype=np.uint32)
        if words:
            parse_lines(text, words, ngrams, numbers)
        if unread := np.flatnonzero(np.isnan(numbers[:, 0])).tolist():
            edges = np.append(0, np.flatnonzero(text == ord("\n")) + 1)
            blank = []
            for i in unread:
                line = str(text[edges[i] : edges[i + 1] - 1].data, "utf-8", "surrogatepass")
                if line.strip():
                    ngrams[i], numbers[i] = self.parse_line(line, n, first + i)
                else:
                    blank.append(i)
            if blank:
                ngrams, numbers, lines = (np.delete(a, blank, 0) for a in (ngrams, numbers, lines))
        log_prob, log_backoff = numbers.T
        # Some toolkits round a probability of 1 to just above it.
        for i in np.flatnonzero(~(log_prob < 1e-4) | ~(log_backoff < _LARGEST_WEIGHT))[:1]:
            raise self.error("this is not the log of a probability and of a weight", lines[i])
        return Section(ngrams, _natural(np.minimum(log_prob, 0)), _natural(log_backoff), lines)

    def _blocks(self) -> Iterator[tuple[Ids, int, int]]:
        """Yield whole lines as UTF-8, with the first one's number and how many there are.

        This stops at a heading, which becomes `line`. At the file's end, `line` is empty.
        """
        self.line = ""
        while not self.line:
            text = self._read_ahead or self.file.read(_BLOCK_CHARACTERS) + self.file.readline()
            if not text:
                return
            text += "\n" * (not text.endswith("\n"))
            end = _first_heading(text)
            heading, _, self._read_ahead = text[end:].partition("\n")
            data = np.frombuffer(text[:end].encode("utf-8", "surrogatepass"), np.uint8)
            first, count = self.number + 1, int(np.count_nonzero(data == ord("\n")))
            self.line, self.number = heading.strip(), self.number + count + bool(heading)
            yield data, first, count

    def _next_line(self) -> None:
        for line in iter(self.file.readline, ""):
            self.number, self.line = self.number + 1, line.strip()
            if self.line:
                return
        raise self._stops_early()

    def _stops_early(self) -> ModelFileError:
        return self.error("the file stops here, without \\end\\: copy it again")


def _first_heading(text: str) -> int:
    """Where the first line that starts with a backslash begins, or else the text's length."""
    at = text.find("\\")
    while at >= 0:
        start = text.rfind("\n", 0, at) + 1
        if not text[start:at].strip():
            return start
        at = text.find("\\", text.index("\n", at))
    return len(text)


def _natural(log10: Floats) -> Floats:
    return (np.maximum(log10, -1e30) * np.log(10)).astype(np.float32)
