"""From the tensors of safetensors files to a transformer's parameters, one tensor at a time."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scratchlm._support.machine import require_memory
from scratchlm.errors import ModelFileError, import_extra, quote
from scratchlm.models.architectures.base import Architecture
from scratchlm.models.transformer import TransformerModel
from scratchlm.nn.bfloat16 import Bfloat16Parameter, all_finite
from scratchlm.nn.parameter import Parameter
from scratchlm.pretrained.folder import INDEX, WEIGHTS, Folder
from scratchlm.storage import reading_model

_NOT_WEIGHTS = (".masked_bias", ".attn.bias", ".attention.bias", ".inv_freq")
"""Older files also hold the causal mask and the rotary frequencies, which we compute."""


class Tensor(NamedTuple):
    """What a file's header says of one tensor."""

    path: Path
    name: str
    dtype: str
    shape: tuple[int, ...]

    def read(self) -> NDArray[Any]:
        """The file is opened anew, since what was read stays in memory until it is closed."""
        with reading_model(self.path), _open(self.path) as file:
            return file.get_tensor(self.name)


def read_weights(folder: Folder, model: TransformerModel) -> None:
    """Fill every parameter. Matrices in bfloat16 stay so, and all else becomes float32."""
    architecture, parameters = model.settings.architecture, model.distinct_parameters()
    sources = _match(folder, model)
    halved = {
        name
        for name, tensors in sources.items()
        if all(tensor.dtype == "BF16" and len(tensor.shape) == 2 for tensor in tensors)
    }
    needed = sum(p.stored.size * (2 if name in halved else 4) for name, p in parameters.items())
    require_memory(1.1 * needed, folder.name, "choose a smaller model")
    # While it is read, a tensor is in memory three times. So the largest go first.
    for name in sorted(parameters, key=lambda name: -parameters[name].stored.size):
        _fill(parameters[name], name, sources[name], name in halved, architecture)


def _fill(
    parameter: Parameter,
    name: str,
    tensors: list[Tensor],
    is_bfloat16: bool,
    architecture: Architecture,
) -> None:
    bfloat16 = import_extra("ml_dtypes", "hub").bfloat16
    array = np.empty(parameter.stored.shape, bfloat16 if is_bfloat16 else np.float32)
    for (theirs, place), tensor in zip(architecture.pieces(name, array), tensors, strict=True):
        place[...] = architecture.from_stored(theirs, tensor.read().astype(array.dtype, copy=False))
        if not (all_finite(place.view(np.uint16)) if is_bfloat16 else np.isfinite(place).all()):
            raise ModelFileError(f"{theirs} in {tensor.path} holds NaN or infinity: copy it again")
    if is_bfloat16:
        Bfloat16Parameter.convert(parameter, array.view(np.uint16))
    else:
        parameter.value = array


def _match(folder: Folder, model: TransformerModel) -> dict[str, list[Tensor]]:
    """The tensors of each parameter. Every place must be filled, and every tensor used."""
    architecture, unused = model.settings.architecture, headers(_weight_files(folder))
    embedding, output = (
        next(architecture.pieces(f"{layer}.weight", np.empty(0)))[0]
        for layer in ("embedding", "output")
    )

    def take(name: str) -> Tensor | None:
        """A model that was saved without its output has no prefix, and any may say lm_head."""
        alias = "lm_head.weight" if name == output else name.removeprefix(architecture.prefix)
        return unused.pop(name, None) or unused.pop(alias, None)

    tied_copy = take(output) if architecture.tied else None
    sources: dict[str, list[Tensor]] = {}
    for name, parameter in model.distinct_parameters().items():
        for theirs, place in architecture.pieces(name, parameter.stored):
            tensor = take(theirs) or (tied_copy if theirs == embedding else None)
            if tensor is None:
                raise ModelFileError(f"{folder.name} lacks the tensor {theirs}: copy it again")
            if tensor.shape != (shape := architecture.to_stored(theirs, place).shape):
                raise ModelFileError(
                    f"{theirs} in {folder.name} has the shape {tensor.shape}, "
                    f"but its config.json says {shape}"
                )
            sources.setdefault(name, []).append(tensor)
    if unused:
        raise ModelFileError(
            f"{folder.name} has a tensor, {quote(min(unused))}, that we have no place for"
        )
    (table,) = sources["embedding.weight"]
    if tied_copy and tied_copy != table and not np.array_equal(tied_copy.read(), table.read()):
        raise ModelFileError(
            f"{folder.name} has an {tied_copy.name} of its own: "
            "set tie_word_embeddings to false in its config.json"
        )
    return sources


def headers(paths: list[Path]) -> dict[str, Tensor]:
    """The tensors of these safetensors files, by name. None of them is read yet."""
    found = {}
    for path in paths:
        with reading_model(path), _open(path) as file:
            for name in file.keys():  # noqa: SIM118
                if name.endswith(_NOT_WEIGHTS):
                    continue
                header = file.get_slice(name)
                if (dtype := header.get_dtype()) not in ("F16", "BF16", "F32", "F64"):
                    raise ModelFileError(f"{path} has weights of the type {dtype}: use float ones")
                found[name] = Tensor(path, name, dtype, tuple(header.get_shape()))
    return found


def _open(path: Path) -> Any:
    import_extra("ml_dtypes", "hub")  # Importing it teaches NumPy bfloat16.
    return import_extra("safetensors", "hub").safe_open(path, framework="np")


def _weight_files(folder: Folder) -> list[Path]:
    if folder.has(WEIGHTS):
        return [folder.path(WEIGHTS)]
    if folder.has(INDEX):
        with reading_model(folder.path(INDEX)):
            shards = sorted(set(folder.json(INDEX)["weight_map"].values()))
            if any(Path(shard).name != shard for shard in shards):
                raise ValueError("a shard lies outside the folder")
        return [folder.path(shard) for shard in shards]
    if folder.has("pytorch_model.bin") or folder.has("pytorch_model.bin.index.json"):
        raise ModelFileError(
            f"{folder.name} has only a pickle checkpoint, pytorch_model.bin, and opening one could "
            "run code: use a copy that has model.safetensors"
        )
    return [folder.path(WEIGHTS)]
