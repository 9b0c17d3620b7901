"""From a model and a text to a page."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from scratchlm._support.arrays import Ids
from scratchlm.adaptation.cache import NeuralCache
from scratchlm.errors import InputError, SettingsError, option
from scratchlm.explain.activations import activation_views
from scratchlm.explain.comparison import ONLY_BITS, vocabularies_differ
from scratchlm.explain.curves import training_views
from scratchlm.explain.embedding_map import embedding_views
from scratchlm.explain.gates import VALUES_ON_A_PAGE, Gates
from scratchlm.explain.gradient import GradientDecay
from scratchlm.explain.page import Page
from scratchlm.explain.passage import Passage
from scratchlm.explain.predictions import NextWord, Predictions
from scratchlm.explain.settings import Explaining
from scratchlm.explain.summary import Summary
from scratchlm.explain.texts import Text, TextFile, rereadable, sentences_in
from scratchlm.explain.translation import Translations, parameter_views
from scratchlm.explain.view import View
from scratchlm.inference.generation import generate
from scratchlm.inference.mixture import Mixture
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.models.base import TrainableModel
from scratchlm.models.neural import NeuralModel
from scratchlm.models.seq2seq.model import Seq2SeqModel
from scratchlm.vectors.word_vectors import WordVectors

Explainable: TypeAlias = LanguageModel | TrainableModel | WordVectors
Compared: TypeAlias = LanguageModel | Iterable[LanguageModel] | Mapping[str, LanguageModel]

_SAMPLED_TOKENS = 100


def explain(
    model: Explainable,
    text: Text | None = None,
    *,
    target: Text | None = None,
    compare: Compared = (),
    name: str | None = None,
    max_tokens: int = Explaining.max_tokens,
) -> Page:
    """Every view that a model has, on a text: a string, or its lines.

    Without a text, a language model reads a sample of its own. For a translator, the text is the
    source, and `target` replaces the model's own translation. The models in `compare`, which a
    dict can name, read the same text, and share the plot of gradients. `name` heads the page.
    """
    kind = type(model).__name__
    if not isinstance(model, LanguageModel | TrainableModel | WordVectors):
        cure = "pass a model, such as scratchlm.load(path)"
        if hasattr(model, "search"):
            cure = f"for a search index, use search {option('explain', True)}"
        raise InputError(f"this {kind} has no views: {cure}")
    if target is not None and (text is None or not isinstance(model, Seq2SeqModel)):
        raise SettingsError(f"{option('target')} is for a seq2seq model, with a source text")
    others = _named(compare)
    if others and not isinstance(model, LanguageModel):
        raise SettingsError(f"{option('compare')} is for next-word models, not this {kind}")
    builder = _Builder(Explaining(max_tokens).max_tokens)
    title = _label(model, name)
    if isinstance(model, LanguageModel):
        builder.add_language_models(model, title, others, text)
    elif isinstance(model, Seq2SeqModel):
        builder.add_translator(model, text, target)
    else:
        builder.add_vectors(model, text)
    builder.groups[""]["model"] = Summary(model)
    return builder.page(title)


class _Builder:
    """The views so far, in a group for each model, and what the reader must be told."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.groups: dict[str, dict[str, View]] = {"": {}}
        self.notices: list[str] = []
        self.recurrent: dict[str, tuple[NeuralModel, Ids]] = {}

    def add_language_models(
        self,
        model: LanguageModel,
        title: str,
        others: list[tuple[str | None, LanguageModel]],
        text: Text | None,
    ) -> None:
        if text is None:
            text = _sample(model)
            self.notices.append("No text was given, so this is a sample that the model wrote.")
        text = rereadable(text, self.limit)
        passage, own = self._read(model, text), self.groups[""]
        own["tokens"] = predictions = self._predict(model, title, passage, "")
        own |= {"next_word": NextWord(predictions), **activation_views(model, passage)}
        for number, (name, other) in enumerate(others, 1):
            label, prefix = _label(other, name), f"compare{number}."
            if label in self.groups or label == title:
                label += f" #{number + 1}"
            views = {"tokens": self._predict(other, label, self._read(other, text), None)}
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
        if isinstance(model, NeuralModel) and model.context and len(ids) >= model.context:
            self.notices.append(
                f"{label} reads {model.context:,} tokens at a time, so the views of its "
                "activations show only the text's first window."
            )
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

    def add_translator(self, model: Seq2SeqModel, text: Text | None, target: Text | None) -> None:
        read = None
        if text is None:
            self.notices.append("Give a source sentence to see its translation and alignment.")
        else:
            read = Translations(model, text, target, self.limit)
            self._note_cut(read.is_cut)
            if read.has_own_translation:
                self.notices.append("No target was given, so this is the model's own translation.")
            self.groups[""] |= read.views()
        self.groups[""] |= parameter_views(model, read)

    def add_vectors(self, model: Explainable, text: Text | None) -> None:
        tokens = []
        if text is not None:
            tokens = self._read(model, rereadable(text, self.limit)).tokens
            self.notices.append(
                "This model does not predict the next word, so the text only adds words to the map."
            )
        self.groups[""] |= embedding_views(model, tokens) | training_views(model)

    def page(self, title: str) -> Page:
        views = [view for group in self.groups.values() for view in group.values()]
        gates = [view for view in views if isinstance(view, Gates)]
        for view in gates:
            view._most_values = VALUES_ON_A_PAGE // len(gates)
        return Page(title, self.groups, list(dict.fromkeys(self.notices)))

    def _add_group(self, label: str, prefix: str, views: Mapping[str, View]) -> None:
        self.groups[label] = {prefix + name: view for name, view in views.items()}

    def _read(self, model: Explainable, text: str | TextFile) -> Passage:
        tokenizer = model.vocabulary.tokenizer
        passage, is_cut = Passage.read(sentences_in(text, tokenizer), tokenizer, self.limit)
        self._note_cut(is_cut)
        return passage.known_to(model.vocabulary)

    def _note_cut(self, is_cut: bool) -> None:
        if is_cut:
            limit = f"{self.limit:,} tokens, which {option('max_tokens')} sets"
            self.notices.append(f"The text is cut at the limit of {limit}.")


def _parts(model: LanguageModel) -> Mapping[str, LanguageModel]:
    """The language models inside this one."""
    if isinstance(model, Mixture):
        return {f"part {number}": part for number, part in enumerate(model.models, 1)}
    return {"base": model.model} if isinstance(model, NeuralCache) else {}


def _named(compare: Compared) -> list[tuple[str | None, LanguageModel]]:
    if isinstance(compare, Mapping):
        return [(name, require_language_model(model)) for name, model in compare.items()]
    models = compare if isinstance(compare, Iterable) else [compare]
    return [(None, require_language_model(model)) for model in models]


def _label(model: Explainable, name: str | None) -> str:
    kind = getattr(model, "kind", None) or Summary(model).facts["kind"]
    return f"{name} ({kind})" if name else kind


def _sample(model: LanguageModel) -> str:
    """Whole sentences, if the model finishes any. A blank sample is replaced by one word."""
    text = generate(model, max_tokens=_SAMPLED_TOKENS, seed=0)
    return next(filter(str.strip, [text.rpartition("\n")[0], text, model.vocabulary.words[0]]))
