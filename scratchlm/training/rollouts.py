"""The data of GRPO: answers that the model in training writes itself, with their rewards."""

import copy
import math
import numbers
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.machine import blas_threads
from scratchlm.errors import InputError, RewardError, ScratchlmError, option, quote
from scratchlm.inference.completion import Completion
from scratchlm.inference.decoding import Decoding
from scratchlm.inference.engine import run_rows
from scratchlm.inference.prefixes import PromptReader
from scratchlm.inference.prompts import Prompt, encode_prompt
from scratchlm.models.neural import NeuralModel
from scratchlm.text.batches import Batch, Epoch, shuffled_epoch
from scratchlm.text.chat_examples import LeftOut
from scratchlm.text.chat_template import ChatTemplate
from scratchlm.text.conversations import Conversation
from scratchlm.text.examples import Example, Examples
from scratchlm.text.fields import Record
from scratchlm.training.objectives.grpo import GRPO, Reward, SampledBatch
from scratchlm.training.reference import Reference

_ROWS_AT_ONCE, _ANSWERS_TO_VALIDATE, _SAMPLES_SHOWN = 32, 48, 3


class Answer(NamedTuple):
    """What the model wrote: the ids with any end token, the log p of each, and the text."""

    ids: list[int]
    log_probs: list[float]
    text: str


