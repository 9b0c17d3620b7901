"""What a model expected at each token, and how surprising the token was."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import TypeAlias

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.errors import InputError, SettingsError
from scratchlm.explain.markup import code, data, label, printable, running_text, safe, scale
from scratchlm.explain.passage import Passage
from scratchlm.explain.view import View
from scratchlm.inference.decoding import likeliest
from scratchlm.inference.protocol import LanguageModel
from scratchlm.inference.scoring import distributions, perplexity
from scratchlm.text.tokenizers import UNKNOWN

Readings: TypeAlias = Sequence[tuple[LanguageModel, Ids]]
"""A model and the ids that it reads. A translator has one such pair for each sentence."""

TEMPERATURES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.25, 1.5, 2.0, 3.0, 5.0)
_ONE = TEMPERATURES.index(1.0)
_ALTERNATIVES, _IN_A_TOOLTIP, _MOST_SURPRISING = 10, 5, 5


def tempered(log_probs: Floats, temperatures: Sequence[float]) -> tuple[Floats, Floats]:
    """log Z and exp(H) of q = exp(s) / Z, for each τ. s = (log p − max log p) / τ.

    The entropy of q is H = log Z − Σᵥ qᵥ sᵥ. Most of an n-gram model's words tie with others, so
    each distinct value is worked out once. Shapes: (V,) -> two of (temperatures,).
    """
    values, repeats = np.unique(log_probs[log_probs > -np.inf], return_counts=True)
    if not values.size:
        return np.zeros(len(temperatures)), np.ones(len(temperatures))
    s = np.outer(1 / np.array(temperatures, values.dtype), values - values[-1])
    weights = np.exp(np.maximum(s, -60)) * repeats.astype(s.dtype)  # Underflow is slow.
    z = weights.sum(axis=1, dtype=np.float64)
    return np.log(z), z * np.exp(-(weights * s).sum(axis=1, dtype=np.float64) / z)


class Predictions(View):
    """Each token's log-probability and branching factor, and the likeliest tokens in its place.

    The branching factor is 1 / p(token | history).

    Shapes: `log_probs`, `branching_factors` and `exp_entropies` (T,); `alternatives`, which are
    tokens, and `alternative_log_probs` (T, 10); for a mixture, `shares` (T, parts).
    """

    title = "Surprise"

    def __init__(self, readings: Readings, passage: Passage) -> None:
        model = readings[0][0]
        ids = np.concatenate([ids for _, ids in readings])
        rows = (row for reader, read in readings for row in distributions(reader, read))
        found = []
        for token, row in zip(ids, rows, strict=True):
            if not row.max() < np.inf:
                raise InputError("this model's probabilities are not numbers: train it again")
            best = likeliest(row, _ALTERNATIVES)
            found.append((row[token], best, row[best], *tempered(row, TEMPERATURES)))
        log_probs, best, best_log_probs, log_z, exp_h = map(np.array, zip(*found, strict=True))
        self.tokens = model.vocabulary.labels(ids)
        self.log_probs: Floats = log_probs.astype(np.float64)
        with np.errstate(over="ignore"):
            self.branching_factors: Floats = np.exp(-self.log_probs)
        self.exp_entropies: Floats = exp_h[:, _ONE]
        self.alternatives = [model.vocabulary.labels(row) for row in best]
        self.alternative_log_probs: Floats = best_log_probs.astype(np.float64)
        self.perplexity = perplexity(self.log_probs) if model.normalized else None
        self.shares: Floats | None = None
        self._readings, self._passage = readings, passage
        self._log_z, self._tempered_exp_entropies = log_z, exp_h
        self._parts: list[str] = []

    def _set_shares(self, parts: dict[str, "Predictions"], weights: Sequence[float]) -> None:
        """Find λₖ pₖ / Σⱼ λⱼ pⱼ: how much of a mixture's probability each of its parts gave."""
        terms = np.exp([part.log_probs for part in parts.values()]).T * weights
        total = terms.sum(axis=1, keepdims=True)
        self._parts, self.shares = list(parts), terms / np.where(total > 0, total, 1)

    def _body(self) -> str:
        # The deepest shade is for the largest surprise, or for a uniform guess's if that is more.
        bits = -self.log_probs / math.log(2)
        uniform = math.log2(len(self._readings[0][0].vocabulary))
        most = math.ceil(bits.max(where=np.isfinite(bits), initial=uniform))
        heat = np.clip(bits / most, 0, 1)
        attributes = [f' tabindex="0" style="--v:{value:.2f}"' for value in heat]
        links = ", ".join(
            f'<a href="#" data-token="{t}">{code(self._passage[t].marked)}</a> {bits[t]:.1f}'
            for t in np.argsort(-bits, kind="stable")[:_MOST_SURPRISING].tolist()
        )
        overall = "Its scores do not sum to 1, so this model has no perplexity."
        if self.perplexity is not None:
            digits = ",.1f" if self.perplexity < 1e9 else ".3g"
            shown = f"{self.perplexity:{digits}}".replace("inf", "infinite")
            overall = f"The perplexity of these {len(heat):,} tokens is <b>{shown}</b>."
        notes = ""
        if any(word.is_unknown for word in self._passage):
            notes = f"A dotted line marks a word that is scored as {code(UNKNOWN)}. "
        if not all(word.typed for word in self._passage):
            notes += "A narrow box is a token that holds more bytes of the character beside it."
        return (
            f"<p>A token's surprise is −log₂ of its probability. {overall} "
            "Point at a token, or use Tab and the arrow keys, to see what the model expected. "
            "Click it, or press Enter, to move every view to it.</p>"
            f"<p>The most surprising, in bits: {links}.</p>"
            + scale(f"{most} bits", notes)
            + running_text(self._passage, "surprise", attributes)
            + data(
                "surprise",
                self._passage,
                **self._likeliest(_IN_A_TOOLTIP),
                measure="score" if self.perplexity is None else "probability",
                parts=[printable(name) for name in self._parts],
                shares=None if self.shares is None else self.shares.round(3).tolist(),
            )
        )

    def _likeliest(self, top: int) -> dict[str, object]:
        """For page.js: each place's own token and then its alternatives, with their log p."""
        rows = zip(self.tokens, self.alternatives, strict=True)
        log_probs = np.column_stack([self.log_probs, self.alternative_log_probs[:, :top]])
        return {
            "words": [[label(word) for word in (token, *others[:top])] for token, others in rows],
            "marked": [label(word) for word in self._passage.marked],
            "logProbs": [
                [round(x, 5) if x > -math.inf else None for x in row] for row in log_probs.tolist()
            ],
        }


