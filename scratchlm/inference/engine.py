"""The engine: one loop that writes many texts side by side, a token at a time.

A *row* is one text that is being written. It has its own prompt, settings, random generator and
stopping rule, so its neighbours do not change what it writes. The engine keeps the states of all
the rows in one batch, because a model reads its weights once for a whole batch.

                 step 1   2   3   4   5
    "The cat"        sat  on  it  </s>           Rows have read different lengths.
    "Once"           upon </s>                   A row leaves the batch when it finishes,
    "I think"                 so  ,   too        and another may join between any two steps.

A row that samples has one state in the batch. A beam search has one for each hypothesis.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from scratchlm._support.arrays import State
from scratchlm.inference.decoding import Decoding
from scratchlm.inference.prompts import Prompt
from scratchlm.inference.protocol import LanguageModel
from scratchlm.inference.rows import BeamSearch, Hypothesis, Row, Sample, ends_with, new_row


class Engine:
    """Extends its rows by one token at each `step`."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self._state: State = ()
        self._owners: list[Row] = []
        """The row that each state of the batch belongs to. A row's states are adjacent."""

    @property
    def rows(self) -> Counter[Row]:
        """The rows that are running, each with its number of states."""
        return Counter(self._owners)

    def add(self, row: Row) -> None:
        """Let a row join the batch, unless it has nothing to write."""
        if row.finish_reason is None:
            state = row.prompt.state
            self._state = self.model.join([self._state, state]) if self._owners else state
            self._owners.append(row)

    def remove(self, row: Row) -> None:
        """Drop a row that is not wanted any more."""
        self._keep([i for i, owner in enumerate(self._owners) if owner is not row])

    def step(self) -> None:
        """Score the next token for every state, let each row choose, and read what was chosen."""
        model, rows = self.model, self.rows
        scores = {kind: getattr(model, kind)(self._state) for kind in {row.needs for row in rows}}
        parents, tokens, first = [], [], 0
        for row, width in rows.items():
            for parent, token in row.extend(scores[row.needs][first : first + width]):
                parents.append(first + parent)
                tokens.append(token)
            first += width
        self._keep(parents)
        if tokens:
            self._state = model.advance(self._state, tokens)

    def _keep(self, places: list[int]) -> None:
        if places != list(range(len(self._owners))):
            self._state = self.model.select(self._state, places) if places else ()
            self._owners = [self._owners[i] for i in places]


def run_rows(model: LanguageModel, rows: Iterable[Row], batch_size: int = 16) -> Iterator[Row]:
    """Yield the rows, finished and in order. When one leaves the batch, the next one joins."""
    engine, waiting, started = Engine(model), iter(rows), deque[Row]()
    while True:
        for row in islice(waiting, batch_size - len(engine.rows)):
            engine.add(row)
            started.append(row)
        if not started:
            return
        engine.step()
        while started and started[0].finish_reason:
            started[0].check()
            yield started.popleft()


def stream_ids(row: Row) -> Iterator[int]:
    """Run one row alone, and yield each token as soon as it is settled."""
    model, settings = row.model, row.settings
    is_cut = settings.is_greedy or settings.top_k or settings.top_p or row.needs == "logits"
    if type(row) is Sample and not (is_cut or row.stop) and row.prompt.may_follow is None:
        rng, count = row.rng or np.random.default_rng(settings.seed), settings.max_tokens
        if ids := model.fast_sample(row.prompt.state, count, settings.temperature, row.banned, rng):
            row.ids, row.finish_reason = ids, "length"
    engine, shown = Engine(model), 0
    engine.add(row)
    while not row.finish_reason:
        yield from row.ids[shown:]
        shown = len(row.ids)
        engine.step()
    yield from row.ids[shown:]
    row.check()


def decode(
    model: LanguageModel, state: State, settings: Decoding, *, one_sentence: bool = False
) -> list[int]:
    """Continue from a batch of one state. With `one_sentence`, stop after the first end token."""
    stop = ends_with(model.vocabulary.end_ids) if one_sentence else None
    return list(stream_ids(new_row(model, Prompt(state), settings, stop)))


def beam_search(
    model: LanguageModel, state: State, settings: Decoding, *, one_sentence: bool = False
) -> list[Hypothesis]:
    """Like `decode`, but return all that the beam found, best first."""
    stop = ends_with(model.vocabulary.end_ids) if one_sentence else None
    search = BeamSearch(model, Prompt(state), settings, stop)
    list(stream_ids(search))
    return search.ranked()
