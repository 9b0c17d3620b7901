"""From the sections of an ARPA file to a model."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from scratchlm._support.machine import require_memory
from scratchlm._support.writing import PathLike
from scratchlm.errors import InputError, ModelFileError
from scratchlm.ngram.arpa.parsing import KENLM_TOKENIZER, SPECIAL_WORDS, Parser, Section
from scratchlm.ngram.model import NgramModel
from scratchlm.ngram.table import BackoffTable
from scratchlm.ngram.trie import Trie
from scratchlm.text.files import DEFAULT_ENCODING, open_text
from scratchlm.text.tokenizers import END, UNKNOWN, Tokenizer
from scratchlm.text.tokenizers.saving import tokenizer_from_json
from scratchlm.text.vocabulary import Vocabulary

_MISSING_UNK = -100 * np.log(10)
"""log p(`<unk>`) if a file has none, as in KenLM."""


def read_arpa(
    path: PathLike,
    *,
    encoding: str = DEFAULT_ENCODING,
    classes: Mapping[str, object] | None = None,
) -> NgramModel:
    """Read an ARPA file, which may be compressed. `classes` holds a user's tokenizer by name.

    A file that scratchlm wrote names its tokenizer. With any other, text is cut as by KenLM.
    """
    parser, sections = _parse(path, encoding)
    if parser.tokenizer is None:
        return _model(parser, sections, KENLM_TOKENIZER)
    try:
        tokenizer = tokenizer_from_json(json.loads(parser.tokenizer), classes or {})
    except ModelFileError:
        raise
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ModelFileError(
            f"{path}: its comment on the tokenizer is damaged, or from a newer scratchlm: {error}"
        ) from error
    return _model(parser, sections, tokenizer)


def read_verbatim(path: PathLike) -> NgramModel:
    """Read as KenLM does: with no tokenizer, and with any probability that `<s>` is given."""
    return _model(*_parse(path, DEFAULT_ENCODING), KENLM_TOKENIZER, verbatim=True)


def _model(
    parser: Parser, sections: list[Section], tokenizer: Tokenizer, verbatim: bool = False
) -> NgramModel:
    if len(sections) == 2 and not len(sections[1].lines) and not sections[0].log_backoff.any():
        sections.pop()  # A unigram model, padded for KenLM.
    words = list(parser.ids)
    words = _respelt(words, {words[i] for i in sections[0].ngrams[:, 0].tolist()})
    vocabulary = Vocabulary(words, tokenizer)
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
        if is_arpa or isinstance(error, ModelFileError) or isinstance(error.__cause__, OSError):
            raise
        raise ModelFileError(f"{neither} that can be read: {error}") from error


def _respelt(words: Sequence[str], listed: set[str]) -> list[str]:
    """A file's words, with `<unk>` for `<UNK>`, and likewise for the other special words.

    A word keeps its spelling if the other one is also `listed` among the 1-grams.
    """
    capitalized = {word.lower(): word for word in words if word.lower() in SPECIAL_WORDS}
    usual = {word: lower for lower, word in capitalized.items() if lower not in listed}
    return [usual.get(word, word) for word in words]