class NextWord(View):
    """The distribution at any place in the text, and at any temperature."""

    title = "The next word, by temperature"

    def __init__(self, predictions: Predictions, sources: Sequence[Passage] = ()) -> None:
        """A translator has a source for each of its readings."""
        self._sources = sources
        self.words = predictions._readings[0][0].vocabulary.words
        self._predictions = predictions

    def probs(self, position: int, temperature: float = 1.0) -> Floats:
        """softmax(log p / τ), for the token at this position of the text. Shape: (V,)."""
        readings = self._predictions._readings
        places = [(model, ids[:t]) for model, ids in readings for t in range(len(ids))]
        if not -len(places) <= position < len(places):
            raise InputError(f"position {position} is outside the text's {len(places)} tokens")
        if not 0 < temperature < math.inf:
            raise SettingsError(f"the temperature must be a number above 0, not {temperature!r}")
        model, before = places[position]
        log_probs = model.log_probs(model.read(before))[0].astype(np.float64)
        weights = np.exp((log_probs - log_probs.max()) / temperature)
        return weights / weights.sum()

    def _body(self) -> str:
        found = self._predictions
        options = "".join(
            f"<option>{t}: {safe(label(word))}" for t, word in enumerate(found._passage.marked)
        )
        return (
            "<p>Temperature divides the logits. Below 1 it favours the likeliest words, and above "
            "1 it evens them out. The figure exp(entropy) is the number of equally "
            "likely words that would leave the model as unsure.</p>"
            f'<p class="controls"><label>Place <select>{options}</select></label> '
            f'<label>Temperature <input type="range" max="{len(TEMPERATURES) - 1}" '
            f'value="{_ONE}"> <output></output></label></p>'
            '<p class="source" dir="auto"></p><p class="context" dir="auto"></p>'
            '<div class="bars"></div><p class="legend"></p>'
        ) + data(
            "nextWord",
            found._passage,
            starts=[0, *accumulate(len(ids) for _, ids in found._readings)],
            sources=[" ".join(map(label, source.marked)) for source in self._sources],
            **found._likeliest(_ALTERNATIVES),
            temperatures=TEMPERATURES,
            logZ=found._log_z.round(5).tolist(),
            expEntropy=found._tempered_exp_entropies.round(2).tolist(),
        )
