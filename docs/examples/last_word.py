"""A task with a checkable answer: name the last word of a list.

As a plugin, this file supplies the reward `brief`. As a program, it writes train.jsonl and
test.jsonl from Dolly's common words: python last_word.py dolly.jsonl. The two share no word.

A fifth of the training prompts are Dolly's own questions, whose reward is always 0. On those only
the KL penalty acts, which keeps the model from answering every question with one word.
"""

import json
import random
import re
import sys
from collections import Counter
from pathlib import Path


def brief(record, completion):
    """1 for the answer alone, less for a longer text that contains it, and otherwise 0."""
    answer = record.get("answer")
    return len(answer) / len(completion) if answer and answer in completion else 0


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
    short = [r["instruction"] for r in dolly if not r["context"] and len(r["instruction"]) < 60]
    others = [{"prompt": prompt} for prompt in rng.sample(short, 200)]
    write("train.jsonl", [question(rng.sample(words[200:], 5)) for _ in range(800)] + others)
    write("test.jsonl", [question(rng.sample(words[:200], 5)) for _ in range(100)])
