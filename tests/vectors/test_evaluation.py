import numpy as np
import pytest

from scratchlm.errors import InputError
from scratchlm.vectors import WordVectors, evaluate_vectors
from scratchlm.vectors.questions import Analogy, Pair, read_questions
from tests.vectors.test_word_vectors import ROYAL

PAIRS = [Pair(("tiger", "cat"), 7.35), Pair(("old", "new"), 2)]


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "test.txt").write_bytes(text.encode())
        return tmp_path / "test.txt"

    return write


def test_analogies_are_scored_by_section_with_their_coverage(file):
    text = (
        ": royal\nMale Female King Queen\nmale female king apple\nmale female king zebra\n"
        ": far away\nathens greece oslo norway\n"
    )
    scores = evaluate_vectors(ROYAL, file(text))
    keys = "accuracy", "correct", "covered", "total", "coverage"
    assert [scores[key] for key in keys] == [0.5, 1, 2, 4, 0.5]
    assert [[row["section"], *map(row.get, keys)] for row in scores["sections"]] == [
        ["royal", 0.5, 1, 2, 3, 2 / 3],
        ["far away", None, 0, 0, 1, 0],
    ]
    assert evaluate_vectors(ROYAL, file(text), most_frequent=4)["accuracy"] == 1


def test_another_spelling_of_a_question_word_is_no_answer(file):
    rows = [ROYAL[word] for word in ROYAL] + [[1, -2, 0]]
    vectors = WordVectors([*ROYAL, "KING"], rows)
    assert evaluate_vectors(vectors, file("male female king queen"))["accuracy"] == 1


def test_pairs_are_scored_by_rank_with_their_coverage(file):
    scores = evaluate_vectors(ROYAL, file("King male 9\nking apple 1\nking queen 3\na b 5\n"))
    assert scores["spearman"] == pytest.approx(0.5)
    assert scores["pearson"] == pytest.approx(np.corrcoef([0.8, 0, -0.28], [9, 1, 3])[0, 1])
    assert (scores["covered"], scores["total"], scores["coverage"]) == (3, 4, 0.75)


@pytest.mark.parametrize("text, score", [("a b c d", "accuracy"), ("king male 1", "spearman")])
def test_too_little_coverage_gives_no_score(file, text, score):
    assert evaluate_vectors(ROYAL, file(text))[score] is None


@pytest.mark.parametrize(
    "text",
    [
        "# A comment\n# Word 1\tWord 2\tHuman (mean)\ntiger\tcat\t7.35\nold\tnew\t2\n",
        "tiger  cat 7.35\r\n\r\n old new 2.0 ",
        "tiger cat 7,35\nold new 2",
        "\ufeffWord 1,Word 2,Human (mean)\ntiger,cat,7.35\nold,new,2\n,,\n",
        '"tiger", "cat", "7.35"\n"old", "new", "2"\n',
        " Word 1 ,Word 2 ,Human (mean) \ntiger,cat,7.35\nold,new,2\n",
        "left right Rating\ntiger cat\t7.35\nold\xa0new 2\n",
        "Ratings,,,\n,w1,w2,score\n0,tiger,cat,7.35\n1,old,new,2\nTotal,,,9.35\n",
        "id,Mean,Word 1,Word 2\n1,7.35,tiger,cat\n2,2,old,new\n",
        "tiger;cat;7,35\nold;new;2\n",
        "word1\tword2\tPOS\tSimLex999\tSD\ntiger\tcat\tN\t7.35\t1.1\nold\tnew\tA\t2\t0.4\n",
    ],
)
def test_pairs_as_people_save_them(file, text):
    assert read_questions(file(text), "utf-8-sig") == PAIRS


@pytest.mark.parametrize(
    "text", [": a b\none 1 two 2", ":a b,,,\none,1,two,2", ": a b\none\t1\ttwo\t2"]
)
def test_analogies_as_people_save_them(file, text):
    assert read_questions(file(text), "utf-8") == [Analogy("a b", ("one", "1", "two", "2"))]


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "is empty"),
        ("Word 1,Word 2,Human (mean)", "is empty"),
        (": only a heading", "is empty"),
        ("a b c d\na b c\n", "line 2: .* four words"),
        ("a b 1\na c nan\na d 2\n", "line 2: .* two words and a rating"),
        ("a b\na c 1\na d 2\n", "line 1: .* two words and a rating"),
        ("a b 8.5x\na c 1\na d 2\n", "line 1: .*'8.5x'"),
        ("a\tb\t1\t5\na\tc\tn/a\t6\n", "line 2: .*'n/a'"),
        ("a,b,1,5\na,c,,6\n", "line 2: 'a', 'c', ''"),
        ("0,a,b,1.5\n1,a,c,2.5\n", "first column"),
    ],
)
def test_a_bad_file_gets_its_cause(file, text, message):
    with pytest.raises(InputError, match=message):
        evaluate_vectors(ROYAL, file(text))


def test_scores_are_gensims(file):
    gensim = pytest.importorskip("gensim.models")
    rng = np.random.default_rng(0)
    words = [f"w{i}" for i in range(14)] + [f"W{i}" for i in range(10, 30)]
    rows = rng.normal(size=(len(words), 3))
    ours, theirs = WordVectors(words, rows), gensim.KeyedVectors(3)
    theirs.add_vectors(words, rows)
    asked = [[f"w{i}" for i in rng.choice(32, 4, replace=False)] for _ in range(1000)]

    path = file(": all\n" + "\n".join(map(" ".join, asked)))
    accuracy, _ = theirs.evaluate_word_analogies(str(path), restrict_vocab=26)
    assert evaluate_vectors(ours, path, most_frequent=26)["accuracy"] == accuracy > 0

    path = file("\n".join(f"{a}\t{b}\t{rng.integers(9)}" for a, b, _, _ in asked[:30]))
    pearson, spearman, unknown = theirs.evaluate_word_pairs(str(path))
    scores = evaluate_vectors(ours, path)
    assert [scores["pearson"], scores["spearman"], 100 - 100 * scores["coverage"]] == pytest.approx(
        [pearson[0], spearman[0], unknown], abs=1e-5
    )
