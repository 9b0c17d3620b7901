"""Choosing what comes next: greedily, by sampling, or by beam search."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, Ids, State
from scratchlm._support.machine import require_memory
from scratchlm._support.settings import Settings, setting, suggests_keywords
from scratchlm.errors import InputError, SettingsError
from scratchlm.inference.protocol import LanguageModel, require_language_model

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
    repetition_penalty: float = setting(
        1.0, "above 1, tokens that are already in the text become less likely; try 1.3", at_least=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.beam and self.repetition_penalty != 1:
            raise SettingsError("--beam finds the likeliest text: leave out --repetition-penalty")
        if self.beam and (self.top_k or self.top_p or self.temperature not in (0, 1)):
            raise SettingsError(
                "--beam searches and does not sample: leave out --temperature, --top-k and --top-p"
            )


class Hypothesis(NamedTuple):
    """A continuation, and its log-probability."""

    ids: list[int]
    log_prob: float


@suggests_keywords
def generate(
    model: LanguageModel,
    prompt: str = "",
    *,
    max_tokens: int = 100,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    beam: int | None = None,
    unk: bool = True,
    seed: int | None = None,
    repetition_penalty: float = 1.0,
) -> str:
    """The prompt and its continuation. `Decoding` explains the keywords.

    Where `</s>` ends a line, the text goes on until `max_tokens`. Where the end token ends a
    document, as with subwords, the text stops there.
    """
    prompt, ids = _continuation(model, prompt, Decoding.pick(locals()))
    return prompt + model.vocabulary.decode(list(ids), after=prompt)


def stream_text(model: LanguageModel, prompt: str, settings: Decoding) -> Iterator[str]:
    """Yield the prompt, and then each piece of its continuation as soon as it is chosen."""
    prompt, ids = _continuation(model, prompt, settings)
    yield prompt
    yield from model.vocabulary.stream(ids, after=prompt)


def _continuation(
    model: LanguageModel, prompt: str, settings: Decoding
) -> tuple[str, Iterator[int]]:
    """The prompt as it is shown, and the ids to show after it."""
    vocabulary = require_language_model(model).vocabulary
    tokenizer, read = vocabulary.tokenizer, vocabulary.encode(prompt)
    stops = tokenizer.newline_is_text
    ids = stream_ids(model, model.read(read), settings, stop=[vocabulary.end_id] * stops, seen=read)
    # The prompt is given back as typed, but a word brings its own space.
    in_a_line = tokenizer.tokens_are_words and tokenizer.tokenize(prompt.rpartition("\n")[2])
    prompt = prompt.rstrip(" ") if in_a_line else prompt
    return prompt, (i for i in ids if not stops or i != vocabulary.end_id)


def decode(
    model: LanguageModel,
    state: State,
    settings: Decoding,
    *,
    one_sentence: bool = False,
    length_penalty: float = 0.0,
    rng: np.random.Generator | None = None,
) -> list[int]:
    """Continue from a batch of one state. With `one_sentence`, stop after the first end token."""
    stop = [model.vocabulary.end_id] * one_sentence
    return list(
        stream_ids(model, state, settings, stop=stop, length_penalty=length_penalty, rng=rng)
    )


def stream_ids(
    model: LanguageModel,
    state: State,
    settings: Decoding,
    *,
    stop: Collection[int] = (),
    seen: Iterable[int] = (),
    length_penalty: float = 0.0,
    rng: np.random.Generator | None = None,
) -> Iterator[int]:
    """Yield the next ids, up to one that is in `stop`. `seen` holds those that were read before."""
    if settings.beam:
        ends = {"one_sentence": bool(stop), "length_penalty": length_penalty}
        yield from beam_search(model, state, settings, **ends)[0].ids  # type: ignore[arg-type]
        return
    rng, used = rng or np.random.default_rng(settings.seed), set(seen)
    is_plain = not (stop or settings.top_k or settings.top_p) and settings.repetition_penalty == 1
    if is_plain and settings.temperature >= _GREEDY:
        banned = _banned(model, settings)
        if ids := model.fast_sample(state, settings.max_tokens, settings.temperature, banned, rng):
            yield from ids
            return
    for left in reversed(range(settings.max_tokens)):
        log_probs = _allowed_log_probs(model, state, settings)[0]
        if settings.repetition_penalty != 1:
            log_probs = penalize_repeats(log_probs, list(used), settings.repetition_penalty)
        yield (token := choose(log_probs, settings, rng, model.fused))
        if token in stop or not left:
            return
        used.add(token)
        state = model.advance(state, [token])


def penalize_repeats(log_probs: Floats, used: list[int], penalty: float) -> Floats:
    """Multiply by `penalty` the log-probability of each token that was used, which lowers it.

    Keskar et al. (2019) scale the logits. Log-probabilities do not depend on how those are shifted.
    """
    penalized = log_probs.copy()
    penalized[used] *= penalty
    return penalized


def choose(
    log_probs: Floats, settings: Decoding, rng: np.random.Generator, fused: bool = True
) -> int:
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
        return _draw(weights, rng, fused)
    if settings.top_k:
        candidates = likeliest(log_probs, settings.top_k)
        total = weights[candidates].sum(dtype=np.float64)
    else:  # The tokens below this bound hold less than 1 − top_p together, so need no sorting.
        total = weights.sum(dtype=np.float64)
        bound = (1 - (settings.top_p or 1)) * total / len(weights)
        candidates = likeliest(log_probs, int(np.count_nonzero(weights >= bound)))
    if settings.top_p is not None:
        mass = np.cumsum(weights[candidates], dtype=np.float64)
        candidates = candidates[: np.searchsorted(mass, settings.top_p * total) + 1]
    return int(candidates[_draw(weights[candidates], rng, fused)])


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
        ends = (tokens == model.vocabulary.end_id) & one_sentence
        finished += [grown[i] for i in np.flatnonzero(ends)]
        live = [grown[i] for i in np.flatnonzero(~ends)]
        if not live:
            break
        state = model.advance(model.select(state, parents[~ends]), tokens[~ends])
    if not finished and not live:
        raise InputError("the model allows no token here: allow <unk>, or change the prompt")
    return sorted(
        finished or live,
        key=lambda found: -found.log_prob / max(len(found.ids), 1) ** length_penalty,
    )


def _banned(model: LanguageModel, settings: Decoding) -> list[int]:
    unk = model.vocabulary.unk_id
    return [] if settings.unk or unk is None else [unk]


def _allowed_log_probs(model: LanguageModel, state: State, settings: Decoding) -> Floats:
    log_probs = model.log_probs(state)
    if banned := _banned(model, settings):
        log_probs = log_probs.copy()
        log_probs[:, banned] = -np.inf
    return log_probs


def _draw(weights: Floats, rng: np.random.Generator, fused: bool) -> int:
    """An index, with probability proportional to its weight."""
    if fused:
        return _kernels().draw(weights, rng.random())
    mass = np.cumsum(weights, dtype=np.float64)
    return int(mass.searchsorted(rng.random() * mass[-1], side="right"))


@cache
def _kernels() -> ModuleType:
    return import_module("scratchlm.inference.kernels")  # Late, so that `--help` needs no Numba.
