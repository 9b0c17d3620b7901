"""Adapters of every architecture, from peft to us and back."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scratchlm
from scratchlm.pretrained.adapter_writing import save_adapter
from tests.adaptation.test_lora import randomly_adapted
from tests.pretrained.test_against_transformers import random_peer, torch

peft = pytest.importorskip("peft")

IDS = np.arange(5, 200, 17)
EVERY_LAYER = {"target_modules": "all-linear", "r": 3, "lora_alpha": 7}


def assert_same_log_probs(model, peer):
    expected = peer.eval()(torch.tensor(IDS[None])).logits[0].log_softmax(-1).detach().numpy()
    assert_allclose(model.read_and_predict(None, IDS)[0], expected, atol=2e-4)


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gpt2", EVERY_LAYER),
        ("gpt_neox", EVERY_LAYER | {"use_rslora": True}),
        ("llama", {}),  # peft's own default adapts the queries and the values.
        ("qwen3", {"target_modules": ["k_proj", "up_proj"], "layers_to_transform": [1]}),
        (
            "gemma3_text",
            EVERY_LAYER
            | {"rank_pattern": {"v_proj": 1, r"1\.mlp\..*": 2}, "alpha_pattern": {"o_proj": 2}},
        ),
    ],
)
def test_both_directions_give_the_same_log_probabilities(vocabulary, tmp_path, name, options):
    (base := tmp_path / "base").mkdir()
    random_peer(base, vocabulary, name)
    config = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, **options)
    loader = pytest.importorskip("transformers").AutoModelForCausalLM
    peer = peft.get_peft_model(loader.from_pretrained(base), config)
    peer.save_pretrained(tmp_path / "theirs")
    assert_same_log_probs(model := scratchlm.load(tmp_path / "theirs"), peer)

    for ours in (model, randomly_adapted(model)):
        save_adapter(ours, tmp_path / "ours")
        peer = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "ours")
        assert_same_log_probs(ours, peer)
        assert_same_log_probs(scratchlm.load(tmp_path / "ours"), peer)
