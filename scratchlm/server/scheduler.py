"""The loop that feeds the engine. Only its thread ever runs the model."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Condition
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.inference.completion import Completion
from scratchlm.inference.decoding import likeliest
from scratchlm.inference.engine import Engine
from scratchlm.inference.generation import row_rng
from scratchlm.inference.prefixes import PromptReader
from scratchlm.inference.prompts import Prompt
from scratchlm.inference.protocol import LanguageModel
from scratchlm.nn.losses.softmax_head import log_softmax
from scratchlm.server.requests import Query
from scratchlm.server.settings import Serving

_SCORED_AT_ONCE = 128

Scores = tuple[int, dict[int, float]]
"""A token, and the log-probabilities of the likeliest tokens in its place, and then of itself."""


class Refusal(Exception):
    """Its arguments are an HTTP status and a message."""


class Update(NamedTuple):
    """What a row has written since its last update. `offsets` and `scores` are for `logprobs`."""

    row: int
    text: str
    offsets: list[int]
    scores: list[Scores]
    tokens: int
    finish_reason: str | None


@dataclass(eq=False)
class Job:
    """A request. Any thread may close it, which frees its rows."""

    query: Query
    send: Callable[[Update | Refusal], object]
    is_closed: bool = False
    echoed: dict[int, list[Scores]] = field(default_factory=dict)
    """For each prompt, the scores of all its tokens but the first."""

    def refuse(self, status: int, message: str) -> None:
        if not self.is_closed:
            self.is_closed = True
            self.send(Refusal(status, message))


class Scheduler:
    """Rows wait in the order in which they came, and join the batch between any two steps."""

    def __init__(self, model: LanguageModel, settings: Serving) -> None:
        self.model, self.settings, self.is_stopping = model, settings, False
        self.waiting: deque[tuple[Job, int]] = deque()
        self.running: dict[tuple[Job, int], tuple[Completion, list[Scores]]] = {}
        self._engine, self._reader, self._changed = Engine(model), PromptReader(model), Condition()

    def submit(self, job: Job) -> None:
        """Add a job's rows to the queue. Any thread may call this."""
        rows = [(job, row) for row in range(len(job.query.prompts) * job.query.n)]
        with self._changed:
            if self.is_stopping:
                raise Refusal(503, "the server is stopping")
            if len(self.waiting) + len(rows) > self.settings.max_queue:
                raise Refusal(429, f"at most {self.settings.max_queue} rows may wait: try later")
            self.waiting += rows
            self._changed.notify()

    def run(self) -> None:
        """Work until `is_stopping` is set, or Ctrl-C is pressed."""
        joining = []
        try:
            while not self.is_stopping:
                with self._changed:
                    self._changed.wait_for(lambda: self.waiting or self.running, timeout=0.1)
                    self.waiting = deque(key for key in self.waiting if not key[0].is_closed)
                    room = min(self.settings.batch_size - len(self.running), len(self.waiting))
                    joining = [self.waiting.popleft() for _ in range(room)]
                if joining:
                    self._admit(joining)
                self._step()
        finally:
            with self._changed:
                self.is_stopping = True
                for job, _ in [*self.running, *joining, *self.waiting]:
                    job.refuse(503, "the server is stopping")

    def _admit(self, rows: list[tuple[Job, int]]) -> None:
        """Read the rows' prompts together. If that fails, find the one that is at fault."""
        try:
            pairs = zip(rows, self._read(rows), strict=True)
            self.running |= {key: self._start(*key, prompt) for key, prompt in pairs}
        except Exception:  # A model may be a user's program, so it can raise anything.
            if len(rows) == 1:
                _fail([rows[0][0]])
            for row in rows if len(rows) > 1 else []:
                self._admit([row])

    def _read(self, rows: list[tuple[Job, int]]) -> list[Prompt]:
        for job, row in rows:
            query, number = job.query, row // job.query.n
            if query.echo and query.top_logprobs is not None and number not in job.echoed:
                job.echoed[number] = self._score_prompt(query.prompts[number], query.top_logprobs)
        return self._reader.read([job.query.prompts[row // job.query.n] for job, row in rows])

    def _score_prompt(self, prompt: Prompt, top: int) -> list[Scores]:
        ids, state, scores = np.array(prompt.ids), None, list[Scores]()
        for t in range(0, len(ids), _SCORED_AT_ONCE):
            log_probs, state = self.model.read_and_predict(state, ids[t : t + _SCORED_AT_ONCE])
            pairs = zip(log_probs, prompt.ids[t + 1 :], strict=False)
            scores += [_scores(row, token, top) for row, token in pairs]
        self._reader.keep(prompt._replace(state=state or ()))
        return scores

    def _start(self, job: Job, number: int, prompt: Prompt) -> tuple[Completion, list[Scores]]:
        vocabulary, settings = self.model.vocabulary, job.query.settings
        ends = vocabulary.end_ids | vocabulary.special_ids if job.query.is_chat else None
        rng = row_rng(settings, number)
        completion, scores = Completion(self.model, prompt, settings, settings.stop, rng, ends), []
        if (top := job.query.top_logprobs) is not None:
            are_logits = completion.row.needs == "logits" and self.model.normalized
            completion.row.on_token = lambda row, token: scores.append(
                _scores(log_softmax(row) if are_logits else row, token, top)
            )
        return completion, scores

    def _step(self) -> None:
        try:
            for (job, _), (completion, _) in self.running.items():
                if job.is_closed:
                    completion.row.stop = lambda ids: True
                if completion.row not in self._engine.rows:
                    self._engine.add(completion.row)
            self._engine.step()
            for key in list(self.running):
                self._report(*key)
        except Exception:
            _fail([job for job, _ in self.running])
            self._engine, self.running = Engine(self.model), {}

    def _report(self, job: Job, number: int) -> None:
        completion, scores = self.running[job, number]
        row = completion.row
        if row.finish_reason:
            del self.running[job, number]
        if row.finish_reason == "no token":
            job.refuse(400, "the model allows no token here: change the prompt or the settings")
        if not job.is_closed and (row.finish_reason or job.query.stream):
            text, offsets = completion.take(), completion.offsets[len(row.ids) - len(scores) :]
            job.send(Update(number, text, offsets, scores.copy(), len(row.ids), row.finish_reason))
            scores.clear()


def _scores(log_probs: Floats, token: int, top: int) -> Scores:
    """JSON has no −∞, for which OpenAI's API gives −9999."""
    ids = [*(likeliest(log_probs, top).tolist() if top else []), token]
    return token, dict(zip(ids, np.fmax(log_probs[ids], -9999).tolist(), strict=True))


def _fail(jobs: list[Job]) -> None:
    logging.getLogger(__name__).exception("The model failed, and the server goes on:")
    for job in jobs:
        job.refuse(500, "the model failed: the server's log says how")
