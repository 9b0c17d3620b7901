"""PyTorch's side of `neural.py`."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from workloads import CLIP, LR, WORKLOADS, report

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


class Stepper:
    def __init__(self, model):
        self.model, self.state = model, None
        self.optimizer = torch.optim.SGD(model.parameters(), LR, fused=True)
        self.inputs, self.targets = columns(ids["train"], workload.batch)

    def step(self, i):
        start = i % (len(self.inputs) // workload.bptt) * workload.bptt
        window = slice(start, start + workload.bptt)
        self.optimizer.zero_grad()
        logits, state = self.model(self.inputs[window], self.state)
        loss = nn.functional.cross_entropy(logits, self.targets[window].flatten())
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
    report(check, step)


@torch.inference_mode()
def sample():
    model = Model().eval()
    if sys.argv[4] == "transposed":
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
    report(model(torch.tensor([[END]]), None)[0].log_softmax(-1)[0, 2:12].tolist(), write)


@torch.inference_mode()
def evaluate():
    model, check = Model().eval(), []
    inputs, targets = columns(ids["test"], 1)
    model(inputs[:512], None)

    def read(i):
        nats, state = 0.0, None
        for some, wanted in zip(inputs.split(512), targets.split(512), strict=True):
            logits, state = model(some, state)
            nats += nn.functional.cross_entropy(logits, wanted.flatten(), reduction="sum").item()
        check.append(nats / len(targets))
        return len(targets)

    report(check, read, seconds=0.01)


if __name__ == "__main__":
    workload, folder = WORKLOADS[sys.argv[2]], Path(sys.argv[3])
    ids = dict(np.load(folder / "ids.npz"))
    torch.set_num_threads(int(sys.argv[5]))
    torch.set_flush_denormal(True)
    torch.backends.mkldnn.enabled = sys.argv[4] == "on"
    {"train": train, "sample": sample, "eval": evaluate}[sys.argv[1]]()
