"""Instruction tuning, DPO and GRPO with LoRA against trl, on two threads.

    python benchmarks/posttraining.py [sft dpo grpo] [--rounds 3] [--bits 8 4]

Both sides run their own trainer for one pass over the same random records, with the same chat
template, examples in a step, rank and layers. Both compute in float32, and then in bfloat16 if the
CPU has it. The clock covers DPO's reference and GRPO's sampling, but not importing, loading or a
first small run. trl gives queries, keys and values an A each, and we give them one, which saves
under 1% of the arithmetic.

trl tries each of its modes in `posttraining_trl.py` once, and is compared in the fastest.
`--bits` adds rows in which our base model is quantized, and so less exact than trl's.
It needs the `hub` and `peers` extras.
"""

import argparse
import json
import random
import statistics
import tempfile
from pathlib import Path

from harness import data_folder, precisions, print_row, python, ratio

import scratchlm

HERE = Path(__file__).parent
ENVIRONMENT = {"OMP_NUM_THREADS": "2"}
JOBS = {
    "sft": ("Instruction tuning, examples/s", "dolly.jsonl", 16, ["packed", "sorted", "single"]),
    "dpo": ("DPO, pairs/s", "politeness.json", 12, ["in the step", "2 rows", "4 rows", "1 row"]),
    "grpo": ("GRPO, groups/s", "politeness.json", 4, ["8 rows", "16 rows"]),
}
"""Each job's title, its file, its number of records, and trl's modes."""
MOST_CHARACTERS = 3500
"""A record of this length fits in the 1,024 tokens that both sides allow by default."""


def write_job(name, precision, folder):
    """The records, in the one layout that both sides read."""
    _, file, count, _ = JOBS[name]
    found = scratchlm.read_conversations(
        data_folder() / "instructions" / file, prompts_only=name == "grpo"
    )
    fields = {"sft": ["completion"], "dpo": ["chosen", "rejected"], "grpo": []}[name]
    records = [
        {"prompt": prompt, **dict(zip(fields, sides, strict=True))} for prompt, sides, _ in found
    ]
    records = [record for record in records if len(json.dumps(record)) <= MOST_CHARACTERS]
    chosen = random.Random(0).sample(records, count)
    job = {"name": name, "precision": precision, "records": chosen, "folder": str(folder)}
    (folder / "job.json").write_text(json.dumps(job))
    return folder / "job.json"


def compare(name, precision, scratch):
    title, _, _, modes = JOBS[name]
    job = write_job(name, precision, scratch)

    def side(script, *arguments):
        return python(HERE / f"posttraining_{script}.py", job, *arguments, env=ENVIRONMENT)

    bases = {"exact": model} | {f"{bits} bits": scratch / f"{bits}.npz" for bits in args.bits}
    for base in bases.values():  # Compiling would add to the peak memory.
        side("ours", base, "warm")
    mode = max(modes, key=lambda mode: side("trl", model, mode).result["rate"])
    sides = {key: ("ours", base) for key, base in bases.items()} | {"trl": ("trl", model, mode)}
    runs = {key: [] for key in sides}
    for _ in range(args.rounds):
        for key, found in runs.items():
            found.append(side(*sides[key]))

    ours, theirs = (runs[key][0].result["check"] for key in ("exact", "trl"))
    # The answers that GRPO samples are random, so their mean length agrees only roughly.
    tolerance = 0.25 if name == "grpo" else {"float32": 1e-3, "bfloat16": 0.05}[precision]
    assert abs(ours / theirs - 1) < tolerance, (ours, theirs)
    rates = {key: [run.result["rate"] for run in found] for key, found in runs.items()}
    peaks = {key: f"{max(run.peak_mb for run in found):,.0f}" for key, found in runs.items()}
    for key in bases:
        medians = (f"{statistics.median(rates[each]):.2f}" for each in (key, "trl"))
        gain = ratio(rates[key], rates["trl"])
        print_row(title, precision, key, mode, *medians, gain, peaks[key], peaks["trl"])


if __name__ == "__main__":
    from huggingface_hub import snapshot_download

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(JOBS), metavar="NAME")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--bits", type=int, nargs="*", default=[], choices=(8, 4))
    parser.add_argument("--precisions", nargs="+", default=precisions())
    args = parser.parse_args()
    model = snapshot_download(args.model, allow_patterns=["*.json", "model.safetensors"])
    heads = "Job", "Precision", "Our base", "trl's mode", "Ours", "trl", "Ratio"
    print_row(*heads, "Ours, peak MB", "trl")
    with tempfile.TemporaryDirectory() as name:
        for bits in args.bits:
            scratchlm.quantize(scratchlm.load(model), bits=bits).save(Path(name, f"{bits}.npz"))
        for precision in args.precisions:
            for job in args.names:
                compare(job, precision, Path(name))
