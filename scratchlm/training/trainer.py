"""The training loop: epochs, validation, early stopping and checkpoints."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scratchlm.errors import DivergedError, SettingsError
from scratchlm.models.base import TrainableModel
from scratchlm.storage import PathLike, check_writable, is_device, read_record
from scratchlm.text.batches import Batch
from scratchlm.training.checkpoint import Run, checkpoint_path, settings_since
from scratchlm.training.distributed.ranks import join_ranks
from scratchlm.training.interrupts import uninterrupted
from scratchlm.training.plan import Plan, make_plan
from scratchlm.training.progress import Progress
from scratchlm.training.schedules import SCHEDULES

_CHECKPOINT_SECONDS = 30.0
_CHECKPOINT_SECONDS_AFTER_EPOCH = 1.0
_HIGHEST_LOSS = 700.0
"""Past this, a perplexity is too large for a float."""


class Step(NamedTuple):
    """What a callback is told. Steps and epochs count from 1."""

    step: int
    epoch: int
    loss: float
    lr: float
    gradient_norm: float
    tokens: int
    seconds: float


def train(
    model: TrainableModel,
    text: Any,
    valid: Any = None,
    *,
    output: PathLike | None = None,
    resume: bool = False,
    callback: Callable[[Step], object] | None = None,
    progress: bool = True,
    **settings: Any,
) -> list[dict[str, Any]]:
    """Train a model in place, leave it at its best epoch, and return its history.

    `text` and `valid` are corpora, or anything that `Corpus.from_text` takes. The other keywords
    are the fields of `Training`. With `output`, the model is saved there at the end, and until
    then a checkpoint is kept beside it, from which `resume` goes on.

    Under `mpiexec`, every rank makes this call and ends with the same model. Only rank 0 prints
    and saves.
    """
    ranks = join_ranks()
    with ranks.together():
        if ranks.rank:
            output, progress = None, False
        elif output is not None:
            check_writable(output)
        elif resume:
            raise SettingsError("resume needs output=, beside which the checkpoint is kept")
        checkpoint = None if output is None or is_device(output) else checkpoint_path(output)
        can_resume = resume and checkpoint is not None and checkpoint.exists()
        found = ranks.first(lambda: checkpoint if can_resume else None)
        record = read_record(found) if found else None
        plan = make_plan(model, text, valid, settings_since(record) | settings, ranks)
        run = plan.new_run()
        if found and record:
            run.resume(record, found)
            del record  # It is as large as the model and the optimiser together.
        run.align()
        with run.stepper, closing(Progress(plan.done(run.at), progress)) as shown:
            shown.note(plan.summary())
            if resume:
                shown.note(f"Resuming after step {run.at.step}." if found else "No checkpoint yet.")
            _Loop(plan, run, checkpoint, shown, callback).finish()
        model.restore(run.best_record())
        if output is not None:
            model.save(output)
        if checkpoint is not None:
            checkpoint.unlink(missing_ok=True)
    return model.history


class _Loop:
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

    def finish(self) -> None:
        """Train until the plan is done, or validation has stopped improving."""
        at, patience = self.run.at, self.plan.settings.patience or math.inf
        try:
            while at.batch or (self.plan.done(at) < 1 and at.setbacks_in_a_row < patience):
                self._train_epoch()
                self._validate()
                self._save_after(_CHECKPOINT_SECONDS_AFTER_EPOCH)
        except KeyboardInterrupt:
            if self.checkpoint and at.step:
                self._save_after(0)
                self.shown.note(f"Saved {self.checkpoint}. To go on, repeat with --resume.")
            raise
        if self.plan.done(at) < 1:
            self.shown.note(f"Stopping early: no improvement in {patience} epochs.")

    def _train_epoch(self) -> None:
        at, epoch = self.run.at, self.plan.epoch(self.run.at.epoch)
        if not at.batch:
            self.run.stepper.reset(self.plan.settings.batch_size)
        while at.batch < epoch.steps and self.plan.done(at) < 1:
            with uninterrupted():
                step = self._step(self.plan.for_training(epoch.batch(at.batch), at.step))
            if self.callback:
                self.callback(step)
            self._save_after(_CHECKPOINT_SECONDS)

    def _step(self, batch: Batch) -> Step:
        at, stepper = self.run.at, self.run.stepper
        lr = stepper.optimizer.lr = self._lr()
        loss, norm = stepper.step(batch, self.plan.dropout_seed(at.step))
        if not (loss < _HIGHEST_LOSS and math.isfinite(norm)):
            raise self._diverged(f"the loss is {loss:.3g} and the gradient's norm {norm:.3g}")
        tokens = int(np.count_nonzero(batch.mask))
        at.step += 1
        at.batch += 1
        at.epoch_nats += loss * tokens
        at.epoch_tokens += tokens
        self.run.losses.append(loss)
        self.shown.step(at.epoch + 1, loss, tokens, self.plan.done(at))
        self._tick()
        return Step(at.step, at.epoch + 1, loss, lr, norm, tokens, at.seconds)

    def _lr(self) -> float:
        settings, at = self.plan.settings, self.run.at
        assert settings.lr and settings.schedule
        return settings.lr * SCHEDULES[settings.schedule](self.plan.done(at), at.setbacks)

    def _validate(self) -> None:
        at, model, stepper = self.run.at, self.plan.model, self.run.stepper
        loss = None
        if self.plan.valid is not None:
            with stepper.blas.limit(limits=stepper.threads), np.errstate(all="ignore"):
                loss = stepper.ranks.first(lambda: model.mean_loss(self.plan.valid))
            if not loss < _HIGHEST_LOSS:
                raise self._diverged(f"the validation loss is {loss:.3g}")
        if not all(np.isfinite(found.value).all() for found in model.parameters().values()):
            raise self._diverged("a weight is not finite")
        row = {
            "epoch": len(model.history) + 1,
            "step": len(self.run.losses),
            "train_loss": at.epoch_nats / at.epoch_tokens,
            "valid_loss": loss,
            "valid_perplexity": None if loss is None else math.exp(loss),
        }
        is_best = loss is None or at.best_loss is None or loss < at.best_loss
        with uninterrupted():
            model.history.append(row)
            if is_best:
                self.run.keep_as_best()
                at.best_loss = at.epoch_nats / at.epoch_tokens if loss is None else loss
            at.setbacks += not is_best
            at.setbacks_in_a_row = 0 if is_best else at.setbacks_in_a_row + 1
            at.epoch, at.batch, at.epoch_nats, at.epoch_tokens = at.epoch + 1, 0, 0.0, 0
        self.shown.epoch(row, is_best)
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
        if self.checkpoint and self.run.at.seconds - (self.saved_at or 0) >= seconds:
            with uninterrupted():
                self.run.save(self.checkpoint)
            self.saved_at = self.run.at.seconds

    def _diverged(self, symptom: str) -> DivergedError:
        """Leave the model at its best epoch, in a file too if there is an output."""
        kept = "no epoch had ended well"
        if self.run.best:
            self.plan.model.restore(self.run.best_record())
            kept = "the model is back at its best epoch"
            if self.checkpoint:
                path = self.checkpoint.with_suffix("")
                path = path.with_suffix(".last-good.npz") if path.exists() else path
                self.plan.model.save(path)
                kept = f"the last good model is in {path}"
        elif self.checkpoint and self.saved_at is not None:
            kept = f"the last good model is in {self.checkpoint}"
        return DivergedError(
            f"training diverged (NaN or overflow) at step {self.run.at.step + 1}, where {symptom}: "
            f"lower --lr, or clip harder with --clip 0.25; {kept}"
        )
