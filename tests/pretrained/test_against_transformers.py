"""Tiny random models of every architecture, from transformers to us and back."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, nn
from scratchlm.models.architectures import ARCHITECTURES
from scratchlm.text.batches import Batch
from tests.contract import HELD_OUT

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SIZES = {"hidden_size": 18, "intermediate_size": 23, "num_hidden_layers": 3}
GROUPED = {**SIZES, "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 10}
SLIDING = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}
LLAMA3 = {"rope_type": "llama3", "factor": 7.0, "low_freq_factor": 0.5, "high_freq_factor": 2.0}
GEMMA = {**GROUPED, "sliding_window": 5, "query_pre_attn_scalar": 7}

# Each is written to config.json as it stands here, so the older spellings are tested too.
CONFIGS = {
    "gpt2": {"n_embd": 15, "n_layer": 2, "n_head": 3, "n_positions": 64, "n_inner": 23},
    "gpt2 by aliases": {"hidden_size": 15, "num_hidden_layers": 2, "n_head": 5}
    | {"num_attention_heads": 3, "max_position_embeddings": 64, "tie_word_embeddings": False},
    "llama": {**GROUPED, "rope_theta": 50.0, "attention_bias": True, "mlp_bias": True},
    "llama with linear scaling": {**GROUPED, "rope_scaling": {"type": "linear", "factor": 3.0}},
    "llama 3": {**GROUPED, "rope_theta": 50.0, "tie_word_embeddings": True}
    | {"rope_scaling": {**LLAMA3, "original_max_position_embeddings": 20}},
    "llama 3 in rope_parameters": {**GROUPED, "rope_theta": 9.0, "max_position_embeddings": 64}
    | {"rope_parameters": {**LLAMA3, "rope_theta": 200.0}},
    "qwen2": {**GROUPED, **SLIDING, "rope_theta": 50.0},
    "qwen2 with its window unused": {**GROUPED, **SLIDING, "use_sliding_window": False},
    "qwen3": {**GROUPED, "tie_word_embeddings": True, "rope_theta": 50},
    "qwen3 with layer_types": {**GROUPED, **SLIDING, "attention_bias": True}
    | {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"]},
    "gpt_neox": {**SIZES, "hidden_size": 30, "num_attention_heads": 3}
    | {"rotary_pct": 0.45, "rotary_emb_base": 50, "rope_theta": 9.0},
    "gpt_neox in sequence": {**SIZES, "num_attention_heads": 3, "use_parallel_residual": False}
    | {"hidden_act": "gelu_fast", "attention_bias": False, "tie_word_embeddings": True}
    | {"rope_parameters": {"rope_theta": 50.0, "partial_rotary_factor": 0.7}},
    "gemma3_text": {**GEMMA, "sliding_window_pattern": 2, "rope_local_base_freq": 20.0}
    | {"rope_theta": 90.0, "rope_scaling": {"rope_type": "linear", "factor": 3.0}},
    "gemma3_text in rope_parameters": {**GEMMA, "attention_bias": True}
    | {"layer_types": ["full_attention", "sliding_attention", "sliding_attention"]}
    | {
        "rope_parameters": {
            "full_attention": {"rope_type": "linear", "factor": 2.0, "rope_theta": 90.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
        }
    },
}


def random_peer(folder, vocabulary, name, dtype="float32"):
    """Save a model of theirs, whose gains and biases are random too, and return it."""
    ends = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
    config = {"model_type": name.split()[0], "vocab_size": len(vocabulary), **ends, **CONFIGS[name]}
    (folder / "config.json").write_text(json.dumps(config))
    torch.manual_seed(0)
    peer = transformers.AutoConfig.from_pretrained(folder)
    peer = transformers.AutoModelForCausalLM.from_config(peer).eval()
    for weight in peer.parameters():
        weight.data = (weight + 0.3 * torch.randn_like(weight)).to(getattr(torch, dtype))
    peer.save_pretrained(folder, max_shard_size="20KB")
    (folder / "config.json").write_text(json.dumps(config))
    scratchlm.write_tokenizer_json(vocabulary, folder / "tokenizer.json")
    return peer.float()


def their_log_probs(peer, ids):
    return peer(torch.tensor(ids[None]).long()).logits[0].log_softmax(-1)


def our_log_probs(model, ids):
    return model.output.log_probs(model.network.forward(ids[None])[0][0])


@pytest.fixture
def ids(vocabulary):
    return np.random.default_rng(0).integers(len(vocabulary), size=19)


def test_every_architecture_is_tested():
    assert ARCHITECTURES.keys() <= CONFIGS.keys()


@pytest.mark.parametrize("name", CONFIGS)
def test_log_probabilities_gradients_cached_steps_and_export(vocabulary, ids, tmp_path, name):
    peer = random_peer(tmp_path, vocabulary, name)
    theirs = their_log_probs(peer, ids)
    (-theirs[np.arange(len(ids) - 1), ids[1:]].sum()).backward()
    theirs = theirs.detach().numpy()
    for fused in (True, False):
        model = scratchlm.load(tmp_path, fused=fused)
        assert_allclose(our_log_probs(model, ids), theirs, atol=1e-4)

        state = model.read_on(None, ids[:2])
        for t in range(2, len(ids)):
            state = model.advance(state, ids[t : t + 1])
            assert_allclose(model.log_probs(state)[0], theirs[t], atol=1e-4)

        _, cache = model.forward(Batch(ids[None, :-1], ids[None, 1:]), ())
        d_log_probs = np.full((1, len(ids) - 1), -1, np.float32)
        model.backward((d_log_probs, ()), cache, grads := nn.Gradients())
        weights, architecture = dict(peer.named_parameters()), model.settings.architecture
        for ours, parameter in model.distinct_parameters().items():
            for stored, gradient in architecture.pieces(ours, grads[parameter]):
                # The stored form may add a constant, which has no gradient.
                gradient, zero = (architecture.to_stored(stored, x * gradient) for x in (1, 0))
                expected = weights.pop(stored if stored in weights else "lm_head.weight").grad
                assert_allclose(gradient - zero, expected, atol=1e-4 * max(expected.abs().max(), 1))
        assert not weights

    model.save(tmp_path / "model.npz")
    scratchlm.save_pretrained(scratchlm.load(tmp_path / "model.npz"), tmp_path / "out")
    peer = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "out").eval()
    assert_allclose(their_log_probs(peer, ids).detach(), theirs, atol=1e-4)
    assert_allclose(our_log_probs(scratchlm.load(tmp_path / "out"), ids), theirs, atol=1e-4)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_weights_of_two_bytes(vocabulary, ids, tmp_path, name, dtype):
    expected = their_log_probs(random_peer(tmp_path, vocabulary, name, dtype), ids).detach()
    assert_allclose(our_log_probs(scratchlm.load(tmp_path), ids), expected, atol=1e-4)


@pytest.mark.parametrize("style", ARCHITECTURES)
def test_transformers_loads_a_model_that_we_built(vocabulary, tmp_path, style):
    sizes = {"hidden": 32, "layers": 2, "heads": 4, "kv_heads": 4 if style == "gpt_neox" else 2}
    model = scratchlm.TransformerModel(vocabulary, style=style, **sizes)
    rng = np.random.default_rng(0)
    for parameter in model.distinct_parameters().values():
        parameter.value += 0.2 * rng.standard_normal(parameter.value.shape, np.float32)
    scratchlm.save_pretrained(model, tmp_path / "out")
    ids = Corpus.from_text(HELD_OUT, vocabulary=vocabulary).ids
    peer = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "out").eval()
    assert_allclose(their_log_probs(peer, ids).detach(), our_log_probs(model, ids), atol=1e-4)
