"""From files and strings to the sentences that a tokenizer cuts into tokens.

Here a sentence is whatever gets one end token. For most tokenizers that is a line or a paragraph.
For one whose newlines are tokens, such as `bpe`, it is a whole document.
"""

import os
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, repeat
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm._support.writing import PathLike
from scratchlm.errors import InputError, option, warn
from scratchlm.text.documents import open_texts
from scratchlm.text.files import Paths, Reading, file_name, list_files, split_lines
from scratchlm.text.tokenizers import BPETokenizer, Tokenizer, without_markers
from scratchlm.text.vocabulary import END_OF_TEXT

Text: TypeAlias = str | Iterable[str] | Iterable[Sequence[str]]
"""A whole text, its lines, or its sentences as lists of tokens."""

Sentence: TypeAlias = tuple[str | list[str], bool, bool]
"""Its text or its tokens, and then `continues` and `is_cut`, which `Block` explains."""

_SENTENCES_AT_ONCE = 1 << 16
_CHARACTERS_AT_ONCE = 1 << 22
_FIRST_LINES = 2000
_AFTER_A_WORD = " \n，。"
_SEPARATOR = re.compile(rf"\n?{re.escape(END_OF_TEXT)}(?: *\n)?")
_SEPARATOR_LINE = re.compile(rf"(?:\A|\n)(?:{re.escape(END_OF_TEXT)} *(?:\n|\Z))+")


class Block(NamedTuple):
    """Sentences that are tokenised together. They are all strings, or all lists of tokens.

    `continues` says of each whether it is in the same record as the one before it.
    If `is_cut`, the last is a long document that goes on in the next block.
    """

    sentences: list[Any]
    continues: list[bool]
    is_cut: bool


def in_blocks(sentences: Iterable[Sentence]) -> Iterator[Block]:
    """Group sentences, so that no block has too many of them or is too long."""
    texts, continues, length = [], [], 0
    for text, is_in_record, is_cut in sentences:
        texts.append(text)
        continues.append(is_in_record)
        length += len(text)
        if is_cut or length >= _CHARACTERS_AT_ONCE or len(texts) == _SENTENCES_AT_ONCE:
            yield Block(texts, continues, is_cut)
            texts, continues, length = [], [], 0
    if texts:
        yield Block(texts, continues, False)


def each_alone(sentences: Iterable[str | list[str]]) -> Iterator[Sentence]:
    """Whole sentences, each of which is a record of its own."""
    return zip(sentences, repeat(False), repeat(False))


