"""scratchlm's side of `quantized.py`. Like `llama-bench`, it times random tokens."""

import json
import sys
import time

import numpy as np
from pretrained_workloads import opening

import scratchlm
from scratchlm._support.machine import blas_threads
from scratchlm.fused import linear
from scratchlm.fused.kernels import transformer_step
from scratchlm.nn.layers.quantized import QuantizedLinear

STEPS = 32


def speed(path):
    model = scratchlm.load(path)
    ids = np.random.default_rng(0).integers(100, len(model.vocabulary), 2048)

    def prompt():
        start = time.perf_counter()
        model.logits(model.read_on(None, ids[:512]))
        return 512 / (time.perf_counter() - start)

    def generate(length, batch=1):
        state = model.join([model.read_on(None, ids[:length]) for _ in range(batch)])
        state = model.advance(state, ids[:batch])  # The cache doubles here, as it rarely does.
        start = time.perf_counter()
        for t in range(STEPS):
            state = model.advance(state, ids[t : t + batch])
            model.logits(state)
        return batch * STEPS / (time.perf_counter() - start)

    prompt(), generate(1)  # `llama-bench` warms up too.
    rates = {"prompt": prompt(), "short": generate(1), "long": generate(2048)}
    rates["eight"] = generate(1, 8)
    with blas_threads(1):
        rates |= {"prompt alone": prompt(), "short alone": generate(1)}
        spent = []
        transformer_step.run_blocks = timed(transformer_step.run_blocks, spent)
        linear.product = timed(linear.product, spent)
        rates["python"] = 1 - generate(1) * sum(spent[-2 * STEPS :]) / STEPS
    return rates


def timed(function, spent):
    def call(*arguments):
        start, result = time.perf_counter(), function(*arguments)
        spent.append(time.perf_counter() - start)
        return result

    return call


def perplexity(name, text, *paths):
    """On the first six stretches of 512 tokens, and the change from the exact model's."""
    import gguf

    def measured(model):
        ids = model.vocabulary.encode(opening(text))[: 6 * 511].reshape(6, -1)
        ids = np.insert(ids, 511, model.vocabulary.end_id, axis=1)
        scores = [model.score(scratchlm.Corpus(row, model.vocabulary))[:-1] for row in ids]
        return np.exp(-np.mean(scores))

    def with_weights(change):
        model = scratchlm.load(name)
        for key, parameter in model.distinct_parameters().items():
            if parameter.stored.ndim == 2:
                parameter.value = change(key, parameter)
        return measured(model)

    def as_int8(key, parameter):
        layer = QuantizedLinear(*parameter.stored.shape[::-1])
        layer.round_from(parameter)
        return layer.dequantized()

    def as_q4_0(key, parameter):  # `llama-quantize` gives these models' tied embedding 8 bits.
        kind = gguf.GGMLQuantizationType["Q4_0" if "blocks" in key else "Q8_0"]
        return gguf.dequantize(gguf.quantize(parameter.read(), kind), kind)

    found = {"exact": measured(scratchlm.load(name))}
    found["8-bit weights, exact inputs"] = with_weights(as_int8)
    found["Q4_0's weights, exact inputs"] = with_weights(as_q4_0)
    for model in map(scratchlm.load, paths):
        found[f"{model.settings.bits} bits"] = measured(model)
    return {key: (value, value / found["exact"] - 1) for key, value in found.items()}


if __name__ == "__main__":
    print(json.dumps({"speed": speed, "perplexity": perplexity}[sys.argv[1]](*sys.argv[2:])))
