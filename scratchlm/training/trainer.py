"""`train`: from a model and a text to a trained model and its file."""

import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from typing import Any

from scratchlm._support.settings import suggests_keywords
from scratchlm.adaptation.lora import merge_lora
from scratchlm.errors import ScratchlmWarning, SettingsError
from scratchlm.models.base import TrainableModel
from scratchlm.storage import (
    PathLike,
    check_model_name,
    check_writable,
    is_device,
    is_model_file,
    read_record,
)
from scratchlm.text.corpus import Corpus, Text
from scratchlm.text.parallel import ParallelCorpus
from scratchlm.training.checkpoint import checkpoint_path, set_aside, settings_since
from scratchlm.training.distributed.launch import join_ranks
from scratchlm.training.loop import Loop, Step
from scratchlm.training.plan import make_plan, why_not_bfloat16
from scratchlm.training.progress import Progress
from scratchlm.training.settings import Training
from scratchlm.training.times import remember_training_time


@suggests_keywords
def train(
    model: TrainableModel,
    text: Corpus | ParallelCorpus | Text,
    valid: Corpus | ParallelCorpus | Text | None = None,
    *,
    output: PathLike | None = None,
    resume: bool = False,
    callback: Callable[[Step], object] | None = None,
    progress: bool = True,
    fused: bool | None = None,
    batch_size: int | None = None,
    bptt: int | None = None,
    optimizer: str | None = None,
    lr: float | None = None,
    schedule: str | None = None,
    momentum: float | None = None,
    weight_decay: float | None = None,
    clip: float | None = None,
    softmax: str | None = None,
    samples: int | None = None,
    epochs: int | None = None,
    max_steps: int | None = None,
    max_minutes: float | None = None,
    patience: int | None = None,
    valid_fraction: float | None = None,
    seed: int | None = None,
    threads: int | None = None,
    activation_penalty: float | None = None,
    jump_penalty: float | None = None,
    eval_every: int | None = None,
    accumulate: int | None = None,
    shuffle: bool | None = None,
    hold_out: str | None = None,
    lora: int | None = None,
    precision: str | None = None,
    beta1: float | None = None,
) -> list[dict[str, Any]]:
    """Train a model in place, leave it with its best weights, and return its history.

    A model that was trained or loaded before is fine-tuned: it starts from its own weights, with a
    new optimiser. With `output`, the model is saved there at the end, and until then a checkpoint
    is kept beside it, from which `resume` goes on. `fused` sets `model.fused`.

    `Training` explains the keywords from `batch_size` on. None means the default for this kind of
    model, which `scratchlm train KIND --help` shows.

    Under `mpiexec`, every rank makes this call and ends with the same model. Only rank 0 prints
    and saves.
    """
    arguments = dict(locals())
    given = {f.name: arguments[f.name] for f in fields(Training) if arguments[f.name] is not None}
    ranks = join_ranks()
    with ranks.together():
        if ranks.rank:
            output, progress = None, False
        elif output is not None:
            check_writable(output)
            check_model_name(output)
        elif resume:
            raise SettingsError("resume needs output=, beside which the checkpoint is kept")
        checkpoint = None if output is None or is_device(output) else checkpoint_path(output)
        found = ranks.first(lambda: _to_resume(checkpoint) if resume else None)
        record = read_record(found) if found else None
        if fused is not None and isinstance(model, TrainableModel):
            model.fused = fused
        plan = make_plan(model, text, valid, settings_since(record) | given, ranks)
        run = plan.new_run()
        if found and record:
            run.resume(record, found)
            del record  # It is as large as the model and the optimiser together.
        run.align()
        if checkpoint and checkpoint.is_file() and not found:
            warnings.warn(
                f"{checkpoint} was left by an earlier run, and is kept as {set_aside(checkpoint)}: "
                "to go on with that run, give it back its name and pass --resume",
                ScratchlmWarning,
                stacklevel=3,
            )
        with run.stepper, closing(Progress(plan.done(run.at), progress)) as shown:
            shown.note(plan.summary())
            if precision and precision != plan.settings.precision:
                dtype = next(iter(model.parameters().values())).value.dtype
                shown.note(f"Using {dtype}, since {why_not_bfloat16(plan.model)}.")
            if resume:
                shown.note(f"Resuming after step {run.at.step}." if found else "No checkpoint yet.")
            Loop(plan, run, checkpoint, shown, callback).finish()
        model.restore(best := run.best_record())
        merge_lora(model, best.arrays)
        if output is not None:
            model.save(output)
            remember_training_time(output, run.at.seconds)
        if checkpoint and checkpoint.is_file():
            checkpoint.unlink()
    return model.history


def _to_resume(checkpoint: Path | None) -> Path | None:
    """The checkpoint, or None if the run has not begun. A finished run is not started again."""
    if checkpoint is None or checkpoint.exists():
        return checkpoint
    finished = checkpoint.with_suffix("")
    if finished.is_file() and is_model_file(finished):
        raise SettingsError(
            f"{finished} is a finished model, with no checkpoint to resume: to train it further, "
            f"pass --init {finished} in place of --resume"
        )
    return None
