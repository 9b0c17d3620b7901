"""`accuracy` and `compare` on questions, with models whose answers are known."""

import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
from scipy.stats import binomtest

import scratchlm
from scratchlm import Corpus
from scratchlm.errors import InputError, ScratchlmWarning
from scratchlm.inference.accuracy import Asking, _examples
from scratchlm.text.questions import read_questions

CORPUS = Corpus.from_text("the cat sat\nthe dogs sit\nthe cat sat\nAnswer: cat\n")
MODEL = scratchlm.train_ngram(CORPUS, 2, smoothing="witten-bell")
PAIRS = [
    {"sentence_good": "the cat sat", "sentence_bad": "the cat sit", "UID": "a"},
    {"sentence_good": "the dogs sit", "sentence_bad": "the dogs sat", "UID": "a"},
    {"sentence_good": "cat the", "sentence_bad": "the cat", "UID": "b"},
    {"sentence_good": "the emu sat", "sentence_bad": "the emus sat", "UID": "b"},
]
ASKED = "Question: Who?\nAnswer:"
LABELLED = {"text": ["dogs", "cat"], "label": ["1", "2"]}


@pytest.fixture
def write(tmp_path):
    def write(content, name="questions.jsonl"):
        lines = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        (tmp_path / name).write_text(lines)
        return tmp_path / name

    return write


def read(path, **options):
    return read_questions(path, None, None, "utf-8", **options)


def test_minimal_pairs_with_a_tie_and_groups(write):
    result = scratchlm.accuracy(MODEL, write(PAIRS), by="uid")
    assert (result.accuracy, result.count, result.chance, result.ties) == (0.5, 4, 0.5, 1)
    assert result.interval == pytest.approx(tuple(binomtest(2, 4).proportion_ci(method="wilson")))
    assert [(group["value"], group["accuracy"]) for group in result.by] == [("a", 1), ("b", 0)]
    expected = scratchlm.score_sentences(MODEL, ["the cat sat", "the cat sit"])
    assert result.items[0]["log_probs"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("record", "context"),
    [
        ({"query": "Question: Who?", "choices": ["dogs", "cat"], "gold": 1}, ASKED),
        ({"question": "Who?", "choices": LABELLED, "answerKey": "2"}, ASKED),
        ({"question": "Who?", "choices": ["dogs", "cat"], "answer": "B"}, ASKED),
        ({"question": "Who?", "options": ["dogs", "cat"], "answer": "Cat"}, ASKED),
        ({"goal": "Who?", "sol1": "dogs", "sol2": "cat", "label": 1}, ASKED),
        ({"question": "Who?", "distractor1": "dogs", "correct_answer": "cat"}, ASKED),
        ({"article": "Hi", "question": "Who?", "A": "dogs", "B": "cat", "gold": 1}, "Hi\n" + ASKED),
        ({"ctx": "the", "endings": ["dogs", "cat"], "label": "1"}, "the"),
        ("My quiz\n\nQuestion;A;B;C;Answer\nWho?;dogs;cat;;b\n", ASKED),
        ("question,choices,answer\nWho?,\"['dogs', 'cat']\",1\n", ASKED),
    ],
)
def test_the_layouts_of_multiple_choice(write, record, context):
    path = write(record, "questions.csv") if isinstance(record, str) else write([record])
    assert read(path)[0][1:4] == ([context] * 2, ["dogs", "cat"], 1)
    result = scratchlm.accuracy(MODEL, path)
    assert (result.accuracy, result.chance) == (1, 0.5)


def test_a_blank_to_fill_and_labels_for_a_bare_table(write):
    record = {"sentence": "the _ sat", "option1": "dogs", "option2": "cat", "answer": "2"}
    assert read(write([record]))[0][1:4] == (["the dogs", "the cat"], ["sat", "sat"], 1)
    path = write("a dull film\t0\na fine one\t1\n", "reviews.tsv")
    second = read(path, choices=["bad", "good"], template=r"{1}\nIt was")[1]
    assert second[1:4] == (["a fine one\nIt was"] * 2, ["bad", "good"], 1)
    with pytest.raises(InputError, match="no choices"):
        read(path)


def test_normalizing_favours_the_longer_choice(write):
    record = {"ctx": "the", "endings": ["cat", "cat sat"], "label": 1}
    result = scratchlm.accuracy(MODEL, write([record]))
    assert (result.accuracy, result.accuracy_normalized) == (0, 1)


