"""transformers' side of `pretrained.py`, with PyTorch's fused attention."""

import sys

import torch
from pretrained_workloads import (
    NEW_TOKENS,
    PROMPT,
    TEXT_TOKENS,
    opening,
    report,
)
from transformers import AutoModelForCausalLM, AutoTokenizer


@torch.inference_mode()
def write(count):
    """The greedy ids, and their logits. A plain loop is faster than `model.generate`."""
    ids, past, chosen, logits = torch.tensor([[end, *tokenizer(PROMPT).input_ids]]), None, [], []
    for _ in range(count):
        output = model(ids, past_key_values=past, use_cache=True, logits_to_keep=1)
        ids, past = output.logits.argmax(-1), output.past_key_values
        chosen.append(ids.item())
        logits.append(output.logits[0, 0])
    return chosen, logits


def generate():
    ids, logits = write(NEW_TOKENS)
    check = [row.log_softmax(0).max().item() for row in logits]
    report(lambda _: len(write(NEW_TOKENS)[0]), ids=ids, check=check)


def first():
    print(PROMPT + tokenizer.decode(write(1)[0]))


def texts(path, length):
    """Rows of this many tokens, of which the last is the end token."""
    ids = torch.tensor(tokenizer(opening(path)).input_ids)
    rows = ids[: len(ids) - len(ids) % (length - 1)].reshape(-1, length - 1)
    return torch.nn.functional.pad(rows, (0, 1), value=end)


@torch.inference_mode()
def score(path):
    rows = texts(path, TEXT_TOKENS)

    def scores(ids):
        logits = model(ids.roll(1)[None], use_cache=False).logits[0]
        return -torch.nn.functional.cross_entropy(logits, ids, reduction="none")

    check = scores(rows[0]).tolist()
    report(lambda i: len(scores(rows[i % len(rows)])), check=check)


if __name__ == "__main__":
    tokenizer = AutoTokenizer.from_pretrained(sys.argv[2])
    model = AutoModelForCausalLM.from_pretrained(sys.argv[2], dtype=getattr(torch, sys.argv[3]))
    end = tokenizer.convert_tokens_to_ids("<|endoftext|>")
    {job.__name__: job for job in (generate, first, score)}[sys.argv[1]](*sys.argv[4:])
