"""The sentences that a writer may have meant, and a beam search for the likeliest.

The lattice is a list of slots, one for each word, and a sentence takes one choice from each slot.
A choice may be any number of tokens, so one search serves words, subwords and characters.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from scratchlm._support.arrays import Floats, State
from scratchlm.inference.protocol import LanguageModel

_BEAM = 16
_MARGIN = 10.0
"""A path is dropped when it is this many nats behind the best one."""
_MEMORY = 30
"""Of the paths that end in the same so many characters, only the best is kept (recombination)."""


class Choice(NamedTuple):
    """Text that may have been meant, and its tokens.

    `log_prob` is the channel's: log p(what was typed here | this text was meant).
    """

    tokens: tuple[int, ...]
    text: str
    log_prob: float


Slot: TypeAlias = Sequence[Choice]
"""The choices at one place. The first is the text as it was typed."""

TokenScore: TypeAlias = Callable[[Floats, int], float]
"""The score of a token, from the model's log-probabilities (V,) and the token's id."""


class _Path(NamedTuple):
    total: float
    """The score of the finished choices, and of the tokens of this slot that it has read."""
    texts: "tuple[str, tuple] | None"
    """A linked list of the choices' texts, from the last to the first."""
    recent: str
    state: State
    row: int
    log_probs: Floats
    unread: int | None = None
    """Its last token, if the model has still to read that. Most paths are dropped before then."""


class _Partial(NamedTuple):
    """A path in the middle of a slot, and the choices that start with the tokens it has taken."""

    promise: float
    """The highest total that it can still reach."""
    path: _Path
    choices: list[Choice]


def best_path(model: LanguageModel, slots: Sequence[Slot], score: TokenScore) -> str:
    """The text with the highest Σₜ score(tokenₜ | the tokens before) + Σᵢ choiceᵢ.log_prob."""
    state = model.start()
    beam = [_Path(0.0, None, "", state, 0, model.log_probs(state)[0])]
    for slot in slots:
        grown = sorted(_cross(model, beam, slot, score), key=attrgetter("total"), reverse=True)
        distinct: dict[str, _Path] = {}
        for path in grown:
            if path.total >= grown[0].total - _MARGIN and len(distinct) < _BEAM:
                distinct.setdefault(path.recent, path)
        beam = list(distinct.values())
    texts, link = [], beam[0].texts
    while link:
        texts.append(link[0])
        link = link[1]
    return "".join(reversed(texts))


def _cross(
    model: LanguageModel, beam: list[_Path], slot: Slot, score: TokenScore
) -> Iterator[_Path]:
    """Extend the paths by the slot's choices, a token at a time.

    Choices that start alike share those steps, and unlikely ones are dropped on the way. So the
    model's work is bounded by the beam, however many choices there are.
    """
    live, depth, best = [_Partial(0.0, path, list(slot)) for path in beam], 0, -math.inf
    while live:
        longer = []
        for path, partial in zip(_read(model, [one.path for one in live]), live, strict=True):
            by_token = defaultdict(list)
            for choice in partial.choices:
                token = choice.tokens[depth] if choice.tokens else None
                if len(choice.tokens) > depth + 1:
                    by_token[choice.tokens[depth]].append(choice)
                    continue
                total = path.total + choice.log_prob
                total += 0 if token is None else score(path.log_probs, token)
                if total >= best - _MARGIN:
                    best, recent = max(best, total), (path.recent + choice.text)[-_MEMORY:]
                    texts = choice.text, path.texts or ()
                    yield path._replace(total=total, texts=texts, recent=recent, unread=token)
            for token, choices in by_token.items():
                step = path._replace(total=path.total + score(path.log_probs, token), unread=token)
                promise = step.total + max(choice.log_prob for choice in choices)
                longer.append(_Partial(promise, step, choices))
        # The typed text always goes on: a start that looks better may yet lead to no word.
        longer = [one for one in longer if one.promise >= best - _MARGIN]
        typed = [one for one in longer if one.choices[0] is slot[0]]
        others = [one for one in longer if one.choices[0] is not slot[0]]
        bar = max((one.promise for one in longer), default=0) - _MARGIN
        others = heapq.nlargest(_BEAM, others, attrgetter("promise"))
        live, depth = typed + [one for one in others if one.promise >= bar], depth + 1


def _read(model: LanguageModel, paths: list[_Path]) -> list[_Path]:
    """Let the model read each path's last token, in one call for each batch of states."""
    batches, paths = defaultdict(list), list(paths)
    for i, path in enumerate(paths):
        if path.unread is not None:
            batches[id(path.state)].append((i, path.row, path.unread))
    for members in batches.values():
        places, rows, tokens = map(list, zip(*members, strict=True))
        state = model.advance(model.select(paths[places[0]].state, rows), tokens)
        for row, (i, log_probs) in enumerate(zip(places, model.log_probs(state), strict=True)):
            paths[i] = paths[i]._replace(state=state, row=row, log_probs=log_probs, unread=None)
    return paths
