import json

import pytest

from scratchlm import Corpus, Tokenizer, Vocabulary
from scratchlm.errors import InputError, SettingsError

SPACES = Tokenizer("whitespace")
UNUSUAL = Vocabulary(
    ["a", "<pad>", "b", "<e>"], SPACES, unk=None, start="<e>", end="<e>", reserved=["<pad>"]
)


def test_the_usual_special_tokens_come_first_and_keep_the_released_header():
    vocabulary = Vocabulary(["a", "</s>"])
    assert (vocabulary.unk_id, vocabulary.start_id, vocabulary.end_id) == (0, 1, 2)
    assert vocabulary.never_predicted == 1
    assert json.dumps(vocabulary.to_json()) == (
        '{"tokenizer": {"kind": "word", "lowercase": false, "unit": "line", '
        '"keep_blank_lines": false}, "words": ["<unk>", "<s>", "</s>", "a"]}'
    )


def test_other_special_tokens_keep_their_places():
    assert (UNUSUAL.unk_id, UNUSUAL.start_id, UNUSUAL.end_id) == (None, 3, 3)
    assert (UNUSUAL.never_predicted, UNUSUAL.special_ids) == (None, {1, 3})
    assert UNUSUAL.encode("a\nb").tolist() == [0, 3, 2]
    assert UNUSUAL.decode([0, 3, 2]) == "".join(UNUSUAL.stream([0, 3, 2])) == "a\nb"
    assert Vocabulary.from_json(json.loads(json.dumps(UNUSUAL.to_json()))) == UNUSUAL
    assert Vocabulary(UNUSUAL.words, SPACES, unk=None, start="<pad>", end="<e>") != UNUSUAL
    with pytest.raises(SettingsError, match="unknown words"):
        Vocabulary(["a"], unk="</s>")


def test_a_corpus_follows_the_vocabulary():
    corpus = Corpus.from_text("a b\nb", vocabulary=UNUSUAL)
    assert [ids.tolist() for ids in corpus] == [[0, 2, 3], [2, 3]]
    usual = Corpus.from_text("a b\nb", SPACES)
    assert usual.renumbered(UNUSUAL).ids.tolist() == corpus.ids.tolist()
    assert corpus.renumbered(usual.vocabulary).ids.tolist() == usual.ids.tolist()
    assert corpus.limited().vocabulary == usual.vocabulary


@pytest.mark.parametrize("word", ["c", "<e>", "<pad>"])
def test_with_no_unk_an_unknown_word_is_an_error(word):
    for read in (
        lambda: UNUSUAL.encode(f"a {word}"),
        lambda: Corpus.from_sentences([f"a {word}"], UNUSUAL),
        lambda: Corpus.from_text(f"a {word}", SPACES).renumbered(UNUSUAL),
    ):
        with pytest.raises(InputError, match=f"no token for '{word}', and no <unk>"):
            read()


def test_a_prompt_may_spell_a_special_token_and_a_document_may_not():
    pieces = Corpus.from_text("ab ab", Tokenizer("bpe")).vocabulary
    text, end = "a<|endoftext|>b", pieces.end_id
    assert pieces.encode(text, special=True).tolist() == [pieces.id("a"), end, pieces.id("b")]
    assert end not in pieces.encode(text)
    words = Vocabulary(["a"])
    assert words.tokens(words.encode("a </s> a", special=True)) == ["a", "</s>", "a"]
    assert words.start_id not in words.encode("<s> a", special=True)


def test_our_own_models_read_the_end_token_first():
    words = Vocabulary(["a"])
    assert (words.first_id, words.end_ids, words.starts_prompts) == (
        words.end_id,
        {words.end_id},
        True,
    )
    assert not words.padding_ids
