"""Tiny random models, from transformers to us and back."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, nn
from scratchlm.text.batches import Batch, previous
from tests.contract import HELD_OUT

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

CONFIGS = {
    "gpt2": {"n_embd": 12, "n_layer": 2, "n_head": 3, "n_positions": 64},
    "llama": {
        "hidden_size": 12,
        "intermediate_size": 20,
        "num_hidden_layers": 2,
        "head_dim": 4,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "rope_theta": 50.0,
    },
}


def their_scores(peer, ids):
    inputs, targets = (torch.tensor(x[None]).long() for x in (previous(ids), ids))
    return peer(inputs).logits.log_softmax(-1).gather(-1, targets[..., None]).ravel()


@pytest.mark.parametrize(
    ("style", "dtype", "tied", "shard"),
    [
        ("gpt2", "float32", True, "1GB"),
        ("gpt2", "float16", False, "5KB"),
        ("llama", "bfloat16", True, "5KB"),
        ("llama", "float32", False, "1GB"),
    ],
)
def test_scores_and_gradients_are_theirs(vocabulary, tmp_path, style, dtype, tied, shard):
    torch.manual_seed(0)
    sizes = {"vocab_size": len(vocabulary) + 2, "tie_word_embeddings": tied, **CONFIGS[style]}
    config = transformers.AutoConfig.for_model(style, bos_token_id=0, eos_token_id=0, **sizes)
    peer = transformers.AutoModelForCausalLM.from_config(config).eval()
    for weight in peer.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    rounded = {name: x.to(getattr(torch, dtype)) for name, x in peer.state_dict().items()}
    peer.load_state_dict(rounded)
    rounded.pop("lm_head.weight") if tied else None
    peer.save_pretrained(tmp_path, state_dict=dict(rounded), max_shard_size=shard)
    scratchlm.write_tokenizer_json(vocabulary, tmp_path / "tokenizer.json")

    model = scratchlm.load(tmp_path)
    ids = Corpus.from_text(HELD_OUT, vocabulary=model.vocabulary).ids
    theirs = their_scores(peer, ids)
    assert_allclose(model.score(Corpus(ids, model.vocabulary)), theirs.detach(), atol=1e-4)

    (-theirs.mean()).backward()
    _, cache = model.forward(Batch(previous(ids)[:, None], ids[:, None]), ())
    model.backward((1.0, ()), cache, grads := nn.Gradients())
    weights, architecture = dict(peer.named_parameters()), model.settings.architecture
    for name, parameter in model.distinct_parameters().items():
        for theirs, gradient in architecture.pieces(name, grads[parameter]):
            gradient = architecture.to_stored(theirs, gradient)
            assert_allclose(gradient, weights.pop(theirs).grad, atol=1e-5)
    assert not weights


@pytest.mark.parametrize("style", CONFIGS)
@pytest.mark.parametrize("tied", [True, False])
def test_transformers_loads_what_we_export(cli, vocabulary, tmp_path, style, tied):
    sizes = {"hidden": 8, "layers": 2, "heads": 4, "kv_heads": 2, "style": style, "tied": tied}
    model, rng = scratchlm.TransformerModel(vocabulary, **sizes), np.random.default_rng(0)
    for parameter in model.distinct_parameters().values():
        parameter.value += 0.2 * rng.standard_normal(parameter.value.shape, np.float32)
    model.save(tmp_path / "m.npz")
    assert cli("export", tmp_path / "m.npz", f"{tmp_path}/out/").status == 0
    corpus = Corpus.from_text(HELD_OUT, vocabulary=vocabulary)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    assert tokenizer(HELD_OUT).input_ids == vocabulary.encode(HELD_OUT).tolist()
    peer = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "out").eval()
    assert_allclose(their_scores(peer, corpus.ids).detach(), model.score(corpus), atol=1e-4)
    assert_allclose(scratchlm.load(tmp_path / "out").score(corpus), model.score(corpus), atol=1e-5)
