"""The log-linear model's sparse loops.

Context c has the features `starts[c]` to `starts[c + 1]`. Feature f fires for the word `words[f]`.
`contexts` (N, K) names each example's contexts, with −1 for one that training never saw.
"""

from scratchlm._arrays import Floats, Ids
from scratchlm._jit import kernel


@kernel
def add_weights(contexts: Ids, starts: Ids, words: Ids, weights: Floats, scores: Floats) -> None:
    """scores[n, w] += the weight of every feature that fires for example n and word w."""
    for n in range(len(contexts)):
        for c in contexts[n]:
            if c >= 0:
                for f in range(starts[c], starts[c + 1]):
                    scores[n, words[f]] += weights[f]


@kernel
def add_gradients(
    contexts: Ids, starts: Ids, words: Ids, d_weights: Floats, d_scores: Floats
) -> None:
    """The transpose of `add_weights`: each feature collects d_scores wherever it fired."""
    for n in range(len(contexts)):
        for c in contexts[n]:
            if c >= 0:
                for f in range(starts[c], starts[c + 1]):
                    d_weights[f] += d_scores[n, words[f]]
