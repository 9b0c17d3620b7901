"""From SmolLM2-135M to an assistant, by the commands in docs/posttraining.md: python assistant.py

It prints each step's time and result, and ARC-Easy's accuracy before and after. With llama.cpp's
llama-completion on the PATH, that answers a question from the exported file too.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from harness import data_folder, python, run, scratchlm

BASE = "hf:HuggingFaceTB/SmolLM2-135M"
TASK = Path(__file__).resolve().parents[1] / "docs/examples/last_word.py"
QUESTIONS = ["Give me one tip for sleeping well.", "What is the capital of Japan?"]


def report(*arguments):
    done = scratchlm(*arguments)
    print(done.errors, file=sys.stderr)
    print(f"{arguments[0]}, {done.seconds:.0f} s: {json.dumps(done.result)}", flush=True)


def train(records, start, output, minutes, *more):
    options = ["--init", start, "--lora", 8, "-o", output, "--max-minutes", minutes]
    report("train", "transformer", records, *options, *more)


def chat(model):
    from scratchlm import apps, load

    loaded = load(model)
    for question in QUESTIONS:
        print(
            f"{model} {question} {apps.Chat(loaded, max_tokens=60).reply(question)!r}", flush=True
        )


if __name__ == "__main__":
    data = data_folder().resolve()
    dolly, arc = data / "instructions/dolly.jsonl", data / "tasks/arc_easy.jsonl"
    os.chdir(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp())
    python(TASK, dolly)
    train(dolly, BASE, "sft/", 5, "--context", 256)
    train(data / "instructions/politeness.json", "sft/", "dpo/", 4)
    report("eval", "dpo/", "test.jsonl")
    reward = ["--plugin", TASK, "--reward", "overlap", "--max-tokens", 24]
    train("train.jsonl", "dpo/", "grpo/", 9, *reward)
    report("eval", "grpo/", "test.jsonl")
    python("-m", "scratchlm", "export", "grpo/", "assistant.gguf")
    for model in ("sft/", "dpo/", "grpo/"):
        chat(model)
    if shutil.which("llama-completion"):
        options = ["--jinja", "--single-turn", "--temp", 0, "-n", 60, "-p", QUESTIONS[1]]
        print(run("llama-completion", "-m", "assistant.gguf", *options).output)
    Path("arc.jsonl").write_bytes(b"".join(arc.read_bytes().splitlines(True)[::4]))
    for model in (BASE, "grpo/"):
        report("accuracy", model, "arc.jsonl")
