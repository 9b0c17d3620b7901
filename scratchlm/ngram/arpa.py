r"""ARPA, the text format in which toolkits exchange models: read leniently, written strictly.

    \data\
    ngram 1=4
    ngram 2=3

    \1-grams:
    -0.60206    cat    -0.30103         log₁₀ p, the n-gram, and log₁₀ of its back-off weight
    ...
    \end\
"""

import gzip
import re
import unicodedata
import warnings
from array import array
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from scratchlm._arrays import Floats, Ids
from scratchlm._machine import require_memory
from scratchlm.errors import InputError, ModelFileError, ScratchlmWarning
from scratchlm.ngram.model import NgramModel
from scratchlm.ngram.settings import MAX_ORDER
from scratchlm.ngram.table import BackoffTable
from scratchlm.ngram.trie import Trie
from scratchlm.storage import PathLike, replacing
from scratchlm.text.files import DEFAULT_ENCODING, opener, read_lines
from scratchlm.text.tokenizer import END, Tokenizer
from scratchlm.text.vocabulary import BOS, SPECIAL_WORDS, UNK, Vocabulary

_LN_10 = np.log(10)
_ZERO = -99
"""What ARPA files put for log₁₀ 0."""
_MISSING_UNK = -100
"""log₁₀ p(`<unk>`) if a file has none, as in KenLM."""
_LONGEST_PREAMBLE = 10_000
_INEXPRESSIBLE = {
    "mle": "gives unseen n-grams probability 0",
    "stupid-backoff": "is not a probability, and has a weight for unseen contexts",
}
_FIELD = re.compile(r"[^ \t]+")  # A word may hold a no-break space, at which str.split would cut.


def read_arpa(path: PathLike, *, encoding: str = DEFAULT_ENCODING) -> NgramModel:
    """Read an ARPA file, which may be compressed. The model cuts text at whitespace."""
    reader = _Reader(path, encoding)
    sizes = reader.header()
    needed = sum((90 + 4 * n) * size for n, size in enumerate(sizes, 1))
    require_memory(needed, f"{path}, by its header,", "prune it with the toolkit that made it")
    sections = [reader.section(n, size) for n, size in enumerate(sizes, 1)]
    reader.expect("\\end\\")
    if sizes[1:] == [0] and not sections[0].log_backoff.any():  # See `_lines`.
        sections.pop()
    words = list(reader.ids)
    vocabulary, ids = _vocabulary(words, {words[i] for i in sections[0].ngrams[:, 0].tolist()})
    trie, nodes = Trie.from_ngrams([ids[section.ngrams] for section in sections], len(vocabulary))
    log_prob = np.full(len(trie), np.nan, np.float32)
    log_backoff = np.zeros(len(trie), np.float32)
    log_prob[[0, 1 + UNK]] = 0, _MISSING_UNK * _LN_10
    for section, found in zip(sections, nodes, strict=True):
        line_of = np.zeros(len(trie), np.uint32)
        line_of[found] = section.lines
        for i in np.flatnonzero(line_of[found] != section.lines)[:1]:
            first, second = sorted([section.lines[i], line_of[found[i]]])
            raise reader.error(f"this n-gram is also on line {first}: remove one", second)
        log_prob[found], log_backoff[found] = section.log_prob, section.log_backoff
    log_prob[1:][trie.word[1:] == BOS] = -np.inf
    if np.isnan(log_prob[1 + vocabulary.id(END)]):
        raise reader.error(f"the 1-grams have no {END}, so no sentence could end: add it")
    table = BackoffTable(trie, log_prob, log_backoff[: len(trie.first_child) - 1].copy())
    if np.isnan(log_prob).any():  # A pruned file may lack a prefix. It gets what back-off gives.
        for n, _, lower in table.lower_orders():
            stored, weights = log_prob[trie.level(n)], log_backoff[trie.level(n - 1)]
            backed_off = np.minimum(weights[trie.context_of(n)] + lower, 0)
            np.copyto(stored, backed_off, where=np.isnan(stored))
    return NgramModel(vocabulary, table, {})


