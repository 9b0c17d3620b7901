"""Instruction tuning, DPO and GRPO: their gradients, and runs of each."""

import json

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import DPO, GRPO, Example, NextToken, nn
from scratchlm.errors import RewardError, ScratchlmWarning
from scratchlm.explain.curves import training_views
from scratchlm.models import neural
from scratchlm.models.packing import PackedCache
from scratchlm.text.examples import Examples
from scratchlm.training import reference
from scratchlm.training.objectives.grpo import SampledBatch, group_advantages
from tests.training.chats import CHATS, PAIRS, PROMPTS, base_model, share_of_e, write

SEEDS = st.integers(0, 2**32 - 1)
REWARDED = GRPO(share_of_e, group_size=4, max_tokens=4)
STAGES = {"answers": (CHATS, None), "pairs": (PAIRS, None), "prompts": (PROMPTS, REWARDED)}
each_stage = pytest.mark.parametrize(("records", "objective"), STAGES.values(), ids=STAGES)


def train(records, objective=None, **options):
    model = base_model()
    scratchlm.train(model, records, objective=objective, progress=False, **options)
    return model


@given(SEEDS, st.integers(1, 3), st.integers(2, 4), st.integers(1, 5), st.sampled_from([0, 0.3]))
def test_the_gradients_of_the_three_objectives(seed, examples, group, steps, kl_weight):
    rng = np.random.default_rng(seed)
    for objective, rows in [(NextToken(), 1), (DPO(0.5), 2), (GRPO(kl_weight=kl_weight), group)]:
        log_probs, before, sampled = -rng.random((3, examples * rows, steps))
        weights, ids = rng.integers(2, size=log_probs.shape), np.zeros(log_probs.shape, int)
        weights[:, -1] = 1
        batch = SampledBatch(
            *(ids, ids, weights.astype(np.float32), rows),
            reference=before,
            sampled=sampled,
            rewards=rng.integers(3, size=(examples, rows)) / 2,
            lengths=weights.sum(axis=1).reshape(examples, rows),
        )
        nn.check_gradients(objective, log_probs, batch)


def test_equal_rewards_have_no_advantage():
    assert not group_advantages(np.full((1, 7), 1e12 + 0.1)).any()
    assert_allclose(group_advantages(np.array([[0.0, 1, 2]])), [[-1, 0, 1]], atol=2e-4)


@settings(max_examples=10)
@given(SEEDS, st.sampled_from(["llama", "gpt2"]), st.booleans())
def test_packed_examples_have_the_scores_and_gradients_that_they_have_alone(seed, style, fused):
    rng, vocabulary = np.random.default_rng(seed), scratchlm.Vocabulary(["a", "b", "c"])
    model = scratchlm.TransformerModel(vocabulary, hidden=8, heads=2, layers=2, style=style)
    model = model.astype(np.float64)
    model.fused = fused
    rows = [np.append([3, 4, 5], rng.integers(3, 6, rng.integers(1, 7))) for _ in range(5)]
    data = Examples([Example((row,), (np.arange(len(row)) > 2,)) for row in rows], vocabulary)

    def run(batches):
        grads, scores = nn.Gradients(), []
        for batch in batches:
            (log_probs, _), cache = model.forward(batch)
            model.backward((batch.weights * batch.targets * 1.0, ()), cache, grads)
            scores += log_probs[batch.mask].tolist()
        return scores, [grads[p] for p in model.parameters().values()], cache.network

    (scores, grads, cache), alone = run([data.batch(range(5))]), run(map(data.batch, np.c_[:5]))
    assert isinstance(cache, PackedCache)
    assert_allclose(scores, alone[0], atol=1e-9)
    for packed, expected in zip(grads, alone[1], strict=True):
        assert_allclose(packed, expected, atol=1e-8)


@each_stage
def test_a_step_does_not_depend_on_threads_parts_or_packing(records, objective, monkeypatch):
    monkeypatch.setattr(NextToken, "allows_dropout", False)  # Each thread draws its own.

    def weights(**options):
        model = base_model()
        options |= {"optimizer": "sgd", "lr": 0.1, "clip": 0, "max_steps": 1, "valid_fraction": 0}
        scratchlm.train(model, records, objective=objective, progress=False, **options)
        return model.embedding.weight.value

    expected = weights(batch_size=6, threads=1)
    assert not np.allclose(expected, base_model().embedding.weight.value, atol=1e-5)
    assert_allclose(weights(batch_size=6, threads=3), expected, atol=2e-6)
    assert_allclose(weights(batch_size=2, accumulate=3, threads=1), expected, atol=2e-6)
    monkeypatch.setattr(neural, "pack_batch", lambda *_: None)
    assert_allclose(weights(batch_size=6, threads=1), expected, atol=2e-6)


@each_stage
@pytest.mark.parametrize("lora", [None, 2])
def test_a_run_resumes_to_the_same_bytes(records, objective, lora, tmp_path):
    options = {"lora": lora, "max_steps": 9, "eval_every": 2}
    train(records, objective, output=tmp_path / "whole.npz", **options)

    def interrupt(step):
        if step.step == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(records, objective, output=tmp_path / "cut.npz", callback=interrupt, **options)
    train(records, objective, output=tmp_path / "cut.npz", resume=True, **options)
    assert (tmp_path / "cut.npz").read_bytes() == (tmp_path / "whole.npz").read_bytes()


