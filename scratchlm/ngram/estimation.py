"""Training an n-gram model: count, smooth each order from unigrams up, then prune."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

import numpy as np

from scratchlm._arrays import Floats
from scratchlm._settings import suggests_keywords
from scratchlm.errors import ScratchlmWarning, SettingsError
from scratchlm.ngram import smoothing
from scratchlm.ngram.counts import NgramCounts
from scratchlm.ngram.kernels import UNSEEN
from scratchlm.ngram.model import NgramModel
from scratchlm.ngram.pruning import apply_cutoffs
from scratchlm.ngram.settings import NgramSettings
from scratchlm.ngram.smoothing import STUPID_WEIGHT, Estimate, Level
from scratchlm.ngram.table import BackoffTable
from scratchlm.text.corpus import Corpus, Text, as_corpus


@suggests_keywords
def train_ngram(
    text: Corpus | NgramCounts | Text,
    order: int | None = None,
    smoothing: str = NgramSettings.smoothing,
    *,
    valid: Corpus | Text | None = None,
    k: float | None = None,
    discount: float | None = None,
    lambdas: Sequence[float] | float | None = None,
    cutoffs: Sequence[int] | int | None = None,
    prune: float | None = None,
    closed_vocabulary: bool = False,
) -> NgramModel:
    """Estimate a model from a text, or from its counts. The order is 3, or that of the counts.

    Only `jelinek-mercer` reads `valid`, to fit its weights. `NgramSettings` and docs/ngram.md
    explain the other keywords.
    """
    if order is None:
        order = text.order if isinstance(text, NgramCounts) else NgramSettings.order
    chosen = NgramSettings.pick(locals())
    counts = text if isinstance(text, NgramCounts) else NgramCounts(text, order)
    if counts.order != order:
        raise SettingsError(f"these counts are of order {counts.order}: leave out order={order}")
    uniform = uniform_distribution(counts, chosen.closed_vocabulary)
    if smoothing == "jelinek-mercer" and chosen.lambdas is None:
        if valid is None:
            _warn("jelinek-mercer's weights are all 0.5: fit them on --valid, or give --lambdas")
            chosen = replace(chosen, lambdas=[0.5])
        else:
            held_out = as_corpus(valid, counts.vocabulary)
            chosen = replace(chosen, lambdas=fit_lambdas(counts, held_out, uniform))

    table, discounts = estimate(counts, uniform, lambda level, n: _smooth(level, n, chosen))
    if smoothing == "stupid-backoff":  # Only this method has a weight for unseen contexts.
        table = replace(table, log_unseen=math.log(STUPID_WEIGHT))
        table.log_backoff[1:] = table.log_unseen
    if chosen.cutoffs:
        table = apply_cutoffs(table, counts._count, chosen.cutoffs, smoothing != "stupid-backoff")
    used = asdict(replace(chosen, prune=None)) | {"discounts": discounts}
    details = {name: list(v) if isinstance(v, tuple) else v for name, v in used.items() if v}
    model = NgramModel(counts.vocabulary, table, details)
    return model.pruned(chosen.prune) if chosen.prune else model


def _smooth(level: Level, n: int, settings: NgramSettings) -> Estimate:
    match settings.smoothing:
        case "mle":
            return smoothing.maximum_likelihood(level)
        case "stupid-backoff":
            return smoothing.stupid_backoff(level)
        case "add-k":
            return smoothing.add_k(level, settings.k or 1.0)
        case "katz":
            return smoothing.katz(level)
        case "jelinek-mercer" if settings.lambdas:
            return smoothing.jelinek_mercer(level, settings.lambdas[n - 1])
        case "witten-bell":
            return smoothing.witten_bell(level)
        case "absolute":
            return smoothing.absolute_discounting(level, settings.discount)
    return smoothing.kneser_ney(level, [settings.discount] if settings.discount else None)


def uniform_distribution(counts: NgramCounts, closed: bool) -> Floats:
    """1 / V for each word that can be predicted, and 0 for the others. Shape: (words,)."""
    vocabulary = counts.vocabulary
    possible = np.ones(len(vocabulary))
    if vocabulary.never_predicted is not None:
        possible[vocabulary.never_predicted] = 0
    if closed and vocabulary.unk_id is not None:
        possible[vocabulary.unk_id] = counts._count[1 + vocabulary.unk_id] > 0
    return possible / possible.sum()


def estimate(
    counts: NgramCounts, uniform: Floats, method: Callable[[Level, int], Estimate]
) -> tuple[BackoffTable, list[list[float]]]:
    """Apply a method to each order. Return the table, and the discounts that each order used."""
    trie, size = counts._trie, int(np.count_nonzero(uniform))
    log_prob = np.zeros(len(trie), np.float32)
    log_backoff = np.zeros(len(trie.first_child) - 1, np.float32)
    discounts, fell_back = [], []
    p = uniform
    for n in range(1, trie.order + 1):
        nodes, contexts = trie.level(n), trie.level(n - 1)
        c = counts._count[nodes]
        if not len(c):  # No sentence is this long.
            break
        if n == 1:
            c = c * (uniform > 0)  # `<s>` is counted, but never predicted.
        else:
            p = p[counts._suffix[nodes] - contexts.start]
        preceded = np.zeros(len(c), np.int32)
        if n < trie.order:
            preceded += np.bincount(counts._suffix[trie.level(n + 1)] - nodes.start, None, len(c))
        level = Level(c, preceded, p, trie.context_of(n), contexts.stop - contexts.start, size)
        # log 0 is meant, and the 0 / 0 of a context that nothing follows is never used.
        with np.errstate(divide="ignore", invalid="ignore"):
            p, weight, used, guessed = method(level, n)
            if n == 1:  # Unseen words are stored too, so the root needs no weight.
                p = np.where(c > 0, p, weight * uniform)
            else:
                log_backoff[contexts] = np.log(np.where(trie.followers(n - 1) > 0, weight, 1))
            log_prob[nodes] = np.log(p)
        del level, weight
        discounts += [list(used)] if used else []
        fell_back += [str(n)] if guessed else []
    if fell_back:
        _warn(
            f"the counts of order {', '.join(fell_back)} give no usable discounts, as is usual "
            "for characters, subwords, little text or few words: fixed ones are used there",
            depth=2,
        )
    return BackoffTable(trie, log_prob, log_backoff), discounts


def fit_lambdas(counts: NgramCounts, valid: Corpus, uniform: Floats) -> list[float]:
    """The Jelinek-Mercer weights that make held-out text likeliest, by EM.

    A token comes from the top order with probability λ, or else is handed down an order:

        λₙ ← E[tokens that order n produced] / E[tokens that reached order n]

    An order whose context is unseen always hands down, and is not counted. Adding one to
    the count of each outcome keeps every λ strictly between 0 and 1.
    """
    trie, count, ids = counts._trie, counts._count, valid.ids
    own = np.zeros((trie.order, len(ids)))  # c(hw) / c(h)
    seen = np.ones(own.shape, bool)
    nodes = ids + 1
    own[0] = count[nodes] / count[trie.level(1)][uniform > 0].sum()
    for n in range(1, trie.order):
        contexts = np.roll(nodes, 1)  # The n-gram that ends just before each token.
        contexts[valid.offsets[:-1]] = 1 + valid.vocabulary.start_id if n == 1 else UNSEEN
        seen[n] = (contexts != UNSEEN) & (count[contexts] > 0)
        nodes = np.full_like(ids, UNSEEN)
        nodes[seen[n]] = trie.children(contexts[seen[n]], ids[seen[n]])
        np.divide(count[nodes], count[contexts], out=own[n], where=nodes != UNSEEN)
    possible = uniform[ids] > 0
    own, seen = own[:, possible], seen[:, possible]

    lambdas = np.full(trie.order, 0.5)
    for _ in range(1000):
        weights = lambdas[:, None] * seen
        # handed[n] is the chance that every order from n up hands the token down.
        handed = np.cumprod(1 - weights[::-1], axis=0)[::-1]
        produced = weights * own
        produced[:-1] *= handed[1:]
        reached = handed[0] * uniform.max() + np.cumsum(produced, axis=0)
        evidence = 1 / reached[-1]
        previous, lambdas = lambdas, (produced @ evidence + 1) / ((reached * seen) @ evidence + 2)
        if np.abs(lambdas - previous).max() < 1e-6:
            break
    return lambdas.tolist()


def _warn(message: str, depth: int = 1) -> None:
    warnings.warn(message, ScratchlmWarning, stacklevel=2 + depth)
