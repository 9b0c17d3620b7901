from scratchlm.apps.prose import split_sentences, words_of_prose


def test_sentences():
    sentences = ["Mr. J. Smith of the U.S. Army left.  ", '"Why?" ', "He knew, e.g. Ann. and so on"]
    assert list(split_sentences("".join(sentences))) == sentences


def test_which_capitals_are_names():
    words = words_of_prose('1. Then Ann of NASA said, "Sell it to Bo."').values()
    assert [word.text for word in words if word.is_name] == ["Ann", "NASA", "Bo"]
    assert not any(word.is_name for word in words_of_prose("ANN OF NASA").values())
    assert words_of_prose("NASA")[0].is_name
