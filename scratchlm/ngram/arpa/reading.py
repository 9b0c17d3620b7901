"""Reading ARPA files, as the various toolkits write them."""

import re
import unicodedata
from array import array
from itertools import islice
from typing import NamedTuple

import numpy as np

from scratchlm._arrays import Floats, Ids
from scratchlm._machine import require_memory
from scratchlm.errors import InputError, ModelFileError, quote, with_flags
from scratchlm.ngram.model import NgramModel
from scratchlm.ngram.settings import MAX_ORDER
from scratchlm.ngram.table import BackoffTable
from scratchlm.ngram.trie import Trie
from scratchlm.storage import PathLike
from scratchlm.text.files import DEFAULT_ENCODING, read_lines
from scratchlm.text.tokenizers import END, START, UNKNOWN, Tokenizer
from scratchlm.text.vocabulary import Vocabulary

_LN_10 = np.log(10)
_LARGEST_WEIGHT = 99
"""No real back-off weight has a larger log₁₀."""
_MISSING_UNK = -100
"""log₁₀ p(`<unk>`) if a file has none, as in KenLM."""
_LONGEST_PREAMBLE = 10_000
_SPECIAL_WORDS = (UNKNOWN, START, END)


def read_arpa(path: PathLike, *, encoding: str = DEFAULT_ENCODING) -> NgramModel:
    """Read an ARPA file, which may be compressed. The model cuts text at whitespace."""
    reader = _Reader(path, encoding)
    sizes = reader.header()
    needed = sum((90 + 4 * n) * size for n, size in enumerate(sizes, 1))
    require_memory(needed, f"{path}, by its header,", "prune it with the toolkit that made it")
    sections = [reader.section(n, size) for n, size in enumerate(sizes, 1)]
    reader.expect("\\end\\")
    if sizes[1:] == [0] and not sections[0].log_backoff.any():  # A unigram model, padded for KenLM.
        sections.pop()
    words = list(reader.ids)
    vocabulary, ids = _vocabulary(words, {words[i] for i in sections[0].ngrams[:, 0].tolist()})
    trie, nodes = Trie.from_ngrams([ids[section.ngrams] for section in sections], len(vocabulary))
    log_prob = np.full(len(trie), np.nan, np.float32)
    log_backoff = np.zeros(len(trie), np.float32)
    log_prob[[0, 1 + vocabulary.id(UNKNOWN)]] = 0, _MISSING_UNK * _LN_10
    for section, found in zip(sections, nodes, strict=True):
        line_of = np.zeros(len(trie), np.uint32)
        line_of[found] = section.lines
        for i in np.flatnonzero(line_of[found] != section.lines)[:1]:
            first, second = sorted([section.lines[i], line_of[found[i]]])
            raise reader.error(f"this n-gram is also on line {first}: remove one", second)
        log_prob[found], log_backoff[found] = section.log_prob, section.log_backoff
    log_prob[1:][trie.word[1:] == vocabulary.start_id] = -np.inf
    if np.isnan(log_prob[1 + vocabulary.end_id]):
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
        self.ids = {word: i for i, word in enumerate(_SPECIAL_WORDS)}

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
            raise self.error(f"expected {heading}, not {quote(self.line)}")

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
            raise ModelFileError(f"{neither} that can be read: {with_flags(error)}") from cause
        sizes: list[int] = []
        self.next_line()
        while not sizes or not self.line.startswith("\\"):
            n = len(sizes) + 1
            match = re.fullmatch(rf"(?i)ngram\s*{n}\s*=\s*(\d{{1,18}})", self.line)
            if n > MAX_ORDER:
                raise self.error(f"the highest order that can be read is {MAX_ORDER}")
            if not match:
                raise self.error(f"expected ngram {n}=COUNT, not {quote(self.line)}")
            sizes.append(int(match[1]))
            self.next_line()
        return sizes

    def section(self, n: int, size: int) -> _Section:
        """Read the n-grams of one order, up to the next heading."""
        self.expect(f"\\{n}-grams:")
        words, probs, backoffs, lines = array("i"), array("d"), array("d"), array("I")
        ids, id_of, number = self.ids, self.ids.__getitem__, self.number
        for number, line in self.lines:
            # As in KenLM, only spaces and tabs separate fields. `split()` would cut at more.
            fields = line.replace("\t", " ").split(" ")
            if "" in fields:
                fields = list(filter(None, fields))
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
                problem = f"the word {quote(error.args[0])} is not among the 1-grams"
                raise self.error(problem, number) from None
            except (ValueError, IndexError):
                if line.lstrip().startswith("\\"):
                    self.number, self.line = number, line.strip()
                    break
                if line.strip():
                    wanted = f"a log-probability, a {n}-gram and perhaps a back-off weight"
                    raise self.error(f"expected {wanted}, not {quote(line)}", number) from None
        else:
            raise self.error("the file stops here, without \\end\\: copy it again", number)
        if len(lines) != size:
            raise self.error(f"{len(lines)} {n}-grams end here, but the header says {size}")
        prob, backoff_weight = np.array(probs), np.array(backoffs)
        # Some toolkits round a probability of 1 to just above it.
        for i in np.flatnonzero(~(prob < 1e-4) | ~(backoff_weight < _LARGEST_WEIGHT))[:1]:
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
            word.lower() if word.lower() in _SPECIAL_WORDS else unicodedata.normalize("NFC", word)
        )
        spellings.append(word if usual in listed else usual)
        if word not in _SPECIAL_WORDS:
            listed.add(usual)
    vocabulary = Vocabulary(spellings, Tokenizer("whitespace"))
    return vocabulary, vocabulary.encode(spellings)