class _Section(NamedTuple):
    ngrams: Ids
    log_prob: Floats
    log_backoff: Floats
    lines: Ids


class _Reader:
    """The lines of a file, of which `line` is the first that is not yet understood."""

    def __init__(self, path: PathLike, encoding: str) -> None:
        self.path, self.number, self.line = path, 0, ""
        self.lines = enumerate(read_lines(path, encoding), 1)
        self.ids = {word: i for i, word in enumerate(SPECIAL_WORDS)}

    def error(self, problem: str, number: int | None = None) -> ModelFileError:
        return ModelFileError(f"{self.path}, line {number or self.number}: {problem}")

    def next_line(self) -> None:
        for self.number, line in self.lines:  # noqa: B020
            if line.strip():
                self.line = line.strip()
                return
        raise self.error("the file stops here, without \\end\\: copy it again")

    def expect(self, heading: str) -> None:
        if "".join(self.line.lower().split()) != heading:
            raise self.error(f"expected {heading}, not {self.line[:60]!r}")

    def header(self) -> list[int]:
        """Skip any preamble, and return how many n-grams each order should have."""
        neither = f"{self.path} is neither a scratchlm model nor ARPA"
        try:
            for self.number, line in islice(self.lines, _LONGEST_PREAMBLE):  # noqa: B020
                if line.strip().lower() == "\\data\\":
                    break
            else:
                raise ModelFileError(
                    f"{neither} (it has no \\data\\ line): make a model with scratchlm train"
                )
        except InputError as error:
            cause = error.__cause__
            if isinstance(error, ModelFileError) or not isinstance(cause, UnicodeError | None):
                raise
            raise ModelFileError(f"{neither} that can be read: {error}") from cause
        sizes: list[int] = []
        self.next_line()
        while not sizes or not self.line.startswith("\\"):
            n = len(sizes) + 1
            match = re.fullmatch(rf"(?i)ngram\s*{n}\s*=\s*(\d{{1,18}})", self.line)
            if n > MAX_ORDER:
                raise self.error(f"the highest order that can be read is {MAX_ORDER}")
            if not match:
                raise self.error(f"expected ngram {n}=COUNT, not {self.line[:60]!r}")
            sizes.append(int(match[1]))
            self.next_line()
        return sizes

    def section(self, n: int, size: int) -> _Section:
        """Read the n-grams of one order, up to the next heading."""
        self.expect(f"\\{n}-grams:")
        words, probs, backoffs, lines = array("i"), array("d"), array("d"), array("I")
        ids, id_of, number = self.ids, self.ids.__getitem__, self.number
        for number, line in self.lines:
            fields = line.split() if line.isascii() else _FIELD.findall(line)
            try:
                probs.append(float(fields[0]))
                if len(fields) != n + 1:
                    (backoff,) = fields[n + 1 :]
                backoffs.append(0.0 if len(fields) == n + 1 else float(backoff))
                if n == 1:
                    ids.setdefault(fields[1], len(ids))
                words.extend(map(id_of, fields[1 : n + 1]))
                lines.append(number)
            except KeyError as error:
                raise self.error(f"the word {error} is not among the 1-grams", number) from None
            except (ValueError, IndexError):
                if line.lstrip().startswith("\\"):
                    self.number, self.line = number, line.strip()
                    break
                if line.strip():
                    wanted = f"a log-probability, a {n}-gram and perhaps a back-off weight"
                    raise self.error(f"expected {wanted}, not {line[:60]!r}", number) from None
        else:
            raise self.error("the file stops here, without \\end\\: copy it again", number)
        if len(lines) != size:
            raise self.error(f"{len(lines)} {n}-grams end here, but the header says {size}")
        prob, backoff_weight = np.array(probs), np.array(backoffs)
        # Some toolkits round a probability of 1 to just above it.
        for i in np.flatnonzero(~(prob < 1e-4) | ~(backoff_weight < -_ZERO))[:1]:
            raise self.error("this is not the log of a probability and of a weight", lines[i])
        natural = [
            np.clip(x, -1e30, top) * _LN_10 for x, top in ((prob, 0), (backoff_weight, None))
        ]
        return _Section(np.array(words).reshape(-1, n), natural[0], natural[1], np.array(lines))


