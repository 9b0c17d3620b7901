import gzip
import math
import random

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, Tokenizer, score_sentences
from scratchlm.errors import InputError, ModelFileError, ScratchlmError
from scratchlm.ngram import read_arpa, train_ngram, write_arpa
from scratchlm.ngram.arpa import kernels, parsing
from scratchlm.ngram.spellings import spell
from tests.contract import check_language_model
from tests.ngram.reference import all_contexts, corpora, distributions, orders

ARPA = """\\data\\
ngram 1=5
ngram 2=3
ngram 3=1

\\1-grams:
-1\t<unk>\t0
-99\t<s>\t-0.5
-0.6\t</s>\t0
-0.4\tthé\t-0.25
-0.7\tcat\t-0.125

\\2-grams:
-0.3\t<s> thé\t-0.0625
-0.2\tthé cat\t0
-0.000096\tcat </s>\t0

\\3-grams:
-0.1\t<s> thé cat

\\end\\
"""
SENTENCES = ["thé cat", "thé thé", "cat"]
LOG10 = [-0.3 - 0.1 - 0.000096, -0.3 - (0.0625 + 0.25 + 0.4) - (0.25 + 0.6), -1.2 - 0.000096]


@pytest.fixture(params=["plain", "compiled"])
def read(request, tmp_path, monkeypatch):
    if request.param == "compiled":  # As for a large file, but in blocks of a line or two.
        monkeypatch.setattr(parsing, "_LINES_WORTH_COMPILING", 0)
        monkeypatch.setattr(parsing, "_BLOCK_CHARACTERS", 25)

    def read_text(text):
        (tmp_path / "lm.arpa").write_bytes(text.encode() if isinstance(text, str) else text)
        return scratchlm.load(tmp_path / "lm.arpa")

    return read_text


def log10(model, sentences):
    return score_sentences(model, sentences) / math.log(10)


LENIENT = {
    "as it is": ARPA,
    "a preamble": "Its mark is \\data\\\nngram 1=nr\n\\1-grams:\n\n" + ARPA,
    "spaces": ARPA.replace("\t", "  ").replace("\n", " \n"),
    "a padded header": ARPA.replace("ngram 1=", "ngram  1=    "),
    "an exponent": ARPA.replace("-0.000096", "-9.6e-05"),
    "CRLF and a BOM": "\ufeff" + ARPA.replace("\n", "\r\n"),
    "old Mac line ends": ARPA.replace("\n", "\r"),
    "long numbers": ARPA.replace("-0.2\t", f"-.2{'0' * 30}\t").replace("-0.1\t", " -00.10\t"),
    "no <unk>": ARPA.replace("-1\t<unk>\t0\n", "").replace("1=5", "1=4"),
    "no zero back-offs": ARPA.replace("\t0\n", "\n"),
    "a top-order back-off": ARPA.replace("<s> thé cat", "<s> thé cat\t-3"),
    "no blank lines": ARPA.replace("\n\n", "\n").strip(),
    "more blank lines": ARPA.replace("\n", "\n\n"),
    "capital markers": ARPA.replace("<unk>", "<UNK>").replace("s>", "S>"),
    "-inf": ARPA.replace("-99", "-inf"),
    "a probability for <s>": ARPA.replace("-99", "0"),
}


@pytest.mark.parametrize("name", LENIENT)
def test_read_leniently(name, read):
    model = read(LENIENT[name])
    assert_allclose(log10(model, SENTENCES), LOG10, rtol=1e-6)
    assert model.vocabulary.words[3:] == ("thé", "cat")
    assert model.vocabulary.tokenizer == Tokenizer("ascii_whitespace")
    assert model.prob("<s>") == 0
    assert math.log10(model.prob("dog")) == pytest.approx(-100 if name == "no <unk>" else -1)


def test_written_strictly(read, tmp_path):
    write_arpa(read(LENIENT["spaces"]), tmp_path / "out.arpa")
    written = (tmp_path / "out.arpa").read_bytes().decode().split("\n")
    for line, expected in zip(written, ARPA.split("\n"), strict=True):
        if "\t" not in expected:
            assert line == expected
            continue
        ours, theirs = line.split("\t"), expected.split("\t")
        assert ours.pop(1) == theirs.pop(1)
        assert list(map(float, ours)) == pytest.approx(list(map(float, theirs)))


