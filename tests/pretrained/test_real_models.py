"""Real models, against values from transformers. They download, so they run only when asked:

SCRATCHLM_HUB_MODELS=distilbert/distilgpt2 SCRATCHLM_ORACLES=FOLDER pytest tests/pretrained
"""

import json
import os
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import scratchlm


@pytest.mark.parametrize("name", os.environ.get("SCRATCHLM_HUB_MODELS", "").split())
def test_ids_scores_and_greedy_text(name):
    model = scratchlm.load(f"hf:{name}")
    if "SCRATCHLM_ORACLES" not in os.environ:
        pytest.skip("SCRATCHLM_ORACLES names no folder that holds pretrained.json")
    oracle = Path(os.environ["SCRATCHLM_ORACLES"], "pretrained.json").read_text(encoding="utf-8")
    expected = json.loads(oracle)["models"][name]
    assert model.vocabulary.end_id == expected["end_of_text"]
    for case in expected["texts"]:
        assert model.vocabulary.encode(case["text"]).tolist() == case["ids"]
        scores = [token.log_prob for token in scratchlm.score_tokens(model, case["text"])]
        assert_allclose(scores, case["log_probs"], atol=0.001)
    prompt, text = expected["greedy"]["prompt"], expected["greedy"]["text"]
    assert scratchlm.generate(model, prompt, max_tokens=20, temperature=0) == text