def _vocabulary(words: list[str], listed: set[str]) -> tuple[Vocabulary, Ids]:
    """Give each of a file's words its id, spelt as in tokenised text: NFC, `<unk>` for `<UNK>`.

    A word keeps its spelling if the other one is also `listed` among the 1-grams.
    """
    spellings = []
    for word in words:
        usual = (
            word.lower() if word.lower() in SPECIAL_WORDS else unicodedata.normalize("NFC", word)
        )
        spellings.append(word if usual in listed else usual)
        if word not in SPECIAL_WORDS:
            listed.add(usual)
    vocabulary = Vocabulary(spellings, Tokenizer("whitespace"))
    return vocabulary, vocabulary.encode(spellings)


def write_arpa(model: object, path: PathLike) -> None:
    """Write an n-gram model as ARPA, compressed if the name ends in .gz, .bz2 or .xz."""
    if not isinstance(model, NgramModel):
        raise InputError(
            f"ARPA cannot express this {type(model).__name__}, only a single n-gram model: "
            "export one from scratchlm train ngram"
        )
    if model.smoothing in _INEXPRESSIBLE:
        raise InputError(
            f"ARPA cannot express {model.smoothing}, which {_INEXPRESSIBLE[model.smoothing]}: "
            "train with another --smoothing"
        )
    for word in model.vocabulary:
        if not word or re.search(r"[ \0\t-\r\x1c-\x1f]", word):
            raise InputError(
                f"ARPA cannot express the token {word!r}, since whitespace separates its words: "
                "write the text with a symbol such as _ for it, and train again"
            )
    tokenizer = model.vocabulary.tokenizer
    if tokenizer.kind != "whitespace" or tokenizer.lowercase:
        message = "ARPA holds no tokenizer: give it text that is tokenised as this model's was"
        warnings.warn(message, ScratchlmWarning, stacklevel=2)
    with replacing(path) as raw, _compressing(raw, path) as file:
        for text in _lines(model):
            file.write(text.encode())


def _compressing(raw: BinaryIO, path: PathLike) -> AbstractContextManager[Any]:
    compress = opener(path)
    if compress is gzip.open:  # Its header would otherwise name the temporary file.
        return gzip.GzipFile(path, "wb", compresslevel=6, fileobj=raw, mtime=0)
    return nullcontext(raw) if compress is open else compress(raw, "wb")


def _lines(model: NgramModel) -> Iterator[str]:
    table, trie = model._table, model._table.trie
    words = np.array(model.vocabulary.words, object)
    # KenLM loads nothing below order 2, so a unigram model gets an empty section of bigrams.
    sizes = trie.sizes() + [0] * (trie.order == 1)
    yield "\\data\\\n"
    yield from (f"ngram {n}={size}\n" for n, size in enumerate(sizes, 1))
    for n, size in enumerate(sizes, 1):
        yield f"\n\\{n}-grams:\n"
        for nodes in trie.blocks(n) if size else ():
            layout = "%.8g\t" + " ".join(["%s"] * n)
            columns = [
                np.minimum(_log10(table.log_prob[nodes]), 0),
                *words[trie.ngrams(nodes, n).T],
            ]
            if n < trie.order:
                layout += "\t%.8g"
                columns.append(_log10(table.log_backoff[nodes]))
            rows = zip(*(column.tolist() for column in columns), strict=True)
            yield "\n".join(map(layout.__mod__, rows)) + "\n"
    yield "\n\\end\\\n"


def _log10(natural: Floats) -> Floats:
    return np.where(natural == -np.inf, _ZERO, natural.astype(np.float64) / _LN_10)