def test_a_last_word_must_be_the_likeliest(write):
    records = [{"context": "the cat", "continuation": "sat"}, {"text": "sat the dogs"}]
    items = scratchlm.accuracy(MODEL, write(records)).items
    assert [(i["correct"], i["prediction"]) for i in items] == [(True, "sat"), (False, "cat")]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"query": "q", "choices": ["a", "b"], "gold": 2}, "none of the 2"),
        ({"query": "q", "choices": ["a", "b"], "label": -1}, "none of the 2"),
        ({"query": "q", "choices": ["1", "0"], "answer": "1"}, "two choices"),
        ({"query": "q", "choices": "a", "gold": 0}, "must be a list"),
        ({"sentence_good": "a", "sentence_bad": " "}, "is empty"),
        ({"text": "a b"}, "after minimal pairs"),
        ({"other": "a b"}, "no question"),
    ],
)
def test_a_bad_question_is_refused_with_its_line(write, record, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read(write([PAIRS[0], record]))


def test_a_first_row_whose_label_is_good_is_no_header(write):
    path = write("a fine film\tgood\na dull film\tbad\n", "reviews.tsv")
    assert [question.answer for question in read(path, choices=["bad", "good"])] == [1, 0]


def test_a_table_without_questions_is_refused_with_the_cause(write):
    with pytest.raises(InputError, match="name the fields sentence_good and"):
        read(write("sentence_bad,UID\ncat the,a\n", "pairs.csv"))
    with pytest.raises(InputError, match=r"no questions in .*pairs\.csv"):
        read(write("sentence_good,sentence_bad\n", "pairs.csv"))


def test_unknown_words_in_the_answers_get_a_warning(write):
    with pytest.warns(ScratchlmWarning, match="cannot tell them apart"):
        scratchlm.accuracy(MODEL, write(PAIRS[3:] * 5))


def test_no_question_is_its_own_shot(write):
    questions = read(write(PAIRS))
    for question, shots in zip(questions, _examples(questions, Asking(shots=2), "\n"), strict=True):
        assert len({*shots.splitlines()} - {question.texts[0]}) == 2


def test_the_commands(cli, write, tmp_path):
    good, poor, output = tmp_path / "good.npz", tmp_path / "poor.npz", tmp_path / "items.jsonl"
    MODEL.save(good)
    scratchlm.train_ngram(CORPUS, 1, smoothing="witten-bell").save(poor)
    result = cli("accuracy", good, write(PAIRS), "--json", "-o", output, "--shots", 1).json()
    assert (result["accuracy"], result["count"], len(result["interval"])) == (0.5, 4, 2)
    assert json.loads(output.read_text().splitlines()[2]).items() >= PAIRS[2].items()
    for copies, verdict in [(5, "within"), (6, "beyond")]:
        path = write(PAIRS[1:2] * copies)
        assert f"{verdict} the noise" in cli("compare", poor, good, "--text", path).out
    rows = cli("compare", poor, good, "--text", path, "--json").json()
    assert [row["p_value"] for row in rows] == [pytest.approx(binomtest(0, 6).pvalue), None]
    assert "equally accurate" in cli("compare", poor, good, "--text", write(PAIRS[3:])).out


def test_the_harness_finds_our_models():
    registry = pytest.importorskip("lm_eval.api.registry")
    import scratchlm.apps.harness

    model = registry.get_model("scratchlm")(MODEL, batch_size=1)
    requests = [SimpleNamespace(args=("the", word)) for word in (" cat", " dogs")]
    expected = [scratchlm.score_tokens(MODEL, f"the {w}")[1].log_prob for w in ("cat", "dogs")]
    assert model.loglikelihood(requests) == [
        (pytest.approx(expected[0]), True),
        (pytest.approx(expected[1]), False),
    ]
    assert model.generate_until([SimpleNamespace(args=("the", {"until": ["\n"]}))]) == [" cat sat"]


def test_the_manuals_plot_of_reading_times(tmp_path, monkeypatch):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    monkeypatch.chdir(tmp_path)
    MODEL.save("m.npz")
    words = ["the", "cat", "sat", "the", "dogs", "sit"] * 2
    rows = [f"{word}\t{i % 6}\t{i // 6}\t{300 + i}\n" for i, word in enumerate(words)]
    for name in ("all_stories.tok", "processed_wordinfo.tsv"):
        Path(name).write_text("".join(["word\tzone\titem\tmeanItemRT\n", *rows]))
    figure = pyplot.figure()
    runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/reading_times.py"))["main"](
        ".", "m.npz"
    )
    pyplot.close(figure)
    assert len(figure.axes[0].lines[0].get_xdata()) == 10
