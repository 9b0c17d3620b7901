import math
from pathlib import Path

import numpy as np
import pytest

import scratchlm
from scratchlm.errors import (
    InputError,
    ModelFileError,
    ScratchlmWarning,
    SettingsError,
    TooLargeError,
)
from scratchlm.retrieval import Index, Lexicon
from scratchlm.retrieval.settings import METHODS
from scratchlm.storage import write_record

DOCUMENTS = {
    "gift list.txt": "Today I bought a lot of very nice Christmas presents.",
    "empty": "",
    "c": "Vitamin C is in the café's oranges.",
    "d": "Vitamin D, and presents",
}


@pytest.fixture
def index():
    return Index(DOCUMENTS, stem="english", lexicon=Lexicon(["buy_christmas_present"]))


def ids(hits):
    return [hit.id for hit in hits]


@pytest.mark.parametrize("method", METHODS)
def test_more_results_than_documents_and_an_empty_document(index, method):
    hits = index.search("vitamin presents", method=method, top=10**30, snippets=True, explain=True)
    assert ids(hits)[0] == "d"
    assert sorted(ids(hits)) == (["d"] if method == "mle" else ["c", "d", "gift list.txt"])
    assert [hit.snippet for hit in hits] == [DOCUMENTS[hit.id] for hit in hits]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("query", "why"),
    [
        ("of the", "only stop words"),
        ("the zebras", r"no document has any of its terms \(zebra\)"),
        ("?!", "it has no words"),
        ("", "it has no words"),
    ],
)
def test_a_query_with_no_known_word_says_why(index, method, query, why):
    with pytest.warns(ScratchlmWarning, match=why):
        assert index.search(query, method=method) == []


def test_unsmoothed_says_when_no_document_has_every_word(index):
    with pytest.warns(ScratchlmWarning, match="no document has all its words"):
        assert index.search("orange christmas", method="mle") == []


def test_one_letter_terms_count(index):
    assert ids(index.search("vitamin C")) == ["c", "d"]
    assert ids(index.search("vitamin D")) == ["d", "c"]


def test_a_saved_index_analyses_queries_as_it_did_documents(tmp_path):
    Index(["The running foxes \ud83d", "run"], stem="english", stop_words=["RUN"]).save(
        tmp_path / "i"
    )
    loaded = scratchlm.load(tmp_path / "i")
    assert loaded.analyze("THE Fox runs, run!") == ["the", "fox", "run"]
    assert ids(loaded.search("Runs")) == ["1"]


def test_a_snippet_is_short():
    hits = Index(["go " * 100, "go " + "x" * 9999]).search("go", snippets=True)
    assert [hit.snippet for hit in hits] == ["go " * 20 + "…", "go " + "x" * 597 + " …"]


def test_settings_never_leak_from_one_search_to_the_next(index):
    options = [{"mu": mu} for mu in (0.7, 2, 3, 4, 5)] + [{"method": "jm"}, {"background": "cf"}]
    for settings in options + options[::-1]:
        fresh = Index.from_record(index.to_record())
        assert index.search("vitamin C", **settings) == fresh.search("vitamin C", **settings)


def test_a_setting_without_effect_is_pointed_out(index):
    with pytest.warns(ScratchlmWarning, match="mu has no effect on method='jm'"):
        index.search("vitamin", method="jm", mu=3)
    with pytest.warns(ScratchlmWarning, match="has no concepts"):
        Index(["a"]).search("a", concept_weight=0.5)


@pytest.mark.parametrize(
    "settings", [{"top": 0}, {"mu": 0}, {"mu": math.nan}, {"method": "bm25"}, {"sigma": -1}]
)
def test_impossible_settings_are_refused(index, settings):
    with pytest.raises(SettingsError, match=f"{next(iter(settings))} must be"):
        index.search("vitamin", **settings)


@pytest.mark.parametrize(
    ("documents", "cause"),
    [
        ("one string", "a list of texts"),
        (Path("corpus.txt"), "read_documents"),
        (iter([]), "no documents"),
        ([["a", "list"]], "document 1 is a list"),
        ({1: "a", "1": "b"}, "two are equal"),
        (["", "..."], "no words"),
    ],
)
def test_unusable_documents_are_refused(documents, cause):
    with pytest.raises(InputError, match=cause):
        Index(documents)


def test_a_query_is_a_string_and_a_lexicon_a_lexicon(index):
    with pytest.raises(InputError, match="one string"):
        index.search(["vitamin"])
    with pytest.raises(InputError, match="must be a Lexicon"):
        Index(["a"], lexicon=["ice_cream"])


