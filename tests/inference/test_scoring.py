import math

import numpy as np
import pytest
from pytest import approx

import scratchlm
from scratchlm import Corpus, Tokenizer, Vocabulary
from scratchlm.errors import InputError, ScratchlmWarning
from scratchlm.inference.scoring import score_texts
from tests.contract import check_language_model
from tests.inference.table import GARDEN_PATH, Table

MODEL = Table(GARDEN_PATH)


def test_three_methods_make_a_model():
    check_language_model(MODEL, text="a b\nz\na a\n")


def test_perplexity_by_hand():
    result = scratchlm.evaluate(MODEL, "a b\nzebra")
    assert (result.tokens, result.oov) == (5, 1)
    assert result.perplexity == approx((0.5 * 0.3 * 0.9 * 0.1 * 1) ** (-1 / 5))
    assert result.perplexity_without_oov == approx((0.5 * 0.3 * 0.9 * 1) ** (-1 / 4))
    assert result.nats_per_token == approx(math.log(result.perplexity))


def test_sentences_and_tokens_by_hand():
    assert scratchlm.score_sentences(MODEL, ["b", "a"]) == approx([math.log(0.36), math.log(0.2)])
    first, end = scratchlm.score_tokens(MODEL, "zebra")
    assert (first.token, first.log_prob) == ("<unk>", approx(math.log(0.1)))
    assert (first.branching_factor, first.exp_entropy) == (approx(10), None)
    assert (end.token, end.branching_factor) == ("</s>", approx(1))


def test_an_impossible_text_has_infinite_perplexity():
    assert scratchlm.evaluate(MODEL, "b b").perplexity == math.inf


def test_what_is_no_language_model_is_refused():
    with pytest.raises(InputError, match="not a next-word model"):
        scratchlm.evaluate("model.npz", "a")


def test_the_geometric_mean_of_the_branching_factors_is_the_perplexity():
    tokens = scratchlm.score_tokens(MODEL, "a b", exp_entropy=True)
    mean = math.prod(token.branching_factor for token in tokens) ** (1 / 3)
    assert mean == approx(scratchlm.evaluate(MODEL, "a b").perplexity)
    assert tokens[0].exp_entropy == approx(1 / (0.5**0.5 * 0.4**0.4 * 0.1**0.1))


def test_each_item_gets_exactly_one_score():
    blank, two_lines, ended = scratchlm.score_sentences(MODEL, [" ", "b\n\na", "b\r\n"])
    assert (blank, two_lines, ended) == approx([-math.inf, math.log(0.36 * 0.2), math.log(0.36)])
    assert scratchlm.score_sentences(MODEL, [["b"], []]) == approx([math.log(0.36), -math.inf])
    assert len(scratchlm.score_sentences(MODEL, "b\n\na")) == 2
    assert len(scratchlm.score_sentences(MODEL, [])) == 0


def test_an_unknown_word_pays_for_its_spelling():
    text = "a b\n\nzèbre\n<unk>\n"
    bits = -math.log2(0.5 * 0.3 * 0.9 * 0.1 * 0.1) + (7 + 6) * math.log2(257)
    expected = bits / (len(text.encode()) - 1)  # The model pays nothing for the blank line.
    own = Corpus.from_text(text)
    for same in (text, text.replace("\n", "\r\n"), own, own.limited(vocab_size=2)):
        assert scratchlm.evaluate(MODEL, same).bits_per_byte == approx(expected)
    scores = score_texts(MODEL, ["b", text, "b"])
    assert scores.bits_per_byte[:2] == approx([-math.log2(0.36) / 2, expected])
    assert (scores.oov.tolist(), scores.tokens.tolist()) == ([0, 2, 0], [2, 7, 2])
    assert scores.perplexity[0] == approx(0.36**-0.5)
    assert scratchlm.evaluate(MODEL, Corpus(own.ids, own.vocabulary)).bits_per_byte is None


class Letters(Tokenizer):
    def tokenize(self, sentence):
        return [word for word in super().tokenize(sentence) if word.isalpha()]


@pytest.mark.filterwarnings("ignore:the counts of order")
@pytest.mark.parametrize(
    ("tokenizer", "padded"),
    [
        (Tokenizer(), "kéz qx" + " " * 300),
        (Tokenizer(), "\n\t \n  kéz \u3000\xa0\t qx\r\n\n\n"),
        (Tokenizer(), "ke\u0301z qx"),
        (Tokenizer(lowercase=True), "\u212aÉZ qx"),
        (Tokenizer(unit="paragraph"), "\n\nkéz   \n   qx\n\n\n"),
        (Tokenizer("whitespace"), "<s> <s> <s> kéz qx </s> </s>"),
        (Tokenizer("ascii_whitespace"), "<s> kéz \v\f qx "),
        (Tokenizer("char", lowercase=True), "\u212ae\u0301z qx"),
        (Letters(), "kéz 1234567890 ... qx !!!"),
    ],
    ids=ascii,
)
def test_what_a_tokenizer_drops_changes_no_score(tokenizer, padded, tmp_path):
    model = scratchlm.train_ngram(Corpus.from_text("kéz is not qx", tokenizer))
    plain = score_texts(model, ["kéz qx"])
    expected = approx(-plain.log_prob[0] / math.log(2) / len("kéz qx\n".encode()))
    assert plain.bits_per_byte[0] == score_texts(model, [padded]).bits_per_byte[0] == expected
    (tmp_path / "a.txt").write_bytes(padded.encode())
    for text in (padded, Corpus.from_files(tmp_path / "a.txt", tokenizer)):
        assert scratchlm.evaluate(model, text).bits_per_byte == expected


class Uniform(scratchlm.LanguageModel):
    def __init__(self, vocabulary):
        self.vocabulary = vocabulary

    def start(self, batch=1):
        return (np.zeros(batch),)

    def log_probs(self, state):
        return np.full((len(state[0]), len(self.vocabulary)), -math.log(len(self.vocabulary)))

    def advance(self, state, ids):
        return state


def test_bits_per_byte_with_no_unknown_token():
    model = Uniform(
        Vocabulary(["a", "é", " ", "$"], Tokenizer("char"), unk=None, start="$", end="$")
    )
    result = scratchlm.evaluate(model, "a é\n")
    assert (result.oov, result.bits_per_byte) == (0, approx(4 * 2 / 5))
    assert score_texts(model, ["a é"]).bits_per_byte == approx([4 * 2 / 5])


def test_a_text_of_mostly_unknown_words_is_reported():
    with pytest.warns(ScratchlmWarning, match=r"75% .*\(12 of 16\).*tokenizer='char'"):
        scratchlm.evaluate(MODEL, ["Ann", "Bo", "Cy", "a"] * 4)


class OwnScore(Table):
    def score(self, corpus, *, stream=True):
        return self.table[np.roll(corpus.ids, 1), corpus.ids]


@pytest.mark.parametrize("kind", [Table, OwnScore])
@pytest.mark.parametrize("row", [{"</s>": 0.9, "a": 0.9}, {"</s>": 0.5}, {"</s>": 200}])
def test_probabilities_that_do_not_sum_to_one_are_refused_wherever_they_are(kind, row):
    model = kind({**GARDEN_PATH, "b": row})
    assert scratchlm.evaluate(model, "a a").perplexity > 1
    for score in (scratchlm.evaluate, scratchlm.score_sentences, scratchlm.score_tokens):
        with pytest.raises(InputError, match=f"{kind.__name__} do not sum to 1"):
            score(model, "a a a b")
    model.normalized = False
    assert np.isnan(score_texts(model, ["b"]).perplexity[0])
