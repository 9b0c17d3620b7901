"""Everything that a run has reached, and the file from which it can go on."""

from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats, Ids, leaves
from scratchlm._support.writing import PathLike
from scratchlm.errors import SettingsError, option
from scratchlm.storage import Record, reading_model, write_record
from scratchlm.training.stepper import Stepper

_KEYS_IN_A_FILE = {
    "loss_sum": "epoch_nats",
    "loss_count": "epoch_tokens",
    "bad_validations": "setbacks",
    "bad_validations_in_a_row": "setbacks_in_a_row",
}
UNLESS_SAVED = {"hold_out": "tail", "jump_penalty": 0.0}
"""What a checkpoint means if it lacks one of these settings. Their defaults are different."""


@dataclass
class Position:
    """How far a run has come. Its randomness needs no saving: it follows from the step."""

    step: int = 0
    epoch: int = 0
    """The current epoch of this run, counting from 0."""
    batch: int = 0
    """The number of its batches that are finished."""
    loss_sum: float = 0.0
    """The sum of the training losses since the last validation, over `loss_count` of them."""
    loss_count: float = 0
    metric_sums: dict[str, float] = field(default_factory=dict)
    """The same sums, of the objective's metrics."""
    seconds: float = 0.0
    bad_validations: int = 0
    """The number of validations that found no improvement."""
    bad_validations_in_a_row: int = 0
    best_loss: float | None = None
    earlier_epochs: int = 0
    """Those of the model's earlier runs."""


@dataclass
class Run:
    """The changing state of a run. `identity` is all that must be the same to resume it."""

    stepper: Stepper
    identity: dict[str, Any]
    at: Position = field(default_factory=Position)
    losses: list[float] = field(default_factory=list)
    best: dict[str, Floats] = field(default_factory=dict)
    """The weights with the best validation loss so far."""

    def best_record(self) -> Record:
        """The model with its best weights, or else its latest, and with all its history."""
        record = self.stepper.model.to_record()
        losses = {"step_losses": np.array(self.losses, np.float32)}
        return replace(record, arrays={**record.arrays, **self.best, **losses})

    def save(self, path: PathLike) -> None:
        """Write a checkpoint. `scratchlm.load` opens it as the best model so far."""
        position = {_KEYS_IN_A_FILE.get(name, name): x for name, x in asdict(self.at).items()}
        header = {"identity": self.identity, "position": position}
        states = {f"state.{i}": x for i, x in enumerate(leaves(tuple(self.stepper.states)))}
        write_record(
            path,
            Record("checkpoint", header, states | self._arrays(), [self.best_record()]),
            rescue=False,
        )

    def resume(self, record: Record, path: PathLike) -> None:
        """Go back to a checkpoint of this same run, which was read from this path."""
        saved, model = record.header.get("identity", {}), self.stepper.model
        same = {name: value for name, value in saved.items() if name != "threads"}
        _require_same(UNLESS_SAVED | same, self.identity, path)
        names = {key: name for name, key in _KEYS_IN_A_FILE.items()}
        with reading_model(path):
            self.at = Position(**{names.get(k, k): x for k, x in record.header["position"].items()})
            self.stepper.optimizer.steps = self.at.step
            states = sum(name.startswith("state.") for name in record.arrays)
            self.stepper.restore_states([record.arrays[f"state.{i}"] for i in range(states)])
            model.restore(record.parts[0])
            self.losses = model.step_losses.tolist()
            if self.at.best_loss is not None:
                self.keep_as_best()
            for name, array in self._arrays().items():
                array[...] = record.array(name, array.dtype, *array.shape)

    def align(self, counts: Ids) -> None:
        """Check that all ranks are on the same run, and give them all rank 0's weights.

        The counts of the words stand for a rank's text, so that it need not read all of that.
        """
        ranks, parameters = self.stepper.ranks, self.stepper.optimizer.parameters.values()
        shapes = [parameter.value.shape for parameter in parameters]
        first, *others = ranks.gather((self.identity, shapes, self.at.step, counts.tobytes()))
        if any(other != first for other in others):
            raise SettingsError(
                "the ranks differ in their text, settings or checkpoint: give them all the same, "
                "or start separate jobs without mpiexec (srun needs its option mpi=none)"
            )
        for parameter in parameters if others else ():
            parameter.value[...] = ranks.first(parameter.value.copy)

    def keep_as_best(self) -> None:
        """Remember the weights as they are now."""
        parameters = self.stepper.optimizer.parameters
        self.best = {name: parameter.value.copy() for name, parameter in parameters.items()}

    def _arrays(self) -> dict[str, Floats]:
        optimizer = self.stepper.optimizer
        weights = {f"weights.{name}": found.value for name, found in optimizer.parameters.items()}
        return weights | optimizer.averages()


def checkpoint_path(output: PathLike) -> Path:
    """Where the run that will write `output` keeps its checkpoint."""
    return Path(f"{Path(output)}.checkpoint")


def set_aside(checkpoint: Path) -> Path:
    """Rename an earlier run's checkpoint to a free name, from which that run can still go on."""
    output = checkpoint.with_suffix("")
    names = (output.with_name(f"{output.stem}.old{n}{output.suffix}") for n in count(1))
    free = next(name for name in names if not name.exists() and not checkpoint_path(name).exists())
    return checkpoint.rename(checkpoint_path(free))


def _require_same(saved: dict[str, Any], wanted: dict[str, Any], path: PathLike) -> None:
    for name, value in saved.items():
        if wanted.get(name) != value:
            was = f"no {option(name)}" if value is None else option(name, value)
            was = {
                "text": "other text or vocabulary",
                "kind": f"the kind {value}",
                "objective": f"the objective {value}",
            }.get(name, was)
            raise SettingsError(
                f"{path} is from a run with {was}: repeat that run's command to resume it, "
                f"or leave out {option('resume')} to start again"
            )
