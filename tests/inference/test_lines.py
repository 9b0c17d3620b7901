import pytest

from scratchlm.errors import InputError, SettingsError
from scratchlm.inference.generation import generate_lines
from tests.inference.table import GARDEN_PATH, Table

MODEL = Table(GARDEN_PATH)


def test_lines_are_whole_and_repeatable():
    lines = generate_lines(MODEL, 200, max_tokens=2, unk=False, seed=0)
    assert lines == generate_lines(MODEL, 200, max_tokens=2, unk=False, seed=0)
    # Only "a" and "b" end within two tokens, with probabilities 0.2 and 0.36.
    assert lines.count("a") + lines.count("b") == 200
    assert lines.count("b") / 200 == pytest.approx(0.36 / 0.56, abs=0.1)


def test_every_line_starts_with_the_prompt():
    lines = generate_lines(MODEL, 20, "b a ", seed=0)
    assert {tuple(line.split(" ")[:2]) for line in lines} == {("b", "a")}
    assert not any("  " in line for line in lines)


def test_new_lines_are_compared_by_their_tokens():
    lines = generate_lines(MODEL, 50, new_only=" a\nb\na   b\n", seed=0)
    assert len(lines) == 50
    assert not {"a", "b", "a b"} & set(lines)


def test_it_gives_up_with_the_reason():
    with pytest.raises(InputError, match=r"found 0 of 3.*not new"):
        generate_lines(Table({"</s>": {"a": 1}, "a": {"</s>": 1}}), 3, new_only=["a"])
    with pytest.raises(InputError, match="raise max_tokens"):
        generate_lines(Table({"</s>": {"a": 1}, "a": {"a": 1}}), 3, max_tokens=5)
    with pytest.raises(SettingsError, match="the same"):
        generate_lines(MODEL, 3, beam=2)
    with pytest.raises(SettingsError, match="at least 1"):
        generate_lines(MODEL, 0)
