"""Reading many prompts: side by side, and with a prefix that they share read only once."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from scratchlm._support.arrays import State
from scratchlm.inference.prompts import Prompt
from scratchlm.inference.protocol import LanguageModel

Key: TypeAlias = tuple[int, ...]

_SHORTEST_PREFIX = 8
"""A shorter one saves less time than a pass of its own takes."""
_LONGEST_TOGETHER = 64
"""With more tokens than this, one prompt alone keeps the processor busy."""
_KEPT_TOKENS, _KEPT_STATES = 4096, 64


class PromptReader:
    """Keeps the states after recent prompts, and after their shared prefixes, to go on from."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self._states: dict[Key, State] = {}
        """The one that was used last is last."""

    def read(self, prompts: Sequence[Prompt]) -> list[Prompt]:
        """The prompts with their states."""
        keys = [tuple(prompt.ids) for prompt in prompts]
        # In sorted order, every place where the texts branch is between two neighbours.
        pairs = pairwise(sorted({*keys, *self._states}))
        shared = {_common_prefix(a, b) for a, b in pairs}
        prefixes = [
            prefix
            for prefix in sorted(shared, key=len)
            if len(prefix) >= _SHORTEST_PREFIX and any(key[: len(prefix)] == prefix for key in keys)
        ]
        for prefix in prefixes:
            if prefix not in self._states and len(prefix) - self._known(prefix) >= _SHORTEST_PREFIX:
                self._read_together([prefix])
        self._read_together([key for key in dict.fromkeys(keys) if key not in self._states])
        read = [p._replace(state=self._states[key]) for p, key in zip(prompts, keys, strict=True)]
        self._forget_oldest([*keys, *reversed(prefixes)])
        return read

    def keep(self, prompt: Prompt) -> None:
        """Take the state of a prompt that was read in another way."""
        self._states[tuple(prompt.ids)] = prompt.state

    def _known(self, key: Key) -> int:
        """The length of the longest start of these ids whose state is kept."""
        return max((len(old) for old in self._states if key[: len(old)] == old), default=0)

    def _read_together(self, keys: list[Key]) -> None:
        """Read texts of different lengths with no padding, in about log₂(longest) passes.

        A pass takes the texts that have more than half as much left as the longest, and reads as
        many tokens as all of those have. So it at least halves what is left of the longest.
        """
        model, done = self.model, {key: self._known(key) for key in keys}
        states = {key: self._states.get(key[:length], ()) for key, length in done.items()}
        while left := {key: len(key) - done[key] for key in keys if done[key] < len(key)}:
            longest = max(left, key=left.__getitem__)
            group = [key for key in left if 2 * left[key] > left[longest]]
            if left[longest] > _LONGEST_TOGETHER:
                group = [longest]
            elif fresh := [key for key in left if not done[key]]:  # These have no state to join.
                group = fresh
            steps = min(left[key] for key in group)
            state = model.join([states[key] for key in group]) if done[group[0]] else None
            state = model.read_on(state, np.array([key[done[key] :][:steps] for key in group]))
            for row, key in enumerate(group):
                states[key], done[key] = model.select(state, [row]), done[key] + steps
        self._states |= states

    def _forget_oldest(self, used: list[Key]) -> None:
        states = self._states
        for key in used:
            if key in states:
                states[key] = states.pop(key)
        while len(states) > 1 and (
            len(states) > _KEPT_STATES or sum(map(len, states)) > _KEPT_TOKENS
        ):
            del states[next(iter(states))]


def _common_prefix(a: Key, b: Key) -> Key:
    return a[: next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(b))]
