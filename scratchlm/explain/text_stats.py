"""A text's counts, and the laws that make n-grams sparse."""

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.writing import PathLike, replacing
from scratchlm.errors import InputError
from scratchlm.explain.plotting import BLUE, ORANGE, PHONE, Axes, Figure, Plot, log_scale, styled
from scratchlm.explain.settings import Counting, plot_format
from scratchlm.explain.summary import facts
from scratchlm.ngram.counts import NgramCounts
from scratchlm.ngram.kernels import UNSEEN
from scratchlm.text.corpus import Corpus, Text

_HELD_OUT = 0.1
_COVERAGES = (50, 90, 95, 99)

EXPONENTS = (
    "Zipf's exponent says how fast counts fall with rank: at 1, the second word is half as "
    "frequent as the first. Heaps' says how fast new words come: at 0.5, four times the text has "
    "twice the types."
)


def stats(
    text: Corpus | Text, valid: Corpus | Text | None = None, *, order: int = Counting.order
) -> "TextStats":
    """Count a text. Unseen n-grams are those of `valid`, or else of the text's last tenth."""
    order = Counting(order).order
    corpus = text if isinstance(text, Corpus) else Corpus.from_text(text)
    tokenizer = corpus.vocabulary.tokenizer
    if len(corpus.ids) == len(corpus):
        raise InputError("the text has no tokens, only line ends: add text")
    if valid is None:
        unseen = unseen_shares(*corpus.split(_HELD_OUT), order) if len(corpus.ids) > 2 else []
    else:
        valid = valid if isinstance(valid, Corpus) else Corpus.from_text(valid, tokenizer)
        if valid.vocabulary.tokenizer != tokenizer:
            raise InputError("the two texts were tokenised differently: use one Tokenizer")
        unseen = unseen_shares(corpus, valid, order)
    return TextStats(corpus, np.array(unseen))


def unseen_shares(train: Corpus, held_out: Corpus, order: int) -> list[float]:
    """For n = 1, 2, …, the share of the held-out n-grams that the training text never has.

    Every occurrence counts. Sentences are padded as for `NgramCounts`, and `<s>` is no unigram.
    The list stops early if no sentence is long enough.
    """
    trie = NgramCounts(train, order)._trie
    start, end = held_out.vocabulary.start_id, held_out.vocabulary.end_id
    train_ids = train.vocabulary.ids_of(held_out.vocabulary)
    is_known = np.array([word in train.vocabulary for word in held_out.vocabulary])
    is_seen = is_known & (train.counts()[train_ids] > 0)
    is_seen[start] = True
    padded = np.insert(held_out.ids, held_out.offsets[:-1], start)
    is_start = np.zeros(len(padded), bool)  # One token may both start and end a sentence.
    is_start[held_out.offsets[:-1] + np.arange(len(held_out))] = True
    # The n-grams that end at `ends` have these nodes in the trie. Each round adds a word to them.
    ends, nodes = np.arange(len(padded)), np.where(is_seen[padded], train_ids[padded] + 1, UNSEEN)
    shares = [float(np.mean(nodes[~is_start] == UNSEEN))]
    for _ in range(1, order):
        goes_on = (padded[ends] != end) | is_start[ends]
        if not goes_on.any():
            break
        ends, contexts = ends[goes_on] + 1, nodes[goes_on]
        possible = (contexts != UNSEEN) & is_seen[padded[ends]]
        nodes = np.full(len(ends), UNSEEN)
        nodes[possible] = trie.children(contexts[possible], train_ids[padded[ends[possible]]])
        shares.append(float(np.mean(nodes == UNSEEN)))
    return shares


