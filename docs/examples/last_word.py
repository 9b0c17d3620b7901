"""A task with a checkable answer: name the last word of a list.

As a plugin, this file supplies the reward `overlap`. As a program, it writes train.jsonl and
test.jsonl from Dolly's common words: python last_word.py dolly.jsonl. The two share no word.

Some training prompts are Dolly's own questions. A model keeps only what a reward asks for, and
without those it would learn to answer every question with one word.
"""

import json
import random
import re
import sys
from collections import Counter
from pathlib import Path


def overlap(record, completion):
    """The F1 score of the completion's words and marks against the answer's: 1 if all agree."""
    ours, right = (Counter(re.findall(r"\w+|\S", text)) for text in (completion, record["answer"]))
    return 2 * (ours & right).total() / (ours.total() + right.total())


def question(listed):
    prompt = f"What is the last word in this list: {', '.join(listed)}?"
    return {"prompt": prompt, "answer": listed[-1]}


def write(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")


if __name__ == "__main__":
    text, rng = Path(sys.argv[1]).read_text(encoding="utf-8"), random.Random(0)
    words = [word for word, _ in Counter(re.findall(r" ([a-z]{4,8}) ", text)).most_common(1200)]
    rng.shuffle(words)
    dolly = [json.loads(line) for line in text.split("\n") if line]
    short = [r for r in dolly if not r["context"] and 40 < len(r["response"]) < 100]
    others = [{"prompt": r["instruction"], "answer": r["response"]} for r in rng.sample(short, 150)]
    write("train.jsonl", [question(rng.sample(words[200:], 5)) for _ in range(850)] + others)
    write("test.jsonl", [question(rng.sample(words[:200], 5)) for _ in range(100)])
