"""trl's side of `posttraining.py`.

Gradient checkpointing is off, since it is slower. In bfloat16, all the weights have that type, and
LoRA's too. That is less exact than autocast (`bf16=True`), but faster.
"""

import statistics
import sys
import time

import torch
import trl
from datasets import Dataset
from peft import LoraConfig
from posttraining_workloads import (
    BETA,
    EXAMPLES_IN_A_STEP,
    GROUP,
    LR,
    NEW_TOKENS,
    RANK,
    TEMPLATE,
    main,
    reward,
)
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback

MODES = {
    "packed": (1, {"packing": True}),
    "sorted": (2, {"train_sampling_strategy": "group_by_length"}),
    "single": (1, {}),
    "1 row": (1, {}),
    **{f"{rows} rows": (rows, {}) for rows in (2, 4, 8, 16)},
    "in the step": (2, {"precompute_ref_log_probs": False}),
}
"""How many examples go through the model at a time, and any other settings.

DPO's reference is computed before the first step, except in the mode that says otherwise.
"""
KINDS = {
    "sft": (trl.SFTTrainer, trl.SFTConfig, {}),
    "dpo": (trl.DPOTrainer, trl.DPOConfig, {"beta": BETA, "precompute_ref_log_probs": True}),
    "grpo": (
        trl.GRPOTrainer,
        trl.GRPOConfig,
        {"num_generations": GROUP, "max_completion_length": NEW_TOKENS},
    ),
}


class Clock(TrainerCallback):
    """Adds up the time of the steps, and of anything that `timed` wraps."""

    seconds = 0.0

    def on_train_begin(self, *arguments, **options):
        self.seconds -= time.perf_counter()

    def on_train_end(self, *arguments, **options):
        self.seconds += time.perf_counter()

    def timed(self, function):
        def wrapped(*arguments, **options):
            self.on_train_begin()
            result = function(*arguments, **options)
            self.on_train_end()
            return result

        return wrapped


def rewards(completions, **_):
    return [reward(messages[0]["content"]) for messages in completions]


def run(job, records):
    name, path, clock = job["name"], sys.argv[2], Clock()
    (kind, config, usual), (rows, more) = KINDS[name], MODES[sys.argv[3]]
    step = min(EXAMPLES_IN_A_STEP[name], len(records)) * (GROUP if name == "grpo" else 1)
    settings = config(
        f"{job['folder']}/trl",
        per_device_train_batch_size=min(rows, step),
        gradient_accumulation_steps=max(step // rows, 1),
        num_train_epochs=1,
        learning_rate=LR,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        save_strategy="no",
        logging_steps=1,
        report_to=[],
        **usual | more,
    )
    tokenizer = AutoTokenizer.from_pretrained(path)
    tokenizer.chat_template = TEMPLATE
    if "packing" in more:  # A short row wastes the least on attention, but no example may be cut.
        texts = [record["prompt"] + record["completion"] for record in records]
        settings.max_length = max(512, *map(len, tokenizer.apply_chat_template(texts).input_ids))

    class Trainer(kind):
        if name == "dpo":  # The constructor calls it.
            _precompute_ref_logps = clock.timed(kind._precompute_ref_logps)

    lora = LoraConfig(r=RANK, lora_alpha=RANK, target_modules="all-linear", task_type="CAUSAL_LM")
    dtype = getattr(torch, job["precision"])
    trainer = Trainer(
        AutoModelForCausalLM.from_pretrained(path, dtype=dtype),
        args=settings,
        train_dataset=Dataset.from_list(records),
        processing_class=tokenizer,
        peft_config=lora,
        callbacks=[clock],
        **{"reward_funcs": rewards} if name == "grpo" else {},
    )
    trainer.model.to(dtype)
    trainer.train()
    *steps, _ = trainer.state.log_history
    if name == "grpo":
        return clock.seconds, statistics.mean(row["completions/mean_length"] for row in steps)
    first = steps[0]
    return clock.seconds, first["logps/chosen"] - first[
        "logps/rejected"
    ] if name == "dpo" else first["loss"]


main(run)
