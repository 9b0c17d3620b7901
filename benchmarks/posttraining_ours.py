"""scratchlm's side of `posttraining.py`."""

import sys
import time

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

import scratchlm
from scratchlm.nn.updates import remove_updates, updated_layers

OBJECTIVES = {
    "sft": None,
    "dpo": scratchlm.DPO(beta=BETA),
    "grpo": scratchlm.GRPO(lambda _, completion: reward(completion), GROUP, NEW_TOKENS),
}
model = scratchlm.load(sys.argv[2])


def run(job, records):
    name, ends = job["name"], []
    remove_updates(model, updated_layers(model))
    model.metadata["chat_template"] = TEMPLATE
    lead = scratchlm.evaluate_conversations(model, records[:1])["margin"] if name == "dpo" else None
    started = time.perf_counter()
    history = scratchlm.train(
        model,
        records,
        objective=OBJECTIVES[name],
        output=f"{job['folder']}/ours/",
        lora=RANK,
        lr=LR,
        epochs=1,
        batch_size=EXAMPLES_IN_A_STEP[name],
        valid_fraction=0,
        precision=job["precision"],
        threads=2,
        progress=False,
        callback=lambda _: ends.append(time.perf_counter()),
    )
    return ends[-1] - started, lead or history[-1].get("train_length", history[-1]["train_loss"])


main(run)