class SentenceReader:
    """Yields sentences as it reads, so that a text need not fit in memory.

    Where newlines are tokens, `<|endoftext|>` ends a document. Without `special`, it does so only
    on a line of its own in a plain text file, and is ordinary text elsewhere.
    """

    def __init__(self, tokenizer: Tokenizer, special: bool) -> None:
        self.tokenizer, self.special = tokenizer, special
        self.first_lines: list[str] = []

    def of_files(
        self, paths: Paths, field: str | None, format: str | None, encoding: str
    ) -> Iterator[Sentence]:
        """The sentences of files and folders. Each path must have some text."""
        for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
            files = (self._of_file(file, field, format, encoding) for file in list_files(path))
            sentences = chain.from_iterable(files)
            for sentence in sentences:
                yield sentence
                if str(sentence[0]).strip():
                    break
            else:
                raise InputError(f"{file_name(path)} is empty: it has no text")
            yield from sentences

    def of_text(self, text: Text) -> Iterator[Sentence]:
        """The sentences of a string, of lines, or of lists of tokens."""
        if isinstance(text, os.PathLike):
            raise InputError(f"{text} is a path, not text: read it with Corpus.from_files")
        tokenizer = self.tokenizer
        items = [text] if isinstance(text, str) else list(text)
        lines = [item for item in items if isinstance(item, str)]
        if len(lines) < len(items):
            lists = (checked_tokens(item, tokenizer) for item in items)
            return each_alone(tokens for tokens in lists if tokens or tokenizer.keeps_blank_lines)
        if not _is_one_sentence(tokenizer) and any("\n" in line or "\r" in line for line in lines):
            lines = [line for string in lines for line in split_lines(string) or [""]]
        return self._of_lines(lines)

    def _of_file(
        self, path: PathLike, field: str | None, format: str | None, encoding: str
    ) -> Iterator[Sentence]:
        reading = Reading()
        has_records, texts = open_texts(path, field, encoding, format, reading)
        if has_records:
            return self._separated(
                (sentence, i > 0, False)
                for record in texts
                for i, sentence in enumerate(sentences_of(record, self.tokenizer))
            )
        if _is_one_sentence(self.tokenizer):
            return self._of_one_document(texts, reading)
        start = list(islice(texts, _FIRST_LINES - len(self.first_lines)))
        self.first_lines += start
        return self._of_lines(chain(start, texts))

    def _of_lines(self, lines: Iterable[str]) -> Iterator[Sentence]:
        return self._separated(each_alone(map(itemgetter(1), self.tokenizer.sentences(lines))))

    def _separated(self, sentences: Iterator[Sentence]) -> Iterator[Sentence]:
        """The same sentences, with each one that holds separators replaced by its documents."""
        if not (self.special and self.tokenizer.newline_is_text):
            return sentences
        return (
            (document, continues, False)
            for text, continues, _ in sentences
            for document in filter(str.strip, _split(str(text), _SEPARATOR))
        )

    def _of_one_document(self, lines: Iterable[str], reading: Reading) -> Iterator[Sentence]:
        """A plain file whose newlines are tokens. `rest` is the part that is not yet yielded."""
        separator, rest = _SEPARATOR if self.special else _SEPARATOR_LINE, ""
        for block in in_blocks(each_alone(lines)):
            *documents, rest = _split(rest + "\n".join([*block.sentences, ""]), separator)
            yield from each_alone(document for document in documents if document.strip())
            rest = yield from _long_pieces(rest, getattr(self.tokenizer, "prefix", ""))
        if rest.strip():
            yield rest if reading.ends_with_newline else rest[:-1], False, False

    def suggest_paragraphs(self) -> None:
        """Warn if the lines that were read as sentences are hard-wrapped.

        Wrapped text has blank lines between its paragraphs. Inside one, the lines are all nearly
        as long as the longest, and few of them end where a sentence does.
        """
        tokenizer, lines = self.tokenizer, [line.rstrip() for line in self.first_lines]
        if tokenizer.unit != "line" or tokenizer.keep_blank_lines or not tokenizer.tokens_are_words:
            return
        inner = sorted((line for line, after in pairwise(lines) if line and after), key=len)
        if len(inner) < 10 or all(lines):
            return
        width = len(inner[len(inner) * 9 // 10])
        wrapped = sum(len(line) > 0.8 * width and line[-1] not in ".!?" for line in inner)
        if 55 <= width <= 130 and wrapped > 0.6 * len(inner):
            warn(
                f"the text seems to be hard-wrapped at about {width} characters, and each line is "
                f"read as a sentence: to join the lines, pass {option('unit', 'paragraph')}"
            )


def _split(text: str, separator: re.Pattern[str]) -> list[str]:
    return separator.split(text) if END_OF_TEXT in text else [text]  # `in` is many times faster.


def _long_pieces(text: str, prefix: str) -> Generator[Sentence, None, str]:
    """Yield as many block-sized pieces as the start of a document has, and return the rest.

    Each cut is at the end of a word, which no token crosses. Some tokenizers put a space, the
    `prefix`, before every text. For those, the cut takes away a space.
    """
    end_of_word = re.compile(rf"(?<=[^\W_])[{prefix or _AFTER_A_WORD}]\w")
    start = 0
    while cut := end_of_word.search(text, start + _CHARACTERS_AT_ONCE // 2):
        yield text[start : cut.start()], False, True
        start = cut.start() + len(prefix)
    return text[start:]


def _is_one_sentence(tokenizer: Tokenizer) -> bool:
    """Whether a whole file, record or string gets one end token, rather than one for each line."""
    return tokenizer.newline_is_text and tokenizer.unit == "line"


def sentences_of(document: str, tokenizer: Tokenizer) -> list[str]:
    """The sentences of one document. Each gets an end token."""
    if _is_one_sentence(tokenizer):
        return [document]
    return [sentence for _, sentence in tokenizer.sentences(split_lines(document) or [""])]


def sentences_of_each(documents: list[str], tokenizer: Tokenizer) -> tuple[list[str], Ids]:
    """The sentences of all the documents, and how many each has. A blank one has one, empty."""
    # The first two cases are shortcuts: they give the same result as the third, much sooner.
    goes_by_line = tokenizer.unit == "line" and type(tokenizer).sentences is Tokenizer.sentences
    if goes_by_line and not any("\n" in text or "\r" in text for text in documents):
        return documents, np.ones(len(documents), np.int64)
    if goes_by_line and tokenizer.kind in ("word", "whitespace") and not tokenizer.keep_blank_lines:
        groups = [list(filter(str.strip, split_lines(text))) or [""] for text in documents]
    else:
        groups = [sentences_of(text, tokenizer) or [""] for text in documents]
    return list(chain.from_iterable(groups)), np.fromiter(map(len, groups), np.int64)


def checked_tokens(item: object, tokenizer: Tokenizer) -> list[str]:
    """A sentence that was given as a list of tokens, normalised as text is."""
    tokens = list(item) if isinstance(item, Iterable) and not isinstance(item, str) else None
    if tokens is None or not all(isinstance(token, str) for token in tokens):
        raise InputError("text must be a string, a list of lines, or a list of token lists")
    return without_markers([tokenizer.normalize(token) for token in tokens])


def utf8_length(text: str) -> int:
    """The number of bytes in a text."""
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


def utf8_of_each(texts: list[str]) -> list[bytes]:
    """The bytes of each text, with no Python call for each."""
    try:
        return list(map(str.encode, texts))
    except UnicodeEncodeError:  # A lone surrogate. Naming the codec takes three times as long.
        return [text.encode("utf-8", "surrogatepass") for text in texts]


def paid_bytes(sentence: str, tokenizer: Tokenizer) -> int:
    """A sentence's length for bits per byte: the bytes that a model pays for.

    Those are the bytes of its tokens, one for each gap between two words, and one for its end.
    Whatever the tokenizer drops costs the model nothing, so to count it would reward padding:
    more white space, markers such as `<s>`, or a longer way to write the same letter.
    """
    tokens = tokenizer.tokenize(sentence)
    if tokenizer.tokens_are_words:
        gaps = min(len(sentence.split()), len(tokens)) - 1
        kept, sentence = "".join(tokens) + " " * gaps, sentence.strip(" ")
    else:
        kept = tokenizer.join_sentence(tokens)
    has_end = tokenizer.newline_is_text and kept.endswith("\n")
    return min(utf8_length(kept), utf8_length(sentence)) + (not has_end)


def paid_bytes_of_each(sentences: list[str], tokenizer: Tokenizer) -> Ids:
    """The fast twin of `paid_bytes`, which tokenises only where something may be dropped."""
    if type(tokenizer) is BPETokenizer:  # It drops nothing.
        return np.array([utf8_length(text) + (not text.endswith("\n")) for text in sentences])
    is_short = len(sentences) == 1 and len(sentences[0]) < 400  # Then NumPy only adds time.
    if type(tokenizer) is not Tokenizer or tokenizer.newline_is_text or is_short:
        return np.array([paid_bytes(text, tokenizer) for text in sentences], np.int64)
    texts = [*map(str.strip, sentences, repeat(" "))] if tokenizer.tokens_are_words else sentences
    encoded = utf8_of_each(texts)
    lengths = np.fromiter(map(len, encoded), np.int64) + 1
    # Nothing is dropped from printable ASCII with single spaces, unless it has `<s>` or `</s>`.
    data = np.frombuffer(b" ".join([b"", *encoded, b""]), np.uint8)
    before, byte = data[:-1], data[1:]
    is_unusual = np.maximum(before, byte) == ord(" ")
    is_unusual |= byte.view(np.int8) < ord(" ")  # Any byte that is not ASCII is negative here.
    is_unusual |= (before | 32 == ord("s")) & (byte == ord(">"))  # `| 32` lower-cases a letter.
    for i in np.flatnonzero(np.logical_or.reduceat(is_unusual, lengths.cumsum() - lengths)):
        text = tokenizer.normalize(texts[i])
        if text.isprintable() and "  " not in text and "s>" not in text:
            lengths[i] = min(lengths[i], utf8_length(text) + 1)
        else:
            lengths[i] = paid_bytes(sentences[i], tokenizer)
    return lengths
