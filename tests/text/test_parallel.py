import numpy as np
import pytest

from scratchlm import ParallelCorpus
from scratchlm.errors import InputError, ScratchlmWarning


def read(tmp_path, *texts):
    paths = [tmp_path / f"{side}.txt" for side in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return ParallelCorpus.from_files(*paths)


def sides(corpus):
    return [side.vocabulary.decode(side.ids) for side in (corpus.source, corpus.target)]


def test_two_files_and_one_with_tabs_agree(tmp_path):
    expected = ["a b\nc\n", "x\ny z\n"]
    assert sides(read(tmp_path, "a b\nc", "x\ny z\n")) == expected
    assert sides(read(tmp_path, "a b\tx\t\r\nc\ty z\n")) == expected


def test_a_spreadsheets_quotes_are_undone_and_a_speakers_are_kept(tmp_path):
    assert sides(read(tmp_path, '"a b"\t"x"\n"c"\t"y"\n')) == ["a b\nc\n", "x\ny\n"]
    assert sides(read(tmp_path, '"a ""b"""\tx\n"c"\t"y" z\n')) == ['a "b"\n"c"\n', 'x\n"y" z\n']


def test_a_pair_with_a_blank_side_is_dropped_whole_and_counted(tmp_path):
    with pytest.warns(ScratchlmWarning, match="dropped 2 pairs.*line 2"):
        corpus = read(tmp_path, "a\n\nc\nd\n", "w\nx\n \nz\n")
    assert (sides(corpus), corpus.dropped) == (["a\nd\n", "w\nz\n"], 2)


def test_different_lengths_give_both_counts(tmp_path):
    with pytest.raises(InputError, match=r"has 3 lines and .* has 2"):
        read(tmp_path, "a\nb\nc\n", "x\ny\n")


@pytest.mark.parametrize("line", ["no tab", "one\ttoo\tmany"])
def test_a_line_needs_one_tab(tmp_path, line):
    with pytest.raises(InputError, match="line 2"):
        read(tmp_path, f"a\tb\n{line}\n")


def test_a_long_pair_is_reported_and_not_cut():
    corpus = ParallelCorpus.from_pairs([("a b", "x"), ("a", "x y z"), ("c", "y z")])
    with pytest.warns(ScratchlmWarning, match="dropped 1 pair .*max_length.*line 2"):
        assert sides(corpus.without_longer_than(2)) == ["a b\nc\n", "x\ny z\n"]


@pytest.mark.parametrize(
    ("name", "content", "field"),
    [
        ("a.tsv", "Target\tid\tSource\nx\t1\ta b\ny z\t2\tc\n", None),
        ("a.tsv", "1\ta b\t7\tx\n2\tc\t8\ty z\n", "2,4"),
        ("a.csv", '"a\nb",x\r\nc,y z\r\n', None),
        ("a.csv", "en;de\nx;a b\ny z;c\n", "de,en"),
        ("a.jsonl", '{"source": "a\\nb", "target": "x"}\n{"target": "y z", "source": "c"}', None),
        ("a.jsonl", '{"t": {"a": "a b", "b": "x"}}\n{"t": {"a": "c", "b": "y z"}}', "t.a,t.b"),
    ],
)
def test_pairs_come_from_any_container(tmp_path, name, content, field):
    (tmp_path / name).write_bytes(content.encode())
    assert sides(ParallelCorpus.from_files(tmp_path, field=field)) == ["a b\nc\n", "x\ny z\n"]


def test_a_column_of_credits_is_left_out(tmp_path):
    assert sides(read(tmp_path, "a\tx\tCC-BY\nb\ty\tCC0\n")) == ["a\nb\n", "x\ny\n"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "id\tde\ten\n1\ta\tx\n2\tb\ty\n", "looks like a header"),
        ("a.tsv", "1\ta\tx\n2\tb\ty\n", "line 1: the row has 3 columns"),
        ("a.csv", "key,de,en\nk,a,x\n", "'key', 'de', 'en'"),
        ("a.jsonl", '{"translation": {"de": "a", "en": "x"}}', "'translation.de'"),
    ],
)
def test_the_sides_are_not_guessed(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        ParallelCorpus.from_files(tmp_path / name)


def test_a_stray_carriage_return_keeps_the_pairs_aligned(tmp_path):
    corpus = read(tmp_path, "a\rb\nc\n", "x\ny\rz\n")
    assert sides(corpus) == ["a b\nc\n", "x\ny z\n"]


def test_pairs_stay_aligned_when_held_out_or_shuffled():
    corpus = ParallelCorpus.from_pairs([(f"{i}", f"to {i}") for i in range(400)])
    assert [pair.line for pair in corpus.split(0.1)[1].pairs] == list(range(361, 401))
    rest, held = corpus.split(0.1, spread=True)
    assert [sum(pair.line <= 100 * n for pair in held.pairs) for n in (1, 2, 4)] == [10, 20, 40]
    shuffled = rest.shuffled(np.random.default_rng(0))
    sources, targets = (side.splitlines() for side in sides(shuffled))
    assert [f"to {i}" for i in sources] == targets == [pair.target for pair in shuffled.pairs]
    assert sorted(shuffled.pairs) == sorted(rest.pairs)
    assert shuffled.pairs != rest.pairs
