"""Choosing what comes next: greedily, by sampling, or by beam search."""

import math
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

import numpy as np

from scratchlm._arrays import Floats, Ids, State
from scratchlm._machine import require_memory
from scratchlm._settings import Settings, setting
from scratchlm.errors import InputError, SettingsError
from scratchlm.inference.protocol import LanguageModel, require_language_model, select
from scratchlm.text.vocabulary import EOS, UNK

_GREEDY = 1e-30
"""A lower temperature is less than float32 can divide by."""


@dataclass(frozen=True)
class Decoding(Settings):
    """How to choose tokens. The default samples from the model's own distribution."""

    max_tokens: int = setting(100, "how many tokens to write, counting line ends", at_least=0)
    temperature: float = setting(1.0, "divides the logits; 0 is greedy", at_least=0)
    top_k: int | None = setting(None, "sample among the k likeliest tokens", at_least=1)
    top_p: float | None = setting(
        None, "sample among the fewest tokens that hold this probability", above=0, at_most=1
    )
    beam: int | None = setting(None, "search with this many hypotheses instead", at_least=1)
    unk: bool = setting(True, "allow <unk> in the output")
    seed: int | None = setting(None, "makes the sample repeatable", at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.beam and (self.top_k or self.top_p or self.temperature not in (0, 1)):
            raise SettingsError(
                "--beam searches and does not sample: leave out --temperature, --top-k and --top-p"
            )


class Hypothesis(NamedTuple):
    """A continuation, and its log-probability."""

    ids: list[int]
    log_prob: float


def generate(model: LanguageModel, prompt: str = "", **decoding: float | None) -> str:
    """The prompt and its continuation. The keywords are the fields of `Decoding`.

    `</s>` starts a new line, and the text goes on until `max_tokens`.
    """
    vocabulary = require_language_model(model).vocabulary
    settings = Decoding(**decoding)  # type: ignore[arg-type]
    state = model.read(vocabulary.encode(prompt))
    continuation = vocabulary.tokens(decode(model, state, settings))
    # The prompt is given back as typed. Its last line decides the spacing that follows.
    tokenizer = vocabulary.tokenizer
    last_line = tokenizer.tokenize(prompt.rpartition("\n")[2])
    added = tokenizer.join(last_line + continuation)[len(tokenizer.join(last_line)) :]
    return (prompt.rstrip(" ") if last_line and tokenizer.kind != "char" else prompt) + added


def decode(
    model: LanguageModel,
    state: State,
    settings: Decoding,
    *,
    one_sentence: bool = False,
    length_penalty: float = 0.0,
    rng: np.random.Generator | None = None,
) -> list[int]:
    """Continue from a batch of one state. With `one_sentence`, stop after the first `</s>`."""
    if settings.beam:
        found = beam_search(
            model, state, settings, one_sentence=one_sentence, length_penalty=length_penalty
        )
        return found[0].ids
    rng = rng or np.random.default_rng(settings.seed)
    cuts = one_sentence or settings.top_k or settings.top_p
    if (
        not cuts
        and settings.temperature >= _GREEDY
        and (fast := model._fused_sample(state, settings, rng))
    ):
        return fast
    ids: list[int] = []
    while len(ids) < settings.max_tokens:
        ids.append(choose(_allowed_log_probs(model, state, settings)[0], settings, rng))
        if one_sentence and ids[-1] == EOS:
            break
        state = model.advance(state, ids[-1:])
    return ids


def choose(log_probs: Floats, settings: Decoding, rng: np.random.Generator) -> int:
    """Draw one token from softmax(log_probs / temperature), cut to top-k and then to top-p."""
    best = int(log_probs.argmax())
    if not math.isfinite(log_probs[best]):
        raise InputError("the model allows no token here: allow <unk>, or change the prompt")
    if settings.temperature < _GREEDY:
        return best
    weights = log_probs - log_probs[best]
    if settings.temperature != 1:
        with np.errstate(over="ignore"):
            weights /= min(settings.temperature, 1e30)
    np.exp(weights, out=weights)
    if settings.top_k is None and settings.top_p is None:
        return _draw(weights, rng)
    candidates = likeliest(log_probs, settings.top_k or len(weights))
    if settings.top_p is not None:
        mass = np.cumsum(weights[candidates], dtype=np.float64)
        candidates = candidates[: np.searchsorted(mass, settings.top_p * mass[-1]) + 1]
    return int(candidates[_draw(weights[candidates], rng)])


def likeliest(scores: Floats, k: int) -> Ids:
    """The indices of the k highest scores, best first. The lower index wins a tie."""
    k = min(k, len(scores))
    contenders = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
    return contenders[np.argsort(-scores[contenders], kind="stable")[:k]]


def beam_search(
    model: LanguageModel,
    state: State,
    settings: Decoding,
    *,
    one_sentence: bool = False,
    length_penalty: float = 0.0,
) -> list[Hypothesis]:
    """Keep the `settings.beam` likeliest continuations at each step. Return them, best first.

    With `one_sentence`, a hypothesis that reaches `</s>` is finished, and the beam narrows by one.
    They are ranked at the end by log p / lengthᵅ, where α is the length penalty.
    """
    width, size = settings.beam or 1, len(model.vocabulary)
    require_memory(32 * width * size, f"a beam of {width:,}", "lower --beam")
    live = [Hypothesis([], 0.0)]
    finished: list[Hypothesis] = []
    for _ in range(settings.max_tokens):
        so_far = np.array([[hypothesis.log_prob] for hypothesis in live])
        totals = (so_far + _allowed_log_probs(model, state, settings)).ravel()
        best = likeliest(totals, width - len(finished))
        parents, tokens = np.divmod(best[totals[best] > -np.inf], size)
        grown = [
            Hypothesis([*live[parent].ids, token], float(totals[parent * size + token]))
            for parent, token in zip(parents.tolist(), tokens.tolist(), strict=True)
        ]
        ends = (tokens == EOS) & one_sentence
        finished += [grown[i] for i in np.flatnonzero(ends)]
        live = [grown[i] for i in np.flatnonzero(~ends)]
        if not live:
            break
        state = model.advance(select(state, parents[~ends]), tokens[~ends])
    if not finished and not live:
        raise InputError("the model allows no token here: allow <unk>, or change the prompt")
    return sorted(
        finished or live,
        key=lambda found: -found.log_prob / max(len(found.ids), 1) ** length_penalty,
    )


def _allowed_log_probs(model: LanguageModel, state: State, settings: Decoding) -> Floats:
    log_probs = model.log_probs(state)
    if not settings.unk:
        log_probs = log_probs.copy()
        log_probs[:, UNK] = -np.inf
    return log_probs


def _draw(weights: Floats, rng: np.random.Generator) -> int:
    """An index, with probability proportional to its weight."""
    return _kernels().draw(weights, rng.random())


@cache
def _kernels() -> ModuleType:
    return import_module("scratchlm.inference.kernels")  # Late, so that `--help` needs no Numba.
