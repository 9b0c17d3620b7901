"""Translating with a sequence-to-sequence model, and measuring how well it does."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from scratchlm._support.settings import setting, takes
from scratchlm.errors import InputError, MissingExtraError, import_extra, option, warn
from scratchlm.inference.decoding import Decoding, greedy_by_default
from scratchlm.inference.engine import stream_ids
from scratchlm.inference.prompts import Prompt
from scratchlm.inference.rows import ends_with, new_row
from scratchlm.inference.scoring import Evaluation, evaluation_of
from scratchlm.models.seq2seq.model import Seq2SeqModel
from scratchlm.text.files import split_lines
from scratchlm.text.pairs import Pair
from scratchlm.text.parallel import ParallelCorpus, as_parallel

LONGEST_SENTENCE = 5000
"""In tokens. Attention's cost grows with the square of the length."""


@dataclass(frozen=True)
class Translating(Decoding):
    """How `translate` chooses tokens. It is greedy, unless asked to search or to sample."""

    max_tokens: int | None = setting(  # type: ignore[assignment]
        None, "the longest translation (default: twice the source, and 50)", at_least=1
    )
    temperature: float | None = setting(  # type: ignore[assignment]
        None, "sample, dividing the logits by this", at_least=0
    )
    length_penalty: float = setting(
        1.0, "a beam ranks by log p / length to this power", at_least=0, at_most=10
    )


@dataclass(frozen=True)
class TranslationEvaluation(Evaluation):
    """The targets' perplexity given their sources, and the BLEU of the model's translations."""

    bleu: float | None
    pairs: int
    dropped_pairs: int


@takes(Translating)
def translate(model: Seq2SeqModel, text: str | Iterable[str], **options: Any) -> Any:
    """A string for a string, or a list for lines: one line out for each line in.

    Each line is decoded on its own, so its translation does not depend on the others.
    """
    lines = split_lines(text) if isinstance(text, str) else text
    translations = list(translate_lines(model, lines, Translating(**options)))
    return "\n".join(translations) if isinstance(text, str) else translations


def translate_lines(model: object, lines: Iterable[str], settings: Translating) -> Iterator[str]:
    """Yield each line's translation as soon as it is ready."""
    translator = _required(model)
    for ids in _translate(translator, lines, settings):
        text = translator.vocabulary.decode(ids)
        yield " ".join(split_lines(text))  # A subword may be a newline.


@takes(Translating)
def evaluate_translation(
    model: Seq2SeqModel, pairs: ParallelCorpus | Iterable[Pair | Sequence[str]], **options: Any
) -> TranslationEvaluation:
    """Evaluate on a `ParallelCorpus`, or on (source, target) strings. Keywords go to `translate`.

    BLEU is sacrebleu's, on the model's own tokens, against references with no `<unk>`.
    For a model of characters or subwords, sacrebleu cuts the words.
    """
    settings = Translating(**options)
    corpus = as_parallel(pairs, _required(model).source_vocabulary, model.vocabulary)
    for pair, length in zip(corpus.pairs, corpus.lengths(), strict=True):
        _refuse_too_long(length - 1, pair.line)
    evaluation, bleu = evaluation_of(model.score(corpus), corpus.target), None
    try:
        sacrebleu = import_extra("sacrebleu", "mt")
    except MissingExtraError as error:
        warn(f"no BLEU, since {error}")
    else:
        vocabulary, tokenizer = model.vocabulary, model.vocabulary.tokenizer
        outputs = _translate(model, [pair.source for pair in corpus.pairs], settings)
        references = [tokenizer.tokenize(pair.target) for pair in corpus.pairs]
        if tokenizer.tokens_are_words:
            hypotheses = [" ".join(vocabulary.tokens(ids)) for ids in outputs]
            texts, words = [" ".join(tokens) for tokens in references], "none"
        else:
            hypotheses = [vocabulary.decode(ids) for ids in outputs]
            texts, words = [tokenizer.join(tokens) for tokens in references], "13a"
        bleu = sacrebleu.corpus_bleu(hypotheses, [texts], tokenize=words, force=True).score
    return TranslationEvaluation(
        **asdict(evaluation), bleu=bleu, pairs=len(corpus), dropped_pairs=corpus.dropped
    )


def _translate(
    model: Seq2SeqModel, lines: Iterable[str], settings: Translating
) -> Iterator[list[int]]:
    long, unfinished, ends = [], [], model.vocabulary.end_ids
    for number, line in enumerate(lines, 1):
        line = " ".join(split_lines(line))
        length = len(model.source_vocabulary.encode(line)) if line.strip() else 0
        _refuse_too_long(length, number)
        if not length:
            yield []
            continue
        if length > model.settings.max_length:
            long.append(number)
        decoder, limit = model.given(line), settings.max_tokens or 2 * length + 50
        decoding = Decoding(**greedy_by_default(**asdict(settings) | {"max_tokens": limit}))
        # Seeded by the line's own text, so that a sample does not depend on its neighbours either.
        seed = None if settings.seed is None else [settings.seed, *map(ord, line)]
        rng = np.random.default_rng(seed)
        row = new_row(decoder, Prompt(decoder.start()), decoding, ends_with(ends), rng)
        yield [token for token in stream_ids(row) if token not in ends]
        if row.finish_reason == "length":
            unfinished.append(number)
    _warn(long, f"longer than any that it was trained on ({model.settings.max_length} tokens)")
    _warn(unfinished, f"whose translation was stopped at {option('max_tokens')}")


def _required(model: object) -> Seq2SeqModel:
    if not isinstance(model, Seq2SeqModel):
        raise InputError(
            f"this {type(model).__name__} does not translate: make one with scratchlm train seq2seq"
        )
    return model


def _refuse_too_long(tokens: int, line: int) -> None:
    if tokens > LONGEST_SENTENCE:
        raise InputError(
            f"line {line} has {tokens:,} tokens, and the limit is {LONGEST_SENTENCE:,}: "
            "put one sentence on each line"
        )


def _warn(lines: list[int], what: str) -> None:
    if lines:
        message = (
            f"{len(lines)} sentence{'s' * (len(lines) > 1)} {what}; the first is line {lines[0]}"
        )
        warn(message)
