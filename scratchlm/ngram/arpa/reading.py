"""From the sections of an ARPA file to a model."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from scratchlm._support.machine import require_memory
from scratchlm.errors import InputError, ModelFileError
from scratchlm.ngram.arpa.parsing import SPECIAL_WORDS, Parser, Section
from scratchlm.ngram.model import NgramModel
from scratchlm.ngram.table import BackoffTable
from scratchlm.ngram.trie import Trie
from scratchlm.storage import PathLike
from scratchlm.text.files import DEFAULT_ENCODING, open_text
from scratchlm.text.tokenizers import END, UNKNOWN, Tokenizer
from scratchlm.text.vocabulary import Vocabulary

_MISSING_UNK = -100 * np.log(10)
"""log p(`<unk>`) if a file has none, as in KenLM."""


def read_arpa(path: PathLike, *, encoding: str = DEFAULT_ENCODING) -> NgramModel:
    """Read an ARPA file, which may be compressed. The model cuts text at whitespace."""
    return _read(path, encoding, verbatim=False)


def read_verbatim(path: PathLike) -> NgramModel:
    """Read as KenLM does: the words keep their spelling, and `<s>` keeps its probability."""
    return _read(path, DEFAULT_ENCODING, verbatim=True)


def _read(path: PathLike, encoding: str, verbatim: bool) -> NgramModel:
    parser, sections = _parse(path, encoding)
    if len(sections) == 2 and not len(sections[1].lines) and not sections[0].log_backoff.any():
        sections.pop()  # A unigram model, padded for KenLM.
    words = list(parser.ids)
    words = _respelt(words, {words[i] for i in sections[0].ngrams[:, 0].tolist()}, verbatim)
    vocabulary = Vocabulary(words, Tokenizer("whitespace"))
    groups = [section.ngrams for section in sections]
    if len(vocabulary) < len(words):  # `<UNK>` has become `<unk>`, so later words have moved up.
        ids = vocabulary.encode(words)
        groups = [ids[group] for group in groups]
    trie, nodes = Trie.from_ngrams(groups, len(vocabulary))
    log_prob = np.full(len(trie), np.nan, np.float32)
    log_backoff = np.zeros(len(trie.first_child) - 1, np.float32)
    line_of = np.zeros(len(trie), np.uint32)
    for n, (section, found) in enumerate(zip(sections, nodes, strict=True), 1):
        log_prob[found] = section.log_prob
        if n < trie.order:
            log_backoff[found] = section.log_backoff
        if np.count_nonzero(~np.isnan(log_prob[trie.level(n)])) < len(found):
            line_of[found] = section.lines
            i = np.argmax(line_of[found] != section.lines)
            first, second = sorted([section.lines[i], line_of[found[i]]])
            raise parser.error(f"this n-gram is also on line {first}: remove one", second)
    unknown, start = 1 + vocabulary.id(UNKNOWN), 1 + vocabulary.start_id
    for node, default in ((0, 0), (unknown, _MISSING_UNK), (start, -np.inf)):
        log_prob[node] = default if np.isnan(log_prob[node]) else log_prob[node]
    if np.isnan(log_prob[1 + vocabulary.end_id]):
        raise parser.error(f"the 1-grams have no {END}, so no sentence could end: add it")
    if not verbatim:
        log_prob[1:][trie.word[1:] == vocabulary.start_id] = -np.inf
    table = BackoffTable(trie, log_prob, log_backoff)
    table.fill_missing()  # A pruned file may lack a prefix.
    return NgramModel(vocabulary, table, {})


def _parse(path: PathLike, encoding: str) -> tuple[Parser, list[Section]]:
    neither, is_arpa = f"{path} is neither a scratchlm model nor ARPA", False
    try:
        with open_text(path, encoding, newline=None) as file:
            parser = Parser(file, path)
            if not (is_arpa := parser.skip_preamble()):
                raise ModelFileError(
                    f"{neither} (it has no \\data\\ line): make a model with scratchlm train"
                )
            sizes = parser.header()
            needed = sum((62 + 4 * n) * size for n, size in enumerate(sizes, 1))
            advice = "prune it with the toolkit that made it"
            require_memory(needed, f"{path}, by its header,", advice)
            sections = [parser.section(n, size) for n, size in enumerate(sizes, 1)]
            parser.expect("\\end\\")
            return parser, sections
    except InputError as error:
        cause = error.__cause__
        if (
            is_arpa
            or isinstance(error, ModelFileError)
            or not isinstance(cause, UnicodeError | None)
        ):
            raise
        raise ModelFileError(f"{neither} that can be read: {error}") from cause


def _respelt(words: Sequence[str], listed: set[str], verbatim: bool) -> list[str]:
    """A file's words, spelt as in tokenised text: `<unk>` for `<UNK>` and, unless `verbatim`, NFC.

    A word keeps its spelling if the other one is also `listed` among the 1-grams.
    """
    spellings = []
    for word in words:
        usual = word if verbatim else unicodedata.normalize("NFC", word)
        usual = word.lower() if word.lower() in SPECIAL_WORDS else usual
        spellings.append(word if usual in listed else usual)
        if word not in SPECIAL_WORDS:
            listed.add(usual)
    return spellings
