"""Learning and applying BPE, beside `tokenizers` and tiktoken.

    python benchmarks/bpe.py [learn] [encode] [word] [--rounds N]

Each timing is a fresh process that has the Wikipedia text in memory, so no cache of words is warm.
`encode` downloads GPT-2's tokenizer.json. It also installs `tokenizers` 1.0 in a temporary folder,
because transformers needs an earlier version. That takes Python 3.11 or later.
"""

import argparse
import json
import lzma
import random
import statistics
import string
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np
from harness import alternate, data_folder, print_row, python, ratio

from scratchlm import BPETokenizer, Corpus, Tokenizer, Vocabulary
from scratchlm.text.tokenizers.bpe.alphabet import token_bytes

SIZE = 16_384


def gpt2_file():
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("openai-community/gpt2", "tokenizer.json"))


def gpt2():
    """GPT-2's merges and ids, in our own tokenizer."""
    model = json.loads(gpt2_file().read_bytes())["model"]
    tokenizer = BPETokenizer(merges=[pair.split(" ") for pair in model["merges"]])
    return Vocabulary(sorted(model["vocab"], key=model["vocab"].get), tokenizer, unk=None)


def load_kernels():
    Corpus.from_text("some words " * 20_000, Tokenizer("bpe"))


def learn_ours(text):
    load_kernels()
    return lambda: len(Tokenizer("bpe").learn([text], SIZE).all_tokens) + 1


def learn_tokenizers(text):
    from tokenizers import ByteLevelBPETokenizer

    tokenizer, lines = ByteLevelBPETokenizer(), text.splitlines(keepends=True)

    def learn():  # Given lines, it uses every core.
        tokenizer.train_from_iterator(lines, SIZE, show_progress=False)
        return tokenizer.get_vocab_size()

    return learn


def encode_ours(text):
    load_kernels()
    vocabulary = gpt2()
    return lambda: Corpus.from_text(text, vocabulary=vocabulary).ids[:-1]


def encode_tiktoken(text):
    from tiktoken import Encoding
    from tiktoken_ext.openai_public import r50k_pat_str

    ranks = {token_bytes(token): i for i, token in enumerate(gpt2().words[:-1])}
    encoding = Encoding("gpt2", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens={})
    return lambda: encoding.encode_to_numpy(text, disallowed_special=())


def encode_tokenizers(text):
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(gpt2_file()).compile()
    lines = text.splitlines(keepends=True)
    parts = ["".join(lines[i : i + 100]) for i in range(0, len(lines), 100)]

    def encode():  # A batch of short parts, on every core, is its fastest way.
        return np.concatenate([np.from_dlpack(e.ids_dlpack) for e in tokenizer.encode_batch(parts)])

    return encode


def work(name, path):
    """Time one of the functions above, and print a digest of its result."""
    job = globals()[name](Path(path).read_text(encoding="utf-8"))
    started = time.perf_counter()
    result = job()
    seconds = time.perf_counter() - started
    print(json.dumps({"seconds": seconds, "digest": zlib.crc32(np.array(result, np.int32))}))


def compare(title, ours, peer, path, rounds, env=None):
    runs = alternate(
        lambda: python(__file__, "--work", ours, path),
        lambda: python(__file__, "--work", peer, path, env=env),
        rounds,
    )
    assert len({run.result["digest"] for side in runs for run in side}) == 1, "the results differ"
    seconds = [[run.result["seconds"] for run in side] for side in runs]
    cells = [
        f"{statistics.median(times):.1f} s, {side[0].peak_mb:,.0f} MB"
        for times, side in zip(seconds, runs, strict=True)
    ]
    print_row(title, *cells, ratio(seconds[1], seconds[0]))


def one_long_word():
    load_kernels()
    for length in (100_001, 1_000_000):
        word = "".join(random.Random(0).choices(string.ascii_lowercase, k=length))
        started = time.perf_counter()
        tokenizer = Tokenizer("bpe").learn([word])
        learned = time.perf_counter()
        tokenizer.tokenize(word)
        times = (
            f"{learned - started:.2f} s to learn",
            f"{time.perf_counter() - learned:.2f} s to cut",
        )
        print_row(f"One word of {length:,} letters", *times)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("jobs", nargs="*", default=["learn", "encode", "word"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.work:
        work(*args.work)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.txt")
        path.write_bytes(lzma.decompress((data_folder() / "large/enwiki15m.txt.xz").read_bytes()))
        if "learn" in args.jobs:
            compare(
                f"Learning {SIZE:,} tokens", "learn_ours", "learn_tokenizers", path, args.rounds
            )
        if "encode" in args.jobs:
            compare("Encoding, tiktoken", "encode_ours", "encode_tiktoken", path, args.rounds)
            python("-m", "pip", "install", "--no-deps", "--target", folder, "tokenizers~=1.0.1")
            sides, env = ("encode_ours", "encode_tokenizers"), {"PYTHONPATH": folder}
            compare("Encoding, tokenizers 1.0", *sides, path, args.rounds, env)
    if "word" in args.jobs:
        one_long_word()


if __name__ == "__main__":
    main()
