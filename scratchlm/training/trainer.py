"""`train` and its loop: steps, validation, early stopping and checkpoints."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from scratchlm._support.machine import blas_threads, uninterrupted
from scratchlm._support.progress import Progress, describe
from scratchlm._support.settings import takes
from scratchlm._support.writing import PathLike, check_writable, is_device, names_a_folder
from scratchlm.errors import DivergedError, OutputError, RewardError, SettingsError, option, warn
from scratchlm.models.base import TrainableModel
from scratchlm.pretrained.adapter_writing import check_adapter_output, save_adapter
from scratchlm.pretrained.folder import ADAPTER_CONFIG
from scratchlm.storage import check_model_name, is_model_file, read_record
from scratchlm.text.batches import Epoch
from scratchlm.text.conversations import Conversation
from scratchlm.text.corpus import Corpus, Text
from scratchlm.text.examples import Example
from scratchlm.text.parallel import ParallelCorpus
from scratchlm.training.checkpoint import UNLESS_SAVED, Run, checkpoint_path, set_aside
from scratchlm.training.distributed.ranks import join_ranks
from scratchlm.training.objectives.base import NextToken, Objective
from scratchlm.training.plan import Plan, make_plan, why_not_bfloat16
from scratchlm.training.settings import SCHEDULES, Training

Records: TypeAlias = Sequence[Conversation] | Sequence[Mapping[str, Any]]

_CHECKPOINT_SECONDS = 30.0
_CHECKPOINT_SECONDS_AFTER_VALIDATION = 1.0


class Step(NamedTuple):
    """What a callback is told. Steps and epochs count from 1."""

    step: int
    epoch: int
    loss: float
    lr: float
    gradient_norm: float
    tokens: int
    seconds: float


@takes(Training, leave_out=(), **{declared.name: None for declared in fields(Training)})
def train(
    model: TrainableModel,
    text: Corpus | ParallelCorpus | Sequence[Example] | Records | Text,
    valid: Corpus | ParallelCorpus | Sequence[Example] | Records | Text | None = None,
    *,
    objective: Objective | None = None,
    output: PathLike | None = None,
    resume: bool = False,
    callback: Callable[[Step], object] | None = None,
    progress: bool = True,
    fused: bool | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Train a model in place, leave it with its best weights, and return its history.

    A model that was trained or loaded before is fine-tuned: it starts from its own weights, with a
    new optimiser. With `output`, the model is saved there at the end, and until then a checkpoint
    is kept beside it, from which `resume` goes on. `fused` sets `model.fused`.

    `objective` is what to minimise. By default that is the loss of predicting each next token.
    The text may also be conversations, or dicts with their fields. Then only the assistant's tokens
    count, preference pairs train by `DPO`, and prompts with an `answer` by `GRPO`.

    Under `mpiexec`, every rank makes this call and ends with the same model. Only rank 0 prints
    and saves.

    For the keywords below, None means the default for this kind of model.
    """
    given = {name: value for name, value in options.items() if value is not None}
    ranks = join_ranks()
    as_adapter = output is not None and names_a_folder(output)
    with ranks.together():
        if ranks.rank:
            output, progress = None, False
        elif output is not None and as_adapter:
            check_adapter_output(model, output, given.get("lora"))
        elif output is not None:
            check_writable(output)
            check_model_name(output)
        elif resume:
            raise SettingsError("resume needs output=, beside which the checkpoint is kept")
        checkpoint = None
        if output is not None and (as_adapter or not is_device(output)):
            checkpoint = checkpoint_path(output)
        found = ranks.first(lambda: _to_resume(checkpoint) if resume else None)
        record = read_record(found) if found else None
        if record:
            saved = record.header.get("identity", {})
            given = {name: x for name, x in UNLESS_SAVED.items() if name not in saved} | given
        if isinstance(model, TrainableModel):
            model.fused = model.fused if fused is None else fused  # Any new layer gets its twin.
            if output is not None:
                model.require_as_built()
        plan = make_plan(model, text, valid, objective, given, ranks)
        run = plan.new_run()
        if found and record:
            run.resume(record, found)
            del record  # It is as large as the model and the optimiser together.
        run.align(plan.data.counts())
        if checkpoint and checkpoint.is_file() and not found:
            warn(
                f"{checkpoint} was left by an earlier run, and is kept as {set_aside(checkpoint)}: "
                f"to go on with that run, give it back its name and pass {option('resume', True)}"
            )
        with run.stepper, closing(Progress(plan.done(run.at), progress)) as shown:
            for line in [plan.summary(), *getattr(plan.data, "notes", ())]:
                shown.note(line)
            if given.get("precision", "float32") != plan.settings.precision:
                dtype = next(iter(model.parameters().values())).read(slice(0)).dtype
                shown.note(f"Using {dtype}, since {why_not_bfloat16(plan.model)}.")
            if resume:
                shown.note(f"Resuming after step {run.at.step}." if found else "No checkpoint yet.")
            Loop(plan, run, checkpoint, shown, callback).finish()
        model.restore(run.best_record())
        if not as_adapter:
            model.merge_updates()
        if output is not None and as_adapter:
            save_adapter(model, output)
        elif output is not None:
            model.save(output)
        if checkpoint and checkpoint.is_file():
            checkpoint.unlink()
    return model.history


