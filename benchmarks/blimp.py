"""Every kind of model on BLiMP's minimal pairs: python benchmarks/blimp.py [NAME...]

Ours are small. They share one vocabulary of subwords, and read Dolly's answers once.
Each NAME, such as hf:openai-community/gpt2, adds a row for a model that is already trained.
"""

import sys

from harness import data_folder, print_row

import scratchlm

PAIRS = data_folder() / "tasks" / "blimp.jsonl"
NEURAL = {
    "maxent": (scratchlm.MaxentModel, {}),
    "logbilinear": (scratchlm.LogBilinearModel, {"embedding": 128}),
    "window": (scratchlm.WindowModel, {"hidden": 128}),
    "rnn": (scratchlm.RNNModel, {"hidden": 128}),
    "gru": (scratchlm.GRUModel, {"hidden": 128}),
    "lstm": (scratchlm.LSTMModel, {"hidden": 128}),
    "attention": (scratchlm.AttentionModel, {"hidden": 128}),
    "transformer": (scratchlm.TransformerModel, {"hidden": 128, "layers": 2}),
}


def models():
    text, tokenizer = data_folder() / "instructions" / "dolly.jsonl", scratchlm.Tokenizer("bpe")
    corpus = scratchlm.Corpus.from_files(text, tokenizer, field="response", vocab_size=2048)
    print(f"{corpus.tokens:,} tokens", file=sys.stderr)
    trained = {}
    for order in (1, 2, 5):
        trained[order] = scratchlm.train_ngram(corpus, order)
        yield f"ngram, order {order}", trained[order]
    for kind, (build, sizes) in NEURAL.items():
        trained[kind] = build(corpus.vocabulary, **sizes)
        scratchlm.train(trained[kind], corpus, epochs=1, valid_fraction=0.01, threads=1)
        yield kind, trained[kind]
    yield "lstm with a cache", scratchlm.NeuralCache(trained["lstm"])
    yield "lstm mixed with the 5-gram", scratchlm.Mixture([trained["lstm"], trained[5]], [0.5, 0.5])
    yield "transformer in int8", scratchlm.quantize(trained["transformer"])
    for name in sys.argv[1:]:
        yield name, scratchlm.load(name)


print_row("Model", "Accuracy", "95% interval", "Ties")
print_row(*["---"] * 4)
for name, model in models():
    result = scratchlm.accuracy(model, PAIRS)
    low, high = result.interval
    print_row(name, f"{result.accuracy:.1%}", f"{low:.1%} to {high:.1%}", result.ties)
