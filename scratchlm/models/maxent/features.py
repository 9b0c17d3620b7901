"""The two kinds of feature of a log-linear model, each as a layer from histories to scores.

Shapes: histories (k, N), oldest word first -> scores (N, V), where scores[n, w] = a · f(hₙ, w).
Gradients: da = Σₙ Σ_w d_scores[n, w] f(hₙ, w).
"""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

import numpy as np

from scratchlm._support.arrays import Floats, Ids, checked_ids
from scratchlm.errors import InputError
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.sparse_linear import SparseLinear
from scratchlm.nn.parameter import Gradients, Parameter
from scratchlm.text.vocabulary import Vocabulary

Feature = Callable[[tuple[str, ...], str], float]
"""f(history, word). True counts as 1."""

_CACHED_VALUES = 100_000_000


class NgramFeatures(Layer):
    """An indicator for each pair of a context, of one word or more, and a word that followed it.

    The contexts form a tree, in which a child has one more word, further back. Context 0 is the
    empty one. Context c > 0 is `keys[c − 1]` = parent × V + that word, and the keys are sorted.
    Feature f is `pairs[f]` = context × V + the word that followed, also sorted.
    """

    def __init__(self, keys: Ids, pairs: Ids, size: int) -> None:
        self.keys, self.pairs, self.size = keys, pairs, size
        contexts = checked_ids(pairs // size, len(keys) + 1)
        if (np.diff(pairs) <= 0).any() or (keys // size > np.arange(len(keys))).any():
            raise InputError("the features are out of order")
        self.linear = SparseLinear(
            contexts.searchsorted(np.arange(len(keys) + 2)), pairs % size, size
        )
        self.weight = self.linear.weight

    def parameters(self) -> dict[str, Parameter]:
        return {"weight": self.weight}

    @classmethod
    def seen_in(cls, histories: Ids, targets: Ids, vocabulary: Vocabulary) -> "NgramFeatures":
        """The features that fire in these examples. Shapes: (k, N) and (N,)."""
        size = len(vocabulary)
        keys, pairs = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        contexts = np.zeros(len(targets), np.int64)
        while len(histories):
            words = histories[-1]
            new_keys, places = np.unique(contexts * size + words, return_inverse=True)
            contexts = 1 + sum(map(len, keys)) + places
            keys.append(new_keys)
            pairs.append(np.unique(contexts * size + targets))
            # `<s> <s> w` would only repeat `<s> w`, so a history ends at its first `<s>`.
            goes_on = words != vocabulary.start_id
            contexts, targets = contexts[goes_on], targets[goes_on]
            histories = histories[:-1, goes_on]
        return cls(np.concatenate(keys), np.concatenate(pairs), size)

    def forward(self, histories: Ids) -> tuple[Floats, Ids]:
        return self.linear.forward(self._find(histories))

    def backward(self, d_scores: Floats, contexts: Ids, grads: Gradients) -> None:
        self.linear.backward(d_scores, contexts, grads)

    def ngrams(self, features: Ids) -> Iterator[list[int]]:
        """The ids of the words of each of these features, in reading order."""
        for pair in self.pairs[features].tolist():
            context, last = divmod(pair, self.size)
            words = []
            while context:
                context, word = divmod(int(self.keys[context - 1]), self.size)
                words.append(word)
            yield [*words, last]

    def _find(self, histories: Ids) -> Ids:
        """Each example's contexts, from the shortest on. Shape: (N, k)."""
        found = np.full(histories.T.shape, -1, np.int64)
        contexts = np.zeros(len(found), np.int64)
        for length, words in enumerate(histories[::-1] if len(self.keys) else ()):
            wanted = contexts * self.size + words
            places = np.minimum(self.keys.searchsorted(wanted), len(self.keys) - 1)
            contexts = found[:, length] = np.where(self.keys[places] == wanted, places + 1, -1)
        return found


class FunctionFeatures(Layer):
    """A user's own functions. Each is called for every word, once for each distinct history."""

    def __init__(self, functions: Mapping[str, Feature], vocabulary: Vocabulary) -> None:
        self.names = list(functions)
        self.weight = Parameter(np.zeros(len(functions), np.float32))

        @lru_cache(_CACHED_VALUES // (len(vocabulary) * len(functions)))
        def values(history: tuple[int, ...]) -> Floats:
            words = tuple(vocabulary.tokens(history))
            table = np.array([[f(words, w) for f in functions.values()] for w in vocabulary], "f4")
            for name, column in zip(functions, table.T, strict=True):
                if not np.isfinite(column).all():
                    raise InputError(f"the feature {name} must return a number, after {words} too")
            return table

        self._values = values

    def forward(self, histories: Ids) -> tuple[Floats, Floats]:
        values = np.stack([self._values(tuple(history)) for history in histories.T.tolist()])
        return values @ self.weight.value, values

    def backward(self, d_scores: Floats, values: Floats, grads: Gradients) -> None:
        grads.add(self.weight, np.tensordot(d_scores, values, 2))


class AllFeatures(Layer):
    """The sum of the n-grams' scores and those of any functions."""

    def __init__(self, functions: Mapping[str, Feature], vocabulary: Vocabulary) -> None:
        self.ngrams = NgramFeatures(np.zeros(0, np.int64), np.zeros(0, np.int64), len(vocabulary))
        self.functions = FunctionFeatures(functions, vocabulary) if functions else None

    def forward(self, histories: Ids) -> tuple[Floats, tuple[Ids, Floats | None]]:
        scores, contexts = self.ngrams.forward(histories)
        if not self.functions:
            return scores, (contexts, None)
        more, values = self.functions.forward(histories)
        return scores + more, (contexts, values)

    def backward(self, d_scores: Floats, cache: tuple[Ids, Floats], grads: Gradients) -> None:
        contexts, values = cache
        self.ngrams.backward(d_scores, contexts, grads)
        if self.functions:
            self.functions.backward(d_scores, values, grads)