def test_a_missing_prefix_or_suffix(read):
    no_prefix = read(ARPA.replace("-0.3\t<s> thé\t-0.0625\n", "").replace("2=3", "2=2"))
    assert log10(no_prefix, ["thé cat"]) == pytest.approx(-0.9 - 0.1 - 0.000096)
    no_suffix = read(ARPA.replace("-0.2\tthé cat\t0\n", "").replace("2=3", "2=2"))
    assert log10(no_suffix, ["thé cat"]) == pytest.approx(LOG10[0])
    for model in (no_prefix, no_suffix):
        model.normalized = False  # The file's numbers are made up.
        check_language_model(model, text="thé cat\ncat thé cat thé")
        assert model.pruned(1e-9).prob("cat", "<s> thé") == pytest.approx(10**-0.1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ngram 2=3", "ngram 2=three", "line 3: expected ngram 2=COUNT"),
        ("ngram 2=3", "ngram 2=4", "line 18: 3 2-grams end here, but the header says 4"),
        ("\\2-grams:", "\\3-grams:", r"line 13: expected \\2-grams:"),
        ("-0.2\t", "-0,2\t", "line 15: expected a log-probability"),
        ("-0.2\t", "0.2\t", "line 15: this is not the log"),
        ("-0.2\t", "nan\t", "line 15: this is not the log"),
        ("-0.25", "inf", "line 10: this is not the log"),
        ("thé cat\t0", "thé", "line 15: expected .* a 2-gram"),
        ("thé cat\t0", "thé cat cat\t0", "line 15: expected .* a 2-gram"),
        ("thé cat\t0", "thé dog\t0", "line 15: the word 'dog' is not among"),
        ("cat </s>", "thé cat", "line 16: this n-gram is also on line 15"),
        ("</s>", "dog", "line 21: the 1-grams have no </s>"),
        ("\\end\\\n", "", "line 20: the file stops here"),
    ],
)
def test_a_malformed_file_gets_its_line_number(old, new, message, read):
    with pytest.raises(ModelFileError, match=f"lm.arpa, {message}"):
        read(ARPA.replace(old, new))


