"""`train`: from a model and a text to a trained model and its file."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from typing import Any

from scratchlm._support.settings import takes
from scratchlm._support.writing import PathLike, check_writable, is_device
from scratchlm.adaptation.lora import merge_lora
from scratchlm.errors import ScratchlmWarning, SettingsError, option
from scratchlm.models.base import TrainableModel
from scratchlm.storage import check_model_name, is_model_file, read_record
from scratchlm.text.corpus import Corpus, Text
from scratchlm.text.examples import Example
from scratchlm.text.parallel import ParallelCorpus
from scratchlm.training.checkpoint import UNLESS_SAVED, checkpoint_path, set_aside
from scratchlm.training.distributed.launch import join_ranks
from scratchlm.training.loop import Loop, Step
from scratchlm.training.objectives.base import NextToken, Objective
from scratchlm.training.plan import make_plan, why_not_bfloat16
from scratchlm.training.progress import Progress
from scratchlm.training.settings import Training


@takes(Training, leave_out=(), **{declared.name: None for declared in fields(Training)})
def train(
    model: TrainableModel,
    text: Corpus | ParallelCorpus | Sequence[Example] | Text,
    valid: Corpus | ParallelCorpus | Sequence[Example] | Text | None = None,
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

    Under `mpiexec`, every rank makes this call and ends with the same model. Only rank 0 prints
    and saves.

    For the keywords below, None means the default for this kind of model.
    """
    given = {name: value for name, value in options.items() if value is not None}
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
        if record:
            saved = record.header.get("identity", {})
            given = {name: x for name, x in UNLESS_SAVED.items() if name not in saved} | given
        if isinstance(model, TrainableModel):
            model.fused = model.fused if fused is None else fused  # Any new layer gets its twin.
            if output is not None:
                model.require_as_built()
        plan = make_plan(model, text, valid, objective or NextToken(), given, ranks)
        run = plan.new_run()
        if found and record:
            run.resume(record, found)
            del record  # It is as large as the model and the optimiser together.
        run.align(plan.data.counts())
        if checkpoint and checkpoint.is_file() and not found:
            warnings.warn(
                f"{checkpoint} was left by an earlier run, and is kept as {set_aside(checkpoint)}: "
                f"to go on with that run, give it back its name and pass {option('resume', True)}",
                ScratchlmWarning,
                stacklevel=3,
            )
        with run.stepper, closing(Progress(plan.done(run.at), progress)) as shown:
            shown.note(plan.summary())
            if given.get("precision", "float32") != plan.settings.precision:
                dtype = next(iter(model.parameters().values())).read(slice(0)).dtype
                shown.note(f"Using {dtype}, since {why_not_bfloat16(plan.model)}.")
            if resume:
                shown.note(f"Resuming after step {run.at.step}." if found else "No checkpoint yet.")
            Loop(plan, run, checkpoint, shown, callback).finish()
        model.restore(best := run.best_record())
        merge_lora(model, best.arrays)
        if output is not None:
            model.save(output)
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
            f"start from it ({option('init')}), and leave out {option('resume')}"
        )
    return None
