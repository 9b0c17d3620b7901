"""The kernels that generate from a transformer, against its readable layers."""

import copy
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import scratchlm
from scratchlm import Corpus, TransformerModel, nn
from scratchlm._support.machine import blas_threads
from scratchlm.adaptation.lora import with_lora
from scratchlm.fused.kernels import transformer_step
from scratchlm.fused.matmul import precision
from scratchlm.models.architectures import ARCHITECTURES
from scratchlm.nn import bfloat16
from scratchlm.nn.layer import named_layers, readable_class
from scratchlm.nn.layers.quantized import QuantizedLinear
from tests.contract import TEXT
from tests.nn.strategies import rngs

VOCABULARY = Corpus.from_text(TEXT).vocabulary
IDS = Corpus.from_text(TEXT).ids
CLOSE = {"rtol": 1e-4, "atol": 1e-4}
CLOSE_FOR_INT8 = {"rtol": 0, "atol": 0.03}  # An input may be rounded the other way.


@pytest.fixture
def steps(monkeypatch):
    """A list that grows each time the kernel runs."""
    calls, kernel = [], transformer_step.run_blocks
    monkeypatch.setattr(transformer_step, "run_blocks", lambda *a: calls.append(1) or kernel(*a))
    return calls


def stepped(model, ids=IDS[:9]):
    state, log_probs = model.start(), []
    for token in ids:
        state = model.advance(state, [token])
        log_probs.append(model.log_probs(state))
    return np.concatenate(log_probs)


def readable(model):
    model = copy.deepcopy(model)
    model.fused = False
    return model


@pytest.mark.parametrize("style", ["gpt2", "llama"])
@pytest.mark.parametrize("is_quantized", [False, True])
@settings(max_examples=8)
@given(
    hidden=st.integers(3, 70),
    kv_heads=st.integers(1, 3),
    group=st.integers(1, 3),
    head_size=st.sampled_from([2, 6, 16]),
    feed_forward=st.integers(1, 70),
    context=st.integers(4, 12),
    tied=st.booleans(),
    rng=rngs,
)
def test_one_token_at_a_time(
    steps, style, is_quantized, hidden, kv_heads, group, head_size, feed_forward, context, tied, rng
):
    sizes = {"heads": group * kv_heads, "kv_heads": kv_heads, "head_size": head_size, "layers": 2}
    sizes |= {"hidden": hidden, "feed_forward": feed_forward, "context": context, "tied": tied}
    model = TransformerModel(VOCABULARY, style=style, **sizes)
    for parameter in model.distinct_parameters().values():
        parameter.value += rng.normal(size=parameter.value.shape) / 5
    model = scratchlm.quantize(model) if is_quantized else model
    steps.clear()
    close = CLOSE_FOR_INT8 if is_quantized else CLOSE
    assert_allclose(stepped(model), stepped(readable(model)), **close)
    assert len(steps) >= 10


@pytest.mark.parametrize("bits", [8, 4])
@given(st.integers(1, 100), st.integers(1, 40), st.integers(1, 60), st.booleans(), rngs)
def test_a_quantized_linear_layer(bits, inputs, outputs, vectors, bias, rng):
    layer = QuantizedLinear(inputs, outputs, bias=bias, bits=bits)
    layer.round_from(nn.Parameter(rng.normal(size=(outputs, inputs))))
    if bias:
        layer.bias.value += rng.normal(size=outputs)
    x, twin = rng.normal(size=(vectors, inputs)).astype(np.float32), nn.fuse(layer)
    assert_allclose(y := twin.forward(x)[0], layer.forward(x)[0], **CLOSE)
    assert_array_equal(twin.forward(x[0])[0], y[0])
    x[0, -1] = np.nan
    assert np.isnan(twin.forward(x)[0][0]).all()


