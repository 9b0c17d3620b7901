"""The views of a sequence-to-sequence model, which reads its text a sentence at a time."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.errors import InputError
from scratchlm.explain.attention import Alignment
from scratchlm.explain.curves import training_views
from scratchlm.explain.embedding_map import embedding_views, map_views
from scratchlm.explain.gates import Gates
from scratchlm.explain.passage import Passage, Word
from scratchlm.explain.predictions import NextWord, Predictions
from scratchlm.explain.texts import Text, TextFile, as_lines
from scratchlm.explain.view import View
from scratchlm.inference.decoding import Decoding
from scratchlm.inference.engine import decode
from scratchlm.inference.protocol import LanguageModel
from scratchlm.models.seq2seq.model import Seq2SeqModel
from scratchlm.text.files import named_format
from scratchlm.text.pairs import read_pairs
from scratchlm.text.tokenizers import END


class Translations:
    """Sentence pairs, until either side has `limit` tokens.

    A source with no target, in `targets` or after a tab, gets the model's greedy translation.
    """

    def __init__(
        self, model: Seq2SeqModel, sources: Text, targets: Text | None, limit: int
    ) -> None:
        self.model, self.is_cut, self.has_own_translation = model, False, False
        self.pairs: list[tuple[Passage, Passage]] = []
        self.readings: list[tuple[LanguageModel, Ids]] = []
        for source_line, target_line in _line_pairs(sources, targets):
            room = limit - max(len(self.side(0)), len(self.side(1)))
            source = Passage.of_sentence(source_line, model.source_vocabulary.tokenizer, room + 1)
            if len(source) > room:
                self.is_cut = True
                if self.pairs:  # Only a first sentence is shown in part.
                    break
                source = Passage([*source[: room - 1], Word(END, END)])
            self._add(source, target_line, room)
            if self.is_cut:
                break
        if not self.pairs:
            raise InputError("the text is empty: give a sentence, or no text at all")

    def _add(self, source: Passage, target_line: str, room: int) -> None:
        vocabulary = self.model.vocabulary
        # `given` takes tokens as it takes a string, and adds the </s> itself.
        decoder = self.model.given(source.tokens[:-1])
        if target_line:
            target = Passage.of_sentence(target_line, vocabulary.tokenizer, room)
        else:
            greedy = Decoding(max_tokens=min(2 * len(source) + 48, room), temperature=0)
            ids = decode(decoder, decoder.start(), greedy, one_sentence=True)
            target, self.has_own_translation = Passage.of_ids(ids, vocabulary), True
        self.is_cut |= len(target) == room and not target[-1].is_end
        sides = source.known_to(self.model.source_vocabulary), target.known_to(vocabulary)
        self.pairs.append(sides)
        self.readings.append((decoder, target.ids(vocabulary)))

    def side(self, which: int) -> Passage:
        """All the sources, for 0, or all the targets, for 1."""
        return Passage(word for pair in self.pairs for word in pair[which])

    def views(self) -> dict[str, View]:
        """Each target given its source, with the true tokens as the decoder's inputs."""
        model, weights, decoded, encoded = self.model, [], [], []
        end_id = model.vocabulary.end_id
        for source, target in self.pairs:
            inputs = np.append(end_id, target.ids(model.vocabulary))
            values = model.activations_of(source.ids(model.source_vocabulary), inputs)
            if "attention" in values:
                weights.append(values.pop("attention")[:-1])
            names = [name for name in values if name.startswith("source.")]
            encoded.append({name.removeprefix("source."): values.pop(name) for name in names})
            decoded.append({name: x[:, 1:] for name, x in values.items()})
        predictions = Predictions(self.readings, self.side(1))
        views: dict[str, View] = {"alignment": Alignment(weights, self.pairs)} if weights else {}
        sources = [source for source, _ in self.pairs]
        views |= {"tokens": predictions, "next_word": NextWord(predictions, sources)}
        views["gates"] = Gates(_joined(decoded), self.side(1))
        views["gates"].title += " of the decoder"
        views["source_gates"] = Gates(_joined(encoded), self.side(0))
        views["source_gates"].title += " of the forward encoder"
        return views


def parameter_views(model: Seq2SeqModel, read: Translations | None) -> dict[str, View]:
    """The views that need no text: the training curves, and each language's embeddings."""
    source, target = (read.side(which).tokens if read else [] for which in (0, 1))
    vectors = model.encoder.embed.parameters()["words.weight"].value
    maps = map_views("source_embeddings", model.source_vocabulary, vectors, source)
    for view in maps.values():
        view.title = "Source embeddings"
    return {**training_views(model), **embedding_views(model, target), **maps}


def _line_pairs(sources: Text, targets: Text | None) -> Iterator[tuple[str, str]]:
    """Each source with its target, or with "". As in training, half a pair is skipped."""
    pairs: Iterable[Sequence[str]]
    if targets is not None:
        # Both sides are read to the end first, so that files which are out of step are never shown.
        left, right = list(as_lines(sources)), list(as_lines(targets))
        if any(map(str.strip, left[len(right) :] + right[len(left) :])):
            raise InputError(
                f"the source has {len(left)} lines and the target has {len(right)}: "
                "the two must correspond line by line"
            )
        pairs = zip(left, right, strict=False)
    elif isinstance(sources, TextFile) and _has_both_sides(sources):
        found = read_pairs(sources.path, None, sources.encoding, sources.field, sources.format)
        pairs = (pair[:2] for pair in found)
    else:
        sides = (line.strip().partition("\t") for line in as_lines(sources) if line.strip())
        return ((source, target.strip()) for source, _, target in sides)
    return ((source, target) for source, target in pairs if source.strip() and target.strip())


def _has_both_sides(file: TextFile) -> bool:
    return "," in file.field if file.field else (file.format or named_format(file.path)) == "tsv"


def _joined(sentences: list[dict[str, Floats]]) -> dict[str, Floats]:
    return {name: np.concatenate([s[name] for s in sentences], axis=1) for name in sentences[0]}
