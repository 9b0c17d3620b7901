"""From the text that a user typed to the state from which a model goes on."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Ids, Mask, State
from scratchlm.errors import InputError, option
from scratchlm.inference.protocol import LanguageModel
from scratchlm.text.vocabulary import Vocabulary

TRUNCATE_HELP = "keep the end of a prompt that is longer than the model's context"


class Prompt(NamedTuple):
    """Where a row starts. A state is a value, so any number of rows can share one prompt."""

    state: State
    """A batch of one, or () until the prompt has been read."""
    ids: Sequence[int] = ()
    """All the tokens that the model reads, which the repetition penalty counts as seen."""
    text: str = ""
    """What the decoded continuation is appended to."""
    may_follow: Mask | None = None
    """Which tokens may come first, if not all. Shape: (V,)."""
    unread: str = ""
    """The spaces that the user typed after `text`."""


def read_prompt(model: LanguageModel, text: str, truncate: bool = False) -> Prompt:
    """Let the model read one text."""
    prompt = encode_prompt(model, text, truncate)
    return prompt._replace(state=model.read_on(None, np.array(prompt.ids)))


def encode_prompt(model: LanguageModel, typed: str, truncate: bool = False) -> Prompt:
    """The prompt for a text, in which a special token may be spelled. It is not yet read.

    A subword tokenizer joins a space to the word after it, so a model has seldom seen a space as a
    token of its own. A last space is therefore left unread, and the first new token has to write it
    again. This is known as token healing.
    """
    vocabulary, tokenizer, text, may_follow = (
        model.vocabulary,
        model.vocabulary.tokenizer,
        typed,
        None,
    )
    if tokenizer.tokens_are_words and tokenizer.tokenize(text.rpartition("\n")[2]):
        text = text.rstrip(" ")  # The next word brings its own space.
    ids = vocabulary.encode(text, special=True)
    if tokenizer.newline_is_text and text.endswith(" "):
        shorter = vocabulary.encode(text[:-1], special=True)
        if not np.array_equal(shorter, ids):  # Some special tokens absorb the space after them.
            text, ids, may_follow = text[:-1], shorter, _starts_with_a_space(vocabulary)
    ids = within_context(model, ids, truncate)
    first = [vocabulary.first_id] if vocabulary.starts_prompts or not len(ids) else []
    return Prompt((), first + ids.tolist(), text, may_follow, typed[len(text) :])


def within_context(model: LanguageModel, ids: Ids, truncate: bool) -> Ids:
    """A prompt's ids, if the model can see all of them at once. `truncate` keeps those that fit."""
    room = model.context - model.vocabulary.starts_prompts if model.context else len(ids)
    if len(ids) > room and not truncate:
        raise too_long("prompt", len(ids), room)
    return ids[max(len(ids) - room, 0) :]


def too_long(what: str, tokens: int, room: int) -> InputError:
    """The refusal of a text whose start the model would not see."""
    return InputError(
        f"the {what} has {tokens:,} tokens, and the model's context has room for {room:,}: "
        f"shorten it, or pass {option('truncate_prompt', True)} to keep its end"
    )


@lru_cache(maxsize=1)
def _starts_with_a_space(vocabulary: Vocabulary) -> Mask:
    space = vocabulary.tokenizer.tokenize("a ")[-1][-1]  # GPT-2 spells it Ġ, and SentencePiece ▁.
    return np.array([token.startswith((space, " ")) for token in vocabulary])