@pytest.mark.parametrize(
    ("style", "options"),
    [
        *((style, {}) for style in ARCHITECTURES),
        ("gemma3_text", {"window": 140, "sliding": [0], "slowdown": 2.0}),
        ("gpt_neox", {"parallel": False, "exact_gelu": False}),
    ],
)
def test_every_architecture_over_several_chunks_of_keys(steps, style, options):
    sizes = {"hidden": 48, "heads": 6, "kv_heads": 6 if "gpt" in style else 2, "layers": 2}
    model = TransformerModel(VOCABULARY, style=style, style_options=options, context=400, **sizes)
    rng = np.random.default_rng(0)
    for parameter in model.distinct_parameters().values():
        parameter.value += rng.normal(size=parameter.value.shape) / 5
    ids = rng.choice(IDS, 300)
    expected = readable(model).read(ids)[0]
    state = model.read(ids[:250])
    for token in ids[250:]:
        state = model.advance(state, [token])
    assert_allclose(state[0], expected, **CLOSE)
    assert len(steps) == 51
    assert_array_equal(state[0], model.read(ids)[0])


def with_updates(model, rng):
    """The model with LoRA, and its updates' parameters, which are not zero."""
    model.is_trained = True
    model = with_lora(model, 3, rng)
    factors = [found for name, found in model.parameters().items() if "lora_" in name]
    for factor in factors:
        factor.value += rng.normal(size=factor.value.shape) / 20
    return model, factors


@pytest.mark.parametrize(("bits", "close"), [(None, CLOSE), (8, CLOSE_FOR_INT8)])
def test_lora_takes_the_kernel_which_sees_each_update(steps, bits, close):
    model = TransformerModel(VOCABULARY, style="gpt2", hidden=20, layers=2, bits=bits)
    model, factors = with_updates(model, np.random.default_rng(0))
    before = stepped(model)
    for factor in factors:
        factor.value[...] *= 2
    assert_allclose(after := stepped(model), stepped(readable(model)), **close)
    assert not np.allclose(after, before, **close)
    assert len(steps) == 20


@pytest.mark.parametrize(
    ("style", "bits", "has_lora"),
    [("llama", None, True), ("gpt_neox", 8, False), ("gemma3_text", 4, False)],
)
def test_threads_change_nothing(steps, style, bits, has_lora):
    words = scratchlm.Vocabulary(map(str, range(500)))
    model = TransformerModel(words, style=style, hidden=192, layers=1, context=200, bits=bits)
    model = with_updates(model, np.random.default_rng(0))[0] if has_lora else model

    def outputs(_=None):
        state = model.read(np.arange(3, 150))
        return model.log_probs(state), model.log_probs(model.advance(state, [5]))

    with blas_threads(1):
        alone = outputs()
    for threads in (3, 8):
        with blas_threads(threads), ThreadPoolExecutor(2) as pool:  # Two compete for the team.
            for found in pool.map(outputs, range(3)):
                assert_array_equal(found, alone)
    assert len(steps) == 14


def test_the_kernel_sees_every_change_of_the_weights():
    model, other = (TransformerModel(VOCABULARY, hidden=8, seed=seed) for seed in (0, 1))
    stepped(model)
    model.load_state_dict(other.state_dict())
    assert_array_equal(stepped(model), stepped(other))
    weight = model.blocks[1].feed_forward.down.weight
    weight.value = 2 * weight.value
    assert_allclose(stepped(model), stepped(readable(model)), **CLOSE)
    weight.value = weight.value[:, :-1].copy()
    with pytest.raises(ValueError, match="do not fit"):
        stepped(model)


def test_a_layer_of_your_own_runs_as_it_is_written(steps):
    class Doubled(nn.Linear):
        def forward(self, x):
            return super().forward(2 * x)

    model = TransformerModel(VOCABULARY, hidden=8, layers=2)
    model.blocks[0].attention.output = Doubled(8, 8, np.random.default_rng(0))
    assert_allclose(stepped(model), stepped(readable(model)), **CLOSE)
    assert not steps


