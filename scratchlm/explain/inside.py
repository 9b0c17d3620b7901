"""Reading and changing what a neural model computes. Each function is a use of `nn.hook`.

A text is read after the start token, as it is when it is scored. So T tokens give 1 + T positions.
"""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, leaves, map_leaves
from scratchlm.errors import InputError, SettingsError
from scratchlm.models.neural import NeuralModel
from scratchlm.nn import Gradients, Layer, hook, named_layers
from scratchlm.nn.hooks import find_layer
from scratchlm.text.batches import Batch


def hidden_states(model: NeuralModel, text: str | Ids, *names: str) -> dict[str, Floats]:
    """The output (1 + T, D) of each layer that is named.

    By default those are "embedding", every block or recurrent layer, and "network": the features.
    """
    ids = ids_to_read(model, text)
    seen: dict[str, list[Any]] = {name: [] for name in names or (*stream(model), "network")}
    with ExitStack() as hooks:
        for name, outputs in seen.items():
            hooks.enter_context(hook(model, name, outputs.append))
        next_logits(model, ids[None])
    # A cell runs once for each token, and any other layer once for them all.
    arrays = {name: np.concatenate([next(leaves(x)) for x in seen[name]]) for name in seen}
    return {n: x.reshape(len(ids), -1) if model.time_first else x[0] for n, x in arrays.items()}


@contextmanager
def ablate(
    model: Layer, name: str, *, head: ArrayLike | None = None, neuron: ArrayLike | None = None
) -> Iterator[None]:
    """Within this block, a head or a neuron of the named layer, or a list of them, gives zero.

    A block's neurons are those of its feed-forward layer, and a recurrent layer's are those of h.
    """
    if (head is None) == (neuron is None):
        raise SettingsError("pass either head= or neuron=")
    noun, axis, which = ("head", 1, head) if neuron is None else ("neuron", -1, neuron)
    ends = (".attention.attention",) if neuron is None else (".activation", ".cell")
    inner = [f"{name}.{part}" for part, _ in named_layers(find_layer(model, name))]
    if len(found := [part for part in [name, *inner] if part.endswith(ends)]) != 1:
        raise InputError(f"{name} is not one layer of {noun}s, such as blocks.0 or rnn.layers.0")

    def zero(output: Any) -> Any:
        x = next(leaves(output)).copy()
        if not np.isin(np.asarray(which), range(x.shape[axis])).all():
            raise InputError(f"the {noun}s of {name} are numbered from 0 to {x.shape[axis] - 1}")
        x.swapaxes(0, axis)[np.asarray(which, int)] = 0
        return replaced(output, x)

    with hook(model, found[0], zero), hook(model, found[0], zero, gradient=True):
        yield


def steer(model: Layer, name: str, vector: ArrayLike) -> AbstractContextManager[None]:
    """Within this block, a vector (D,) is added to the named layer's output at every position."""

    def add(output: Any) -> Any:
        x = next(leaves(output))
        if np.shape(vector) != x.shape[-1:]:
            raise InputError(f"the vector must have shape {x.shape[-1:]}, not {np.shape(vector)}")
        return replaced(output, x + np.asarray(vector, x.dtype))

    return hook(model, name, add)


def gradient_x_input(
    model: NeuralModel, text: str | Ids, target: str | None = None
) -> list[tuple[str, float]]:
    """Each token read, with eₜ · ∂ log p(target | text) / ∂eₜ, where eₜ is its embedding.

    To first order, that is how much log p would fall if the embedding were zero.
    `target` is one token or more. By default it is the likeliest next token.
    """
    ids, vocabulary = ids_to_read(model, text), model.vocabulary
    if getattr(model.settings, "bits", None):
        raise InputError("a quantized model has no gradients: use the model that it was made from")
    ending = vocabulary.encode(target) if target else next_logits(model, ids[None]).argmax(axis=1)
    whole = ids_to_read(model, np.append(ids[1:], ending))[None]
    weights = (np.arange(1, whole.size)[None] >= len(ids)).astype(np.float32)  # Only the ending.
    seen: list[Floats] = []  # The embeddings, and then their gradient.
    keep = seen.append
    with hook(model, "embedding", keep), hook(model, "embedding", keep, gradient=True):
        (_, state), cache = model.forward(Batch(whole[:, :-1], whole[:, 1:], weights))
        model.backward((weights, map_leaves(np.zeros_like, state)), cache, Gradients())
    products = (seen[0] * seen[1]).sum(axis=-1).ravel()
    return list(zip(vocabulary.labels(ids), products.tolist(), strict=False))


def stream(model: NeuralModel) -> list[str]:
    """The names of the embedding, and of the blocks or recurrent layers that follow it."""
    names = dict(named_layers(model.network))
    return [name for name in names if re.fullmatch(r"embedding|(.*\.)?(blocks|layers)\.\d+", name)]


def ids_to_read(model: NeuralModel, text: str | Ids) -> Ids:
    """The start token and the text, which must fit in the model's context."""
    if not isinstance(model, NeuralModel):
        raise InputError(
            f"this needs a recurrent model or a transformer, not {type(model).__name__}"
        )
    ids = model.vocabulary.encode(text, special=True) if isinstance(text, str) else text
    if model.context and len(ids) >= model.context:
        raise InputError(
            f"{len(ids):,} tokens are too many: this model takes {model.context - 1:,}"
        )
    return np.insert(ids, 0, model.vocabulary.first_id)


def next_logits(model: NeuralModel, ids: Ids) -> Floats:
    """The logits of the token after each text, from one pass. Shapes: ids (B, T) -> (B, V)."""
    (features, _), _ = model.features(Batch(ids, ids), (), None)
    return model.output.logits(features[-1] if model.time_first else features[:, -1])


def replaced(output: Any, x: Floats) -> Any:
    """A recurrent layer gives (h, its state), of which only h is replaced."""
    return (x, *output[1:]) if isinstance(output, tuple) else x