def test_instruction_tuning_gives_a_base_model_a_template_and_teaches_it_to_answer(tmp_path):
    train(CHATS, output=tmp_path / "tuned.npz", lr=0.01, epochs=40)
    chat = scratchlm.apps.Chat(scratchlm.load(tmp_path / "tuned.npz"))
    assert chat.reply("the owl sat") == "yes owl"


def test_dpo_starts_level_and_reads_each_reference_once(monkeypatch):
    calls, log_probs = [], reference.Reference.log_probs
    monkeypatch.setattr(
        reference.Reference, "log_probs", lambda *x: calls.append(1) or log_probs(*x)
    )
    model = train(PAIRS, lora=2, lr=0.01)
    assert len(calls) == len(PAIRS)
    assert model.training["initial_valid_loss"] == pytest.approx(np.log(2), abs=1e-5)
    assert model.training["initial_valid_accuracy"] == 0.5
    assert model.history[-1]["valid_accuracy"] == 1
    assert model.history[-1]["valid_margin"] > 0.1


@pytest.mark.parametrize("kl_weight", [0, 0.01])
def test_grpo_raises_the_reward_and_moves_away_from_the_start(kl_weight):
    model = train(PROMPTS, GRPO(share_of_e, max_tokens=2, kl_weight=kl_weight), lr=0.01, epochs=5)
    assert model.training["initial_valid_kl"] == pytest.approx(0, abs=1e-6)
    assert model.history[-1]["valid_reward"] > model.training["initial_valid_reward"] + 0.1
    assert model.history[-1]["valid_kl"] > 0.01
    assert "chat_template" not in model.metadata


def test_a_run_with_only_equal_rewards_changes_nothing_and_says_so():
    with pytest.warns(ScratchlmWarning, match="all the rewards were equal"):
        model = train(PROMPTS, GRPO(lambda *_: 0.1, max_tokens=2), max_steps=3)
    for name, value in base_model().state_dict().items():
        assert np.array_equal(model.state_dict()[name], value)


@pytest.mark.parametrize("bad", [lambda: 1 / 0, lambda: "1", lambda: None, lambda: np.nan])
def test_a_bad_reward_names_its_record_and_keeps_the_checkpoint(bad, tmp_path):
    steps, is_mended = [], False

    def reward(record, completion):
        return bad() if len(steps) == 2 and not is_mended else len(completion)

    objective = GRPO(reward, max_tokens=2)
    options = {"output": tmp_path / "m.npz", "max_steps": 4, "callback": steps.append}
    with pytest.raises(RewardError, match=r"the list, item \d+: the reward reward"):
        train(PROMPTS, objective, **options)
    is_mended = True
    train(PROMPTS, objective, resume=True, **options)
    assert [step.step for step in steps] == [1, 2, 3, 4]


def test_the_three_commands_in_a_row(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    base_model().save("base.npz")
    write(tmp_path / "chats.jsonl", [*CHATS, {"prompt": "a " * 99, "completion": "b"}])
    write(tmp_path / "prompts.jsonl", PROMPTS)
    (tmp_path / "pairs.json").write_text(json.dumps(PAIRS, indent=2))
    (tmp_path / "plugin.py").write_text("def long(record, completion): return len(completion)")
    reward = ["--reward", "long", "--plugin", "plugin.py", "--max-tokens", 3]

    def tune(file, start, output, *more):
        return cli("train", "transformer", file, "--init", start, "-o", output, "--json", *more)

    done = tune("chats.jsonl", "base.npz", "sft.npz")
    assert done.json()["too_long"] == 1
    assert "Assistant:\n[[yes " in done.err.partition("epoch 1")[0]
    assert tune("pairs.json", "sft.npz", "dpo.npz", "--lora", 2).json()["valid_margin"] > 0
    done = tune("prompts.jsonl", "dpo.npz", "grpo.npz", "--max-steps", 2, *reward)
    assert {"valid_reward", "valid_length", "valid_kl"} <= done.json().keys()
    assert "sat' -> " in done.err

    before, after = (
        cli("eval", x, "chats.jsonl", "--json").json() for x in ("base.npz", "sft.npz")
    )
    assert after["perplexity"] < before["perplexity"] / 2
    assert 0 <= cli("eval", "dpo.npz", "pairs.json", "--json").json()["accuracy"] <= 1
    assert cli("eval", "grpo.npz", "prompts.jsonl", "--json", *reward).json()["reward"] > 0
    views = training_views(scratchlm.load("grpo.npz"))
    assert [v.title for v in views.values()] == ["Training", "Training by DPO", "Training by GRPO"]
    assert {"reward", "length", "kl"} <= views["training"].metrics.keys()
    assert cli("explain", "grpo.npz", "the cat", "-o", "page.html").status == 0
    assert ">margin<" in (tmp_path / "page.html").read_text(encoding="utf-8")

    assert (
        "--beta is for preference pairs"
        in tune("chats.jsonl", "base.npz", "x.npz", "--beta", 1).error()
    )
    assert "--plugin file" in tune("prompts.jsonl", "base.npz", "x.npz", "--reward", "no").error()
    assert "these are conversations" in cli("train", "lstm", "chats.jsonl", "-o", "x.npz").error()
