"""Texts that several benchmarks read, and how they are split."""

import lzma
import sysconfig
from pathlib import Path

from harness import data_folder

BLOCK, BLOCKS_HELD_OUT = 40, 40
NANOGPT_TRAINING_BYTES = 1_003_854


def wikipedia():
    """Its lines. The `one-pass` recipe was tuned on them."""
    return lzma.decompress((data_folder() / "large/enwiki15m.txt.xz").read_bytes()).splitlines()


def python_source():
    """This Python's standard library with its tests, without the few files that are not ASCII."""
    files = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
    texts = (path.read_bytes() for path in files if "site-packages" not in path.parts)
    return [line for text in texts if text.isascii() for line in text.splitlines()]


def split(lines, folder):
    """Write train.txt, and valid.txt with blocks of lines from all through the text."""
    every = len(lines) // BLOCK // BLOCKS_HELD_OUT
    paths = folder / "train.txt", folder / "valid.txt"
    with paths[0].open("wb") as train, paths[1].open("wb") as valid:
        for n, line in enumerate(lines):
            (valid if n // BLOCK % every == every // 2 else train).write(line + b"\n")
    return paths


def shakespeare(folder):
    """Write plays.txt and last-tenth.txt, cut where nanoGPT cuts them."""
    text = (data_folder() / "shakespeare/input.txt").read_bytes()
    plays, tenth = folder / "plays.txt", folder / "last-tenth.txt"
    plays.write_bytes(text[:NANOGPT_TRAINING_BYTES])
    tenth.write_bytes(text[NANOGPT_TRAINING_BYTES:])
    return plays, tenth
