"""Checking that a user's network keeps the rules."""

import numpy as np

from scratchlm.errors import InputError
from scratchlm.models.stateful import Stateful
from scratchlm.models.windowed import Windowed


def check_network(runner: Stateful | Windowed, words: int, has_weights: bool) -> int:
    """Run the network on a few tokens, and return D, the size of its features.

    A network that can see the token that it must predict gets a low perplexity and learns nothing.
    So changing one text's last token must change no features but those at that very place.
    """
    name, texts, steps = type(runner.network).__name__, 2, min(getattr(runner, "context", 3), 3)
    time_first, state = isinstance(runner, Stateful), runner.initial_state(texts)
    axes = "(T, B{}), as it has a state" if time_first else "(B, T{}), as it has no state"
    ids = np.arange(steps * texts).reshape(texts, steps) % words
    with np.errstate(all="ignore"):
        (features, _), _ = runner.forward(ids, state, None)
    if np.ndim(features) != 3 or features.shape[:2] != (ids.T if time_first else ids).shape:
        raise InputError(f"{name} must return features of the shape {axes.format(', D')}")
    if has_weights:
        changed_ids = ids.copy()
        changed_ids[0, -1] = (ids[0, -1] + 1) % words
        (changed, _), _ = runner.forward(changed_ids, state, None)
        moved = np.abs(changed - features).max(axis=-1) > 1e-6 * np.abs(features).max()
        moved = moved.T if time_first else moved
        if moved[1].any():
            raise InputError(f"{name} mixes the texts of a batch: its ids are {axes.format('')}")
        if moved[:, :-1].any():
            raise InputError(
                f"{name} sees the future: its features depend on later tokens, so mask those, "
                "as nn.Attention(causal=True) does"
            )
    return features.shape[-1]
