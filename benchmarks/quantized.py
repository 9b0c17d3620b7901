"""Quantized models against llama.cpp with the same number of bits, on two threads.

    python benchmarks/quantized.py [speed memory perplexity] [--model NAME] [--rounds 5]

It needs the `hub`, `gguf` and `peers` extras, and `llama-bench` and `llama-quantize` on the PATH.
Build them for this CPU, with -DGGML_NATIVE=ON: a packaged one may use no vector instructions.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from harness import alternate, data_folder, print_row, python, ratio, run
from pretrained_workloads import PROMPT, THREADS
from texts import wikipedia

OURS = Path(__file__).with_name("quantized_ours.py")
ENVIRONMENT = {"OMP_NUM_THREADS": str(THREADS)}
PEER_TYPES = {8: "Q8_0", 4: "Q4_0"}
JOBS = {
    "prompt": "Reading a 512-token prompt",
    "short": "Generating",
    "long": "Generating after 2,048 tokens",
}


def ours(*arguments):
    return python(OURS, *arguments, env=ENVIRONMENT).result


def our_file(bits):
    if not (path := folder / f"int{bits}.npz").exists():
        done = python("-m", "scratchlm", "quantize", f"hf:{args.model}", "--bits", bits, "-o", path)
        print_row(f"Quantizing to {bits} bits", f"{done.seconds:.0f} s", f"{done.peak_mb:,.0f} MB")
    return path


def peer_file(bits):
    exact, path = folder / "exact.gguf", folder / f"{PEER_TYPES[bits]}.gguf"
    if not path.exists():
        if not exact.exists():
            python("-m", "scratchlm", "export", f"hf:{args.model}", exact)
        run("llama-quantize", exact, path, PEER_TYPES[bits])
    return path


def llama_bench(bits):
    """Each job's rate, with flash attention or without, whichever is faster."""
    command = ["llama-bench", "-m", peer_file(bits), "-t", THREADS, "-fa", "off,on", "-o", "jsonl"]
    best = dict.fromkeys(JOBS, 0)
    for sizes in (["-p", 512, "-n", 32], ["-p", 0, "-n", 32, "-d", 2048]):
        for row in map(json.loads, run(*command, "-r", 1, *sizes).output.splitlines()):
            job = "prompt" if row["n_prompt"] else "long" if row["n_depth"] else "short"
            best[job] = max(best[job], row["avg_ts"])
    return best


def speed(bits):
    def show(name, peer, *rates):
        medians = (f"{statistics.median(found):,.0f}" for found in rates)
        print_row(f"{name}, {bits} bits", peer, *medians, ratio(*rates))

    model = our_file(bits)
    runs = alternate(lambda: ours("speed", model), lambda: llama_bench(bits), args.rounds)
    our, peer = ({job: [one[job] for one in side] for job in side[0]} for side in runs)
    for job, name in JOBS.items():
        show(name, PEER_TYPES[bits], our[job], peer[job])
    show("Eight prompts at once", "our rate for one", our["eight"], our["short"])
    for job in ("prompt", "short"):
        show(JOBS[job], "ours on one thread", our[job], our[f"{job} alone"])
    print_row(f"A step's share in Python, {bits} bits", f"{statistics.median(our['python']):.0%}")


def memory(bits):
    command = "-m", "scratchlm", "generate", our_file(bits), "--prompt", PROMPT, "--max-tokens", 100
    peak = min(python(*command, env=ENVIRONMENT).peak_mb for _ in range(2))  # The first compiles.
    size = our_file(bits).stat().st_size / 1e6
    print_row(
        f"Peak MB, {bits} bits", "the file", f"{peak:.0f}", f"{size:.0f}", f"{peak - size:+.0f}"
    )


def perplexity():
    files = [our_file(bits) for bits in args.bits]
    (wiki := folder / "wikipedia.txt").write_bytes(b"\n".join(wikipedia()[:1000]))
    for text in args.text or [data_folder() / "shakespeare/input.txt", wiki]:
        for name, found in ours("perplexity", f"hf:{args.model}", text, *files).items():
            print_row(f"Perplexity on {text.name}, {name}", f"{found[0]:.2f}", f"{found[1]:+.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["speed", "memory", "perplexity"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--bits", type=int, nargs="+", default=[8, 4])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--text", type=Path, nargs="+", help="default: Shakespeare and Wikipedia")
    parser.add_argument("--keep", metavar="FOLDER", help="keep the models here, and use them again")
    args = parser.parse_args()
    print_row("Job", "Peer", "Ours, tokens/s", "The peer", "Ratio")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(args.keep or scratch)
        for job in (speed, memory):
            for bits in args.bits if job.__name__ in args.names else ():
                job(bits)
        if "perplexity" in args.names:
            perplexity()
