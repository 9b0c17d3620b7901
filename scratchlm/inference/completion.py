"""From the tokens that a row writes to text, which ends before any stop text."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from scratchlm.inference.decoding import Decoding
from scratchlm.inference.engine import stream_ids
from scratchlm.inference.prompts import Prompt
from scratchlm.inference.protocol import LanguageModel
from scratchlm.inference.rows import new_row


class Completion:
    """A row, and the text that it adds to its prompt.

    A stop text may start or end inside a token, so it is looked for in the decoded text. Text that
    could still turn out to be the start of one is held back.

    `ends` are the tokens that finish the row, and are not shown. By default they are those that
    end a document. Where `</s>` only ends a line, there are none.
    """

    def __init__(
        self,
        model: LanguageModel,
        prompt: Prompt,
        settings: Decoding,
        stop: Sequence[str] = (),
        rng: np.random.Generator | None = None,
        ends: Collection[int] | None = None,
    ) -> None:
        self._vocabulary = vocabulary = model.vocabulary
        if ends is None:
            ends = vocabulary.end_ids if vocabulary.tokenizer.newline_is_text else ()
        self._stop, self._ends = stop, ends
        self.row = new_row(
            model, prompt, settings, self._is_finished if stop or ends else None, rng
        )
        self.offsets: list[int] = []
        """Where each token that has been decoded starts in the text."""
        self._unread_space = " " * bool(prompt.unread)
        self._ready, self._held, self._length, self._has_stopped = list[str](), "", 0, False
        self._inbox: list[int] = []  # The decoder gives one piece of text for each id put here.
        ids = iter(lambda: self._inbox.pop() if self._inbox else -1, -1)
        self._decoder = vocabulary.stream(ids, after=prompt.text)

    def text(self) -> str:
        """All of the text, once the row has finished."""
        text = self._decode(self.row.ids)
        return text[: self._first_stop(text)]

    def stream(self) -> Iterator[str]:
        """Run the row alone, and yield its text as soon as it is settled."""
        for _ in stream_ids(self.row):
            if piece := self.take():
                yield piece

    def take(self) -> str:
        """The text that has been settled since the last call."""
        self._catch_up()
        if self.row.finish_reason:
            self._add("".join(self._decoder))
            self._ready.append(self._held)
            self._held = ""
        ready, self._ready = self._ready, []
        return "".join(ready)

    def _is_finished(self, ids: list[int]) -> bool:
        if ids[-1] in self._ends or not self._stop:
            return ids[-1] in self._ends
        if ids is not self.row.ids:  # It is one of a beam's hypotheses.
            return self._first_stop(self._decode(ids)) is not None
        self._catch_up()
        return self._has_stopped

    def _catch_up(self) -> None:
        for token in self.row.ids[len(self.offsets) :]:
            self.offsets.append(self._length)
            if token not in self._ends:
                self._inbox.append(token)
                self._add(next(self._decoder))

    def _add(self, piece: str) -> None:
        if self._has_stopped or not piece:
            return
        piece, self._unread_space = piece.removeprefix(self._unread_space), ""
        self._length += len(piece)
        text = self._held + piece
        if (cut := self._first_stop(text)) is not None:
            text, self._has_stopped = text[:cut], True
        else:
            starts = (i for s in self._stop for i in range(len(text)) if s.startswith(text[i:]))
            cut = min(starts, default=len(text))
        self._ready.append(text[:cut])
        self._held = text[cut:]

    def _decode(self, ids: list[int]) -> str:
        prompt = self.row.prompt
        text = self._vocabulary.decode([i for i in ids if i not in self._ends], after=prompt.text)
        return text.removeprefix(" " * bool(prompt.unread))

    def _first_stop(self, text: str) -> int | None:
        return min((text.index(stop) for stop in self._stop if stop in text), default=None)
