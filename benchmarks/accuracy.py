"""BLiMP, ARC-Easy and LAMBADA beside lm-evaluation-harness: the same decisions, and how soon.

    python benchmarks/accuracy.py [--models NAME...] [--tasks NAME...] [--samples N...]
                                  [--int8] [--batch-sizes N...] [--rounds N]

The harness runs its own task files, with only their data replaced by the local files. It runs in
float32, whose decisions the others are compared with, and in bfloat16 if the CPU has it.
Each side is a process that has loaded its model and warmed up. Our time is all of `accuracy`. The
harness's is only its model's `loglikelihood`, without building prompts or metrics, at its best
batch size. Needs `pip install lm-eval`.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import data_folder, precisions, print_row, ratio

TASKS = {
    "blimp": "blimp/_template_yaml",
    "arc_easy": "arc/arc_easy.yaml",
    "lambada": "lambada/lambada_openai.yaml",
}
TIE = 0.01


def as_published(task, record):
    """A record in the layout that the harness's task reads."""
    if task == "arc_easy":
        labels = list("ABCDE"[: len(record["choices"])])
        return {
            "question": record["query"].removeprefix("Question: "),
            "choices": {"text": record["choices"], "label": labels},
            "answerKey": labels[record["gold"]],
        }
    return (
        {"text": f"{record['context']} {record['continuation']}"} if task == "lambada" else record
    )


def ours(name):
    import scratchlm

    models = {"float32": scratchlm.load(f"hf:{name}")}

    def answer(task, path, setting):
        if setting not in models:
            models[setting] = scratchlm.quantize(models["float32"])
        started = time.perf_counter()
        items = scratchlm.accuracy(models[setting], path).items
        seconds = time.perf_counter() - started
        return seconds, [[i["correct"], i.get("log_probs") or [i["log_prob"]]] for i in items]

    return answer


def theirs(name):
    import lm_eval
    import yaml
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    class Timed(HFLM):
        def loglikelihood(self, requests):
            started = time.perf_counter()
            results = super().loglikelihood(requests, disable_tqdm=True)
            self.seconds = time.perf_counter() - started
            return results

    models = {precision: Timed(name, dtype=precision, device="cpu") for precision in precisions()}

    def answer(task, path, setting):
        precision, batch_size = setting
        model = models[precision]
        published = Path(path).with_suffix(".published.jsonl")
        records = map(json.loads, Path(path).read_text(encoding="utf-8").splitlines())
        published.write_text("".join(json.dumps(as_published(task, r)) + "\n" for r in records))
        config = yaml.safe_load(
            Path(lm_eval.__file__, "../tasks", TASKS[task]).resolve().read_text()
        )
        config |= {"task": task, "dataset_path": "json", "dataset_name": None, "test_split": "test"}
        config |= {"training_split": None, "validation_split": None, "tag": []}
        config["dataset_kwargs"] = {"data_files": {"test": str(published)}}
        model.batch_size_per_gpu = batch_size
        manager = TaskManager(include_defaults=False)
        results = lm_eval.simple_evaluate(
            model, tasks=[config], task_manager=manager, bootstrap_iters=0
        )
        samples = sorted(results["samples"][task], key=lambda sample: sample["doc_id"])
        return model.seconds, [
            [bool(s["acc"]), [r[0] for r in s["filtered_resps"]]] for s in samples
        ]

    return answer


class Side:
    """A process that answers one file at a time."""

    def __init__(self, side, name):
        command, pipe = [sys.executable, __file__, "--side", side, name], subprocess.PIPE
        self.child = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)

    def __call__(self, task, path, setting):
        print(json.dumps([task, str(path), setting]), file=self.child.stdin, flush=True)
        answer = json.loads(self.child.stdout.readline())
        time.sleep(0.25)  # Threads spin for a while, which would slow the other side.
        return answer


def write_sample(task, size, folder):
    lines = (data_folder() / "tasks" / f"{task}.jsonl").read_bytes().splitlines(keepends=True)
    path = Path(folder, f"{task}-{size}.jsonl")
    path.write_bytes(b"".join(random.Random(0).sample(lines, min(size, len(lines)))))
    return path


def agreement(our_items, their_items):
    """Decisions that differ, those of them that are ties, and the largest gap in log p."""
    differ = ties = gap = 0
    for (correct, scores), (peer_correct, peer) in zip(our_items, their_items, strict=True):
        gap = max(gap, *(abs(a - b) for a, b in zip(scores, peer, strict=True)))
        differ += correct != peer_correct
        ties += correct != peer_correct and sum(max(peer) - each < TIE for each in peer) > 1
    return f"{differ} ({ties} ties)", f"{gap:.1g}"


def compare(us, them, task, count, folder, args):
    sample, small = (write_sample(task, size, folder) for size in (count, 4))
    sides = {}
    for precision in precisions():
        them(task, small, [precision, 4])
        best = min(args.batch_sizes, key=lambda size: them(task, sample, [precision, size])[0])
        sides[f"Harness, {precision}, batches of {best}"] = them, [precision, best]
    peers = list(sides)
    for setting in ["float32"] + ["int8"] * args.int8:
        us(task, small, setting)
        sides[f"Ours, {setting}"] = us, setting
    runs = {name: [] for name in sides}
    for _ in range(args.rounds):
        for name, (side, setting) in sides.items():
            runs[name].append(side(task, sample, setting))
    seconds = {name: [result[0] for result in results] for name, results in runs.items()}
    for name, results in runs.items():
        items = results[0][1]
        yield (
            name,
            len(items),
            f"{sum(correct for correct, _ in items) / len(items):.1%}",
            *agreement(items, runs[peers[0]][0][1]),
            f"{min(seconds[name]):.1f} s",
            *(ratio(seconds[peer], seconds[name]) for peer in peers),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    models = ["EleutherAI/pythia-70m", "openai-community/gpt2"]
    parser.add_argument("--models", nargs="+", default=models)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument(
        "--samples", type=int, nargs="+", default=[1000, 200, 200], help="seeded, for each task"
    )
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 4, 16, 64])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--int8", action="store_true", help="also time our quantized model")
    parser.add_argument("--side", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        replies, sys.stdout = sys.stdout, sys.stderr
        answer = {"ours": ours, "theirs": theirs}[args.side[0]](args.side[1])
        for line in sys.stdin:
            print(json.dumps(answer(*json.loads(line))), file=replies, flush=True)
        return
    heads = "Model,Task,Program,Questions,Accuracy,Decisions that differ,Largest gap in log p,Time"
    print_row(*heads.split(","), *(f"Speed against its {each}" for each in precisions()))
    print_row(*["---"] * (8 + len(precisions())))
    with tempfile.TemporaryDirectory() as folder:
        for name in args.models:
            sides = Side("ours", name), Side("theirs", name)
            for task, count in zip(args.tasks, args.samples, strict=False):
                for row in compare(*sides, task, count, folder, args):
                    print_row(name, task, *row)
            for side in sides:
                side.child.communicate()


if __name__ == "__main__":
    main()
