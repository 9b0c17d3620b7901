"""From a model and a text to a page."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm.adaptation.cache import NeuralCache
from scratchlm.errors import InputError, SettingsError, option
from scratchlm.explain.attention import Attention
from scratchlm.explain.backoff import Backoff
from scratchlm.explain.comparison import ONLY_BITS, vocabularies_differ
from scratchlm.explain.curves import training_views
from scratchlm.explain.embedding_map import embedding_views
from scratchlm.explain.gates import Gates
from scratchlm.explain.gradient import GradientDecay
from scratchlm.explain.heads import Heads
from scratchlm.explain.lens import LogitLens
from scratchlm.explain.page import Page
from scratchlm.explain.passage import Passage, cut_at
from scratchlm.explain.patching import MOST_TOKENS, Patching
from scratchlm.explain.predictions import NextWord, Predictions
from scratchlm.explain.settings import Explaining
from scratchlm.explain.summary import Summary
from scratchlm.explain.texts import Text, TextFile, rereadable, sentences_in
from scratchlm.explain.translation import translation_views
from scratchlm.explain.view import View
from scratchlm.inference.generation import generate
from scratchlm.inference.mixture import Mixture
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.models.base import TrainableModel
from scratchlm.models.neural import NeuralModel
from scratchlm.models.seq2seq.model import Seq2SeqModel
from scratchlm.ngram.model import NgramModel
from scratchlm.vectors.word_vectors import WordVectors

Explainable: TypeAlias = LanguageModel | TrainableModel | WordVectors
Compared: TypeAlias = LanguageModel | Iterable[LanguageModel] | Mapping[str, LanguageModel]
Named: TypeAlias = list[tuple[str | None, LanguageModel]]

_LONGEST_WINDOW = 257
"""The start and 256 tokens. Every head of every layer has a weight for each pair of them."""


def explain(
    model: Explainable,
    text: Text | None = None,
    *,
    target: Text | None = None,
    versus: Text | None = None,
    compare: Compared = (),
    name: str | None = None,
    max_tokens: int = Explaining.max_tokens,
) -> Page:
    """Every view that a model has, on a text: a string, or its lines.

    Without a text, a language model reads a sample of its own. For a translator, the text is the
    source, and `target` replaces the model's own translation. The models in `compare`, which a
    dict can name, read the same text, and share the plot of gradients. `name` heads the page.
    `versus` is a second text with as many tokens, and adds activation patching between the two.
    """
    kind = type(model).__name__
    if not isinstance(model, LanguageModel | TrainableModel | WordVectors):
        cure = "pass a model, such as scratchlm.load(path)"
        if hasattr(model, "search"):
            cure = f"for a search index, use search {option('explain', True)}"
        raise InputError(f"this {kind} has no views: {cure}")
    if target is not None and (text is None or not isinstance(model, Seq2SeqModel)):
        raise SettingsError(f"{option('target')} is for a seq2seq model, with a source text")
    if versus is not None and (text is None or not isinstance(model, NeuralModel)):
        raise SettingsError(f"{option('versus')} is for a transformer or an RNN, with a text")
    others = _named(compare)
    if others and not isinstance(model, LanguageModel):
        raise SettingsError(f"{option('compare')} is for next-word models, not this {kind}")
    builder, title = _Builder(Explaining(max_tokens).max_tokens), _label(model, name)
    own = builder.groups[""]
    if isinstance(model, Seq2SeqModel):
        own |= translation_views(model, text, target, builder.limit, builder.notices)
    elif isinstance(model, LanguageModel):
        if text is None:
            text = _sample(model)
            builder.notices.append("No text was given, so this is a sample that the model wrote.")
        text = rereadable(text, max(builder.limit, MOST_TOKENS))
        if versus is not None and isinstance(model, NeuralModel):
            own["patching"] = Patching(model, text, versus)
        builder.add_language_models(model, title, others, text)
    else:
        tokens = [] if text is None else builder.read(model, rereadable(text, builder.limit)).tokens
        notice = (
            "This model does not predict the next word, so the text only adds words to the map."
        )
        builder.notices += [notice] * bool(tokens)
        own |= embedding_views(model, tokens) | training_views(model)
    own["model"] = Summary(model)
    views = [view for group in builder.groups.values() for view in group.values()]
    for view in (gates := [view for view in views if isinstance(view, Gates)]):
        view._most_values //= len(gates)
    return Page(title, builder.groups, list(dict.fromkeys(builder.notices)))


class _Builder:
    """The views so far, in a group for each model, and what the reader must be told."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.groups: dict[str, dict[str, View]] = {"": {}}
        self.notices: list[str] = []
        self.recurrent: dict[str, tuple[NeuralModel, Ids]] = {}

    def add_language_models(
        self, model: LanguageModel, title: str, others: Named, text: str | TextFile
    ) -> None:
        passage, own = self.read(model, text), self.groups[""]
        own["tokens"] = predictions = self._predict(model, title, passage, "")
        own |= {"next_word": NextWord(predictions), **activation_views(model, passage)}
        for number, (name, other) in enumerate(others, 1):
            label, prefix = _label(other, name), f"compare{number}."
            if label in self.groups or label == title:
                label += f" #{number + 1}"
            views = {"tokens": self._predict(other, label, self.read(other, text), None)}
            self._add_group(label, prefix, views | training_views(other))
        if vocabularies_differ([model, *(other for _, other in others)]):
            self.notices.append(ONLY_BITS)
        if self.recurrent:
            own["gradient"] = GradientDecay(self.recurrent)
        own |= training_views(model) | embedding_views(model, passage.tokens)

    def _predict(
        self, model: LanguageModel, label: str, passage: Passage, prefix: str | None
    ) -> Predictions:
        """A model's predictions. Its parts get groups of views, if there is a prefix."""
        ids = passage.ids(model.vocabulary)
        predictions = Predictions([(model, ids)], passage)
        if isinstance(model, NeuralModel) and model.is_recurrent and len(ids) > 1:
            self.recurrent[label] = model, ids
        parts = {}
        for key, part in _parts(model).items():
            name = _label(part, key.capitalize() if prefix == "" else f"{label}, {key}")
            inner = None if prefix is None else f"{prefix}{key.replace(' ', '')}."
            parts[name] = self._predict(part, name, passage, inner)
            if inner is not None:
                views = {"tokens": parts[name], **activation_views(part, passage)}
                views |= training_views(part) | embedding_views(part, passage.tokens)
                self._add_group(name, inner, {**views, "model": Summary(part)})
        if isinstance(model, Mixture):
            predictions._set_shares(parts, model.weights)
        return predictions

    def _add_group(self, label: str, prefix: str, views: Mapping[str, View]) -> None:
        self.groups[label] = {prefix + name: view for name, view in views.items()}

    def read(self, model: Explainable, text: str | TextFile) -> Passage:
        tokenizer = model.vocabulary.tokenizer
        passage, is_cut = Passage.read(sentences_in(text, tokenizer), tokenizer, self.limit)
        self.notices += [cut_at(self.limit)] * is_cut
        return passage.known_to(model.vocabulary)


