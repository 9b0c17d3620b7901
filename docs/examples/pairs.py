"""Write two files of pairs for `scratchlm train seq2seq`, from the folder SCRATCHLM_DATA.

chat.tsv has each of Shakespeare's speeches with the next, and titles.tsv has each Cranfield
abstract with its title.
"""

import json
import os
from itertools import pairwise
from pathlib import Path


def write(name, pairs):
    lines = (f"{source}\t{target}\n" for source, target in pairs)
    Path(name).write_text("".join(lines), encoding="utf-8")


data = Path(os.environ["SCRATCHLM_DATA"])

plays = (data / "shakespeare/input.txt").read_text(encoding="utf-8")
speeches = [" ".join(block.splitlines()[1:]) for block in plays.split("\n\n")]  # Without the name.
write("chat.tsv", pairwise(speeches))

corpus = (data / "cranfield/corpus.jsonl").read_text(encoding="utf-8")
papers = [json.loads(line) for line in corpus.splitlines()[:-3]]  # Keep three for a test.
# Nearly every abstract starts by repeating its title, which the model would only learn to copy.
write("titles.tsv", [(p["text"].removeprefix(p["title"]), p["title"]) for p in papers])
