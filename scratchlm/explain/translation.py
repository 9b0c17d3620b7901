"""The views of a sequence-to-sequence model, which reads its text a sentence at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.errors import InputError
from scratchlm.explain.attention import Alignment
from scratchlm.explain.gates import Gates
from scratchlm.explain.insides import embedding_views, map_views, training_views
from scratchlm.explain.passage import Passage, Word
from scratchlm.explain.predictions import NextWord, Predictions
from scratchlm.explain.view import View
from scratchlm.inference.decoding import Decoding, decode
from scratchlm.inference.protocol import LanguageModel
from scratchlm.models.seq2seq.model import Seq2SeqModel
from scratchlm.text.tokenizers import END


class Translations:
    """Sentence pairs, until either side has `limit` tokens.

    A source with no target, in `targets` or after a tab, gets the model's greedy translation.
    """

    def __init__(
        self, model: Seq2SeqModel, sources: Iterable[str], targets: Iterable[str] | None, limit: int
    ) -> None:
        self.model, self.is_cut, self.is_own = model, False, False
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
            target, self.is_own = Passage.of_ids(ids, vocabulary), True
        self.is_cut |= len(target) == room and not target[-1].is_end
        sides = source.known_to(self.model.source_vocabulary), target.known_to(vocabulary)
        self.pairs.append(sides)
        self.readings.append((decoder, target.ids(vocabulary)))

    def side(self, which: int) -> Passage:
        """All the sources, for 0, or all the targets, for 1."""
        return Passage(chain.from_iterable(pair[which] for pair in self.pairs))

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


def learned_views(model: Seq2SeqModel, read: Translations | None) -> dict[str, View]:
    """The curves, and a map for each language."""
    source, target = (read.side(which).tokens if read else [] for which in (0, 1))
    vectors = model.encoder.embed.parameters()["words.weight"].value
    maps = map_views("source_embeddings", model.source_vocabulary, vectors, source)
    for view in maps.values():
        view.title = "Source embeddings"
    return training_views(model) | embedding_views(model, target) | maps


def _line_pairs(sources: Iterable[str], targets: Iterable[str] | None) -> Iterator[tuple[str, str]]:
    """Yield each source with its target, or with "". As in training, half a pair is skipped."""
    if targets is None:
        sides = (line.strip().partition("\t") for line in sources if line.strip())
        yield from ((source, target.strip()) for source, _, target in sides)
        return
    # Both sides are read to the end first, so that files which are out of step are never shown.
    pairs = list(zip_longest(sources, targets))
    if any(None in pair and (pair[0] or pair[1] or "").strip() for pair in pairs):
        left, right = (sum(line is not None for line in side) for side in zip(*pairs, strict=True))
        raise InputError(
            f"the source has {left} lines and the target has {right}: "
            "the two must correspond line by line"
        )
    yield from (pair for pair in pairs if all(line and line.strip() for line in pair))


def _joined(sentences: list[dict[str, Floats]]) -> dict[str, Floats]:
    return {name: np.concatenate([s[name] for s in sentences], axis=1) for name in sentences[0]}
