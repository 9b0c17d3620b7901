"""Translating with a sequence-to-sequence model, and measuring how well it does."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from scratchlm.errors import InputError, MissingExtraError, ScratchlmWarning, import_extra
from scratchlm.inference.decoding import decode
from scratchlm.inference.scoring import Evaluation, summarize
from scratchlm.models.seq2seq import Seq2SeqModel
from scratchlm.models.settings import Translating
from scratchlm.text.files import split_lines
from scratchlm.text.parallel import as_parallel
from scratchlm.text.vocabulary import EOS

LONGEST_SENTENCE = 5000
"""In tokens. Attention's cost grows with the square of the length."""


@dataclass(frozen=True)
class TranslationEvaluation(Evaluation):
    """The targets' perplexity given their sources, and the BLEU of the model's translations."""

    bleu: float | None
    pairs: int
    dropped_pairs: int


def translate(model: Seq2SeqModel, text: str | Iterable[str], **options: Any) -> Any:
    """A string for a string, or a list for lines: one line out for each line in.

    The keywords are the fields of `Translating`. Each line is decoded on its own, so its
    translation does not depend on the others.
    """
    lines = split_lines(text) if isinstance(text, str) else text
    translations = list(translate_lines(model, lines, Translating(**options)))
    return "\n".join(translations) if isinstance(text, str) else translations


def translate_lines(model: Any, lines: Iterable[str], settings: Translating) -> Iterator[str]:
    """Yield each line's translation as soon as it is ready."""
    return (model.vocabulary.decode(ids) for ids in _translate(_required(model), lines, settings))


def evaluate_translation(model: Seq2SeqModel, pairs: Any, **options: Any) -> TranslationEvaluation:
    """Evaluate on a `ParallelCorpus`, or on (source, target) strings. Keywords go to `translate`.

    BLEU is sacrebleu's, on the model's own tokens, against references with no `<unk>`.
    For a character model, sacrebleu cuts the words.
    """
    corpus = as_parallel(pairs, _required(model).source_vocabulary, model.vocabulary)
    for pair, length in zip(corpus.pairs, corpus.lengths(), strict=True):
        _refuse_too_long(length - 1, pair.line)
    evaluation, bleu = summarize(model.score(corpus), corpus.target.ids), None
    try:
        sacrebleu = import_extra("sacrebleu", "mt")
    except MissingExtraError as error:
        warnings.warn(f"no BLEU, since {error}", ScratchlmWarning, stacklevel=2)
    else:
        tokenizer = model.vocabulary.tokenizer
        space, words = ("", "13a") if tokenizer.kind == "char" else (" ", "none")
        outputs = _translate(model, [pair.source for pair in corpus.pairs], Translating(**options))
        hypotheses = [space.join(model.vocabulary.tokens(ids)) for ids in outputs]
        references = [space.join(tokenizer.tokenize(pair.target)) for pair in corpus.pairs]
        bleu = sacrebleu.corpus_bleu(hypotheses, [references], tokenize=words, force=True).score
    return TranslationEvaluation(
        **asdict(evaluation), bleu=bleu, pairs=len(corpus), dropped_pairs=corpus.dropped
    )


def _translate(
    model: Seq2SeqModel, lines: Iterable[str], settings: Translating
) -> Iterator[list[int]]:
    decoding = settings.decoding()
    long, unfinished = [], []
    for number, line in enumerate(lines, 1):
        length = len(model.source_vocabulary.encode(line)) if line.strip() else 0
        _refuse_too_long(length, number)
        if not length:
            yield []
            continue
        if length > model.settings.max_length:
            long.append(number)
        decoder = model.given(line)
        limited = replace(decoding, max_tokens=settings.max_tokens or 2 * length + 50)
        # Seeded by the line's own text, so that a sample does not depend on its neighbours either.
        seed = None if settings.seed is None else [settings.seed, *map(ord, line)]
        ids = decode(
            decoder,
            decoder.start(),
            limited,
            one_sentence=True,
            length_penalty=settings.length_penalty,
            rng=np.random.default_rng(seed),
        )
        if ids[-1] != EOS:
            unfinished.append(number)
        yield [token for token in ids if token != EOS]
    _warn(long, f"longer than any that it was trained on ({model.settings.max_length} tokens)")
    _warn(unfinished, "whose translation was stopped at --max-tokens")


def _required(model: Any) -> Seq2SeqModel:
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
        warnings.warn(message, ScratchlmWarning, stacklevel=3)
