"""A vocabulary from a plain list of words."""

from itertools import chain

from scratchlm._support.writing import PathLike
from scratchlm.errors import InputError, SettingsError, option
from scratchlm.text.documents import RecordFile
from scratchlm.text.files import DEFAULT_ENCODING, file_name, named_format, read_lines
from scratchlm.text.tokenizers import END, START, UNKNOWN, Tokenizer
from scratchlm.text.vocabulary import Vocabulary

_WORD = ("word", "token", "1")


def read_word_list(
    path: PathLike, tokenizer: Tokenizer, encoding: str = DEFAULT_ENCODING
) -> Vocabulary:
    """The words of a file, in its order, normalised as the tokenizer normalises text.

    White space separates them. If the lines are each a word and then a number, such as a count,
    the numbers are left out. Of a CSV or TSV file, the column `word` or the first is read.
    """
    if tokenizer.newline_is_text:
        raise SettingsError(
            f"a list of words has no merges: give {option('vocab_from')} a model or a "
            f"tokenizer.json, or choose another {option('tokenizer')}"
        )
    if named_format(path) in ("csv", "tsv"):
        records = RecordFile(path, None, encoding).records([_WORD], words=1)
        rows = [record.text(_WORD).split() for record in records]
    else:
        rows = [line.split() for line in read_lines(path, encoding) if line.strip()]
        if all(len(row) == 2 and row[1].replace(".", "").lstrip("-").isdecimal() for row in rows):
            rows = [row[:1] for row in rows]
    words = [
        tokenizer.normalize(word) for word in chain(*rows) if word not in (UNKNOWN, START, END)
    ]
    if not words:
        raise InputError(f"{file_name(path)} is empty: list one word on each line")
    if tokenizer.tokens_are_characters:  # A list cannot show the space, which every text needs.
        words = [" ", *"".join(words)]
    return Vocabulary(words, tokenizer)
