"""Choosing one token from a model's scores: the penalty, the temperature, top-k, top-p, a draw."""

import math
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.settings import Settings, setting
from scratchlm.errors import SettingsError, option


@dataclass(frozen=True)
class Decoding(Settings):
    """How to choose tokens. The default samples from the model's own distribution."""

    max_tokens: int = setting(100, "how many tokens to write, counting line ends", at_least=0)
    temperature: float = setting(1.0, "divides the logits; 0 is greedy", at_least=0)
    top_k: int | None = setting(None, "sample among the k likeliest tokens", at_least=1)
    top_p: float | None = setting(
        None, "sample among the fewest tokens that hold this probability", above=0, at_most=1
    )
    repetition_penalty: float = setting(
        1.0, "above 1, tokens that are already in the text become less likely; try 1.2", above=0
    )
    beam: int | None = setting(None, "search with this many hypotheses instead", at_least=1)
    length_penalty: float = setting(
        0.0, "a beam ranks by log p / length to this power", at_least=0, at_most=10
    )
    unk: bool = setting(True, "allow <unk> in the output")
    seed: int | None = setting(None, "makes the sample repeatable", at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        samples = self.top_k or self.top_p or self.temperature not in (None, 0, 1)
        if self.beam and (samples or self.repetition_penalty != 1):
            others = ", ".join(map(option, ("temperature", "top_k", "top_p", "repetition_penalty")))
            raise SettingsError(f"{option('beam')} finds the likeliest text: leave out {others}")

    @property
    def is_greedy(self) -> bool:
        """Whether the likeliest token is always chosen. float32 cannot divide by under 1e-30."""
        return self.temperature < 1e-30 or self.top_k == 1


def greedy_by_default(temperature: float | None = None, **options: Any) -> dict[str, Any]:
    """Options for a task with a right answer. Only a temperature, top-k or top-p samples."""
    if temperature is None:
        temperature = 1.0 if options.get("top_k") or options.get("top_p") else 0.0
    return options | {"temperature": temperature}


def penalize_repeats(logits: Floats, seen: list[int], penalty: float) -> Floats:
    """The logit z of each token that was seen becomes z / penalty if z > 0, or else z × penalty.

    This is the penalty of Keskar et al. (2019), as transformers and llama.cpp apply it.
    """
    penalized, z = logits.copy(), logits[seen]
    penalized[seen] = np.where(z > 0, z / penalty, z * penalty)
    return penalized


def choose(
    logits: Floats, settings: Decoding, rng: np.random.Generator, fused: bool = True
) -> int | None:
    """Draw one token from softmax(logits / temperature), cut to top-k and then to top-p.

    Log-probabilities serve as logits too. The result is None if no token is possible.
    """
    best = int(logits.argmax())
    if not math.isfinite(logits[best]):
        return None
    if settings.is_greedy:
        return best
    weights = logits - logits[best]
    if settings.temperature != 1:
        with np.errstate(over="ignore"):
            weights /= min(settings.temperature, 1e30)
    np.exp(weights, out=weights)
    if settings.top_k is None and settings.top_p is None:
        return _draw(weights, rng, fused)
    if settings.top_k:
        candidates = likeliest(logits, settings.top_k)
        total = weights[candidates].sum(dtype=np.float64)
    else:  # The tokens below this bound hold less than 1 − top_p together, so need no sorting.
        total = weights.sum(dtype=np.float64)
        bound = (1 - (settings.top_p or 1)) * total / len(weights)
        candidates = likeliest(logits, int(np.count_nonzero(weights >= bound)))
    if settings.top_p is not None:
        mass = np.cumsum(weights[candidates], dtype=np.float64)
        candidates = candidates[: np.searchsorted(mass, settings.top_p * total) + 1]
    return int(candidates[_draw(weights[candidates], rng, fused)])


def likeliest(scores: Floats, k: int) -> Ids:
    """The indices of the k highest scores, best first. The lower index wins a tie."""
    k = min(k, len(scores))
    contenders = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
    return contenders[np.argsort(-scores[contenders], kind="stable")[:k]]


def _draw(weights: Floats, rng: np.random.Generator, fused: bool) -> int:
    """An index, with probability proportional to its weight."""
    if fused:
        return _kernels().draw(weights, rng.random())
    mass = np.cumsum(weights, dtype=np.float64)
    return int(mass.searchsorted(rng.random() * mass[-1], side="right"))


@cache
def _kernels() -> ModuleType:
    return import_module("scratchlm.inference.kernels")  # Late, so that only `fused` needs Numba.
