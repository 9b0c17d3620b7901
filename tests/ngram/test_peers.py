"""Agreement with KenLM and NLTK, and with files that other toolkits wrote."""

import math
import random
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

from scratchlm import evaluate, score_sentences
from scratchlm.ngram import NgramCounts, read_arpa, train_ngram, write_arpa
from scratchlm.ngram.estimation import estimate
from scratchlm.ngram.methods import Smoother
from scratchlm.ngram.model import NgramModel
from scratchlm.ngram.settings import NgramSettings
from scratchlm.ngram.smoothing import kneser_ney
from tests.ngram.reference import zipf_text

LN_10 = math.log(10)
ARPA_FILES = [
    "cmuclmtk_100", "irstlm_wb_3gram", "kenlm_lmplz_3gram", "kenlm_test", "kenlm_test_nounk",
    "sphinx_quicklm_turtle", "srilm_style_5gram",
]  # fmt: skip
# From KenLM 0.3.0's lmplz and query, for each order: valid and test perplexity, the first three
# test sentences' log₁₀ p, and the discounts.
LOW = [[0.25656, 0.82888, 1.26492], [0.727802, 1.09876, 1.4713]]
HIGH = [[0.868879, 1.25462, 1.44822], [0.942828, 1.38314, 1.43173], [0.959671, 1.3879, 1.24171]]
KENLM_PTB = {
    2: (199.0181, 185.7049, [-14.630524, -74.252897, -69.567396],
        [LOW[0], [0.707725, 1.08384, 1.44316]]),
    3: (157.7653, 148.2815, [-14.937245, -70.3984, -62.789653],
        [*LOW, [0.84696, 1.22512, 1.38578]]),
    5: (148.0074, 141.1862, [-15.12561, -69.56619, -61.845138], LOW + HIGH),
}  # fmt: skip


@pytest.mark.parametrize("order", KENLM_PTB)
def test_kneser_ney_on_ptb(order, ptb):
    valid, test, sentences, discounts = KENLM_PTB[order]
    counts = NgramCounts(ptb["train"], order)
    model = train_ngram(counts)
    rows = model.describe()["ngrams"]
    assert [row["count"] for row in rows] == [10002, 264990, 586558, 717733, 737952][:order]
    # lmplz miscounts one unigram, which moves that order's third discount.
    textbook = [[*discounts[0][:2], 1.26227], *discounts[1:]]
    assert_allclose([row["discounts"] for row in rows], textbook, atol=1e-5)
    assert evaluate(model, ptb["valid"]).perplexity == pytest.approx(valid, rel=1e-4)
    assert evaluate(model, ptb["test"]).perplexity == pytest.approx(test, rel=1e-4)
    assert_allclose(score_sentences(model, ptb["test"])[:3] / LN_10, sentences, atol=1e-3)

    smoother = Smoother(NgramSettings(order), counts.vocabulary, ptb["train"].counts())
    smoother.estimate = lambda level, n: kneser_ney(level, discounts[n - 1])
    given = NgramModel(model.vocabulary, estimate(counts, smoother), {})
    assert_allclose(score_sentences(given, ptb["test"])[:3] / LN_10, sentences, atol=1e-4)
    assert math.log10(given.prob("<unk>")) == pytest.approx(-5.331237, abs=1e-5)


