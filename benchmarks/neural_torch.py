"""PyTorch's side of `neural.py`. It takes a job, workload, folder, precision and mode."""

import sys
from pathlib import Path

import numpy as np
import torch
from harness import serve
from torch import nn
from torch.nn import functional
from workloads import CLIP, GPT, GPT_CLIP, GPT_DECAY, GPT_LR, LR, THREADS, WORKLOADS

END = 2


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        weights = {k: torch.from_numpy(v) for k, v in np.load(folder / "weights.npz").items()}
        words, size = weights["embedding.weight"].shape
        self.embedding = nn.Embedding(words, size)
        self.rnn = getattr(nn, workload.cell)(size, size, workload.layers)
        self.output = nn.Linear(size, words)
        self.dropout = nn.Dropout()
        self.load_state_dict(weights)

    def forward(self, inputs, state):
        hs, state = self.rnn(self.dropout(self.embedding(inputs)), state)
        return self.output(self.dropout(hs)).flatten(0, 1), state


def columns(tokens, batch):
    """(inputs, targets), each of shape (length, batch)."""
    tokens, length = torch.from_numpy(np.append(END, tokens)).long(), len(tokens) // batch
    return [tokens[k : k + length * batch].view(batch, length).t().contiguous() for k in (0, 1)]


def in_this_mode(forward):
    """Under autocast if the precision asks for it, and compiled if the mode does."""
    forward = torch.compile(forward) if mode == "compiled" else forward
    return torch.autocast("cpu", enabled=precision == "bfloat16")(forward)


class Stepper:
    def __init__(self, model):
        self.model, self.state = model, None
        self.optimizer = torch.optim.SGD(model.parameters(), LR, fused=True)
        self.inputs, self.targets = columns(ids["train"], workload.batch)
        self.forward = in_this_mode(self.loss_of)

    def loss_of(self, inputs, targets, state):
        logits, state = self.model(inputs, state)
        return functional.cross_entropy(logits, targets.flatten()), state

    def step(self, i):
        start = i % (len(self.inputs) // workload.bptt) * workload.bptt
        window = slice(start, start + workload.bptt)
        self.optimizer.zero_grad()
        loss, state = self.forward(self.inputs[window], self.targets[window], self.state)
        loss.backward()
        norm = nn.utils.clip_grad_norm_(self.model.parameters(), CLIP, foreach=True)
        self.optimizer.step()
        self.state = tuple(s.detach() for s in state) if workload.cell == "LSTM" else state.detach()
        return loss.item(), norm.item()


def train():
    model = Model()
    stepper = Stepper(model)
    model.dropout.p = model.rnn.dropout = 0.0  # Without noise, the two sides agree.
    check = [stepper.step(i) for i in range(2)]
    model.dropout.p = model.rnn.dropout = workload.dropout

    def step(i):
        stepper.step(i)
        return workload.batch * workload.bptt

    step(2)
    serve(check, step)


def train_gpt():
    w = {n: nn.Parameter(torch.from_numpy(x)) for n, x in np.load(folder / "weights.npz").items()}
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

    forward = in_this_mode(loss_of)
    groups = [
        {"params": [x for x in w.values() if x.ndim == 2], "weight_decay": GPT_DECAY},
        {"params": [x for x in w.values() if x.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, GPT_LR, fused=True)
    batches = [
        [torch.tensor(part.T.copy()) for part in (ids[:-1], ids[1:])] for ids in workload.batches()
    ]

    def take_step(i):
        optimizer.zero_grad()
        loss = forward(*batches[i % len(batches)])
        loss.backward()
        gradient_norm = nn.utils.clip_grad_norm_(w.values(), GPT_CLIP, foreach=True)
        optimizer.step()
        return loss.item(), gradient_norm.item()

    def step(i):
        take_step(i)
        return workload.batch * workload.context

    serve([take_step(i) for i in range(2)], step)


@torch.inference_mode()
def sample():
    model = Model().eval()
    if "transposed" in mode:
        for weight in [*model.rnn.parameters(), *model.output.parameters()]:
            weight.data = weight.data.t().contiguous().t()

    def write(i):
        token, state = torch.tensor([[END]]), None
        for _ in range(200):
            hs, state = model.rnn(model.embedding(token), state)
            # Several times faster than torch.multinomial.
            mass = model.output(hs[0]).softmax(-1).cumsum(-1)
            token = torch.searchsorted(mass, torch.rand(1, 1) * mass[0, -1])
        return 200

    write(0)
    serve(model(torch.tensor([[END]]), None)[0].log_softmax(-1)[0, 2:12].tolist(), write)


@torch.inference_mode()
def evaluate():
    model, (inputs, targets) = Model().eval(), columns(ids["test"], 1)

    def nats_per_token():
        nats, state = 0.0, None
        for some, wanted in zip(inputs.split(512), targets.split(512), strict=True):
            logits, state = model(some, state)
            nats += functional.cross_entropy(logits, wanted.flatten(), reduction="sum").item()
        return nats / len(targets)

    def read(i):
        nats_per_token()
        return len(targets)

    serve(nats_per_token(), read)


if __name__ == "__main__":
    workload, folder, (precision, mode) = WORKLOADS[sys.argv[2]], Path(sys.argv[3]), sys.argv[4:]
    torch.set_num_threads(1 if "one thread" in mode else THREADS)
    torch.set_flush_denormal(True)
    torch.backends.mkldnn.enabled = mode in ("eager", "compiled")
    if isinstance(workload, GPT):
        train_gpt()
    else:
        ids = dict(np.load(folder / "ids.npz"))
        {"train": train, "sample": sample, "eval": evaluate}[sys.argv[1]]()
