"""The logit lens: what a model would predict if it ended after each of its layers."""

from collections.abc import Iterable

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.explain.markup import cut_notice, data, grid, label, safe, scale
from scratchlm.explain.passage import Passage
from scratchlm.explain.view import View
from scratchlm.text.vocabulary import Vocabulary


class LogitLens(View):
    """`guesses[layer][t]` is the token that a layer finds likeliest in the place of `tokens[t]`.

    `guess_log_probs[layer, t]` is its log-probability, and `log_probs[layer, t]` is that of the
    text's own token. The last layer's are those of the whole model.
    """

    title = "What each layer would predict"

    def __init__(self, layers: Iterable[Floats], vocabulary: Vocabulary, passage: Passage) -> None:
        """Each of `layers` has log-probabilities (T, V), for the first T tokens of the passage."""
        ids, best, own, highest = passage.ids(vocabulary), [], [], []
        for log_probs in layers:
            best.append(log_probs.argmax(axis=1))
            highest.append(log_probs.max(axis=1))
            own.append(log_probs[np.arange(len(log_probs)), ids[: len(log_probs)]])
        self.log_probs, self.guess_log_probs = np.array(own), np.array(highest)
        steps = self.log_probs.shape[1]
        self.tokens, self.guesses = passage.labels[:steps], list(map(vocabulary.labels, best))
        self._passage, self._is_right = passage, np.array(best) == ids[:steps]

    def _body(self) -> str:
        steps = len(self.tokens)
        rows = {
            f"Layer {layer}": [self._cell(layer, t) for t in range(steps)]
            for layer in range(len(self.guesses))
        }
        return (
            "<p>This is the logit lens: each layer's output goes straight to the final norm and "
            "the softmax. Under each token of the text is each layer's likeliest token for that "
            "place, with its probability. It is in bold if it is right. Otherwise the probability "
            "of the text's own token follows in brackets.</p>"
            + cut_notice(steps, self._passage)
            + scale("100%")
            + grid("Text", self._passage.marked[:steps], rows)
            + data("lens", self._passage)
        )

    def _cell(self, layer: int, t: int) -> tuple[str, float]:
        p, own = np.exp([self.guess_log_probs[layer, t], self.log_probs[layer, t]]).tolist()
        if self._is_right[layer, t]:
            return f"<b>{safe(label(self._passage[t].marked))}</b><small>{_percent(p)}</small>", p
        guess = safe(label(self.guesses[layer][t]))
        return f"{guess}<small>{_percent(p)} ({_percent(own)})</small>", p


def _percent(p: float) -> str:
    return f"{p:.0%}" if p >= 0.095 else f"{100 * p:.2g}%" if p >= 1e-4 else "&lt;0.01%"
