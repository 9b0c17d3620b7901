"""The views of a sequence-to-sequence model, which reads its text a sentence at a time."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.errors import InputError
from scratchlm.explain.attention import Alignment
from scratchlm.explain.curves import training_views
from scratchlm.explain.embedding_map import embedding_views, map_views
from scratchlm.explain.gates import Gates
from scratchlm.explain.passage import Passage, Word, cut_at
from scratchlm.explain.predictions import NextWord, Predictions
from scratchlm.explain.texts import Text, TextFile, as_lines
from scratchlm.explain.view import View
from scratchlm.inference.decoding import Decoding
from scratchlm.inference.engine import decode
from scratchlm.models.seq2seq.model import Seq2SeqModel
from scratchlm.text.files import named_format
from scratchlm.text.pairs import read_pairs
from scratchlm.text.tokenizers import END

Pairs = list[tuple[Passage, Passage]]


def translation_views(
    model: Seq2SeqModel, text: Text | None, targets: Text | None, limit: int, notices: list[str]
) -> dict[str, View]:
    """The views of sentence pairs, until either side has `limit` tokens. It adds to `notices`.

    A source with no target, in `targets` or after a tab, gets the model's greedy translation.
    """
    if text is None:
        notices.append("Give a source sentence to see its translation and alignment.")
    pairs = [] if text is None else _read_pairs(model, _line_pairs(text, targets), limit, notices)
    source, target = _side(pairs, 0).tokens, _side(pairs, 1).tokens
    vectors = model.encoder.embed.parameters()["words.weight"].value
    maps = map_views("source_embeddings", model.source_vocabulary, vectors, source)
    for view in maps.values():
        view.title = "Source embeddings"
    views = _pair_views(model, pairs) if pairs else {}
    return {**views, **training_views(model), **embedding_views(model, target), **maps}


def _read_pairs(
    model: Seq2SeqModel, lines: Iterable[tuple[str, str]], limit: int, notices: list[str]
) -> Pairs:
    pairs, vocabulary, is_cut = Pairs(), model.vocabulary, False
    for source_line, target_line in lines:
        room = limit - max(len(_side(pairs, 0)), len(_side(pairs, 1)))
        source = Passage.of_sentence(source_line, model.source_vocabulary.tokenizer, room + 1)
        if is_cut := len(source) > room:
            if pairs:  # Only a first sentence is shown in part.
                break
            source = Passage([*source[: room - 1], Word(END, END)])
        if target_line:
            target = Passage.of_sentence(target_line, vocabulary.tokenizer, room)
        else:
            greedy = Decoding(max_tokens=min(2 * len(source) + 48, room), temperature=0)
            decoder = model.given(source.tokens[:-1])  # It adds the </s> itself.
            ids = decode(decoder, decoder.start(), greedy, one_sentence=True)
            target = Passage.of_ids(ids, vocabulary)
            notices.append("No target was given, so this is the model's own translation.")
        pairs.append((source.known_to(model.source_vocabulary), target.known_to(vocabulary)))
        if is_cut := is_cut or (len(target) == room and not target[-1].is_end):
            break
    if not pairs:
        raise InputError("the text is empty: give a sentence, or no text at all")
    notices[:0] = [cut_at(limit)] * is_cut
    return pairs


def _side(pairs: Pairs, which: int) -> Passage:
    """All the sources, for 0, or all the targets, for 1."""
    return Passage(word for pair in pairs for word in pair[which])


def _pair_views(model: Seq2SeqModel, pairs: Pairs) -> dict[str, View]:
    """Each target given its source, with the true tokens as the decoder's inputs."""
    readings, weights, decoded, encoded = [], [], [], []
    for source, target in pairs:
        readings.append((model.given(source.tokens[:-1]), target.ids(model.vocabulary)))
        inputs = np.append(model.vocabulary.end_id, readings[-1][1])
        values = model.activations_of(source.ids(model.source_vocabulary), inputs)
        if "attention" in values:
            weights.append(values.pop("attention")[:-1])
        names = [name for name in values if name.startswith("source.")]
        encoded.append({name.removeprefix("source."): values.pop(name) for name in names})
        decoded.append({name: x[:, 1:] for name, x in values.items()})
    predictions = Predictions(readings, _side(pairs, 1))
    views: dict[str, View] = {"alignment": Alignment(weights, pairs)} if weights else {}
    views |= {"tokens": predictions, "next_word": NextWord(predictions, [x for x, _ in pairs])}
    views["gates"] = Gates(_joined(decoded), _side(pairs, 1))
    views["gates"].title += " of the decoder"
    views["source_gates"] = Gates(_joined(encoded), _side(pairs, 0))
    views["source_gates"].title += " of the forward encoder"
    return views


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
