"""The engine: one loop that writes many texts side by side, a token at a time.

A *row* is one text that is being written. It has its own prompt, settings, random generator and
stopping rule, so its neighbours do not change what it writes. The engine keeps the states of all
the rows in one batch, because a model reads its weights once for a whole batch.

    step          1      2      3      4
    "The cat"     sat    on     it     </s>     The prompts have different lengths.
    "Birds"       sing   </s>                   A row leaves the batch when it finishes,
    "I think"                   so     too      and another may join between any two steps.

A row that samples has one state in the batch. A beam search has one for each hypothesis.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from scratchlm._support.arrays import State
from scratchlm.inference.decoding import Decoding
from scratchlm.inference.prompts import Prompt
from scratchlm.inference.protocol import LanguageModel
from scratchlm.inference.rows import BeamSearch, Hypothesis, Row, ends_with, new_row

BATCH_SIZE = 16


class Engine:
    """Extends its rows by one token at each `step`."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self.rows: dict[Row, int] = {}
        """The rows that are running, in the order of the batch, and how many states each has."""
        self._state: State = ()

    def add(self, row: Row) -> None:
        """Let a row join the batch, unless it has nothing to write."""
        if row.finish_reason is None:
            state = row.prompt.state
            self._state = self.model.join([self._state, state]) if self.rows else state
            self.rows[row] = 1
        row.prompt = row.prompt._replace(state=())  # A finished row must not hold on to a cache.

    def step(self) -> None:
        """Score the next token for every state, let each row choose, and read what was chosen."""
        model, state = self.model, self._state
        # One call of the model serves every row: `log_probs`, or `logits` for those with a penalty.
        scores = {kind: getattr(model, kind)(state) for kind in {row.needs for row in self.rows}}

        going_on, parents, tokens, first = {}, [], [], 0
        for row, width in self.rows.items():
            choices = row.extend(scores[row.needs][first : first + width])
            for parent, token in choices:
                parents.append(first + parent)
                tokens.append(token)
            if choices:
                going_on[row] = len(choices)
            first += width

        if parents and parents != list(range(first)):  # A row has left, or a beam has branched.
            state = model.select(state, parents)
        self._state = model.advance(state, tokens) if tokens else ()
        self.rows = going_on


def run_rows(
    model: LanguageModel, rows: Iterable[Row], batch_size: int = BATCH_SIZE
) -> Iterator[Row]:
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
    yield from row.write_at_once()
    engine, shown = Engine(row.model), 0
    engine.add(row)
    while engine.rows:
        engine.step()
        yield from row.ids[shown:]
        shown = len(row.ids)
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
