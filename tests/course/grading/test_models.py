"""A handed-in model is scored on hidden text, and cannot win by cheating."""

import math
import shutil
import sys
import zipfile

import numpy as np
import pytest

import scratchlm
from scratchlm import Corpus
from scratchlm.course import check_submission, grade_class
from scratchlm.course.grading import model_scorer
from scratchlm.course.grading.model_scorer import checked_perplexity
from scratchlm.errors import InputError
from scratchlm.models.recurrent import LSTMModel
from scratchlm.ngram import train_ngram, write_arpa
from scratchlm.storage import write_record
from tests.contract import HELD_OUT, TEXT
from tests.course.helpers import write

MODEL = "[model]\ntext = hidden.txt\nvocabulary = base.npz\nfull_marks = 4\nno_marks = 16\n"


@pytest.fixture
def bigram():
    return train_ngram(TEXT, 2, "witten-bell")


@pytest.fixture
def homework(tmp_path):
    train_ngram(TEXT, 1, "add-k").save(tmp_path / "base.npz")
    write(tmp_path / "hidden.txt", HELD_OUT)
    return write(tmp_path / "hw.ini", MODEL)


@pytest.mark.filterwarnings("ignore:ARPA holds no tokenizer")
def test_points_and_the_leaderboard(homework, bigram, tmp_path):
    folder = tmp_path / "class"
    write(folder / "none.py", "")
    write(folder / "good/notes.txt", "")
    write_arpa(bigram, folder / "good/model.arpa.gz")
    shutil.copy(tmp_path / "base.npz", folder / "good/words.npz")
    shutil.copy(tmp_path / "base.npz", folder / "good/vocabulary.npz")
    train_ngram(TEXT, 2, "add-k", k=100).save(folder / "poor.npz")
    record = bigram.to_record()
    record.arrays["log_prob"] = np.maximum(record.arrays["log_prob"], -0.001)
    write_record(folder / "doctored.npz", record)
    reports = grade_class(homework, folder, tmp_path / "out")
    perplexity = scratchlm.evaluate(bigram, HELD_OUT).perplexity
    assert reports["good"].score == pytest.approx(10 * math.log(16 / perplexity, 4), abs=1e-3)
    assert reports["good"].to_json()["leaderboard"] == [
        {"name": "Perplexity", "value": pytest.approx(perplexity, abs=1e-3), "order": "asc"}
    ]
    assert reports["doctored"].score == reports["none"].score == 0
    assert "do not sum to 1" in str(reports["doctored"])
    assert "leaderboard" not in reports["doctored"].to_json()
    rows = (tmp_path / "out/leaderboard.csv").read_text("utf-8-sig").splitlines()
    assert [row.split(",")[:2] for row in rows[1:]] == [["1", "good"], ["2", "poor"]]


@pytest.mark.parametrize(
    ("text", "smoothing", "message"),
    [
        (TEXT, "stupid-backoff", "do not sum to 1"),
        (TEXT, "mle", "no probability"),
        ("the the", "add-k", "vocabulary file"),
        (TEXT + "zebra", "add-k", "vocabulary file"),
    ],
)
def test_models_that_have_no_fair_perplexity(text, smoothing, message, bigram, tmp_path):
    train_ngram(text, 2, smoothing).save(tmp_path / "a.npz")
    ids = Corpus.from_text(HELD_OUT, vocabulary=bigram.vocabulary).ids.tolist()
    with pytest.raises(InputError, match=message):
        model_scorer._score(tmp_path / "a.npz", bigram.vocabulary.to_json(), ids)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this")
def test_a_file_that_claims_a_huge_array_meets_the_memory_limit(homework, tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "a.npz", "w") as file,
        file.open("header.json.npy", "w") as part,
    ):
        header = {"descr": "|u1", "fortran_order": False, "shape": (4 * 10**9,)}
        np.lib.format.write_array_header_1_0(part, header)
    assert "memory limit" in str(check_submission(homework, tmp_path / "a.npz"))


def test_a_slow_model_meets_the_time_limit(homework, bigram, tmp_path):
    bigram.save(tmp_path / "a.npz")
    write(tmp_path / "hidden.txt", HELD_OUT * 200)
    write(homework, MODEL + "seconds = 0.01")
    assert "time limit" in str(check_submission(homework, tmp_path / "a.npz"))


@pytest.mark.parametrize("repeats", [1, 2, 9])
def test_reading_in_chunks_gives_the_usual_perplexity(repeats, bigram, monkeypatch):
    for name, value in {"_CHUNK": 16, "_WARM_UP": 12, "_MOST_ENTRIES": 50}.items():
        monkeypatch.setattr(model_scorer, name, value)
    corpus = Corpus.from_text(HELD_OUT * repeats, vocabulary=bigram.vocabulary)
    for model in (bigram, LSTMModel(bigram.vocabulary, hidden=8, layers=1)):
        usual = math.exp(-scratchlm.LanguageModel.score(model, corpus).mean())
        assert checked_perplexity(model, corpus.ids) == pytest.approx(usual, rel=1e-4)