@pytest.mark.skipif(not shutil.which("lmplz"), reason="KenLM's lmplz is not on PATH")
def test_every_score_equals_lmplzs(tmp_path):
    # lmplz miscounts the n-grams of the newest word, unless it occurs just once.
    lines = [" ".join(sentence) for sentence in zipf_text(1500, words=3000)] + ["newest"]
    (tmp_path / "text").write_text("\n".join(lines) + "\n")
    command = ["lmplz", "-o", "4", "-S", "50M", "-T", ".", "--text", "text", "--arpa", "lm.arpa"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    test = zipf_text(300, seed=1, words=3000)
    theirs = score_sentences(read_arpa(tmp_path / "lm.arpa"), test)
    assert_allclose(score_sentences(train_ngram(lines, 4), test), theirs, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        *({"order": order} for order in (1, 2, 3, 6)),
        *({"smoothing": name} for name in ("katz", "witten-bell", "absolute", "add-k")),
        {"smoothing": "jelinek-mercer", "lambdas": [0.8, 0.4]},
        {"order": 4, "cutoffs": [0, 0, 1]},
        {"order": 4, "prune": 1e-4},
        {"order": 4, "prune": 10},
    ],
    ids=str,
)
def test_kenlm_reads_what_we_write(options, tmp_path):
    kenlm = pytest.importorskip("kenlm")
    model = train_ngram(zipf_text(300), **options)
    write_arpa(model, tmp_path / "lm.arpa")
    peer = kenlm.Model(str(tmp_path / "lm.arpa"))
    lines = [" ".join(sentence) for sentence in zipf_text(100, seed=1)]
    assert_allclose(score_sentences(model, lines) / LN_10, list(map(peer.score, lines)), atol=1e-4)
    orders = [order for line in lines for _, order, _ in peer.full_scores(line)]
    assert [trace.order for line in lines for trace in model.trace(line)] == orders


def entries(path):
    """A file's n-grams, with their log₁₀ p and back-off weight, read with no care at all."""
    table, n = {}, 0
    for line in path.read_text(encoding="utf-8").rpartition("\\data\\")[2].splitlines():
        n += line.startswith("\\")
        if n and len(fields := line.replace("<UNK>", "<unk>").split()) > n:
            table[tuple(fields[1 : n + 1])] = float(fields[0]), float([*fields, 0][n + 1])
    return {("<unk>",): (-100, 0), **table}


def back_off(table, ngram):
    if ngram in table:
        return table[ngram][0]
    return table.get(ngram[:-1], (0, 0))[1] + back_off(table, ngram[1:])


@pytest.mark.parametrize("name", ARPA_FILES)
def test_files_from_other_toolkits(name, data, tmp_path):
    path = data / "arpa" / f"{name}.arpa"
    model, table, rng = read_arpa(path), entries(path), random.Random(0)
    ngrams = [[w for w in ngram if w not in ("<s>", "</s>")] for ngram in table]
    ngrams = [ngram for ngram in ngrams if ngram]
    sentences = [[w for ngram in rng.choices(ngrams, k=3) for w in ngram] for _ in range(300)]
    sentences.append([*sentences[0], "<unk>", *sentences[1]])
    expected = [
        sum(back_off(table, s[max(t - model.order, 0) : t]) for t in range(2, len(s) + 1))
        for s in (("<s>", *sentence, "</s>") for sentence in sentences)
    ]
    assert_allclose(score_sentences(model, sentences) / LN_10, expected, rtol=1e-6)
    write_arpa(model, tmp_path / "lm.arpa")
    peer = pytest.importorskip("kenlm").Model(str(tmp_path / "lm.arpa"))
    assert_allclose([peer.score(" ".join(s)) for s in sentences], expected, rtol=1e-5)


@pytest.mark.parametrize("smoothing", ["mle", "witten-bell", "absolute"])
def test_bigrams_equal_nltks(smoothing):
    lm = pytest.importorskip("nltk.lm")
    corpus = zipf_text(100, words=20)
    padded = [["<s>", *sentence, "</s>"] for sentence in corpus]
    peer = {
        "mle": lm.MLE,
        "witten-bell": lm.WittenBellInterpolated,
        "absolute": lm.AbsoluteDiscountingInterpolated,
    }[smoothing](2)
    bigrams = [list(zip(s, s[1:], strict=False)) for s in padded]  # noqa: RUF007
    peer.fit([[*pairs, *((w,) for _, w in pairs)] for pairs in bigrams], np.concatenate(padded))
    options = {"discount": 0.75} if smoothing == "absolute" else {}
    model = train_ngram(corpus, 2, smoothing, **options)
    for h in ("<s>", "w1", "w7"):
        # NLTK leaves unigrams unsmoothed, so each side's own unigrams are taken out.
        weight = model.trace([h, "<unk>"] if h != "<s>" else ["<unk>"])[-2].steps[0].factor
        for w in model.vocabulary.words[2:]:
            ours = model.prob(w, [h]) - weight * model.prob(w)
            assert ours == pytest.approx(peer.score(w, [h]) - weight * peer.score(w), abs=1e-6)
