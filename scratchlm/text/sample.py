"""English that needs no download: the language reference that ships with Python."""

import re
from collections.abc import Mapping
from pathlib import Path

from scratchlm._support.writing import PathLike, replacing
from scratchlm.errors import OutputError

_PARAGRAPHS_IN_A_BLOCK = 8


def sample_text() -> dict[str, list[str]]:
    """Sentences under "train", "valid" and "test". None occurs twice.

    Of every twelve blocks of paragraphs, one is for validation and one for the test.
    The text differs a little between versions of Python.
    """
    from pydoc_data.topics import topics

    parts: dict[str, list[str]] = {"train": [], "valid": [], "test": []}
    seen: set[str] = set()
    paragraphs = (" ".join(p.split()) for topic in topics.values() for p in topic.split("\n\n"))
    for number, paragraph in enumerate(dict.fromkeys(filter(_is_prose, paragraphs))):
        part = {5: "valid", 11: "test"}.get(number // _PARAGRAPHS_IN_A_BLOCK % 12, "train")
        unmarked = paragraph.replace("*", "").replace('"', "").strip()
        for sentence in re.split(r"(?<=[.?!]) (?=[A-Z])", unmarked):
            if sentence not in seen:
                seen.add(sentence)
                parts[part].append(sentence)
    return parts


def write_sample(folder: PathLike, more: Mapping[str, str] | None = None) -> list[Path]:
    """Write train.txt, valid.txt and test.txt, a sentence a line, and any `more` texts by name.

    A file that holds anything else is never replaced.
    """
    texts = {f"{name}.txt": "\n".join([*lines, ""]) for name, lines in sample_text().items()}
    files = {Path(folder, name): text.encode() for name, text in {**texts, **(more or {})}.items()}
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise OutputError(f"{path} already holds other text: choose another folder")
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot make the folder {folder}: {error.strerror}") from error
    for path, content in files.items():
        with replacing(path) as file:
            file.write(content)
    return list(files)


def _is_prose(paragraph: str) -> bool:
    """Not a heading, a table, a grammar rule or code."""
    letters = sum(character.isalpha() or character == " " for character in paragraph)
    return (
        paragraph.endswith((".", ":", ".)"))
        and len(paragraph) > 30
        and letters > 0.8 * len(paragraph)
    )
