"""A pretrained model against transformers, on two threads.

    python benchmarks/pretrained.py [generate score first] [--rounds 5]

transformers runs in float32, whose results must equal ours, and in bfloat16 if the CPU has it.
It needs the `hub` and `peers` extras.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import numpy as np
from harness import data_folder, precisions, print_row, python, ratio
from pretrained_workloads import PROMPT, THREADS

HERE = Path(__file__).parent
ENVIRONMENT = {"OMP_NUM_THREADS": str(THREADS)}


def ours(job, model, *arguments):
    return lambda: python(HERE / "pretrained_ours.py", job, model, *arguments, env=ENVIRONMENT)


def transformers(job, precision, *arguments):
    script = HERE / "pretrained_torch.py"
    return lambda: python(script, job, folder, precision, *arguments, env=ENVIRONMENT)


def in_turn(*programs):
    """Run each program once a round. Return a list of runs for each."""
    return zip(*([program() for program in programs] for _ in range(args.rounds)), strict=True)


def rates(runs):
    return [found.result["rate"] for found in runs]


def show(job, peer, our_runs, peer_runs):
    peer_rates = rates(peer_runs)
    medians = (f"{statistics.median(found):.1f}" for found in (rates(our_runs), peer_rates))
    peaks = (f"{max(found.peak_mb for found in runs):,.0f}" for runs in (our_runs, peer_runs))
    print_row(job, peer, *medians, ratio(rates(our_runs), peer_rates), *peaks)


def require_close(our_runs, peer_runs, tolerance):
    for a, b in zip(our_runs, peer_runs, strict=True):
        np.testing.assert_allclose(a.result["check"], b.result["check"], atol=tolerance, rtol=0)


def generate():
    peers = [transformers("generate", precision) for precision in precisions()]
    written = peers[0]().result["ids"]
    # Rounding may change the text, so int8 scores the one that transformers wrote.
    int8 = ours("generate", quantized(), json.dumps(written))
    int8_runs, exact_runs, *peer_runs = in_turn(int8, ours("generate", folder), *peers)
    assert exact_runs[0].result["ids"] == written
    require_close(exact_runs, peer_runs[0], 0.001)
    require_close(int8_runs, peer_runs[0], 0.5)
    for precision, runs in zip(precisions(), peer_runs, strict=True):
        show("Generating, int8", f"transformers, {precision}", int8_runs, runs)
        show("Generating, exact weights", f"transformers, {precision}", exact_runs, runs)


def score():
    peers = [transformers("score", precision, plays) for precision in precisions()]
    our_runs, *peer_runs = in_turn(ours("score", folder, plays), *peers)
    require_close(our_runs, peer_runs[0], 0.001)
    for precision, runs in zip(precisions(), peer_runs, strict=True):
        show("Scoring 512-token texts", f"transformers, {precision}", our_runs, runs)


def first():
    """The whole process, for one greedy token."""

    def command(model):
        options = ["--prompt", PROMPT, "--max-tokens", 1, "--temperature", 0]
        return lambda: python("-m", "scratchlm", "generate", model, *options, env=ENVIRONMENT)

    programs = [command(folder), command(quantized())]
    for program in programs:
        program()  # Any compilation is over before the clock starts.
    *both, peer_runs = in_turn(*programs, transformers("first", "float32"))
    assert both[0][0].output == peer_runs[0].output
    for weights, our_runs in zip(["exact weights", "int8"], both, strict=True):
        seconds = [[found.seconds for found in runs] for runs in (our_runs, peer_runs)]
        medians = (f"{statistics.median(found):.2f} s" for found in seconds)
        peaks = (f"{runs[0].peak_mb:,.0f}" for runs in (our_runs, peer_runs))
        print_row(
            f"To the first token, {weights}", "transformers", *medians, ratio(*seconds), *peaks
        )


def quantized():
    if not (path := scratch / "int8.npz").exists():
        python("-m", "scratchlm", "quantize", folder, "-o", path)
    return path


if __name__ == "__main__":
    from huggingface_hub import snapshot_download

    jobs = {job.__name__: job for job in (generate, score, first)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(jobs), metavar="NAME")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    folder = snapshot_download(args.model, allow_patterns=["*.json", "model.safetensors"])
    plays = data_folder() / "shakespeare" / "input.txt"
    print_row("Job", "Peer", "Ours, tokens/s", "Peer", "Ratio", "Ours, peak MB", "Peer")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for job in args.names:
            jobs[job]()