class TextStats(Plot):
    """What `stats` returns. `</s>` counts as neither a token nor a type.

    - `words` and `counts` (types,) are in order of rank, and `coverage[k − 1]` is the share of
      the tokens that the first k cover.
    - `unseen[n − 1]` is the share of held-out n-grams that are new.
    - `growth` (2, points) is numbers of tokens, and how many types they hold.

    Zipf's law is count ∝ rank⁻ᵅ, and Heaps' is types ∝ tokensᵝ. Both are fitted to points that
    are evenly spaced on the logarithmic axis, or the many rare words would dominate the fit.
    """

    title = "Text statistics"

    def __init__(self, corpus: Corpus, unseen: Floats) -> None:
        ids, counts = corpus.ids[corpus.ids != corpus.vocabulary.end_id], corpus.counts()
        counts[corpus.vocabulary.end_id] = 0
        ranked = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        self.sentences, self.tokens, self.types = len(corpus), len(ids), len(ranked)
        self.words, self.counts = corpus.vocabulary.labels(ranked), counts[ranked]
        self.coverage: Floats = self.counts.cumsum() / self.tokens
        self.unseen = unseen

        first_seen = np.full(len(counts), len(ids), np.int32)
        np.minimum.at(first_seen, ids, np.arange(len(ids), dtype=np.int32))
        # In the first few tokens nearly every word is new, whatever the language.
        sizes = _log_spaced(min(100, len(ids) // 10 + 1), len(ids))
        self.growth: Ids = np.array([sizes, np.sort(first_seen).searchsorted(sizes)])
        self._heaps_coefficient, self.heaps_exponent = _power_law(*self.growth)

        repeated = int((self.counts > 1).sum())  # The many counts of 1 would flatten the line.
        ranks = _log_spaced(1, repeated if repeated > 1 else self.types)
        self._zipf_coefficient, slope = _power_law(ranks, self.counts[ranks - 1])
        self.zipf_exponent = slope and -slope

    def describe(self) -> dict[str, object]:
        """What `scratchlm stats` prints, as JSON values."""
        round_sizes = (k * 10**power for power in range(1, 9) for k in (1, 2, 5))
        sizes = [*(size for size in round_sizes if size < self.types), self.types]
        # Whole numbers are compared, so that a share of exactly 90% is not lost to rounding.
        covered = 100 * self.counts.cumsum(dtype=np.int64)
        needed = covered.searchsorted(np.array(_COVERAGES, np.int64) * self.tokens) + 1
        return {
            "sentences": self.sentences,
            "tokens": self.tokens,
            "types": self.types,
            "types_seen_once": int(np.count_nonzero(self.counts == 1)),
            "zipf_exponent": self.zipf_exponent,
            "zipf_coefficient": self._zipf_coefficient,
            "heaps_exponent": self.heaps_exponent,
            "heaps_coefficient": self._heaps_coefficient,
            "coverage": [{"vocab_size": k, "share": float(self.coverage[k - 1])} for k in sizes],
            "to_cover": [
                {"percent": percent, "vocab_size": size}
                for percent, size in zip(_COVERAGES, needed.tolist(), strict=True)
            ],
            "unseen": [{"order": n, "share": x} for n, x in enumerate(self.unseen.tolist(), 1)],
        }

    def save(self, path: PathLike) -> None:
        """Write the plot as .png, .svg or .pdf, or a page with the numbers too as .html."""
        suffix, figure = plot_format(path), self.figure()
        with replacing(path) as file, styled():
            if suffix in ("html", "htm"):
                file.write(self._document().encode())
            else:
                figure.savefig(file, format=suffix, dpi=150)

    def _draw(self, figure: Figure, narrow: bool) -> None:
        figure.set_size_inches((PHONE, 11) if narrow else (9, 6.4))
        zipf, heaps, coverage, unseen = figure.subplots(*((4, 1) if narrow else (2, 2))).ravel()
        ranks = _log_spaced(1, self.types, 400)
        slope = self.zipf_exponent and -self.zipf_exponent
        _draw_law(zipf, ranks, self.counts[ranks - 1], self._zipf_coefficient, slope)
        zipf.set(title="Zipf's law", xlabel="rank", ylabel="count")
        _draw_law(
            heaps, self.growth[0], self.growth[1], self._heaps_coefficient, self.heaps_exponent
        )
        heaps.set(title="Heaps' law", xlabel="tokens", ylabel="types")
        coverage.plot(ranks, 100 * self.coverage[ranks - 1], color=BLUE)
        log_scale(coverage, "x")
        coverage.set(title="Coverage", xlabel="vocabulary size", ylabel="% of tokens")
        unseen.bar(np.arange(1, len(self.unseen) + 1), 100 * self.unseen, color=BLUE)
        unseen.set(title="Unseen n-grams", xlabel="order", ylabel="% of held-out n-grams")
        unseen.locator_params("x", integer=True, min_n_ticks=1)
        for axes in (coverage, unseen):
            axes.set_ylim(0, 101)
            axes.grid(axis="y")

    def _body(self) -> str:
        return self._svg() + "".join(facts(self.describe())) + f"<p>{EXPONENTS}</p>"


def _log_spaced(first: int, last: int, points: int = 100) -> Ids:
    """Distinct whole numbers, about evenly spaced in their logarithms."""
    return np.unique(np.geomspace(first, last, points).round().astype(np.int64))


def _power_law(x: Ids, y: Ids) -> tuple[float | None, float | None]:
    """C and e in y = C xᵉ, from the least-squares line through (log x, log y), if there is one."""
    if len(x) < 2:
        return None, None
    slope, intercept = np.polyfit(np.log(x), np.log(y), 1)
    return float(np.exp(intercept)), float(slope)


def _draw_law(axes: Axes, x: Ids, y: Ids, factor: float | None, slope: float | None) -> None:
    axes.plot(x, y, ".", color=BLUE, markersize=4, label="this text")
    if factor is not None and slope is not None:
        axes.plot(x, factor * x**slope, "--", color=ORANGE, label=f"slope {slope:.2f}")
    log_scale(axes, "xy")
    axes.grid()
    axes.legend()
