"""What is fixed before the first step: the data, the settings and the length of the run."""

import json
import math
import zlib
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from scratchlm._machine import require_memory
from scratchlm.errors import InputError, SettingsError
from scratchlm.models.base import TrainableModel
from scratchlm.models.stream import StreamModel
from scratchlm.nn.losses.activation_penalty import ActivationPenalty
from scratchlm.nn.losses.sampled_softmax import CandidateSampler
from scratchlm.nn.optimizers import SGD, Adam, Optimizer
from scratchlm.text.batches import Batch, Epoch
from scratchlm.training.checkpoint import Position, Run
from scratchlm.training.distributed.ranks import ALONE, Ranks
from scratchlm.training.recipes import DEFAULTS
from scratchlm.training.settings import JUMP_PENALTY, Training
from scratchlm.training.stepper import Stepper, threads_that_pay

# Each use of randomness has its own stream, named by (seed, use, epoch or step).
_ORDER, _DROPOUT, _CANDIDATES = 1, 2, 3
_MOST_HELD_OUT = 100_000


@dataclass(frozen=True)
class Plan:
    """A run's constants. `steps` is infinite if only time limits it. `threads` is for each rank."""

    model: TrainableModel
    data: Any
    valid: Any
    settings: Training
    ranks: Ranks
    threads: int
    steps: float
    sampler: CandidateSampler | None

    def done(self, at: Position) -> float:
        """The share of the run that is behind it: of its steps, or of its time if that is more."""
        budget = 60 * (self.settings.max_minutes or math.inf)
        return min(max(at.step / self.steps, at.seconds / budget), 1.0)

    def epoch(self, number: int) -> Epoch:
        """The batches of an epoch."""
        return _epoch(self.model, self.data, self.settings, number)

    def dropout_seed(self, step: int) -> tuple[int, ...]:
        """The seed of a step's noise."""
        return self.settings.seed, _DROPOUT, step

    def for_training(self, batch: Batch, step: int) -> Batch:
        """A batch with any penalty, and with the candidates of a sampled softmax."""
        alpha, beta = self.settings.activation_penalty, self.settings.jump_penalty or 0.0
        if alpha or beta:
            batch = batch._replace(penalty=ActivationPenalty(alpha, beta))
        if self.sampler is None:
            return batch
        rng = np.random.default_rng((self.settings.seed, _CANDIDATES, step))
        return batch._replace(candidates=self.sampler.draw(rng))

    def new_run(self) -> Run:
        """A run that has not taken a step."""
        model = self.model
        model.training = asdict(replace(self.settings, threads=self.ranks.size * self.threads))
        checksum = zlib.crc32(json.dumps(model.vocabulary.to_json()).encode())
        for data in (self.data, self.valid):
            checksum = checksum if data is None else zlib.crc32(data.ids, checksum)
        identity = {"kind": model.kind, **asdict(model.settings), **model.training}
        stepper = Stepper(model, self._optimizer(), self.threads, self.ranks)
        stepper.reset(self.settings.batch_size)
        return Run(stepper, {**identity, "text": checksum}, losses=model.step_losses.tolist())

    def summary(self) -> str:
        """One line on what is about to happen."""
        held_out = 0 if self.valid is None else self.valid.counts().sum()
        ranks = f"{self.ranks.size} ranks of " * (self.ranks.size > 1)
        return (
            f"Training {self.model.kind}: {self.model.count_weights():,} parameters, "
            f"vocabulary {len(self.model.vocabulary):,}, {self.data.counts().sum():,} tokens, "
            f"{held_out:,} for validation, {ranks}{self.threads} thread{'s' * (self.threads > 1)}."
        )

    def _optimizer(self) -> Optimizer:
        settings = self.settings
        shared: dict[str, Any] = {
            "lr": settings.lr,
            "weight_decay": settings.weight_decay,
            "clip": settings.clip,
            "lazy": self.sampler is not None,
        }
        if settings.optimizer == "sgd":
            return SGD(self.model, momentum=settings.momentum, **shared)
        return Adam(self.model, **shared)


