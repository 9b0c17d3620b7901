"""A graph of the sentences that a writer may have meant, and the search for the likeliest."""

import heapq
import math
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

from scratchlm.inference.protocol import LanguageModel, select
from scratchlm.text.vocabulary import EOS, UNK

_BEAM = 16
_MARGIN = 10.0
"""Nats behind the best path, past which a path is dropped."""

_LEAST_FOR_A_WORD = math.log(1e-9)
"""An unsmoothed model rules out most sentences, but one of them was meant."""
_LEAST_FOR_THE_END = math.log(0.02)
"""A model of whole sentences expects no line to stop halfway, as a wrapped line does."""
_NEW_WORDS = 500
"""A model that was trained on no `<unk>` expects no new word. But with V known words, about
this / (V + this) of a new text's are unknown, so `<unk>` gets at least that probability."""


class Arc(NamedTuple):
    """One token that may have been meant: how it is written, and the node that it leads to.

    `log_prob` is the channel's: log p(what was typed here | this token was meant).
    """

    token: int
    text: str
    log_prob: float
    goal: int


Lattice: TypeAlias = list[list[Arc]]
"""The arcs that leave each node. Paths start at node 0, and end with an arc of `</s>`."""


class _Path(NamedTuple):
    total: float
    arc: Arc
    before: Any
    """The path without its last arc."""
    row: int
    """Where `before` is in the batch of states."""


def best_path(model: LanguageModel, lattice: Sequence[Sequence[Arc]]) -> str:
    """The text of the path with the highest Σ log p(token | tokens before) + arc.log_prob.

    A beam search. Every path takes one arc a step, so their states advance as one batch.
    """
    live = [_Path(0.0, Arc(EOS, "", 0.0, 0), None, 0)]
    best = live[0]._replace(total=-math.inf)
    state, unknown = model.start(), _NEW_WORDS / (len(model.vocabulary) + _NEW_WORDS)
    floors = {UNK: math.log(unknown), EOS: _LEAST_FOR_THE_END}
    while True:
        log_probs, grown, bar = model.log_probs(state), [], best.total
        for row, path in enumerate(live):
            for arc in lattice[path.arc.goal]:
                least = floors.get(arc.token, _LEAST_FOR_A_WORD)
                total = path.total + arc.log_prob + max(least, log_probs.item(row, arc.token))
                if arc.token == EOS and total > best.total:
                    best = _Path(total, arc, path, row)
                elif arc.token != EOS and total > bar:
                    grown.append(_Path(total, arc, path, row))
                    bar = max(bar, total - _MARGIN)
        live = [p for p in heapq.nlargest(_BEAM, grown, attrgetter("total")) if p.total >= bar]
        if not live:
            break
        state = model.advance(select(state, [p.row for p in live]), [p.arc.token for p in live])
    texts = []
    while best is not None:
        texts.append(best.arc.text)
        best = best.before
    return "".join(reversed(texts))
