"""One back-off model out of a mixture of several, as SRILM's `ngram -mix-lm` makes it."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm._support.machine import require_memory
from scratchlm.errors import InputError, option
from scratchlm.inference.mixture import Mixture, advice_to_share_words, mix
from scratchlm.inference.protocol import LanguageModel
from scratchlm.ngram.model import NgramModel
from scratchlm.ngram.pruning import renormalize
from scratchlm.ngram.table import BackoffTable
from scratchlm.ngram.trie import Trie
from scratchlm.text.corpus import Corpus, Text
from scratchlm.text.vocabulary import Vocabulary


def merge_ngrams(
    models: Iterable[LanguageModel],
    valid: Corpus | Text | None = None,
    *,
    weights: Iterable[float] | None = None,
) -> NgramModel:
    """Interpolate n-gram models of any orders and vocabularies into one.

    The weights are the given ones, or else those that suit `valid`, or else equal.
    """
    return merge(mix(with_all_words(models), valid, weights=weights))


def with_all_words(models: Iterable[LanguageModel]) -> list[LanguageModel]:
    """The same models over the union of their vocabularies. A word that one lacks has p = 0 there.

    That word does not get `<unk>`'s probability, or else the model would sum to more than 1.
    """
    models = list(models)
    words = dict.fromkeys(chain.from_iterable(part.vocabulary for part, _ in _parts(models)))

    def widened(model: LanguageModel) -> LanguageModel:
        if isinstance(model, Mixture):
            return Mixture(map(widened, model.models), model.weights)
        assert isinstance(model, NgramModel)
        if len(model.vocabulary) == len(words):
            return model
        if not model.vocabulary.has_usual_special_tokens:
            raise InputError(
                "models with special tokens other than <unk>, <s> and </s> need the same words: "
                + advice_to_share_words()
            )
        vocabulary = Vocabulary(words, model.vocabulary.tokenizer)
        trie, nodes = Trie.from_ngrams(_ngrams(model, vocabulary), len(vocabulary))
        return NgramModel(vocabulary, model._table.moved(trie, nodes), model._details)

    return list(map(widened, models))


def merge(mixture: Mixture) -> NgramModel:
    """The back-off model nearest to a mixture of n-gram models.

    It has every n-gram hw that any of them has, with the mixture's exact probability,

        p(w | h) = Σₖ λₖ pₖ(w | h),

    where a model that lacks hw backs off. The mixture's other probabilities cannot all be written
    as α(h) p(w | h′), so they are approximated, with the α(h) that makes each context sum to 1.
    """
    parts, vocabulary = list(_parts([mixture])), mixture.vocabulary
    needed = sum((70 + 4 * part.order) * len(part._table.trie) for part, _ in parts)
    require_memory(needed, "merging these models", "prune them first")
    groups = [group for part, _ in parts for group in _ngrams(part, vocabulary)]
    trie, nodes = Trie.from_ngrams(groups, len(vocabulary))
    del groups
    p = np.zeros(len(trie))
    for part, weight in parts:
        own, nodes = nodes[: part.order], nodes[part.order :]
        p += weight * np.exp(part._table.moved(trie, own).log_prob, dtype=np.float64)
    # Files from other toolkits are often not quite normalised, and some give `<s>` a share.
    p[trie.level(1)] /= p[trie.level(1)].sum()
    with np.errstate(divide="ignore"):
        log_prob = np.log(p).astype(np.float32)
    log_prob[0] = 0
    table = BackoffTable(trie, log_prob, np.zeros(len(trie.first_child) - 1, np.float32))
    return NgramModel(vocabulary, renormalize(table, rescale=True), {})


def _parts(
    models: Iterable[LanguageModel], weight: float = 1.0
) -> Iterator[tuple[NgramModel, float]]:
    """Each n-gram model with its weight, through any mixtures of mixtures."""
    for model in models:
        if isinstance(model, Mixture):
            for inner, share in zip(model.models, model.weights, strict=True):
                yield from _parts([inner], weight * share)
        elif not isinstance(model, NgramModel):
            raise InputError(
                f"ARPA cannot express a mixture with this {type(model).__name__}, since only "
                "n-gram models merge into one: keep the mixture as .npz"
            )
        elif model.smoothing in ("mle", "stupid-backoff"):
            raise InputError(
                f"ARPA cannot express a mixture with {model.smoothing}, since only smoothed "
                f"probabilities merge into one model: train with another {option('smoothing')}"
            )
        else:
            yield model, weight


def _ngrams(model: NgramModel, vocabulary: Vocabulary) -> list[Ids]:
    """Each order's n-grams, in the order of their nodes, under another vocabulary's ids."""
    ids = vocabulary.ids_of(model.vocabulary)
    return [ids[group] for group in model._table.trie.all_ngrams()]
