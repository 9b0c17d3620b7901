import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scratchlm
from scratchlm import Tokenizer, Vocabulary
from scratchlm.errors import InputError, ModelFileError, SettingsError
from scratchlm.storage import write_record
from scratchlm.vectors import WordVectors

WORDS = ["king", "male", "female", "queen", "apple"]
ROYAL = WordVectors(WORDS, [[3, 4, 0], [0, 2, 0], [0, -1, 0], [3, -4, 0], [0, 0, 1]])


def test_neighbours_come_by_cosine_without_the_word_itself():
    words, cosines = zip(*ROYAL.similar("king", top=99), strict=True)
    assert words == ("male", "apple", "queen", "female")
    assert_allclose(cosines, [0.8, 0, -0.28, -0.8], atol=1e-6)
    assert ROYAL.similarity("king", "queen") == pytest.approx(-0.28)


def test_king_minus_male_plus_female():
    assert ROYAL.analogy("king", "male", "female", top=1) == [
        ("queen", pytest.approx((0.6 * 0.6 + 1.2 * 0.8) / 1.8**0.5))
    ]
    assert {word for word, _ in ROYAL.analogy("king", "king", "male")} == set(WORDS[2:])


def test_answers_are_gensims():
    gensim = pytest.importorskip("gensim.models")
    words, rows = list(map(str, range(200))), np.random.default_rng(0).normal(size=(200, 9))
    ours, theirs = WordVectors(words, rows), gensim.KeyedVectors(9)
    theirs.add_vectors(words, rows)
    for got, want in [
        (ours.similar("7"), theirs.most_similar("7")),
        (ours.analogy("1", "2", "3"), theirs.most_similar(["1", "3"], ["2"])),
    ]:
        assert list(dict(got)) == list(dict(want))
        assert dict(got) == pytest.approx(dict(want), abs=1e-5)


@pytest.mark.parametrize(
    "word, cure",
    [("qeen", "did you mean 'queen'"), ("KING", "did you mean 'king'"), ("zzz", "more frequent")],
)
def test_an_unknown_word_gets_close_spellings(word, cure):
    assert word not in ROYAL
    with pytest.raises(InputError, match=f"'{word}' has no vector: .*{cure}"):
        ROYAL.similar(word)


def test_a_word_is_spelt_as_the_tokenizer_would():
    vectors = WordVectors(Vocabulary(["café"], Tokenizer(lowercase=True)), np.eye(4))
    assert_array_equal(vectors["CAFE\u0301"], [0, 0, 0, 1])


def test_markers_and_rows_of_zeros_are_never_answers():
    vectors = WordVectors(["a", "</s>", "pad", "b"], [[1, 0], [1, 0], [0, 0], [-1, 0]])
    assert vectors.similar("a") == [("b", -1)]
    assert list(vectors) == ["</s>", "a", "b"]


@pytest.mark.parametrize(
    "words, rows, message",
    [
        (["a", "b"], [[1]], "shape"),
        (["a", "a"], [[1], [2]], "'a' is listed twice"),
        (["a", "b"], [[1], [np.nan]], "'b' is not finite"),
        ("ab", [[1], [2]], "list of words"),
    ],
)
def test_bad_vectors_are_refused(words, rows, message):
    with pytest.raises(InputError, match=message):
        WordVectors(words, rows)


@pytest.mark.parametrize("top", [0, -1, 1.5])
def test_a_bad_number_of_answers_is_refused(top):
    with pytest.raises(SettingsError, match="top"):
        ROYAL.similar("king", top)


def test_a_models_embedding_is_copied():
    model = scratchlm.LSTMModel(Vocabulary(WORDS), hidden=3)
    vectors, weight = WordVectors.from_model(model), model.embedding.weight.value
    assert_array_equal(vectors.vectors, weight)
    assert not np.shares_memory(vectors.vectors, weight)
    with pytest.raises(InputError, match="has no word vectors"):
        WordVectors.from_model(object())


def test_vectors_start_the_shared_rows_of_a_model_at_its_own_scale():
    model = scratchlm.LSTMModel(Vocabulary(["male", "zebra", "king"]), hidden=3)
    weight = model.embedding.weight.value
    before, shared = weight.copy(), [3, 5]
    assert ROYAL.initialize(model) == 2
    scale = np.linalg.norm(before[shared]) / 29**0.5
    assert_allclose(weight[shared], scale * np.array([[0, 2, 0], [3, 4, 0]]), rtol=1e-5)
    assert_array_equal(np.delete(weight, shared, 0), np.delete(before, shared, 0))


def test_a_model_that_does_not_fit_is_refused():
    with pytest.raises(SettingsError, match="embedding=3"):
        ROYAL.initialize(scratchlm.LSTMModel(Vocabulary(WORDS), hidden=4))
    with pytest.raises(InputError, match="no word in common"):
        ROYAL.initialize(scratchlm.LSTMModel(Vocabulary(["zebra"]), hidden=3))


def test_saving_and_loading_change_nothing(tmp_path):
    ROYAL.save(tmp_path / "v.npz")
    loaded = scratchlm.load(tmp_path / "v.npz")
    assert_array_equal(loaded.vectors, ROYAL.vectors)
    assert (loaded.vocabulary, loaded.describe()) == (ROYAL.vocabulary, ROYAL.describe())


def test_a_file_with_too_few_rows_is_refused(tmp_path):
    record = ROYAL.to_record()
    record.arrays["vectors"] = ROYAL.vectors[1:]
    write_record(tmp_path / "v.npz", record)
    with pytest.raises(ModelFileError, match="corrupt"):
        scratchlm.load(tmp_path / "v.npz")


def test_the_first_releases_file_still_opens(saved):
    vectors = scratchlm.load(saved / "vectors.npz")
    assert vectors.describe()["method"] == "skipgram"
    assert_allclose(vectors["cat0"], [-0.168742, -1.375481, -0.799282, 1.142569], atol=1e-6)
    assert vectors.similar("Sea1", 1) == [("sea0", pytest.approx(0.999989, abs=1e-5))]
