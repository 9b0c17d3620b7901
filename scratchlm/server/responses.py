"""From the rows' updates to the JSON of OpenAI's API."""

import re
import secrets
import time
from collections.abc import Sequence
from itertools import accumulate

from scratchlm.inference.prompts import Prompt
from scratchlm.server.requests import Json
from scratchlm.server.scheduler import Job, Scores, Update
from scratchlm.text.tokenizers.alignment import find_spans
from scratchlm.text.vocabulary import Vocabulary


class Reply:
    """A whole reply has one update for each row. A stream has a chunk for each update."""

    def __init__(self, job: Job, name: str, vocabulary: Vocabulary) -> None:
        self.job, self.query, self.vocabulary = job, job.query, vocabulary
        kind, prefix = "text_completion", "cmpl-"
        if self.query.is_chat:
            kind, prefix = "chat.completion" + ".chunk" * self.query.stream, "chatcmpl-"
        self._head: Json = {"id": prefix + secrets.token_hex(12), "object": kind}
        self._head |= {"created": int(time.time()), "model": name}
        self._tokens: dict[int, int] = {}
        """How many each row has written so far."""

    def json(self, updates: Sequence[Update], with_usage: bool) -> Json:
        choices, usage = list(map(self._choice, updates)), None
        if with_usage:
            read = sum(len(prompt.ids) for prompt in self.query.prompts) - sum(self.query.added)
            written = sum(self._tokens.values())
            usage = {"prompt_tokens": read, "completion_tokens": written}
            usage["total_tokens"] = read + written
        return self._head | {"choices": choices, "usage": usage}

    def _choice(self, update: Update) -> Json:
        is_first, self._tokens[update.row] = update.row not in self._tokens, update.tokens
        choice = {"index": update.row, "finish_reason": update.finish_reason, "logprobs": None}
        return choice | (self._chat if self.query.is_chat else self._text)(update, is_first)

    def _chat(self, update: Update, is_first: bool) -> Json:
        message = ({"role": "assistant"} if is_first else {}) | {"content": update.text}
        choice: Json = {"delta" if self.query.stream else "message": message}
        if (top := self.query.top_logprobs) is not None:
            content = [
                self._token(token, scores)
                | {"top_logprobs": [self._token(other, scores) for other in list(scores)[:top]]}
                for token, scores in update.scores
            ]
            choice["logprobs"] = {"content": content, "refusal": None}
        return choice

    def _token(self, token: int, scores: dict[int, float]) -> Json:
        """A label shows a byte that is only part of a character as <0xE6>."""
        label = self._label(token)
        data = re.sub(rb"<0x([89A-F][\dA-F])>", lambda b: bytes([int(b[1], 16)]), label.encode())
        return {"token": label, "bytes": list(data), "logprob": scores[token]}

    def _text(self, update: Update, is_first: bool) -> Json:
        query, number = self.query, update.row // self.query.n
        prompt = query.prompts[number]
        text = (prompt.text + prompt.unread if query.echo and is_first else "") + update.text
        if query.top_logprobs is None:
            return {"text": text}
        scores: list[Scores] = update.scores
        offsets = [len(prompt.text + prompt.unread) + offset for offset in update.offsets]
        if query.echo and is_first:  # Nothing predicts the very first token.
            added = query.added[number]
            scores = [(prompt.ids[0], {}), *self.job.echoed[number]][added:] + scores
            offsets = self._offsets(prompt, prompt.ids[added:]) + offsets
        logprobs = {
            "tokens": [self._label(token) for token, _ in scores],
            "token_logprobs": [found.get(token) for token, found in scores],
            "top_logprobs": [
                {self._label(i): p for i, p in top.items()} or None for _, top in scores
            ],
            "text_offset": offsets,
        }
        return {"text": text, "logprobs": logprobs}

    def _offsets(self, prompt: Prompt, ids: Sequence[int]) -> list[int]:
        """Where each token starts in the prompt. Subwords spell all of it, and words do not."""
        tokenizer, tokens = self.vocabulary.tokenizer, [self.vocabulary.words[i] for i in ids]
        if not tokenizer.newline_is_text:
            return [start for start, _ in find_spans(tokens, prompt.text, [])]
        lengths = list(map(len, tokenizer.stream(tokens)))
        return list(accumulate(lengths, initial=len(prompt.text) - sum(lengths)))[: len(tokens)]

    def _label(self, token: int) -> str:
        return self.vocabulary.tokenizer.label(self.vocabulary.words[token])