def make_plan(
    model: TrainableModel, text: Any, valid: Any, given: dict[str, Any], ranks: Ranks = ALONE
) -> Plan:
    """Check the request, and fill in all that it leaves open."""
    if not isinstance(model, TrainableModel):
        raise InputError(f"train takes a model such as LSTMModel, not {type(model).__name__}")
    settings = _settings_for(model, given)
    if settings.batch_size < ranks.size:
        raise SettingsError(
            f"{ranks.size} ranks cannot share --batch-size {settings.batch_size}: "
            "raise it, or start fewer ranks"
        )
    data = model.dataset(text)
    if valid is not None:
        valid = model.dataset(valid)
    elif settings.valid_fraction:
        most = 1.0 if "valid_fraction" in given else _MOST_HELD_OUT / data.counts().sum()
        data, valid = data.split(min(settings.valid_fraction, most))
    if settings.jump_penalty is None:
        pays = _jump_penalty_pays(model, settings, data.counts().sum())
        settings = replace(settings, jump_penalty=JUMP_PENALTY if pays else 0.0)
    epoch = _epoch(model, data, settings, 0)
    model.prepare(data)
    batch = epoch.batch(0)
    # A launcher usually starts a rank for each core.
    threads = settings.threads or (threads_that_pay(model, batch) if ranks.size == 1 else 1)
    threads = min(threads, settings.batch_size // ranks.size)
    is_sampled = settings.softmax == "sampled" and settings.samples < len(model.vocabulary)
    sampler = CandidateSampler(data.counts(), settings.samples) if is_sampled else None
    _require_memory(model, batch, settings.samples if sampler else len(model.vocabulary), threads)
    steps = min(epoch.steps * (settings.epochs or math.inf), settings.max_steps or math.inf)
    return Plan(model, data, valid, settings, ranks, threads, steps, sampler)


def _settings_for(model: TrainableModel, given: dict[str, Any]) -> Training:
    """Fill in the defaults that depend on the model. docs/results.md has the evidence for them."""
    settings = Training(**{**DEFAULTS.get(model.kind, {}), **given}).completed()
    if settings.softmax is None:
        pays = settings.optimizer == "adam" and len(model.vocabulary) > 4 * settings.samples
        settings = replace(settings, softmax="sampled" if pays and model.can_sample else "full")
    if settings.softmax == "sampled" and not model.can_sample:
        raise SettingsError("this model has no output embeddings to sample: use --softmax full")
    if (settings.activation_penalty or settings.jump_penalty) and not isinstance(
        model, StreamModel
    ):
        raise SettingsError("the activation and jump penalties are for rnn, lstm and attention")
    return settings


def _jump_penalty_pays(model: TrainableModel, settings: Training, tokens: int) -> bool:
    """It is known to help only an LSTM that reads a small text of words many times."""
    is_tuned_for = model.kind == "lstm" and settings.optimizer == "adam"
    is_cut_short = settings.max_steps or settings.max_minutes
    rereads = not is_cut_short and (settings.epochs or 0) >= 6 and tokens <= 1_000_000
    return is_tuned_for and rereads and model.vocabulary.tokenizer.kind != "char"


def _epoch(model: TrainableModel, data: Any, settings: Training, number: int) -> Epoch:
    rng = np.random.default_rng((settings.seed, _ORDER, number))
    return model.epoch(data, settings.batch_size, settings.bptt, rng)


def _require_memory(model: TrainableModel, batch: Batch, logits: int, threads: int) -> None:
    """A rough count: a gradient per thread and five more copies of the weights, and activations."""
    sizes = asdict(model.settings)
    per_token = logits + 16 * sizes.get("layers", 1) * sizes.get("hidden", 0)
    require_memory(
        4 * ((5 + threads) * model.count_weights() + batch.targets.size * per_token),
        "training this model",
        "lower --hidden, --vocab-size, --batch-size or --bptt",
    )
