"""How to estimate an n-gram model, and whether this machine has room for it."""

import math
import numbers
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from scratchlm._support.machine import memory_limit, require_memory
from scratchlm._support.settings import Settings, setting
from scratchlm.errors import SettingsError, TooLargeError, option

Number = TypeVar("Number", int, float)

MAX_ORDER = 32
SMOOTHINGS = (
    "kneser-ney",
    "absolute",
    "witten-bell",
    "jelinek-mercer",
    "katz",
    "add-k",
    "mle",
    "stupid-backoff",
)
_ONLY_FOR = {
    "k": ["add-k"],
    "discount": ["kneser-ney", "absolute"],
    "lambdas": ["jelinek-mercer"],
    "cutoffs": [name for name in SMOOTHINGS if name != "mle"],
    "prune": [name for name in SMOOTHINGS if name not in ("mle", "stupid-backoff")],
}


@dataclass(frozen=True)
class NgramSettings(Settings):
    """`lambdas` and `cutoffs` run from unigrams up. The last value serves all higher orders."""

    order: int = setting(3, "n, the length of the longest n-gram", at_least=1, at_most=MAX_ORDER)
    smoothing: str = setting("kneser-ney", "how counts become probabilities", choices=SMOOTHINGS)
    k: float | None = setting(
        None, "what add-k adds to each count (default: 1, add-one)", at_least=1e-30, at_most=1e30
    )
    discount: float | None = setting(
        None, "one fixed discount, in place of estimated ones", at_least=1e-6, at_most=1
    )
    lambdas: Sequence[float] | None = setting(
        None,
        "for jelinek-mercer, from unigrams up: each order is lambda times its own estimate plus "
        "(1 - lambda) times the order below (default: fitted on `valid`)",
    )
    cutoffs: Sequence[int] | None = setting(
        None, "drop n-grams seen at most this often, from unigrams up, such as 0 0 1"
    )
    prune: float | None = setting(
        None, "drop n-grams that change perplexity by less than this share, such as 1e-7", above=0
    )
    closed_vocabulary: bool = setting(False, "keep no probability for <unk>, unless it was seen")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, smoothings in _ONLY_FOR.items():
            if getattr(self, name) is not None and self.smoothing not in smoothings:
                raise SettingsError(
                    f"{option(name)} does not apply to {option('smoothing', self.smoothing)}: "
                    f"leave it out, or choose {' or '.join(smoothings[:2])}"
                )
        if self.lambdas is not None:
            lambdas = self._for_each_order("lambdas", numbers.Real, float)
            if not all(0 <= weight < 1 for weight in lambdas):
                raise SettingsError(
                    f"{option('lambdas')} must be at least 0 and below 1, not {lambdas}"
                )
        if self.cutoffs is not None:
            cutoffs = self._for_each_order("cutoffs", numbers.Integral, int)
            if cutoffs[0] != 0 or cutoffs != sorted(cutoffs):
                raise SettingsError(
                    f"{option('cutoffs')} must start at 0 and never fall, unlike {cutoffs}: "
                    f"try 0 0 1, and drop rare words with {option('min_count')}"
                )

    def _for_each_order(self, name: str, accepted: type, kind: type[Number]) -> list[Number]:
        given = getattr(self, name)
        values = list(given) if isinstance(given, Iterable) else [given]
        if not 1 <= len(values) <= self.order or not all(isinstance(v, accepted) for v in values):
            raise SettingsError(
                f"{option(name)} takes one {'whole ' * (kind is int)}number for each order, "
                f"and {option('order')} is {self.order}: {given!r} does not fit"
            )
        values = [kind(value) for value in values + values[-1:] * (self.order - len(values))]
        object.__setattr__(self, name, tuple(values))
        return values


def require_room(tokens: float, sizes: Sequence[int] = (0,)) -> None:
    """Refuse to count this many tokens into at least this many n-grams of each order.

    The bytes for each token and n-gram are measured. benchmarks/ngram.py shows the real peaks.
    """
    counting = 40 * tokens + 16 * sum(sizes)
    smoothing = 4 * tokens + 22 * sum(sizes) + 70 * max(sizes)
    advice = f"{_smaller()}. Kneser-Ney without {option('prune')} can use the disk instead"
    require_memory(2e8 + max(counting, smoothing), "counting this text's n-grams", advice)
    require_numbering(max(tokens, sum(sizes)))


def require_numbering(count: float) -> None:
    """Refuse more n-grams, or tokens counted at once, than 32 bits can number."""
    if count >= 2**31 - 1:
        raise TooLargeError(f"a model has room for 2.1 billion n-grams: {_smaller()}")


def _smaller() -> str:
    return f"lower {option('order')} or {option('vocab_size')}, or train on part of the text"


def needs_memory(settings: NgramSettings, has_valid: bool) -> str | None:
    """The setting, if there is one, that needs all the n-grams in memory at once."""
    smoothing = option("smoothing", settings.smoothing)
    if settings.smoothing == "katz":
        return smoothing
    if settings.smoothing == "absolute" and not settings.discount:
        return f"{smoothing} without {option('discount')}"
    if settings.smoothing == "jelinek-mercer" and has_valid and not settings.lambdas:
        return f"{smoothing} without {option('lambdas')}"
    return option("prune") if settings.prune else None


def memory_budget(
    memory: str | float | None, settings: NgramSettings, has_valid: bool
) -> float | None:
    """The bytes in a size such as 900M, once the settings are known to work on disk."""
    if memory is None:
        return None
    size = memory
    if match := re.fullmatch(r"(?i)\s*(\d*\.?\d+)\s*([kmgt])(i?)b?\s*", str(memory)):
        base = 1024 if match[3] else 1000
        size = float(match[1]) * base ** (1 + "kmgt".index(match[2].lower()))
    if not isinstance(size, numbers.Real) or not 0 < size < math.inf:
        raise SettingsError(f"{option('memory')} must be a size such as 900M or 2G, not {memory!r}")
    if cause := needs_memory(settings, has_valid):
        raise SettingsError(
            f"{cause} needs all the n-grams in memory: leave out {option('memory')}, or use "
            f"kneser-ney, with {option('cutoffs')} for a smaller model"
        )
    return min(float(size), memory_limit())