def _to_resume(checkpoint: Path | None) -> Path | None:
    """The checkpoint, or None if the run has not begun. A finished run is not started again."""
    if checkpoint is None or checkpoint.exists():
        return checkpoint
    finished = checkpoint.with_suffix("")
    if (finished / ADAPTER_CONFIG).is_file() or (finished.is_file() and is_model_file(finished)):
        raise SettingsError(
            f"{finished} is a finished model, with no checkpoint to resume: to train it further, "
            f"start from it ({option('init')}), and leave out {option('resume')}"
        )
    return None


class Loop:
    """Takes a run from where it is to the end of its plan.

    It joins a model, its data and an objective, and does not know what kind any of them is.
    """

    def __init__(
        self,
        plan: Plan,
        run: Run,
        checkpoint: Path | None,
        shown: Progress,
        callback: Callable[[Step], object] | None,
    ) -> None:
        self.plan, self.run, self.checkpoint = plan, run, checkpoint
        self.shown, self.callback = shown, callback
        self.saved_at = run.at.seconds if run.at.step else None
        self.clock: float | None = None
        self.can_save, self.seconds_to_save = True, 0.0
        self.epoch = lru_cache(1)(plan.epoch)

    def finish(self) -> None:
        """Train until the plan is done, or validation has stopped improving."""
        at, patience = self.run.at, self.plan.settings.patience or math.inf
        if not at.step and self.plan.model.is_trained:
            self._validate_starting_weights()
        try:
            while at.loss_count or (
                self.plan.done(at) < 1 and at.bad_validations_in_a_row < patience
            ):
                while self.plan.done(at) < 1 and not self._is_time_to_validate():
                    self._train_one_step()
                self._validate()
                self._save_after(_CHECKPOINT_SECONDS_AFTER_VALIDATION)
        except (KeyboardInterrupt, RewardError):
            if self.checkpoint and at.step:
                self._save_after(0)
                if self.can_save:
                    self.shown.note(
                        f"Saved {self.checkpoint}. To go on, repeat with {option('resume', True)}."
                    )
            raise
        if self.plan.done(at) < 1:
            self.shown.note(f"Stopping early: no improvement in {patience} validations.")
        rows = [row for row in self.plan.model.history if row["epoch"] > at.earlier_epochs]
        if not self.plan.ranks.rank and (warning := self.plan.objective.warning(rows)):
            warn(warning)
        initial_loss = self.plan.model.training.get("initial_valid_loss")
        if (
            self.plan.settings.keep == "best"
            and initial_loss is not None
            and at.best_loss == initial_loss
        ):
            self.shown.note("Training did not improve on the starting weights, so they are kept.")

    def _is_time_to_validate(self) -> bool:
        at, every = self.run.at, self.plan.settings.eval_every
        is_due = at.step % every == 0 if every else at.batch >= self.epoch(at.epoch).steps
        return is_due and at.loss_count > 0

    def _train_one_step(self) -> None:
        at, settings = self.run.at, self.plan.settings
        with uninterrupted():
            if at.batch >= self.epoch(at.epoch).steps:
                at.epoch, at.batch = at.epoch + 1, 0
            if not at.batch:
                self.run.stepper.reset(settings.batch_size)
            epoch = self.epoch(at.epoch)
            numbers = range(at.batch, min(at.batch + settings.accumulate, epoch.steps))
            step = self._step(epoch, numbers)
        if self.callback:
            self.callback(step)
        self._save_after(_CHECKPOINT_SECONDS)

    def _step(self, epoch: Epoch, numbers: range) -> Step:
        at, stepper, plan = self.run.at, self.run.stepper, self.plan
        lr = stepper.optimizer.lr = self._lr()
        seed, head = plan.dropout_seed(at.step), plan.head(at.step)
        loss, norm, size, tokens, metrics = stepper.step(epoch, numbers, seed, head)
        if not (abs(loss) < plan.objective.highest_loss and math.isfinite(norm)):
            raise self._diverged(f"the loss is {loss:.3g} and the gradient's norm {norm:.3g}")
        at.step += 1
        at.batch += len(numbers)
        at.loss_sum += loss * size
        at.loss_count += size
        for name, mean in metrics.items():
            at.metric_sums[name] = at.metric_sums.get(name, 0.0) + mean * size
        self.run.losses.append(loss)
        self.shown.step(at.earlier_epochs + at.epoch + 1, loss, tokens, plan.done(at), metrics)
        self._tick()
        return Step(at.step, at.epoch + 1, loss, lr, norm, tokens, at.seconds)

    def _lr(self) -> float:
        settings, at = self.plan.settings, self.run.at
        assert settings.lr and settings.schedule
        return settings.lr * SCHEDULES[settings.schedule](self.plan.done(at), at.bad_validations)

    def _report(self) -> dict[str, float | None]:
        """What the objective says of the held-out data. With none, its loss is None."""
        plan = self.plan
        if plan.valid is None:
            return plan.objective.validate([])
        with blas_threads(plan.threads), np.errstate(all="ignore"):
            return plan.ranks.first(lambda: plan.objective.validate(plan.model.scored(plan.valid)))

    def _validate_starting_weights(self) -> None:
        """When fine-tuning, they are the first candidate for the best."""
        unknown, words = self.plan.data.unknown_words()
        if self.plan.model.vocabulary.unk_id is not None:
            share = unknown / max(words, 1)
            self.shown.note(f"The model's vocabulary lacks {share:.1%} of the text's tokens.")
        loss = (report := self._report())["loss"]
        if loss is not None and loss < self.plan.objective.highest_loss:
            if self.plan.settings.keep == "best":
                self.run.keep_as_best()
                self.run.at.best_loss = loss
            self.plan.model.training |= {f"initial_valid_{name}": x for name, x in report.items()}
            self.shown.note(f"Before training: {describe(report)}")
            self._show_samples()

    def _show_samples(self) -> None:
        """Held-out prompts keep a few of the answers that validation sampled."""
        for line in getattr(self.plan.valid, "samples", ()):
            self.shown.note(line)

    def _validate(self) -> None:
        at, model, report = self.run.at, self.plan.model, self._report()
        loss, train_loss = report["loss"], at.loss_sum / (at.loss_count or 1)
        if loss is not None and not abs(loss) < self.plan.objective.highest_loss:
            raise self._diverged(f"the validation loss is {loss:.3g}")
        trained = self.run.stepper.optimizer.parameters.values()
        if not all(np.isfinite(parameter.value).all() for parameter in trained):
            raise self._diverged("a weight is not finite")
        epoch, step = at.earlier_epochs + at.epoch + 1, len(self.run.losses)
        row: dict[str, Any] = {"epoch": epoch, "step": step, "train_loss": train_loss}
        if type(objective := self.plan.objective) is not NextToken:  # Its loss is another quantity.
            row["objective"] = type(objective).__name__
        metrics = {name: total / (at.loss_count or 1) for name, total in at.metric_sums.items()}
        row |= {f"train_{name}": mean for name, mean in metrics.items()}
        is_best = loss is None or at.best_loss is None or loss < at.best_loss
        with uninterrupted():
            model.history.append(row | {f"valid_{name}": x for name, x in report.items()})
            if is_best or self.plan.settings.keep == "last":
                self.run.keep_as_best()
            if is_best:
                at.best_loss = train_loss if loss is None else loss
            at.bad_validations += not is_best
            at.bad_validations_in_a_row = 0 if is_best else at.bad_validations_in_a_row + 1
            at.loss_sum, at.loss_count, at.metric_sums = 0.0, 0, {}
        when = f"epoch {epoch}" + f", step {step:,}" * bool(self.plan.settings.eval_every)
        is_kept = is_best and self.plan.settings.keep == "best"
        self.shown.validation(when, {"loss": train_loss, **metrics}, report, is_kept)
        self._show_samples()
        self._tick()

    def _tick(self) -> None:
        """The clock starts after the first step, which may have had to compile.

        All ranks go by rank 0's, so that they agree on the rate and on when to stop.
        """
        now = self.plan.ranks.first(time.perf_counter)
        if self.clock is not None:
            self.run.at.seconds += now - self.clock
        self.clock = now

    def _save_after(self, seconds: float) -> None:
        seconds *= max(self.seconds_to_save, 1)  # A large checkpoint is written less often.
        if self.checkpoint and self.run.at.seconds - (self.saved_at or 0) >= seconds:
            self.saved_at, started = self.run.at.seconds, time.monotonic()
            try:
                with uninterrupted():
                    self.run.save(self.checkpoint)
                self.can_save, self.seconds_to_save = True, time.monotonic() - started
            except OutputError as error:
                if self.can_save:
                    message = f"training goes on without a new checkpoint: {error}"
                    warn(message)
                self.can_save = False

    def _diverged(self, symptom: str) -> DivergedError:
        """Leave the model at its best epoch, in a file too if there is an output."""
        kept = "no epoch had ended well"
        if self.run.best:
            self.plan.model.restore(self.run.best_record())
            kept = "the model is back at its best epoch"
            if self.checkpoint:
                path = self.checkpoint.with_suffix("")
                if path.exists() or not path.suffix:  # An adapter's folder needs that name.
                    path = path.with_suffix(".last-good.npz")
                self.plan.model.save(path)
                kept = f"the last good model is in {path}"
        elif self.checkpoint and self.checkpoint.exists():
            kept = f"the last good model is in {self.checkpoint}"
        return DivergedError(
            f"training diverged (NaN or overflow) at step {self.run.at.step + 1}, where {symptom}: "
            f"lower {option('lr')}, or clip harder with {option('clip', 0.25)}; {kept}"
        )
