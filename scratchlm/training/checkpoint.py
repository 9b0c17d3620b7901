"""Everything that a run has reached, and the file from which it can go on."""

from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats, leaves, map_leaves
from scratchlm.errors import SettingsError, option
from scratchlm.storage import PathLike, Record, reading_model, write_record
from scratchlm.training.stepper import Stepper


@dataclass
class Position:
    """How far a run has come. Its randomness needs no saving: it follows from the step."""

    step: int = 0
    epoch: int = 0
    """The current epoch of this run, counting from 0."""
    batch: int = 0
    """The number of its batches that are finished."""
    epoch_nats: float = 0.0
    """The sum of the training losses since the last validation, over `epoch_tokens` tokens."""
    epoch_tokens: int = 0
    seconds: float = 0.0
    setbacks: int = 0
    """The number of validations that found no improvement."""
    setbacks_in_a_row: int = 0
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
        header = {"identity": self.identity, "position": asdict(self.at)}
        write_record(
            path, Record("checkpoint", header, self._arrays(), [self.best_record()]), rescue=False
        )

    def resume(self, record: Record, path: PathLike) -> None:
        """Go back to a checkpoint of this same run, which was read from this path."""
        saved, model = record.header.get("identity", {}), self.stepper.model
        _require_same({**saved, **settings_since(record)}, self.identity, path)
        with reading_model(path):
            self.at = Position(**record.header["position"])
            self.stepper.optimizer.steps = self.at.step
            self.stepper.states = [map_leaves(np.copy, state) for state in self.stepper.states]
            model.restore(record.parts[0])
            self.losses = model.step_losses.tolist()
            if self.at.best_loss is not None:
                self.keep_as_best()
            for name, array in self._arrays().items():
                array[...] = record.array(name, array.dtype, *array.shape)

    def align(self) -> None:
        """Check that all ranks are on the same run, and give them all rank 0's weights."""
        ranks, parameters = self.stepper.ranks, self.stepper.optimizer.parameters.values()
        shapes = [parameter.value.shape for parameter in parameters]
        first, *others = ranks.gather((self.identity, shapes, self.at.step))
        if any(other != first for other in others):
            raise SettingsError(
                "the ranks differ in their text, settings or checkpoint: give them all the same, "
                "or start separate jobs without mpiexec (with srun, pass --mpi=none)"
            )
        for parameter in parameters if others else ():
            parameter.value[...] = ranks.first(parameter.value.copy)

    def keep_as_best(self) -> None:
        """Remember the weights as they are now."""
        parameters = self.stepper.optimizer.parameters
        self.best = {name: parameter.value.copy() for name, parameter in parameters.items()}

    def _arrays(self) -> dict[str, Floats]:
        optimizer = self.stepper.optimizer
        arrays = {f"state.{i}": x for i, x in enumerate(leaves(tuple(self.stepper.states)))}
        for name, parameter in optimizer.parameters.items():
            arrays[f"weights.{name}"] = parameter.value
            arrays |= {f"slot{i}.{name}": x for i, x in enumerate(optimizer.slots[name])}
        return arrays


def checkpoint_path(output: PathLike) -> Path:
    """Where the run that will write `output` keeps its checkpoint."""
    return Path(f"{output}.checkpoint")


def set_aside(checkpoint: Path) -> Path:
    """Rename an earlier run's checkpoint to a free name, from which that run can still go on."""
    output = checkpoint.with_suffix("")
    names = (output.with_name(f"{output.stem}.old{n}{output.suffix}") for n in count(1))
    free = next(name for name in names if not name.exists() and not checkpoint_path(name).exists())
    return checkpoint.rename(checkpoint_path(free))


def settings_since(checkpoint: Record | None) -> dict[str, Any]:
    """The settings that are newer than a checkpoint, with the values that continue its run."""
    if checkpoint is None:
        return {}
    saved = checkpoint.header.get("identity", {})
    implied = {"activation_penalty": 0.0, "jump_penalty": 0.0, "hold_out": "tail"}
    implied |= {"eval_every": None, "accumulate": 1, "shuffle": False, "lora": None, "beta1": 0.9}
    return {name: value for name, value in implied.items() if name not in saved}


def _require_same(saved: dict[str, Any], wanted: dict[str, Any], path: PathLike) -> None:
    for name, value in saved.items():
        if wanted.get(name) != value:
            was = f"no {option(name)}" if value is None else f"{option(name)} {value}"
            was = {
                "text": "other text or vocabulary",
                "kind": f"train {value}",
                "threads": f"{was} (counted over all ranks)",
            }.get(name, was)
            raise SettingsError(
                f"{path} is from a run with {was}: repeat that run's command to resume it, "
                "or leave out --resume to start again"
            )
