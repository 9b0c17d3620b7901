"""Pairs of sentences: a source, and the target that translates, answers or sums it up."""

from collections.abc import Iterable, Sequence
from itertools import chain, compress

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm._support.writing import PathLike
from scratchlm.errors import InputError, SettingsError, option, warn
from scratchlm.text.corpus import Corpus, held_out_cuts
from scratchlm.text.files import DEFAULT_ENCODING
from scratchlm.text.pairs import Pair, read_pairs
from scratchlm.text.tokenizers import Tokenizer, learn_tokenizer
from scratchlm.text.vocabulary import Vocabulary


class ParallelCorpus:
    """Two corpora, `source` and `target`, whose sentences correspond. `pairs` keeps their text.

    A pair with a blank side is dropped whole, with a warning, and counted in `dropped`.
    """

    def __init__(
        self, pairs: Sequence[Pair], source: Corpus, target: Corpus, dropped: int = 0
    ) -> None:
        self.pairs, self.source, self.target, self.dropped = pairs, source, target, dropped

    @classmethod
    def from_files(
        cls,
        source: PathLike,
        target: PathLike | None = None,
        tokenizer: Tokenizer | None = None,
        *,
        vocab_size: int | None = None,
        min_count: int | None = None,
        encoding: str = DEFAULT_ENCODING,
        field: str | None = None,
        format: str | None = None,
    ) -> "ParallelCorpus":
        """Read two files that correspond line by line, or one that has both sides.

        `field` names the two sides of a table or of JSON Lines, as in "de,en".
        """
        pairs = read_pairs(source, target, encoding, field, format)
        return cls.from_pairs(pairs, tokenizer, vocab_size=vocab_size, min_count=min_count)

    @classmethod
    def from_pairs(
        cls,
        pairs: Iterable[Pair | Sequence[str]],
        tokenizer: Tokenizer | None = None,
        *,
        vocab_size: int | None = None,
        min_count: int | None = None,
        fused: bool = True,
    ) -> "ParallelCorpus":
        """Take (source, target) strings. Each side gets a vocabulary of its own."""
        tokenizer = tokenizer or Tokenizer()
        if tokenizer.unit != "line" or tokenizer.keep_blank_lines:
            raise SettingsError(
                "pairs go line by line: "
                f"leave out {option('unit')} and {option('keep_blank_lines')}"
            )
        numbered = [_numbered(pair, line) for line, pair in enumerate(pairs, 1)]
        # One tokenizer learns from both sides, so that a name is cut alike in each.
        both_sides = (side for pair in numbered for side in pair[:2])
        tokenizer = learn_tokenizer(tokenizer, both_sides, vocab_size, min_count, fused=fused)
        kept: list[Pair] = []
        blank: list[Pair] = []
        for pair in numbered:
            has_both = all(side.strip() and tokenizer.tokenize(side) for side in pair[:2])
            (kept if has_both else blank).append(pair)
        if not kept:
            raise InputError("the text is empty: no pair has text on both sides")
        _warn_dropped(blank, "a blank side")
        sides = [pair.source for pair in kept], [pair.target for pair in kept]
        if (tokens := tokenizer.all_tokens) is None:
            words = chain.from_iterable(map(tokenizer.tokenize, chain(*sides)))
            vocabulary = Vocabulary(words, tokenizer)
        else:
            vocabulary = Vocabulary(tokens, tokenizer, unk=None)
        source, target = (Corpus.from_sentences(side, vocabulary, fused=fused) for side in sides)
        if tokens is None:  # Each side keeps only the words that it has.
            limits = {"vocab_size": vocab_size, "min_count": min_count}
            source, target = source.limited(**limits), target.limited(**limits)
        return cls(kept, source, target, len(blank))

    def __len__(self) -> int:
        return len(self.pairs)

    def __repr__(self) -> str:
        return f"<ParallelCorpus of {len(self):,} pairs>"

    @property
    def tokens(self) -> int:
        """The number of the target's tokens, end tokens included."""
        return self.target.tokens

    def unknown_words(self) -> tuple[int, int]:
        """`Corpus.unknown_words` of both sides together."""
        source, target = self.source.unknown_words(), self.target.unknown_words()
        return source[0] + target[0], source[1] + target[1]

    def checksum(self, start: int = 0) -> int:
        """`Corpus.checksum` of the source and then the target."""
        return self.target.checksum(self.source.checksum(start))

    def counts(self) -> Ids:
        """How often each word of the target's vocabulary occurs."""
        return self.target.counts()

    def lengths(self) -> Ids:
        """The number of tokens, with `</s>`, on each pair's longer side."""
        return np.maximum(np.diff(self.source.offsets), np.diff(self.target.offsets))

    def split(
        self, fraction: float, *, spread: bool = False
    ) -> tuple["ParallelCorpus", "ParallelCorpus"]:
        """Hold out this fraction of the pairs: (the rest, the held-out part).

        That part is the last pairs or, with `spread`, blocks spread evenly through them all.
        """
        held = max(round(len(self) * fraction), 1)
        if held >= len(self):
            raise InputError(
                f"there are too few pairs to hold some out: add text, or pass {option('valid')}"
            )
        cuts = held_out_cuts(np.arange(len(self) + 1), held, spread)
        is_held = np.searchsorted(cuts, np.arange(len(self)), side="right") % 2 == 1
        return self._take(np.flatnonzero(~is_held)), self._take(np.flatnonzero(is_held))

    def shuffled(self, rng: np.random.Generator) -> "ParallelCorpus":
        """The same pairs in a random order."""
        return self._take(rng.permutation(len(self)))

    def without_longer_than(self, tokens: int) -> "ParallelCorpus":
        """Drop, with a warning, the pairs that have more tokens than this on either side."""
        is_long = self.lengths() > tokens + 1
        if is_long.all():
            raise InputError(
                f"every pair is longer than {tokens} tokens: raise {option('max_length')}"
            )
        long = list(compress(self.pairs, is_long))
        _warn_dropped(long, f"a side longer than {option('max_length')}, {tokens} tokens")
        return self._take(np.flatnonzero(~is_long)) if long else self

    def _take(self, numbers: Ids) -> "ParallelCorpus":
        source, target = (
            side.ranges(side.offsets[numbers], side.offsets[numbers + 1])
            for side in (self.source, self.target)
        )
        return ParallelCorpus([self.pairs[i] for i in numbers], source, target, self.dropped)


def as_parallel(
    text: ParallelCorpus | Iterable[Pair | Sequence[str]], source: Vocabulary, target: Vocabulary
) -> ParallelCorpus:
    """A parallel corpus, or (source, target) strings, under a model's own ids."""
    if not isinstance(text, ParallelCorpus):
        text = ParallelCorpus.from_pairs(text, target.tokenizer, fused=False)
    if text.target.vocabulary.tokenizer != target.tokenizer:
        raise InputError("these pairs were tokenised differently: pass model.vocabulary.tokenizer")
    sides = text.source.renumbered(source), text.target.renumbered(target)
    return ParallelCorpus(text.pairs, *sides, text.dropped)


def _numbered(pair: Pair | Sequence[str], line: int) -> Pair:
    if isinstance(pair, Pair):
        return pair
    if not (isinstance(pair, list | tuple) and list(map(type, pair)) == [str, str]):
        raise InputError(f"pair {line} must be two strings, the source and the target")
    return Pair(pair[0], pair[1], line)


def _warn_dropped(pairs: Sequence[Pair], reason: str) -> None:
    if pairs:
        warn(
            f"dropped {len(pairs)} pair{'s' * (len(pairs) > 1)} with {reason}; "
            f"the first is on line {pairs[0].line}"
        )
