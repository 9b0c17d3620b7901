"""The vector files of word2vec, fastText and GloVe.

2 3                   a header: words, then dimensions. GloVe has none.
the 0.1 -0.2 0.3      text: a word and its numbers on each line
cat <12 bytes>        binary: a word, a space, and little-endian float32s
"""

import re
from array import array
from collections.abc import Iterator
from itertools import chain, starmap
from typing import IO, BinaryIO

import numpy as np

from scratchlm._support.machine import require_memory
from scratchlm._support.writing import PathLike, write_file
from scratchlm.errors import InputError, SettingsError, option, quote, warn
from scratchlm.text.compression import compress, format_suffix
from scratchlm.text.fields import parse_number
from scratchlm.text.files import DEFAULT_ENCODING, open_bytes, read_lines
from scratchlm.text.tokenizers import Tokenizer
from scratchlm.vectors.word_vectors import WordVectors

_HEADER = re.compile(r"\s*([0-9]{1,18})[ \t]+([1-9][0-9]{0,17})\s*")
_SEPARATOR = re.compile(r"[ \t\n\r\f\v\0]")
_FASTTEXT_MODEL = (793712314).to_bytes(4, "little")
_LONGEST_WORD = 100_000
_ROWS_AT_ONCE = 1 << 14
_UNDECODED = re.compile("[\udc80-\udcff]")  # What "surrogateescape" makes of a wrong byte.
_CUT_SHORT = re.compile("[^\udc80-\udcff]{10,}[\udcc2-\udcf4][\udc80-\udcbf]{0,2}")
"""word2vec cuts a long word after a fixed number of bytes, even inside a character."""

SUFFIXES = (".vec", ".txt", ".bin")
"""Those that `write_vectors` knows."""


def load_vectors(path: PathLike, *, encoding: str = DEFAULT_ENCODING) -> WordVectors:
    """Read word2vec's binary format if the name ends in .bin, and otherwise any of the text ones.

    Either may also end in .gz, .bz2, .xz or .zst. Of a word that is listed twice, the first row
    counts. A few words that are not valid text are left out, with a warning.
    """
    read = _read_binary if format_suffix(path) == ".bin" else _read_text
    normalize = Tokenizer().normalize
    words: dict[str, None] = {}
    numbers, repeated, broken = array("f"), [], []
    for row, (word, vector) in enumerate(read(path, encoding), 1):
        if not word:  # fastText and word2vec may write one, which no text can ask for.
            continue
        if _UNDECODED.search(word):
            broken.append(word)
        elif (word := normalize(word)) in words:
            repeated.append(word)
        else:
            words[word] = None
            numbers.extend(vector)
        if row % _ROWS_AT_ONCE == 0:  # WordVectors makes a copy.
            require_memory(8 * len(numbers), f"{path} so far", "use a file of fewer words")
    if broken:
        _report_broken(broken, sum(not word.isascii() for word in words), path, encoding)
    if not words:
        raise InputError(f"{path} is empty: it has no vectors")
    if repeated:
        warn(
            f"{path} repeats {len(repeated):,} of its words, such as {quote(repeated[0])}: "
            "the first row of each counts"
        )
    return WordVectors(words, np.frombuffer(numbers, np.float32).reshape(len(words), -1))


def _report_broken(broken: list[str], not_ascii: int, path: PathLike, encoding: str) -> None:
    """If more words are broken than are valid and not ASCII, the encoding is the wrong one."""
    name = encoding.removesuffix("-sig")
    if sum(not _CUT_SHORT.fullmatch(word) for word in broken) > not_ascii:
        cure = f"pass {option('encoding')}, such as latin-1"
        raise InputError(f"the words of {path} are not {name}: {cure}")
    warn(
        f"left out {len(broken):,} of the words of {path}, which are not valid {name}, "
        f"such as {quote(_UNDECODED.sub('?', broken[0]))}"
    )


def write_vectors(model: object, path: PathLike) -> None:
    """Write word vectors or a neural model's embedding in one of word2vec's formats.

    The name ends in .vec or .txt for text, or .bin for binary, and then perhaps in .gz, .bz2, .xz
    or .zst. Neither format can hold white space in a word, so it becomes `_`, as in word2vec.
    """
    if (suffix := format_suffix(path)) not in SUFFIXES:
        raise SettingsError(f"the name {path} picks no format: end it in .vec or .bin")
    source = WordVectors.from_model(model)
    special = source.vocabulary.special_ids
    words = [word for word, i in source.ids.items() if i not in special or word in source]
    rows = list(zip(_without_spaces(words), map(source.ids.__getitem__, words), strict=True))
    template = " ".join(["%.9g"] * source.size)  # Nine digits bring back the very same float32.

    def line(spelling: str, i: int) -> bytes:
        if suffix == ".bin":
            numbers = source.vectors[i].astype("<f4").tobytes()
        else:
            numbers = (template % tuple(source.vectors[i].tolist())).encode()
        return spelling.encode() + b" " + numbers + b"\n"

    def write(file: BinaryIO) -> None:
        file.write(compress(f"{len(rows)} {source.size}\n".encode(), path))
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            file.write(compress(b"".join(starmap(line, rows[start : start + _ROWS_AT_ONCE])), path))

    write_file(path, write)


