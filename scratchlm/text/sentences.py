"""From files and strings to the sentences that a tokenizer cuts into tokens."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat, starmap
from typing import TypeAlias

import numpy as np

from scratchlm._support.arrays import Ids, Mask
from scratchlm.errors import InputError
from scratchlm.storage import PathLike
from scratchlm.text.documents import open_documents
from scratchlm.text.files import Paths, Reading, file_name, list_files, split_lines
from scratchlm.text.numbering import Sentences
from scratchlm.text.tokenizers import Tokenizer, without_markers

Text: TypeAlias = str | Iterable[str] | Iterable[Sequence[str]]
"""A whole text, its lines, or its sentences as lists of tokens."""

_FIRST_LINES = 2000


def utf8_length(text: str) -> int:
    """The number of bytes in a text."""
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


def utf8_lengths(texts: list[str]) -> Ids:
    """`utf8_length` of each text, with no Python call for each."""
    encoded = map(str.encode, texts, repeat("utf-8"), repeat("surrogatepass"))
    return np.fromiter(map(len, encoded), np.int64, len(texts))


def text_bytes(text: str) -> int:
    """A text's length for bits per byte: in UTF-8, with one byte for the end of each line."""
    if "\n" not in text and text.isascii():
        return len(text) + 1
    windows_line_ends = text.count("\r\n") if "\r" in text else 0
    return utf8_length(text) - windows_line_ends + (not text.endswith("\n"))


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
    if goes_by_line and tokenizer.tokens_are_words and not tokenizer.keeps_blank_lines:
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


class SentenceReader:
    """Yields sentences, and meanwhile notes what their ids will not tell.

    That is the text's length in bytes, its first lines, and which sentences share a record.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.text_bytes = 0
        self.first_lines: list[str] = []
        self._continues = bytearray()

    def of_files(self, paths: Paths, field: str | None, encoding: str) -> Iterator[str]:
        """The sentences of files and folders. Each path must have some text."""
        for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
            has_text = False
            for file in list_files(path, encoding):
                for sentence in self._of_file(file, field, encoding):
                    has_text = has_text or bool(sentence.strip())
                    yield sentence
            if not has_text:
                raise InputError(f"{file_name(path)} is empty: it has no text")

    def of_text(self, text: Text) -> Sentences:
        """The sentences of a string, of lines, or of lists of tokens."""
        if isinstance(text, os.PathLike):
            raise InputError(f"{text} is a path, not text: read it with Corpus.from_files")
        tokenizer = self.tokenizer
        items = [text] if isinstance(text, str) else list(text)
        lines = [item for item in items if isinstance(item, str)]
        if len(lines) < len(items):
            sentences = [checked_tokens(item, tokenizer) for item in items]
            self.text_bytes += sum(text_bytes(tokenizer.join(tokens)) for tokens in sentences)
            return [tokens for tokens in sentences if tokens or tokenizer.keeps_blank_lines]
        if not _is_one_sentence(tokenizer) and any("\n" in line or "\r" in line for line in lines):
            lines = [line for string in lines for line in split_lines(string) or [""]]
        return (sentence for _, sentence in tokenizer.sentences(self.measured(lines)))

    def measured(self, texts: Iterable[str]) -> Iterator[str]:
        """The same texts, whose bytes are counted as they pass."""
        for text in texts:
            self.text_bytes += text_bytes(text)
            yield text

    def continues(self, sentences: int) -> Mask:
        """Whether each sentence so far is in the same record as the one before."""
        return np.frombuffer(self._continues.ljust(sentences, b"\0"), bool)

    def _of_file(self, path: PathLike, field: str | None, encoding: str) -> Iterator[str]:
        reading = Reading()
        source, entries = open_documents(path, field, encoding, reading)
        if source.field is not None:
            texts = (document.text for document in starmap(source.document, entries))
            return self._of_documents(texts)
        lines: Iterator[str] = (str(line) for _, line in entries)
        if _is_one_sentence(self.tokenizer):
            text = "\n".join(lines) + "\n" * reading.ends_with_newline
            return self._of_documents([text] if text else [])
        start = list(islice(lines, _FIRST_LINES - len(self.first_lines)))
        self.first_lines += start
        return self._of_lines(chain(start, lines))

    def _of_lines(self, lines: Iterable[str]) -> Iterator[str]:
        for _, sentence in self.tokenizer.sentences(self.measured(lines)):
            self._continues.append(False)
            yield sentence

    def _of_documents(self, documents: Iterable[str]) -> Iterator[str]:
        for document in self.measured(documents):
            for i, sentence in enumerate(sentences_of(document, self.tokenizer)):
                self._continues.append(i > 0)
                yield sentence


def _is_one_sentence(tokenizer: Tokenizer) -> bool:
    """Whether a whole file, record or string gets one end token, rather than one for each line."""
    return tokenizer.newline_is_text and tokenizer.unit == "line"