def answer_limit(objective: GRPO, room: int) -> int:
    """The most tokens in an answer, if it and its prompt may have `room` together."""
    if (limit := objective.max_tokens or min(32, max(room // 2, 1))) >= room:
        raise InputError(
            f"{option('max_tokens', limit)} leaves no room for a prompt in {room:,} tokens"
        )
    return limit


def encode_prompts(
    model: NeuralModel, conversations: Sequence[Conversation], room: int
) -> dict[int, Prompt]:
    """The prompts of at most `room` tokens, by their places in the list.

    A model with no chat template has never seen one, so it goes on from the text as it stands.
    """
    has_template = "chat_template" in model.metadata
    template = ChatTemplate(model.vocabulary, model.metadata) if has_template else None
    prompts, left_out = {}, LeftOut(len(conversations), room)
    for number, conversation in enumerate(conversations):
        text = "\n\n".join(message["content"] for message in conversation.prompt)
        try:
            if template:
                prompt = Prompt((), template.encode(conversation.prompt).tolist())
            else:  # A text that had to be truncated fills the context, and so is too long.
                prompt = encode_prompt(model, text, truncate=True)._replace(may_follow=None)
        except InputError as error:
            raise conversation.record.error(str(error)) from None
        if len(prompt.ids) > room:
            left_out.add(left_out.too_long, conversation)
        else:
            prompts[number] = prompt
    left_out.report()
    return prompts


def write_answers(
    model: NeuralModel,
    prompts: Sequence[Prompt],
    settings: Decoding,
    seeds: Sequence[Sequence[int]],
    count: int,
) -> list[list[Answer]]:
    """`count` answers to each prompt, which is read once for all of them. Each has its own seed."""
    ends = model.vocabulary.end_ids | model.vocabulary.special_ids - {model.vocabulary.unk_id}
    started: list[tuple[Completion, list[float]]] = []
    for prompt, seed in zip(PromptReader(model).read(prompts), seeds, strict=True):
        for rng in np.random.default_rng(seed).spawn(count):
            one, noted = Completion(model, prompt, settings, (), rng, ends), list[float]()
            one.row.on_token = partial(_note, noted)
            started.append((one, noted))
    list(run_rows(model, [one.row for one, _ in started], _ROWS_AT_ONCE))
    answers = [Answer(one.row.ids, noted, one.text()) for one, noted in started]
    return [answers[i : i + count] for i in range(0, len(answers), count)]


def _note(noted: list[float], log_probs: Floats, token: int) -> None:
    noted.append(float(log_probs[token]))


def checked_reward(reward: Reward, record: Record, completion: str) -> float:
    """Call the user's function, on a copy of the record that it may change."""
    where = f"{record.place}: the reward {getattr(reward, '__name__', 'function')}"
    try:
        value = reward(copy.deepcopy(record.fields), completion)
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, ScratchlmError) else repr(error)
        raise RewardError(f"{where} failed on the answer {quote(completion)}: {cause}") from error
    if not (isinstance(value, numbers.Real | np.bool_) and abs(float(value)) < math.inf):
        raise RewardError(f"{where} gave {quote(value)} for {quote(completion)}, and not a number")
    return float(value)


class Rollouts(Examples):
    """Each example is a prompt, and its batch is a group of new answers to it.

    An answer's random numbers follow from the epoch and the prompt, so a run that has resumed, or
    that has other threads or ranks, draws the same ones. Validation always uses the same numbers.
    """

    def __init__(
        self,
        conversations: Sequence[Conversation],
        model: NeuralModel,
        reference: Reference,
        objective: GRPO,
        most_tokens: int,
    ) -> None:
        self.max_tokens = answer_limit(objective, most_tokens)
        self.model, self.reference, self.objective = model, reference, objective
        self.conversations = conversations
        self.prompts = encode_prompts(model, conversations, most_tokens - self.max_tokens)
        rows = {i: np.append(p.ids, model.vocabulary.end_id) for i, p in self.prompts.items()}
        examples = (Example((ids,), (np.ones(len(ids)),), i) for i, ids in rows.items())
        super().__init__(examples, model.vocabulary)
        self.too_long = len(conversations) - len(self)

    def checksum(self, start: int = 0) -> int:
        fields = repr([each.record.fields for each in self.conversations]).encode(errors="replace")
        return self.reference.checksum(zlib.crc32(fields, super().checksum(start)))

    def epoch(self, batch_size: int, rng: np.random.Generator) -> Epoch:
        seed = int(rng.integers(1, 1 << 62))

        def groups(numbers: Ids) -> list[Batch]:
            size, kl_weight = self.objective.group_size, self.objective.kl_weight
            batches = (batch for batch, _ in self._groups(numbers, seed, size))
            return list(map(self._with_reference if kl_weight else _unless_equal, batches))

        epoch = shuffled_epoch(len(self), batch_size, rng, lambda numbers: groups(numbers[:1])[0])
        return replace(epoch, gather_in_parts=groups)

    def largest_batch(self, batch_size: int) -> Batch:
        size = self.objective.group_size
        ids = np.zeros((size, self.lengths.max() + self.max_tokens), np.int32)
        return Batch(ids, ids, rows_per_example=size)

    def in_batches(self, tokens: int) -> Iterator[Batch]:
        size = min(-(-_ANSWERS_TO_VALIDATE // len(self)), self.objective.group_size)
        self.samples: list[str] = []
        """A few of the answers, for the trainer to show."""
        for start in range(0, len(self), _ROWS_AT_ONCE):
            numbers = np.arange(len(self))[start : start + _ROWS_AT_ONCE]
            for batch, sample in self._groups(numbers, 0, size):
                self.samples += [sample] * (len(self.samples) < _SAMPLES_SHOWN)
                yield self._with_reference(batch)

    def _groups(self, numbers: Ids, seed: int, size: int) -> Iterator[tuple[SampledBatch, str]]:
        """A batch for each of these examples, and a line that shows its first answer."""
        places = [int(np.asarray(self.examples[number].label)) for number in numbers]
        prompts, settings = [self.prompts[i] for i in places], Decoding(self.max_tokens)
        with blas_threads(self.reference.threads):
            groups = write_answers(self.model, prompts, settings, [(seed, i) for i in places], size)
        for i, prompt, answers in zip(places, prompts, groups, strict=True):
            asked, _, record = self.conversations[i]
            rewards = [checked_reward(self.objective.reward, record, a.text) for a in answers]
            shown = f"  {_short(asked[-1]['content'])} -> {_short(answers[0].text)}"
            yield _batch(prompt.ids, answers, rewards), f"{shown}, reward {rewards[0]:g}"

    def _with_reference(self, batch: SampledBatch) -> Batch:
        return replace(batch, reference=self.reference.log_probs(batch))


def _batch(prompt: Sequence[int], answers: list[Answer], rewards: list[float]) -> SampledBatch:
    lengths, first = np.array([len(answer.ids) for answer in answers]), len(prompt) - 1
    ids = np.full((len(answers), len(prompt) + lengths.max()), prompt[-1])
    weights, sampled = np.zeros((2, len(answers), ids.shape[1] - 1), np.float32)
    for row, (answer, length) in enumerate(zip(answers, lengths, strict=True)):
        ids[row, : len(prompt) + length] = [*prompt, *answer.ids]
        weights[row, first : first + length] = 1
        sampled[row, first : first + length] = answer.log_probs
    return SampledBatch(
        ids[:, :-1],
        ids[:, 1:],
        weights,
        len(answers),
        rewards=np.array([rewards]),
        lengths=lengths[None],
        sampled=sampled,
    )


def _unless_equal(batch: SampledBatch) -> Batch:
    """A group with equal rewards has no gradient, so the network reads only one token of it."""
    if np.ptp(batch.rewards):
        return batch
    ids, nothing = batch.inputs[:, :1], np.zeros((len(batch.inputs), 1), np.float32)
    return replace(batch, inputs=ids, targets=ids, weights=nothing, sampled=nothing)


def _short(text: str) -> str:
    return repr(text if len(text) <= 90 else f"{text[:42]} ... {text[-42:]}")
