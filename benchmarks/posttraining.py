"""Instruction tuning, DPO and GRPO with LoRA against trl, on two threads.

    python benchmarks/posttraining.py [sft dpo grpo] [--rounds 3] [--bits 8 4] [--every-mode]

Both sides run their own trainer for one pass over the same random records, with the same chat
template, examples in a step, rank and layers, and compute in float32. The clock covers DPO's
reference and GRPO's sampling, but not importing, loading or a first small run. trl gives queries,
keys and values an A each, and we give them one, which saves under 1% of the arithmetic.

trl runs in the fastest of its modes in `posttraining_trl.py`, and `--every-mode` times them all.
`--bits` adds rows in which our base model is quantized, and so less exact than trl's.
It needs the `hub` and `peers` extras.
"""

import argparse
import json
import random
import statistics
import tempfile
from pathlib import Path

from harness import data_folder, print_row, python, ratio

import scratchlm

HERE = Path(__file__).parent
ENVIRONMENT = {"OMP_NUM_THREADS": "2"}
JOBS = {
    "sft": ("Instruction tuning, examples/s", "dolly.jsonl", 16, ["packed", "sorted", "single"]),
    "dpo": ("DPO, pairs/s", "politeness.json", 12, ["in the step", "2 rows", "4 rows", "1 row"]),
    "grpo": ("GRPO, groups/s", "politeness.json", 4, ["8 rows", "16 rows"]),
}
"""Each job's title, its file, its number of records, and trl's modes, with the fastest first."""
MOST_CHARACTERS = 3500
"""A record of this length fits in the 1,024 tokens that both sides allow by default."""


def write_job(name, folder):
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
    job = {"name": name, "records": chosen, "folder": str(folder)}
    (folder / "job.json").write_text(json.dumps(job))
    return folder / "job.json"


def compare(name, scratch):
    title, _, _, modes = JOBS[name]
    job = write_job(name, scratch)
    sides = {"exact": ("posttraining_ours.py", job, model)}
    sides |= {f"{b} bits": ("posttraining_ours.py", job, scratch / f"{b}.npz") for b in args.bits}
    for script, *arguments in sides.values():  # Compiling would add to the peak memory.
        python(HERE / script, *arguments, "warm", env=ENVIRONMENT)
    modes = modes if args.every_mode else modes[:1]
    runs = {key: [] for key in [*sides, *modes]}
    for _ in range(args.rounds):
        for key, found in runs.items():
            script, *arguments = sides.get(key, ("posttraining_trl.py", job, model, key))
            found.append(python(HERE / script, *arguments, env=ENVIRONMENT))

    rates = {key: [run.result["rate"] for run in found] for key, found in runs.items()}
    peaks = {key: f"{max(run.peak_mb for run in found):,.0f}" for key, found in runs.items()}
    for mode in modes:
        ours, theirs = (runs[key][0].result["check"] for key in ("exact", mode))
        # The answers that GRPO samples are random, so their mean length agrees only roughly.
        assert abs(ours / theirs - 1) < (0.25 if name == "grpo" else 1e-3), (ours, theirs)
        for key in sides:
            medians = (f"{statistics.median(rates[side]):.2f}" for side in (key, mode))
            gain = ratio(rates[key], rates[mode])
            print_row(title, key, mode, *medians, gain, peaks[key], peaks[mode])


if __name__ == "__main__":
    from huggingface_hub import snapshot_download

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(JOBS), metavar="NAME")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--bits", type=int, nargs="*", default=[], choices=(8, 4))
    parser.add_argument("--every-mode", action="store_true")
    args = parser.parse_args()
    model = snapshot_download(args.model, allow_patterns=["*.json", "model.safetensors"])
    print_row("Job", "Our base", "trl's mode", "Ours", "trl", "Ratio", "Ours, peak MB", "trl")
    with tempfile.TemporaryDirectory() as name:
        for bits in args.bits:
            scratchlm.quantize(scratchlm.load(model), bits=bits).save(Path(name, f"{bits}.npz"))
        for job in args.names:
            compare(job, Path(name))
