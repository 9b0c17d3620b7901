"""Training the `multi30k` recipe's model beside the same model in PyTorch.

    python benchmarks/seq2seq.py

Both sides start from the same weights and read the same batches, in float32 on two threads, with
Adam and clipping. Both drop padded positions before the output layer. PyTorch is tried with oneDNN
on and off, and gets the faster. The two must agree on two steps' losses and gradient norms.
"""

import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import Worker, alternate, data_folder, print_row, python, ratio, serve
from workloads import THREADS

BATCHES, PAD, SIZE, DROPOUT, LR, CLIP = 24, 1, 256, 0.3, 0.001, 1.0


def prepare(folder):
    import scratchlm

    files = [data_folder() / f"multi30k/train.{side}" for side in ("de", "en")]
    corpus = scratchlm.ParallelCorpus.from_files(
        *files, scratchlm.Tokenizer("whitespace"), min_count=2
    )
    model = scratchlm.Seq2SeqModel(corpus.source.vocabulary, corpus.target.vocabulary, hidden=SIZE)
    model.output.bias.value[PAD] = -30  # <s> is never predicted. This tells PyTorch.
    model.save(folder / "model.npz")
    epoch = model.epoch(corpus, 64, 1, np.random.default_rng(0))
    chosen = map(epoch.batch, range(BATCHES))
    arrays = [
        np.where(mask, array, PAD).T
        for batch in chosen
        for array, mask in [
            (batch.inputs, True),
            (batch.targets, batch.mask),
            (batch.source, batch.source_mask),
        ]
    ]
    np.savez(folder / "batches.npz", *arrays)


def batches(folder):
    arrays = list(np.load(folder / "batches.npz").values())
    return [arrays[i : i + 3] for i in range(0, len(arrays), 3)]


def measure(step, set_dropout, data):
    """Check two steps without noise, and then time one pass over all the batches."""
    set_dropout(0.0)
    check = [step(*batch) for batch in data[:2]]
    set_dropout(DROPOUT)

    def one_pass(_):
        for batch in data:
            step(*batch)
        return sum(int((targets != PAD).sum()) for _, targets, _ in data)

    one_pass(0)  # Dropout's kernels may have to compile.
    serve(check, one_pass)


def ours(folder):
    import scratchlm
    from scratchlm.text.batches import Batch, Epoch
    from scratchlm.training.stepper import Stepper

    model = scratchlm.load(folder / "model.npz")

    def set_dropout(p):
        model.embed.dropout.p = model.encoder.embed.dropout.p = model.readout.dropout.p = p

    def step(inputs, targets, source):
        def gather(rows):
            before, after, read = (array.T[rows] for array in (inputs, targets, source))
            return Batch(before, after, 1.0 * (after != PAD), source=read, source_mask=read != PAD)

        return stepper.step(Epoch(1, lambda _: np.arange(targets.shape[1]), gather), [0], (0,))[:2]

    with Stepper(model, scratchlm.nn.Adam(model, LR, clip=CLIP), THREADS) as stepper:
        stepper.reset(64)
        measure(step, set_dropout, batches(folder))


def peer(folder, onednn):
    import torch
    from torch import nn
    from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

    torch.set_num_threads(THREADS)
    torch.set_flush_denormal(True)
    torch.backends.mkldnn.enabled = onednn == "on"
    saved = {k: torch.from_numpy(v) for k, v in np.load(folder / "model.npz").items()}
    source_words = nn.Embedding.from_pretrained(saved["encoder.embed.words.weight"], freeze=False)
    words = nn.Embedding.from_pretrained(saved["embedding.weight"], freeze=False)
    encoder, decoder = nn.LSTM(SIZE, SIZE // 2, bidirectional=True), nn.LSTM(SIZE, SIZE)
    compress, bias, dropout = (
        nn.Linear(3 * SIZE, SIZE),
        nn.Parameter(saved["output.bias"]),
        nn.Dropout(),
    )
    for name, parameter in encoder.named_parameters():
        way = int(name.endswith("_reverse"))
        parameter.data = saved[f"encoder.directions.{way}.{name.removesuffix('_reverse')}"]
    for module, prefix in [(decoder, "rnn"), (compress, "readout.compress")]:
        module.load_state_dict({name: saved[f"{prefix}.{name}"] for name in module.state_dict()})
    modules = nn.ModuleList([source_words, words, encoder, decoder, compress])
    parameters = [bias, *modules.parameters()]
    optimizer = torch.optim.Adam(parameters, LR, fused=True)

    def step(inputs, targets, source):
        kept, seen = targets != PAD, source != PAD
        packed = pack_padded_sequence(
            dropout(source_words(source)), seen.sum(0), enforce_sorted=False
        )
        states, final = encoder(packed)
        states = pad_packed_sequence(states, batch_first=True)[0]
        xs = dropout(words(inputs))
        hs, _ = decoder(xs, tuple(torch.cat(list(part), -1)[None] for part in final))
        scores = (hs.transpose(0, 1) @ states.mT).masked_fill(~seen.T[:, None], -torch.inf)
        context = (scores.softmax(-1) @ states).transpose(0, 1)
        features = dropout(compress(torch.cat([hs, xs, context], -1)[kept]).tanh())
        logits = nn.functional.linear(features, words.weight, bias)
        loss = nn.functional.cross_entropy(logits, targets[kept])
        optimizer.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(parameters, CLIP, foreach=True)
        optimizer.step()
        return loss.item(), norm.item()

    data = [[torch.from_numpy(array).long() for array in batch] for batch in batches(folder)]
    measure(step, partial(setattr, dropout, "p"), data)


def compare(rounds=5):
    with tempfile.TemporaryDirectory() as folder:
        python(__file__, "prepare", folder)
        own = Worker(__file__, "ours", folder)
        peers = [Worker(__file__, "peer", folder, onednn) for onednn in ("on", "off")]
    best = max(peers * 2, key=Worker.rate)
    rates = alternate(own.rate, best.rate, rounds)
    for worker in (own, *peers):
        worker.close()
    np.testing.assert_allclose(own.check, best.check, rtol=2e-3)
    print_row("seq2seq", *(f"{statistics.median(side):,.0f}" for side in rates), ratio(*rates))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
    else:
        compare()
