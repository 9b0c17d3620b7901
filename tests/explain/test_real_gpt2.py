"""Published results on GPT-2. It downloads, so these run only when it is asked for:

SCRATCHLM_HUB_MODELS="openai-community/gpt2" pytest tests/explain/test_real_gpt2.py
"""

import os

import numpy as np
import pytest

import scratchlm
from scratchlm.explain import ablate, explain, gradient_x_input, head_scores, hidden_states

NAME = "openai-community/gpt2"
pytestmark = pytest.mark.skipif(
    NAME not in os.environ.get("SCRATCHLM_HUB_MODELS", "").split(), reason="it needs the network"
)
TEXT = "When Mary and John went to the store, John gave a drink to"


@pytest.fixture(scope="module")
def gpt2():
    return scratchlm.load(f"hf:{NAME}")


def highest(scores, count):
    return {divmod(int(n), 12) for n in np.argsort(-scores, axis=None)[:count]}


def test_induction_heads_copy_a_repeated_random_sequence(gpt2):
    scores = head_scores(gpt2)
    assert highest(scores["induction"], 5) == {(5, 1), (5, 5), (6, 9), (7, 2), (7, 10)}
    assert highest(scores["previous-token"], 1) == {(4, 11)}

    ids = np.tile(np.random.default_rng(1).integers(256, 50_000, 50), 2)

    def losses():
        features = hidden_states(gpt2, ids, "network")["network"][:-1]
        return -gpt2.output.score(features, ids).reshape(2, -1)[:, 1:].mean(axis=1)

    first, second = losses()
    assert first > 10 > 1 > second
    with (
        ablate(gpt2, "blocks.5", head=[1, 5]),
        ablate(gpt2, "blocks.6", head=9),
        ablate(gpt2, "blocks.7", head=[2, 10]),
    ):
        assert losses()[1] > 4 * second


def test_patching_finds_the_circuit_for_indirect_objects(gpt2):
    """Wang et al. (2022) name 8.6 and 8.10 as S-inhibition heads, 9.9 as a name mover, and 10.7
    and 11.10 as negative name movers."""
    page = explain(gpt2, TEXT, versus=TEXT.replace(", John", ", Mary"))
    view = page["patching"]
    assert view.answers == [" Mary", " John"]
    assert highest(view.by_head, 3) == {(8, 6), (8, 10), (9, 9)}
    assert highest(-view.by_head, 2) == {(10, 7), (11, 10)}
    assert view.by_position.argmax(axis=1).tolist() == [10] * 9 + [14] * 4
    assert {" that", " with", " people"} < set(page["embeddings"].words)


def test_states_and_attributions_against_transformers(gpt2):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    peer, encode = transformers.AutoModelForCausalLM.from_pretrained(NAME), gpt2.vocabulary.encode
    ids = torch.tensor([[gpt2.vocabulary.first_id, *encode(TEXT)]])
    embeddings = peer.transformer.wte(ids).detach().requires_grad_()
    found = peer(inputs_embeds=embeddings, output_hidden_states=True)
    found.logits[0, -1].log_softmax(-1)[encode(" Mary")[0]].backward()
    states = hidden_states(gpt2, TEXT)
    for name, theirs in [("blocks.0", 1), ("blocks.10", 11), ("network", 12)]:
        expected = found.hidden_states[theirs][0].detach()
        np.testing.assert_allclose(states[name], expected, rtol=1e-3, atol=1e-3)
    ours = [value for _, value in gradient_x_input(gpt2, TEXT, " Mary")]
    np.testing.assert_allclose(ours, (embeddings * embeddings.grad).sum(-1)[0].detach(), atol=1e-3)
