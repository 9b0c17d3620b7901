"""The path by which an n-gram model found each token's probability."""

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.explain.markup import code, data, table
from scratchlm.explain.passage import Passage
from scratchlm.explain.view import View
from scratchlm.ngram.model import BackoffStep, NgramModel

_CONTEXT_SHOWN = 6
"""A longer context shows only its first and last words."""


class Backoff(View):
    """`traces` are those of `NgramModel.trace`, and each row of `factors` multiplies to `probs`.

    Shapes: `probs` and `orders` (T,); `factors` (T, order), from the longest context down, and
    padded with ones.
    """

    title = "Back-off paths"

    def __init__(self, model: NgramModel, passage: Passage) -> None:
        paths = (path for sentence in passage.sentences() for path in model.trace(sentence.tokens))
        self.traces = list(paths)[: len(passage)]  # A sentence that was cut has no </s>.
        self.probs: Floats = np.array([trace.prob for trace in self.traces])
        self.orders: Ids = np.array([trace.order for trace in self.traces])
        self.factors: Floats = np.ones((len(self.traces), model.order))
        for row, trace in zip(self.factors, self.traces, strict=True):
            row[: len(trace.steps)] = [step.factor for step in trace.steps]
        self._passage, self._label = passage, model.vocabulary.tokenizer.label
        self._measure = "Probability" if model.normalized else "Score"

    def _body(self) -> str:
        rows = [
            (
                code(word.marked),
                str(trace.order),
                f"{trace.prob:.4g}",
                "= " + " × ".join(self._factor(step, t) for step in trace.steps),
            )
            for t, (word, trace) in enumerate(zip(self._passage, self.traces, strict=True))
        ]
        counts = enumerate(np.bincount(self.orders).tolist())
        answered = ", ".join(f"{n}-grams {count:,}" for n, count in counts if count)
        return (
            "<p>The model looks for each token after its longest context. If that n-gram is "
            "missing, it multiplies by the context's back-off weight, γ, and drops the oldest "
            f"word. Tokens answered by: {answered}.</p>"
            + table(["Token", "Order", self._measure, "Path"], rows, "paths")
            + data("backoff", self._passage)
        )

    def _factor(self, step: BackoffStep, t: int) -> str:
        ngram = enumerate((*step.context, self.traces[t].token), t - len(step.context))
        *words, token = ((i >= 0 and self._passage[i].piece) or self._label(x) for i, x in ngram)
        if len(words) > _CONTEXT_SHOWN:
            words = [*words[:2], "…", *words[-2:]]
        name = f"γ({code(*words)})"
        if step.found:
            name = f"p({code(token)} | {code(*words)})" if words else f"p({code(token)})"
        return f"<b>{step.factor:.4g}</b> <small>{name}</small>"
