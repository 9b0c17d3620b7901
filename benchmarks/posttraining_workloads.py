"""What both sides of `posttraining.py` use."""

import json
import sys
from pathlib import Path

RANK, LR, BETA, GROUP, NEW_TOKENS = 8, 1e-4, 0.1, 8, 32
EXAMPLES_IN_A_STEP = {"sft": 4, "dpo": 4, "grpo": 2}
TEMPLATE = (
    "{% for m in messages %}{{ m.role | capitalize + ':\\n' + m.content }}"
    "{{ eos_token if m.role == 'assistant' else '\\n\\n' }}{% endfor %}"
    "{{ 'Assistant:\\n' if add_generation_prompt }}"
)
"""Nothing follows the end token, since trl would learn that too."""


def reward(completion):
    """The share of vowels. It differs within any group, so neither side can skip one."""
    return sum(map(completion.count, "aeiou")) / (len(completion) or 1)


def main(run):
    """`run(job, records)` trains a fresh model, and returns its seconds and a number to compare.

    That number comes from a single first step, or for GRPO is the mean length of the answers.
    """
    job = json.loads(Path(sys.argv[1]).read_text())
    records = job["records"]
    _, check = run(job, sorted(records, key=lambda record: len(str(record)))[:1])
    if "warm" not in sys.argv:
        seconds, last = run(job, records)
        check = last if job["name"] == "grpo" else check
        print(json.dumps({"rate": len(records) / seconds, "check": check}))