def _without_spaces(words: list[str]) -> list[str]:
    taken, renamed = set(words), {}
    for word in words:
        if not word or _SEPARATOR.search(word):
            spelling = _SEPARATOR.sub("_", word)
            while spelling in taken:
                spelling += "_"
            taken.add(spelling)
            renamed[word] = spelling
    if renamed:
        word, spelling = next(iter(renamed.items()))
        warn(
            f"this format cannot hold the white space in {len(renamed):,} of the words: "
            f"{quote(word)} is written as {quote(spelling)}"
        )
    return [renamed.get(word, word) for word in words]


def _read_text(path: PathLike, encoding: str) -> Iterator[tuple[str, "array[float]"]]:
    lines = _numbered_lines(path, encoding)
    if (first := next(lines, None)) is None:
        return
    if header := _HEADER.fullmatch(first[1]):
        size = int(header[2])
    else:
        size, lines = max(len(_fields(first[1])) - 1, 1), chain([first], lines)
    rows = 0
    for number, line in lines:
        # Some of GloVe's words have spaces in them, so the numbers are counted from the right.
        fields = _fields(line)
        word = fields[:-size]
        try:
            is_empty_word = line[0] in " \t" and len(fields) == size
            has_extra_number = len(word) > 1 and parse_number(word[-1]) is not None
            if has_extra_number or not (word or is_empty_word):
                raise ValueError(f"it has {len(fields) - 1}")
            vector = array("f", map(float, fields[-size:]))
        except ValueError as error:
            raise InputError(
                f"{path}, line {number}: this is not a word and {size} numbers "
                f"({str(error)[:80]}): correct that line, "
                "or name a word2vec, fastText .vec or GloVe file"
            ) from error
        rows += 1
        yield " ".join(word), vector
    if header and rows != int(header[1]):
        raise InputError(
            f"{path} has {rows:,} vectors, but its first line says {int(header[1]):,}: "
            "copy it again or, if you edited it, delete that line"
        )


def _numbered_lines(path: PathLike, encoding: str) -> Iterator[tuple[int, str]]:
    try:
        lines = read_lines(path, encoding, errors="surrogateescape")
        yield from ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    except InputError as error:
        if not isinstance(error.__cause__, UnicodeError | None):  # None is a NUL byte.
            raise
        raise InputError(f"{error}; a binary vector file must end in .bin") from error


def _fields(line: str) -> list[str]:
    """`str.split` would also cut at a no-break space, which published words contain."""
    return list(filter(None, line.replace("\t", " ").split(" ")))


def _read_binary(path: PathLike, encoding: str) -> Iterator[tuple[str, "array[float]"]]:
    with open_bytes(path) as file:
        try:
            count, size = _binary_header(file.readline(100), path)
            for _ in range(count):
                word, numbers = _binary_word(file), file.read(4 * size)
                if len(numbers) < 4 * size:
                    raise EOFError(f"it ends before its {count:,} vectors do")
                vector = np.frombuffer(numbers, "<f4").astype(np.float32)
                yield word.decode(encoding, "surrogateescape"), array("f", vector.tobytes())
            if file.read(100).strip():
                raise EOFError(f"it goes on after its {count:,} vectors")
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"cannot read the words of {path} with {option('encoding', encoding)}"
            ) from error
        except EOFError as error:
            raise InputError(
                f"{path} is truncated or corrupt ({error}): copy it again, "
                "or if it is text, end its name in .vec"
            ) from error


def _binary_header(line: bytes, path: PathLike) -> tuple[int, int]:
    if line.startswith(_FASTTEXT_MODEL):
        raise InputError(f"{path} is a fastText model: use the .vec file that comes with it")
    if not (header := _HEADER.fullmatch(line.decode("latin-1"))):
        raise InputError(
            f"{path} is not word2vec's binary format, which starts with two numbers: "
            "if it is text, end its name in .vec"
        )
    count, size = map(int, header.groups())
    require_memory(8 * count * size, str(path), "use a file of fewer words")
    return count, size


def _binary_word(file: IO[bytes]) -> bytes:
    """The bytes up to a space. word2vec ends each vector with a newline, and gensim does not."""
    word = bytearray()
    while (byte := file.read(1)) not in (b" ", b""):
        word += byte
        if len(word) > _LONGEST_WORD:
            raise EOFError("a word has no end")
    return bytes(word.lstrip(b"\n"))