def test_a_collection_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr("scratchlm._support.machine.memory_limit", lambda: 1000)
    with pytest.raises(TooLargeError, match="in parts"):
        Index(["word " * 100])


def test_saving_changes_nothing(index, tmp_path):
    index.save(tmp_path / "first")
    loaded = scratchlm.load(tmp_path / "first")
    for method in METHODS:
        options = {"method": method, "snippets": True, "explain": True}
        query = "buying Christmas presents"
        assert loaded.search(query, **options) == index.search(query, **options)
    assert (loaded.describe(), loaded.documents) == (index.describe(), DOCUMENTS)
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "first").read_bytes()


def test_the_first_releases_file_still_opens(saved):
    index = scratchlm.load(saved / "index.npz")
    assert index.documents == DOCUMENTS
    assert (index.lexicon.concepts, index.lexicon.max_gap) == (("buy_christmas_present",), 2)
    (hit,) = index.search("the Oranges")
    assert hit[:2] == ("c", pytest.approx(math.log((1 + 500 / 13) / (4 + 500))))
    assert index.search("buy Christmas presents", explain=True)[0].shares[-1].tf == 1


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("words.terms", lambda a: a + 1),
        ("words.terms", lambda a: a - 1),
        ("words.terms", np.zeros_like),
        ("words.terms", lambda a: a.astype(float)),
        ("words.offsets", lambda a: a[[0, 3, 2, 1, 4]]),
        ("words.offsets", lambda a: a[1:]),
        ("concepts.offsets", lambda a: a * 9),
        ("text.bytes", lambda a: a | 128),
        ("ids", lambda ids: ["same"] * len(ids)),
        ("words", lambda words: list(range(len(words)))),
        ("analyzer", lambda _: {"stem": ["english"]}),
    ],
)
def test_a_damaged_file_never_reaches_a_kernel(index, tmp_path, name, damage):
    record = index.to_record()
    part = record.arrays if name in record.arrays else record.header
    part[name] = damage(part[name])
    write_record(tmp_path / "bad", record)
    with pytest.raises(ModelFileError, match="corrupt"):
        scratchlm.load(tmp_path / "bad")


@pytest.mark.parametrize("method", METHODS)
def test_a_snippet_shows_the_match(method):
    text = "lamp " + "some words here " * 200 + "a brass lamp glows " + "and more words " * 200
    hits = Index([text, "other words"]).search("brass lamp", method=method, snippets=True)
    (hit,) = [hit for hit in hits if hit.id == "1"]
    assert hit.snippet.startswith("… ")
    assert "a brass lamp glows" in hit.snippet


def test_a_long_word_does_not_push_the_match_out_of_the_snippet():
    assert Index(["x" * 999 + " lamp"]).search("lamp", snippets=True)[0].snippet == "… lamp"


def test_folded_accents(tmp_path):
    texts = ["Zu\u0308rich", "Łódź straße", "दिल", "दल"]
    assert Index(texts).analyze("Zürich") == ["zürich"]
    Index(texts, fold_accents=True, stop_words=["où"]).save(tmp_path / "i.npz")
    index = scratchlm.load(tmp_path / "i.npz")
    queries = ["zurich", "ZÜRICH", "lodz", "strasse", "दल"]
    assert [ids(index.search(query)) for query in queries] == [["1"], ["1"], ["2"], ["2"], ["4"]]
    assert index.analyze("ou où") == []


def test_chinese_and_japanese_need_no_spaces(tmp_path):
    texts = ["東京は日本の首都です。", "京都でiPhoneを買った", "这是别的话。" * 50 + "我的猫很可爱"]
    Index(texts).save(tmp_path / "i.npz")
    index = scratchlm.load(tmp_path / "i.npz")
    assert index.analyze("東京都、猫 ｶﾞｽ") == ["東京", "京都", "猫", "ガス"]
    queries = ["東京", "京都", "iphone", "猫", "可爱"]
    assert [ids(index.search(query)) for query in queries] == [["1"], ["2"], ["2"], ["3"], ["3"]]
    assert index.search("猫", snippets=True)[0].snippet.endswith("这是别的话。我的猫很可爱")


def test_a_saved_index_without_bigrams_gains_them():
    record = Index(["東京都", "大阪"]).to_record()
    record.header |= {"stem": record.header.pop("analyzer")["stem"], "words": ["東京都", "大阪"]}
    record.arrays |= {"words.terms": np.int32([0, 1]), "words.offsets": np.int64([0, 1, 2])}
    assert ids(Index.from_record(record).search("東京")) == ["1"]
