"""Default training, against another version in twice the time.

    python benchmarks/time_to_loss.py FOLDER [--minutes 5] [--text wikipedia dolly]

FOLDER is a checkout of the other version. Both run `train transformer --tokenizer bpe
--max-minutes M` as whole commands, and each scores its model on the same held-out lines.
"""

import argparse
import json
import lzma
import os
import tempfile
from pathlib import Path

from harness import data_folder, print_row, python

BLOCKS, HELD_OUT_BYTES = 32, 300_000


def wikipedia():
    with lzma.open(data_folder() / "large/enwiki15m.txt.xz", "rt", encoding="utf-8") as file:
        return list(file)


def dolly():
    """No setting was tuned on it. Some records share a context, which is kept only once."""
    with open(data_folder() / "instructions/dolly.jsonl", encoding="utf-8") as file:
        records = list(map(json.loads, file))
    parts = (record[name] for record in records for name in ("instruction", "context", "response"))
    return [f"{part}\n" for part in dict.fromkeys(parts) if part]


def write_split(lines, train, valid):
    """Hold out a block from the middle of each of `BLOCKS` equal parts."""
    part = len(lines) // BLOCKS
    block = max(round(part * HELD_OUT_BYTES / sum(map(len, lines))), 1)
    for path, held_out in ((train, False), (valid, True)):
        chosen = (x for n, x in enumerate(lines) if ((n + part // 2) % part < block) == held_out)
        path.write_text("".join(chosen), encoding="utf-8")


def measure(checkout, minutes):
    """(The minutes that the whole command took, its bits per byte)."""
    scratchlm, env = ["-m", "scratchlm"], {"PYTHONPATH": str(checkout)}
    train = [*scratchlm, "train", "transformer", "train.txt", "--valid", "valid.txt"]
    train += ["--tokenizer", "bpe", "-o", "model.npz", "--max-minutes"]
    python(*train, 0.01, env=env)  # It compiles the kernels.
    seconds = python(*train, minutes, env=env).seconds
    scored = python(*scratchlm, "eval", "model.npz", "valid.txt", "--json", env=env)
    return f"{seconds / 60:.1f}", f"{scored.result['bits_per_byte']:.3f}"


if __name__ == "__main__":
    texts = {"wikipedia": wikipedia, "dolly": dolly}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, metavar="FOLDER")
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--text", nargs="+", choices=texts, default=list(texts))
    args = parser.parse_args()
    ours, other, start = Path(__file__).resolve().parents[1], args.other.resolve(), Path.cwd()
    print_row("Text", "Version", "`--max-minutes`", "Minutes in all", "Bits per byte")
    for name in args.text:
        with tempfile.TemporaryDirectory() as folder:
            write_split(texts[name](), Path(folder, "train.txt"), Path(folder, "valid.txt"))
            os.chdir(folder)  # Python would otherwise import the package from the current folder.
            print_row(name, "This", args.minutes, *measure(ours, args.minutes))
            print_row(name, "The other", 2 * args.minutes, *measure(other, 2 * args.minutes))
            os.chdir(start)
