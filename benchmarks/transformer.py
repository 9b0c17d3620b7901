"""Transformer training steps beside PyTorch: python benchmarks/transformer.py [NAME...]

Both sides start from the same weights and ids, in float32 on two threads, with GPT-2's block, tied
weights, no dropout, AdamW and clipping at 1. PyTorch has fused AdamW and its own attention kernel.
It is tried eager and compiled, with oneDNN on and off, and gets the fastest. Each process warms up
before it is timed, and reports two steps' losses and gradient norms, which must agree.
"""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import alternate, print_row, python, ratio
from workloads import THREADS, report

LR, DECAY, CLIP, BATCHES = 1e-3, 0.1, 1.0, 4
PEER_MODES = ["eager", "eager-without-onednn", "compiled"]
ENVIRONMENT = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}


class Workload(NamedTuple):
    layers: int
    hidden: int
    heads: int
    words: int
    batch: int
    context: int


WORKLOADS = {
    "gpt-tiny": Workload(4, 128, 4, 65, 12, 64),
    "gpt-small": Workload(4, 256, 4, 8192, 8, 256),
}


def random_ids(workload):
    """Shape: (BATCHES, context + 1, batch). The special tokens are left out."""
    shape = (BATCHES, workload.context + 1, workload.batch)
    return np.random.default_rng(0).integers(3, workload.words, shape)


def ours(workload, weights):
    """Write the first weights to a file, for PyTorch, and time our steps."""
    import scratchlm
    from scratchlm.text.batches import Batch
    from scratchlm.training.stepper import Stepper

    vocabulary = scratchlm.Vocabulary(map(str, range(workload.words - 3)))
    sizes = {name: getattr(workload, name) for name in ("layers", "hidden", "heads", "context")}
    model = scratchlm.TransformerModel(vocabulary, style="gpt2", dropout=0.0, **sizes)
    np.savez(weights, **model.network.state_dict())
    batches = [Batch(ids[:-1], ids[1:]) for ids in random_ids(workload)]
    optimizer = scratchlm.nn.Adam(model, LR, weight_decay=DECAY, clip=CLIP)

    def step(i):
        stepper.step(batches[i % BATCHES], (i,))
        return workload.batch * workload.context

    with Stepper(model, optimizer, THREADS) as stepper:
        stepper.reset(workload.batch)
        report([stepper.step(batches[i], (i,)) for i in range(2)], step)


def peer(workload, weights, mode):
    """Time PyTorch's steps."""
    import torch
    from torch.nn import functional

    torch.set_num_threads(THREADS)
    torch.set_flush_denormal(True)
    torch.backends.mkldnn.enabled = mode != "eager-without-onednn"
    w = {name: torch.nn.Parameter(torch.tensor(x)) for name, x in np.load(weights).items()}
    never_start = torch.zeros(workload.words).index_fill(0, torch.tensor(1), -1e4)

    def linear(name, x):
        return functional.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])

    def norm(name, x):
        return functional.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"])

    def loss_of(inputs, targets):
        x = functional.embedding(inputs, w["embedding.weight"]) + w["positions.weight"]
        for block in [f"blocks.{n}" for n in range(workload.layers)]:
            qkv = linear(f"{block}.attention.qkv", norm(f"{block}.attention_norm", x))
            q, k, v = qkv.unflatten(2, (3, workload.heads, -1)).permute(2, 0, 3, 1, 4)
            context = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + linear(f"{block}.attention.output", context.transpose(1, 2).flatten(2))
            inner = linear(f"{block}.feed_forward.up", norm(f"{block}.feed_forward_norm", x))
            x = x + linear(f"{block}.feed_forward.down", functional.gelu(inner, approximate="tanh"))
        logits = functional.linear(norm("norm", x), w["embedding.weight"], never_start)
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    forward = torch.compile(loss_of) if mode == "compiled" else loss_of
    groups = [
        {"params": [x for x in w.values() if x.ndim == 2], "weight_decay": DECAY},
        {"params": [x for x in w.values() if x.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, LR, fused=True)
    batches = [
        [torch.tensor(part.T.copy()) for part in (ids[:-1], ids[1:])]
        for ids in random_ids(workload)
    ]

    def take_step(i):
        optimizer.zero_grad()
        loss = forward(*batches[i % BATCHES])
        loss.backward()
        gradient_norm = torch.nn.utils.clip_grad_norm_(w.values(), CLIP, foreach=True)
        optimizer.step()
        return loss.item(), gradient_norm.item()

    def step(i):
        take_step(i)
        return workload.batch * workload.context

    report([take_step(i) for i in range(2)], step)


def compare(name, rounds, modes):
    with tempfile.TemporaryDirectory() as folder:
        side = partial(python, __file__, name, "--side", Path(folder, "w.npz"), env=ENVIRONMENT)
        side("ours")
        best = modes[0]
        if len(modes) > 1:  # Each is tried twice, so that a slow moment does not rule out the best.
            best = max(modes * 2, key=lambda mode: side(mode).result["rate"])
        runs = alternate(partial(side, "ours"), partial(side, best), rounds)
    np.testing.assert_allclose(*(each[0].result["check"] for each in runs), rtol=2e-3)
    rates = [[run.result["rate"] for run in each] for each in runs]
    memory = " and ".join(f"{statistics.median(r.peak_mb for r in each):.0f}" for each in runs)
    medians = [f"{statistics.median(each):,.0f}" for each in rates]
    print_row(name, *medians, best, ratio(*rates), memory)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS), metavar="NAME")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--modes", nargs="+", default=PEER_MODES, choices=PEER_MODES)
    parser.add_argument("--side", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        workload, (weights, mode) = WORKLOADS[args.names[0]], args.side
        ours(workload, weights) if mode == "ours" else peer(workload, weights, mode)
    else:
        print_row("Workload", "scratchlm tokens/s", "PyTorch", "Its best mode", "Ratio", "Peak MB")
        print_row(*["---"] * 6)
        for name in args.names:
            compare(name, args.rounds, args.modes)
