"""PyTorch's side of `curves.py`: a tied 2 × 200 LSTM, dropout 0.2, SGD at 20, six epochs.

It trains in PyTorch's fastest mode: compiled, and under autocast if the CPU has bfloat16.
"""

import math
import sys
from pathlib import Path

import torch
from torch import nn

SIZE, BATCH, BPTT, EPOCHS = 200, 20, 35, 6


def read(name, batch):
    text = Path(sys.argv[1], f"{name}.txt").read_text().replace("\n", " </s> ")
    ids = torch.tensor([words.setdefault(word, len(words)) for word in text.split()])
    return ids[: len(ids) // batch * batch].view(batch, -1).t().contiguous()


def loss_of(inputs, targets, state):
    hs, state = rnn(dropout(embedding(inputs)), state)
    logits = output(dropout(hs)).flatten(0, 1)
    return nn.functional.cross_entropy(logits, targets.flatten()), state


def losses(ids, length, forward=loss_of):
    """Yield each stretch's mean loss and its number of tokens, carrying the state."""
    state = None
    for inputs, targets in zip(ids[:-1].split(length), ids[1:].split(length), strict=True):
        loss, state = forward(inputs, targets, state)
        state = tuple(part.detach() for part in state)
        yield loss, targets.numel()


@torch.no_grad()
def perplexity(ids):
    model.eval()
    nats = sum(loss.item() * tokens for loss, tokens in losses(ids, BPTT))
    return math.exp(nats / ids[1:].numel())


torch.manual_seed(0)
torch.set_num_threads(2)
torch.set_flush_denormal(True)
words = {}
train, valid, test = read("train", BATCH), read("valid", 10), read("test", 10)
embedding, dropout = nn.Embedding(len(words), SIZE), nn.Dropout(0.2)
rnn, output = nn.LSTM(SIZE, SIZE, 2, dropout=0.2), nn.Linear(SIZE, len(words))
nn.init.uniform_(embedding.weight, -0.1, 0.1)
nn.init.zeros_(output.bias)
output.weight = embedding.weight
model = nn.ModuleList([embedding, dropout, rnn, output])
optimizer = torch.optim.SGD(model.parameters(), 20, fused=True)
fast = torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported())(torch.compile(loss_of))
for epoch in range(1, EPOCHS + 1):
    model.train()
    for loss, _ in losses(train, BPTT, fast):
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.25, foreach=True)
        optimizer.step()
    print(f"epoch {epoch}: perplexity {perplexity(valid):.2f}", file=sys.stderr, flush=True)
print(f"Test perplexity {perplexity(test):.2f}")
