"""Real models, against transformers. They download, so they run only when asked:

SCRATCHLM_HUB_MODELS="distilbert/distilgpt2 HuggingFaceTB/SmolLM2-135M" pytest tests/pretrained
"""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scratchlm

TEXTS = ["The quick brown fox jumps over the lazy dog.", "In 1848, the café's  2 doors\n\nopened."]
PROMPT = "The history of the printing press"


@pytest.mark.parametrize("name", os.environ.get("SCRATCHLM_HUB_MODELS", "").split())
def test_ids_scores_and_greedy_text(name):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model = scratchlm.load(f"hf:{name}")
    # This class runs tokenizer.json as it is. AutoTokenizer's drops SmolLM2's rule for digits.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(name)
    peer = transformers.AutoModelForCausalLM.from_pretrained(name).float()

    prompt = tokenizer(PROMPT, return_tensors="pt", return_token_type_ids=False)
    written = peer.generate(**prompt, max_new_tokens=20, do_sample=False)[0]
    expected = tokenizer.decode(written, skip_special_tokens=True)
    assert scratchlm.generate(model, PROMPT, max_tokens=20, temperature=0) == expected

    peer.double()  # So the tolerance is all for our rounding, and none for theirs.
    for text in TEXTS:
        ids = tokenizer(text, add_special_tokens=False).input_ids
        assert model.vocabulary.encode(text).tolist() == ids
        with torch.no_grad():
            logits = peer(torch.tensor([[model.vocabulary.first_id, *ids]])).logits[0]
        scores = [token.log_prob for token in scratchlm.score_tokens(model, text)]
        assert_allclose(
            scores[: len(ids)], logits.log_softmax(-1)[np.arange(len(ids)), ids], atol=0.002
        )