def activation_views(model: LanguageModel, passage: Passage) -> dict[str, View]:
    """An n-gram model's back-off paths, or a view of each activation that a network names."""
    if isinstance(model, NgramModel):
        return {"backoff": Backoff(model, passage)}
    if not isinstance(model, NeuralModel) or model.context == 1:
        return {}
    # The first token that is read makes the start state, and takes a place in a bounded context.
    ids = np.append(model.vocabulary.first_id, passage.ids(model.vocabulary))
    ids = ids[: min(model.context, _LONGEST_WINDOW)] if model.context else ids
    values = dict(model.activations_of(ids))
    views: dict[str, View] = {}
    if (weights := values.pop("attention", None)) is not None:
        has_heads = weights.ndim > 2
        views["attention"] = (
            Heads(weights, passage, model) if has_heads else Attention(weights, passage)
        )
    if (lens := values.pop("lens", None)) is not None:
        log_probs = (model.output.log_probs(features[:-1]) for features in lens)
        views["lens"] = LogitLens(log_probs, model.vocabulary, passage)
    if values:
        views["gates"] = Gates({name: x[..., 1:, :] for name, x in values.items()}, passage)
    return views


def _parts(model: LanguageModel) -> Mapping[str, LanguageModel]:
    """The language models inside this one."""
    if isinstance(model, Mixture):
        return {f"part {number}": part for number, part in enumerate(model.models, 1)}
    return {"base": model.model} if isinstance(model, NeuralCache) else {}


def _named(compare: Compared) -> Named:
    if isinstance(compare, Mapping):
        return [(name, require_language_model(model)) for name, model in compare.items()]
    models = compare if isinstance(compare, Iterable) else [compare]
    return [(None, require_language_model(model)) for model in models]


def _label(model: Explainable, name: str | None) -> str:
    kind = getattr(model, "kind", None) or Summary(model).facts["kind"]
    return f"{name} ({kind})" if name else kind


def _sample(model: LanguageModel) -> str:
    """Whole sentences, if the model finishes any. A blank sample is replaced by one word."""
    text = generate(model, max_tokens=100, seed=0)
    return next(filter(str.strip, [text.rpartition("\n")[0], text, model.vocabulary.words[0]]))