@pytest.mark.parametrize("content", [b"", b"the cat sat\n", b"mmap lm\0\0\1", b"\x80\x04\x95\xff"])
def test_other_files_are_neither(content, read):
    with pytest.raises(ModelFileError, match="neither a scratchlm model nor ARPA"):
        read(content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding(encoding, read, tmp_path):
    with pytest.raises(InputError, match="encoding") as caught:
        read(ARPA.encode(encoding))
    assert "encoding" in str(caught.value)
    assert "thé" in read_arpa(tmp_path / "lm.arpa", encoding=encoding).vocabulary


def test_fuzzing_gives_a_model_or_a_clear_error(read):
    rng = random.Random(0)
    junk = [b"", b"\n", b"\t", b" ", b"-", b"\\", b"\0", b"\xff", b"9" * 30, b"nan", b"inf"]
    junk += [b"1e400", b"<s>", b"</s>", b"<UNK>", b"\\end\\", b"ngram 4=0\n", b"\xc2\xa0", b"0"]
    loaded = 0
    for _ in range(300):
        content = ARPA.encode()
        for _ in range(rng.randint(1, 3)):
            at, lines = rng.randrange(len(content)), content.split(b"\n")
            lines[rng.randrange(len(lines))] = rng.choice(lines)
            spliced = content[:at] + rng.choice(junk) + content[at + rng.randint(0, 4) :]
            content = rng.choices([spliced, b"\n".join(lines), content[: at + 1]], [8, 2, 1])[0]
        try:
            model = read(content)
        except ScratchlmError as error:
            assert "lm.arpa" in str(error) and "\n" not in str(error)
            continue
        loaded += 1
        assert not np.isnan(log10(model, [*SENTENCES, "dog"])).any()
        assert not np.isnan(model.log_probs(model.start())).any()
    assert loaded > 10


@given(
    corpora,
    orders,
    st.sampled_from(["kneser-ney", "absolute", "witten-bell", "jelinek-mercer", "katz", "add-k"]),
    st.sampled_from([None, 0.01]),
    st.sampled_from(["lm.arpa", "lm.arpa.gz", "lm.arpa.bz2"]),
)
def test_round_trip(tmp_path, corpus, order, smoothing, prune, name):
    model = train_ngram(corpus, order, smoothing, valid=corpus[:1], prune=prune)
    write_arpa(model, tmp_path / name)
    again = scratchlm.load(tmp_path / name)
    assert (again.order, again.vocabulary.words) == (order, model.vocabulary.words)
    contexts = all_contexts(model)
    assert_allclose(distributions(again, contexts), distributions(model, contexts), rtol=1e-5)


@given(st.lists(st.floats(-1e6, 99) | st.floats(-1e-3, 1e-3), min_size=2, max_size=2))
def test_the_kernels_write_and_read_numbers_as_python_does(numbers):
    words, ngrams, text = spell(["a", "é"]), np.array([[1, 0]], np.int32), np.empty(99, np.uint8)
    line = text[: kernels.write_lines(ngrams, np.array([numbers]), words, text)].tobytes()
    first, ngram, second = line.decode().split("\t")
    written, read = [float(first), float(second)], np.empty((1, 2))
    assert ngram == "é a" and written == pytest.approx(numbers, rel=1e-15, abs=6e-9)
    kernels.parse_lines(np.frombuffer(line, np.uint8), words, found := np.empty_like(ngrams), read)
    assert found.tolist() == [[1, 0]]
    assert read[0].tolist() == written


def test_odd_words_and_high_orders_round_trip(tmp_path):
    words = ["<UNK>", "<S>", "a\xa0b", "\u3000", "\\end\\", "-1.5", "%s", "nan", "日本"]
    model = train_ngram([words, words[::-1]], 12)
    write_arpa(model, tmp_path / "lm.arpa.gz")
    packed = (tmp_path / "lm.arpa.gz").read_bytes()
    assert packed[10:].startswith(b"lm.arpa\0")  # The name that unpacking gives it.
    assert gzip.decompress(packed).split(b"\n")[1] == b"\\data\\"
    again = read_arpa(tmp_path / "lm.arpa.gz")
    assert again.vocabulary.words == model.vocabulary.words
    assert_allclose(log10(again, [words, words[2:]]), log10(model, [words, words[2:]]), rtol=1e-6)
    check_language_model(again, tmp_path)


def test_what_arpa_cannot_express(tmp_path):
    for model, reason in [
        (train_ngram("a b", smoothing="stupid-backoff"), "stupid-backoff"),
        (train_ngram("a b", smoothing="mle"), "mle"),
        (train_ngram(Corpus.from_text("a b", Tokenizer("char"))), "the token ' '"),
        (Tokenizer(), "this Tokenizer"),
    ]:
        with pytest.raises(InputError, match=f"ARPA cannot express {reason}"):
            write_arpa(model, tmp_path / "lm.arpa")
    assert not list(tmp_path.iterdir())


class Stems(Tokenizer):
    def tokenize(self, sentence):
        return [word[:3] for word in super().tokenize(sentence)]


PROSE = "The cat's\xa0mat, in the Cafe\u0301.\nIt sat\n\nthere (the cat)."


@pytest.mark.parametrize(
    "tokenizer",
    [Tokenizer(), Tokenizer("whitespace", True), Tokenizer(unit="paragraph"), Stems()],
    ids=repr,
)
def test_an_exported_model_keeps_its_tokenizer(tokenizer, tmp_path):
    model = train_ngram(Corpus.from_text(PROSE, tokenizer))
    write_arpa(model, tmp_path / "lm.arpa")
    again = read_arpa(tmp_path / "lm.arpa", classes={"Stems": Stems})
    assert again.vocabulary == model.vocabulary
    expected = scratchlm.evaluate(model, PROSE).perplexity
    assert scratchlm.evaluate(again, PROSE).perplexity == pytest.approx(expected)
    peer = pytest.importorskip("kenlm").Model(str(tmp_path / "lm.arpa"))
    tokens = tokenizer.tokenize("The cat's mat.")
    assert peer.score(" ".join(tokens)) == pytest.approx(log10(model, [tokens])[0], abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [('{"class": "Stems"}', "your tokenizer class"), ("{", "damaged"), ('{"a": 1}', "damaged")],
)
def test_a_tokenizer_that_cannot_be_made(settings, message, tmp_path):
    text = f"# scratchlm tokenizer: {settings}\n{ARPA}"
    (tmp_path / "lm.arpa").write_text(text, encoding="utf-8")
    with pytest.raises(ModelFileError, match=message):
        read_arpa(tmp_path / "lm.arpa")


def test_another_programs_file_cuts_text_as_kenlm_does(tmp_path):
    words = ["a", "b", "a\xa0b", "\u3000", "a\x1cb", "é", "e\u0301", "a\x85"]
    counts = train_ngram(Corpus.from_text([words, words[::2]], Tokenizer("ascii_whitespace")))
    write_arpa(counts, tmp_path / "lm.arpa")
    assert (tmp_path / "lm.arpa").read_bytes().startswith(b"\\data\\")
    read_arpa(tmp_path / "lm.arpa").save(tmp_path / "lm.npz")
    model, lines = scratchlm.load(tmp_path / "lm.npz"), [" ".join(words), "a\vb\f\té", "\u3000"]
    scores = scratchlm.score_texts(model, lines)
    assert (scores.tokens.tolist(), scores.oov.sum()) == ([9, 4, 2], 0)
    assert scratchlm.evaluate(model, Corpus.from_text("a b", Tokenizer("whitespace"))).oov == 0
    peer = pytest.importorskip("kenlm").Model(str(tmp_path / "lm.arpa"))
    assert_allclose(log10(model, lines), list(map(peer.score, lines)), atol=1e-5)


@pytest.mark.parametrize("word", ["a\vb", "\f", "a\x1c", "a\xa0b"])
def test_only_spaces_and_tabs_separate_fields(word, tmp_path):
    text = f"\\data\\\nngram 1=3\n\n\\1-grams:\n-99 <s>\n-1  </s>\n-0.5\t{word}\n\\end\\\n"
    (tmp_path / "a.arpa").write_text(text, encoding="utf-8")
    write_arpa(read_arpa(tmp_path / "a.arpa"), tmp_path / "b.arpa")
    assert read_arpa(tmp_path / "b.arpa").prob(word) == pytest.approx(10**-0.5)
