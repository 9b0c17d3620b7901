"""The three post-training objectives give trl's loss and gradients, from the same records."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import nn
from scratchlm.training.plan import make_plan
from tests.training.chats import CHATS, PAIRS, PROMPTS, base_model, share_of_e

trl = pytest.importorskip("trl")
datasets, torch, transformers = map(pytest.importorskip, ["datasets", "torch", "transformers"])


def first_step(records, objective, folder):
    """Our batch, loss and gradient, after the weights have moved away from the reference."""
    model, given = base_model(), {"valid_fraction": 0, "batch_size": len(records)}
    plan = make_plan(model, records, None, objective, given)
    # trl would also learn the blank line after the end token, which a model never writes.
    template = model.metadata.get("chat_template", "")
    model.metadata["chat_template"] = template.replace("{{ '\\n\\n' }}", BLANK_LINE)
    scratchlm.save_pretrained(model, folder / "reference")
    for parameter in model.distinct_parameters().values():
        parameter.value *= np.random.default_rng(0).uniform(0.9, 1.1, parameter.value.shape)
    scratchlm.save_pretrained(model, folder / "policy")
    (batch,), grads = plan.epoch(0).shard(0, 0, 1), nn.Gradients()
    (log_probs, state), cache = model.forward(batch)
    loss, objective_cache = plan.objective.forward(log_probs, batch)
    model.backward((plan.objective.backward(1.0, objective_cache), state), cache, grads)
    return batch, loss, grads[model.embedding.weight]


BLANK_LINE = "{% if not (loop.last and message['role'] == 'assistant') %}{{ '\\n\\n' }}{% endif %}"


def as_messages(records):
    def message(name, text):
        return [{"role": "user" if name == "prompt" else "assistant", "content": text}]

    return datasets.Dataset.from_list([{k: message(k, v) for k, v in r.items()} for r in records])


def trainer_for(name, folder, data, config, **options):
    shared = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "report_to": []}
    return getattr(trl, f"{name}Trainer")(
        load(folder / "policy"),
        args=getattr(trl, f"{name}Config")(str(folder / "output"), **shared, **config),
        train_dataset=data,
        processing_class=transformers.AutoTokenizer.from_pretrained(folder / "policy"),
        **options,
    )


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder).eval()


def compare(trainer, inputs, loss, gradient):
    theirs = trainer.compute_loss(trainer.model.eval(), inputs)
    theirs.backward()
    assert loss == pytest.approx(theirs.item(), abs=1e-5)
    assert abs(gradient).max() > 1e-3
    assert_allclose(gradient, trainer.model.get_input_embeddings().weight.grad, atol=1e-5)


def test_instruction_tuning(tmp_path):
    _, *ours = first_step(CHATS, None, tmp_path)
    trainer = trainer_for("SFT", tmp_path, as_messages(CHATS), {})
    compare(trainer, trainer.data_collator(list(trainer.train_dataset)), *ours)


def test_dpo(tmp_path):
    _, *ours = first_step(PAIRS[:8], None, tmp_path)
    reference = load(tmp_path / "reference")
    trainer = trainer_for(
        "DPO", tmp_path, as_messages(PAIRS[:8]), {"beta": 0.5}, ref_model=reference
    )
    compare(trainer, trainer.data_collator(list(trainer.train_dataset)), *ours)


@pytest.mark.parametrize("kl_weight", [0, 0.5])
def test_grpo(kl_weight, tmp_path, monkeypatch):
    objective = scratchlm.GRPO(share_of_e, max_tokens=6, kl_weight=kl_weight)
    batch, *ours = first_step(PROMPTS[:1], objective, tmp_path)
    config = {"beta": kl_weight, "use_bias_correction_kl": False, "max_completion_length": 6}

    def reward(completions, **_):
        return batch.rewards[0].tolist()

    def our_answers(prompts, images, num_generations):
        return (
            [row[mask].tolist() for row, mask in zip(batch.targets, batch.mask, strict=True)],
            None,
            None,
        )

    data = datasets.Dataset.from_list(PROMPTS[:1])
    trainer = trainer_for("GRPO", tmp_path, data, config, reward_funcs=reward)
    trainer.current_gradient_accumulation_steps = 1
    if kl_weight:
        trainer.ref_model.load_state_dict(load(tmp_path / "reference").state_dict())
    monkeypatch.setattr(trainer, "_generate_single_turn", our_answers)
    compare(trainer, trainer._generate_and_score_completions(PROMPTS[:1] * 8), *ours)
