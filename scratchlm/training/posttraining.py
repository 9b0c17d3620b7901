"""Training on conversations: which objective their kind needs, its data, and its defaults.

conversations       instruction tuning: `NextToken`, on the assistant's tokens alone
preference pairs    `DPO`
prompts             `GRPO`
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from scratchlm.errors import InputError, SettingsError, option
from scratchlm.inference.decoding import Decoding
from scratchlm.models.base import TrainableModel
from scratchlm.models.neural import NeuralModel
from scratchlm.text.chat_examples import MOST_TOKENS, chat_examples, marked
from scratchlm.text.chat_template import ChatTemplate, with_a_template
from scratchlm.text.conversations import ANSWERS, PAIRS, PROMPTS, Conversation, as_conversations
from scratchlm.text.examples import Examples
from scratchlm.training.objectives.base import NextToken, Objective
from scratchlm.training.objectives.dpo import DPO
from scratchlm.training.objectives.grpo import GRPO
from scratchlm.training.reference import Reference
from scratchlm.training.rollouts import (
    Rollouts,
    answer_limit,
    checked_reward,
    encode_prompts,
    write_answers,
)


class Stage(NamedTuple):
    """The defaults for one kind of record.

    A short file is read several times, until about `examples` have been seen. With fewer records
    than `fewest_to_hold_out`, all are learned. `full_lr` is for all the weights of a model of the
    width 576. A wider one gets less, since each of its outputs sums more changed weights.
    """

    objective: type[Objective]
    batch_size: int
    lora_lr: float
    full_lr: float
    examples: int
    fewest_to_hold_out: int
    most_held_out: int


STAGES = {
    ANSWERS: Stage(NextToken, 4, 1e-3, 1e-4, 400, 100, 100),
    PAIRS: Stage(DPO, 4, 5e-4, 1e-5, 200, 10, 100),
    PROMPTS: Stage(GRPO, 2, 5e-4, 2e-5, 200, 10, 48),
}
_FEWEST_TO_CHOOSE_BY = 20
"""With fewer held-out examples, the best validation is luck, so the last weights are kept."""


def read(
    objective: Objective | None, text: object, valid: object
) -> tuple[Objective | None, list[Conversation] | None, list[Conversation] | None]:
    """The objective, and the training and held-out conversations, or None for other data."""
    records = as_conversations(text, prompts_only=isinstance(objective, GRPO))
    kind = records[0].kind if records else "plain text"
    objective = objective or (STAGES[kind].objective() if records else None)
    held_out = as_conversations(valid, prompts_only=isinstance(objective, GRPO))
    if valid is not None and kind != (other := held_out[0].kind if held_out else "plain text"):
        raise InputError(f"the training data is {kind}, but {option('valid')} is {other}")
    for needed, stage in STAGES.items():
        if (
            isinstance(objective, stage.objective)
            and kind != needed
            and (records or needed == PROMPTS)
        ):
            raise InputError(f"{type(objective).__name__} trains on {needed}, and not on {kind}")
    return objective, records, held_out


def defaults(
    model: TrainableModel,
    records: Sequence[Conversation],
    valid: Sequence[Conversation] | None,
    given: Mapping[str, Any],
) -> dict[str, Any]:
    """The training settings that suit these records, unless the user gives others."""
    _require_trained(model)
    stage, count = STAGES[records[0].kind], len(records)
    fraction = min(0.1, stage.most_held_out / count) * (count >= stage.fewest_to_hold_out)
    held_out = len(valid) if valid else round(count * given.get("valid_fraction", fraction))
    width = getattr(model.settings, "hidden", 576)
    is_limited = given.get("max_steps") or given.get("max_minutes")
    return {
        "batch_size": stage.batch_size,
        "lr": stage.lora_lr if given.get("lora") else stage.full_lr * 576 / width,
        "epochs": None if is_limited else min(math.ceil(stage.examples / count), 10),
        "bptt": MOST_TOKENS,
        "valid_fraction": fraction,
        "eval_every": max(25, 10 * held_out // given.get("batch_size", stage.batch_size)),
        "keep": "best" if held_out >= _FEWEST_TO_CHOOSE_BY else "last",
        "patience": 0,
        "softmax": "full",
    }


def dataset(
    records: Sequence[Conversation],
    model: Any,
    reference: Reference | None,
    objective: Objective,
    most_tokens: int,
) -> Examples:
    """The examples of some records. A base model that learns answers gets a chat template."""
    most_tokens = min(most_tokens, model.context or most_tokens)
    if isinstance(objective, GRPO) and reference:
        return Rollouts(records, model, reference, objective, most_tokens)
    if records[0].kind == PROMPTS:
        raise InputError(f"these records have no answers, so they need {option('reward')}")
    model.metadata = with_a_template(model.vocabulary, model.metadata)
    data = chat_examples(records, ChatTemplate(model.vocabulary, model.metadata), most_tokens)
    short = data.examples[int(np.argmax(data.lengths <= np.median(data.lengths)))]
    names = (
        ["An example"] if records[0].kind == ANSWERS else ["A chosen answer", "Its rejected one"]
    )
    for name, text in zip(names, marked(short, model.vocabulary), strict=True):
        data.notes += [f"{name}, with the part that counts between [[ and ]]:\n{text}\n"]
    return data


def evaluate_conversations(
    model: NeuralModel, records: Sequence[Any], objective: GRPO | None = None
) -> dict[str, Any]:
    """How well a model does on conversations or dicts, as they would be laid out for training.

    Conversations give the perplexity of the assistant's tokens. Pairs give the share whose chosen
    answer is the likelier one, and its mean lead in nats: there is no reference model here.
    Prompts give the mean reward and length of the likeliest answers, by `objective`'s reward.
    """
    _require_trained(model)
    if not (found := as_conversations(records, prompts_only=objective is not None)):
        raise InputError("this takes a list of conversations, or of dicts with their fields")
    room = model.context or MOST_TOKENS
    if found[0].kind == PROMPTS:
        return _evaluate_prompts(model, found, objective or GRPO(), room)
    template = ChatTemplate(model.vocabulary, with_a_template(model.vocabulary, model.metadata))
    data = chat_examples(found, template, room)
    counts = {"examples": len(data), "tokens": data.tokens, "too_long": data.too_long}
    if found[0].kind == ANSWERS:
        report = NextToken().validate(model.scored(data))
        return {"perplexity": report["perplexity"], "nats_per_token": report["loss"], **counts}
    totals = np.concatenate([batch.totals(log_probs) for log_probs, batch in model.scored(data)])
    leads = totals[:, 0] - totals[:, 1]
    return {"accuracy": float(np.mean(leads > 0)), "margin": float(leads.mean()), **counts}


def _evaluate_prompts(
    model: NeuralModel, records: list[Conversation], objective: GRPO, room: int
) -> dict[str, Any]:
    limit = answer_limit(objective, room)
    prompts = encode_prompts(model, records, room - limit)
    greedy, places, rewards, lengths = Decoding(limit, 0), list(prompts), [], []
    for start in range(0, len(places), 32):
        some = places[start : start + 32]
        groups = write_answers(model, [prompts[i] for i in some], greedy, [[0]] * len(some), 1)
        for i, (answer,) in zip(some, groups, strict=True):
            rewards.append(checked_reward(objective.reward, records[i].record, answer.text))
            lengths.append(len(answer.ids))
    means = {"reward": float(np.mean(rewards)), "length": float(np.mean(lengths))}
    return means | {"examples": len(places), "too_long": len(records) - len(places)}


def _require_trained(model: object) -> None:
    if not (isinstance(model, NeuralModel) and model.is_trained):
        raise SettingsError(
            "conversations are for a neural language model that is already trained, such as "
            "hf:HuggingFaceTB/SmolLM2-135M"
        )
