"""The logit lens: what a model would predict if it ended after each of its layers."""

from collections.abc import Iterable

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.explain.markup import cut_notice, data, label, safe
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
        tokens = self._passage.marked[: len(self.tokens)]
        text, *guesses = [[safe(label(token)) for token in row] for row in [tokens, *self.guesses]]
        rows = []
        for layer, row in enumerate(guesses):
            cells = [self._cell(layer, t, guess) for t, guess in enumerate(row)]
            rows.append(f"<tr><th>Layer {layer}{''.join(cells)}")
        return (
            "<p>This is the logit lens: each layer's output goes straight to the final norm and "
            "the softmax. Under each token of the text is each layer's likeliest token for that "
            "place. It is shaded by its probability, and in bold if it is right.</p>"
            + cut_notice(len(text), self._passage)
            + '<div class="scroll" tabindex="0"><table class="lens">'
            f"<thead><tr><th>Text<th>{'<th>'.join(text)}<tbody>{''.join(rows)}</table></div>"
            + data("lens", self._passage)
        )

    def _cell(self, layer: int, t: int, guess: str) -> str:
        p, own = np.exp([self.guess_log_probs[layer, t], self.log_probs[layer, t]])
        shown = f"<b>{guess}</b>" if self._is_right[layer, t] else guess
        return f'<td style="--v:{p:.2f}" title="{p:.3g}; the text\'s token has {own:.3g}">{shown}'