@pytest.mark.parametrize("describes_itself", [False, True])
def test_a_block_of_your_own_takes_the_kernel_if_it_gives_its_branches(steps, describes_itself):
    class AttentionOnly(nn.TransformerBlock):
        def forward(self, x, past=None):
            return x + self.attention.forward(x, past)[0], None

    if describes_itself:
        AttentionOnly.residual_branches = lambda block: [[(block.attention,)]]
    model = TransformerModel(VOCABULARY, hidden=8, layers=2)
    stepped(model)
    model.blocks[0].__class__ = AttentionOnly
    steps.clear()
    assert_allclose(stepped(model), stepped(readable(model)), **CLOSE)
    assert bool(steps) == describes_itself


@pytest.mark.parametrize(
    ("how", "style"), [("hook", "gemma3_text"), ("instance", "gpt_neox"), ("class", "llama")]
)
def test_no_layer_that_is_hooked_or_patched_is_skipped(steps, how, style):
    model = TransformerModel(VOCABULARY, style=style, hidden=8, heads=1, layers=1)
    expected, state = stepped(model), model.start()
    for name, layer in named_layers(model.network):
        calls, owner = [], layer if how == "instance" else readable_class(layer)

        def counted(*arguments, original=owner.forward, calls=calls, **keywords):
            calls.append(1)
            return original(*arguments, **keywords)

        with (
            nn.hook(model, name, calls.append)
            if how == "hook"
            else patch.object(owner, "forward", counted)
        ):
            model.advance(state, [3])
            assert calls, name
            assert_allclose(stepped(model), expected, **CLOSE)
    steps.clear()
    model.advance(state, [3])
    assert steps


def test_several_texts_get_the_same_numbers_as_each_alone():
    model = TransformerModel(VOCABULARY, style="qwen3", hidden=24, heads=2, kv_heads=1, layers=2)
    model = scratchlm.quantize(model)
    states = [model.read(IDS[:length]) for length in (5, 1, 3)]
    alone = [model.log_probs(model.advance(state, [4])) for state in states]
    together = model.log_probs(model.advance(model.join(states), [4, 4, 4]))
    assert_array_equal(together, np.concatenate(alone))


@given(st.integers(1, 70), st.integers(1, 40), st.integers(1, 40), st.booleans(), rngs)
def test_a_linear_layer_in_bfloat16(inputs, outputs, vectors, bias, rng):
    plain = nn.Linear(inputs, outputs, rng, bias=bias)
    plain.weight.value = bfloat16.rounded(plain.weight.value)
    twin = nn.fuse(copy.deepcopy(plain))
    bits = (plain.weight.value.view(np.uint32) >> 16).astype(np.uint16)
    bfloat16.Bfloat16Parameter.convert(twin.weight, bits)
    twin.weight.frozen = True
    x, dy = (rng.normal(size=(1, vectors, size)).astype(np.float32) for size in (inputs, outputs))
    assert_allclose(twin.forward(x)[0], plain.forward(x)[0], **CLOSE)
    with precision("float32"):
        assert_allclose(twin.forward(x)[0], plain.forward(x)[0], **CLOSE)
    assert_allclose(*(each.backward(dy, x, nn.Gradients()) for each in (twin, plain)), **CLOSE)
    assert twin.weight.stored is bits


@pytest.mark.parametrize(
    "decoding", [{"temperature": 0}, {"top_k": 3}, {"top_p": 0.8}, {"repetition_penalty": 1.3}]
)
def test_every_way_of_choosing_takes_the_kernel(steps, decoding):
    model = TransformerModel(VOCABULARY, hidden=8, layers=1)
    text = scratchlm.generate(model, "the cat", max_tokens=11, seed=0, **decoding)
    assert text == scratchlm.generate(readable(model), "the cat", max_tokens=11, seed=0, **decoding)
    assert len(steps) == 11
