"""Calling a network with or without a state, and checking that a user's network keeps the rules."""

from typing import Any

import numpy as np

from scratchlm._support.arrays import Cache, Floats, Ids, Rng, State
from scratchlm.errors import InputError
from scratchlm.nn.layers.sequential import forward_with_rng


def has_state(network: object) -> bool:
    """Whether the network carries a state from one call to the next."""
    return hasattr(network, "initial_state")


def run_network(
    network: Any, ids: Ids, state: State, rng: Rng
) -> tuple[tuple[Floats, State], Cache]:
    """Shapes, for both kinds: ids (T, B), state -> ((features (T, B, D), state), cache)."""
    if has_state(network):
        return forward_with_rng(network, ids, state, rng=rng)
    features, cache = forward_with_rng(network, ids.T, rng=rng)
    return (features.swapaxes(0, 1), state), cache


def check_network(network: Any, words: int, has_weights: bool) -> int:
    """Run the network on a few tokens, and return D, the size of its features.

    A network that can see the token that it must predict gets a low perplexity and learns nothing.
    So changing one text's last token must change no features but those at that very place.
    """
    name, steps, texts = type(network).__name__, min(getattr(network, "context", None) or 3, 3), 2
    state = network.initial_state(texts) if has_state(network) else ()
    axes = "(T, B{}), as it has a state" if has_state(network) else "(B, T{}), as it has no state"
    ids = np.arange(steps * texts).reshape(steps, texts) % words
    with np.errstate(all="ignore"):
        (features, _), _ = run_network(network, ids, state, None)
    if np.ndim(features) != 3 or features.shape[:2] != ids.shape:
        raise InputError(f"{name} must return features of the shape {axes.format(', D')}")
    if has_weights:
        changed_ids = ids.copy()
        changed_ids[-1, 0] = (ids[-1, 0] + 1) % words
        (changed, _), _ = run_network(network, changed_ids, state, None)
        moved = np.abs(changed - features).max(axis=-1) > 1e-6 * np.abs(features).max()
        if moved[:, 1].any():
            raise InputError(f"{name} mixes the texts of a batch: its ids are {axes.format('')}")
        if moved[:-1].any():
            raise InputError(
                f"{name} sees the future: its features depend on later tokens, so mask those, "
                "as nn.Attention(causal=True) does"
            )
    return features.shape[-1]
