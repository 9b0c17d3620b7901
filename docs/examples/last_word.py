"""A task with a checkable answer: name the last word of a list.

As a plugin, this file supplies the reward `brief`. As a program, it writes train.jsonl and
test.jsonl from the common words of a text: python last_word.py TEXT. The two share no word.
"""

import json
import random
import re
import sys
from collections import Counter
from pathlib import Path


def brief(record, completion):
    """1 for the answer alone, less for a longer text that contains it, and otherwise 0."""
    return len(record["answer"]) / len(completion) if record["answer"] in completion else 0


def write_prompts(path, words, count, rng):
    with Path(path).open("w", encoding="utf-8") as file:
        for _ in range(count):
            listed = rng.sample(words, 5)
            prompt = f"What is the last word in this list: {', '.join(listed)}?"
            print(json.dumps({"prompt": prompt, "answer": listed[-1]}), file=file)


if __name__ == "__main__":
    text, rng = Path(sys.argv[1]).read_text(encoding="utf-8"), random.Random(0)
    counts = Counter(re.findall(r" ([a-z]{4,8}) ", text))
    words = [word for word, _ in counts.most_common(1200)]
    rng.shuffle(words)
    write_prompts("train.jsonl", words[200:], 1000, rng)
    write_prompts("test.jsonl", words[:200], 100, rng)
