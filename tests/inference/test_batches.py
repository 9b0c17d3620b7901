"""Many prompts at once, and stop texts."""

import json

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import scratchlm
from scratchlm import Corpus, Tokenizer, generate, generate_lines
from scratchlm._support import machine as threads
from scratchlm.errors import InputError, SettingsError
from scratchlm.inference.generation import Generating, start_completion
from tests.contract import HELD_OUT, TEXT
from tests.inference.test_engine import VOCABULARY, model  # noqa: F401
from tests.inference.test_prompts import subwords

WORDS = st.lists(st.sampled_from(VOCABULARY.words[3:]), max_size=12).map(" ".join)
VERSE = "naïve café: one, two.\nthree\n\nfour"
RECITERS = [
    scratchlm.train_ngram(Corpus.from_text(VERSE, Tokenizer(kind), **sizes), 6, "mle")
    for kind, sizes in [("bpe", {"vocab_size": 266, "min_count": 1}), ("char", {}), ("word", {})]
]


@settings(max_examples=8)
@given(WORDS, st.lists(st.tuples(st.booleans(), WORDS), max_size=20))
def test_greedy_text_equals_that_of_one_prompt_at_a_time(model, prefix, ends):  # noqa: F811
    prompts = [f"{prefix * shares} {end}" for shares, end in ends]
    options = {"max_tokens": 4, "temperature": 0, "truncate_prompt": True}
    assert generate(model, prompts, **options) == [generate(model, p, **options) for p in prompts]


@pytest.mark.parametrize("starts", [True, False])
def test_a_shared_prefix_is_read_once_and_the_rest_side_by_side(starts):
    vocabulary = subwords(starts_prompts=starts)
    sizes = {"hidden": 8, "layers": 1, "context": 128, "fused": False}
    transformer = scratchlm.TransformerModel(vocabulary, **sizes).astype(np.float64)
    shapes, read_on = [], transformer.read_on
    transformer.read_on = lambda state, ids: shapes.append(ids.shape) or read_on(state, ids)
    for prefix in ("x" * 50, ""):
        prompts = [prefix + chr(48 + i) + "z" * (i % 9) for i in range(40)]
        shapes.clear()
        texts = generate(transformer, prompts, max_tokens=2, temperature=0)
        tokens = sum(map(len, prompts)) + 40 * starts - (39 * (50 + starts) if prefix else 0)
        assert sum(rows * steps for rows, steps in shapes) == tokens
        assert len(shapes) <= 16
        assert texts == [generate(transformer, p, max_tokens=2, temperature=0) for p in prompts]


def test_equal_prompts_get_different_samples_which_a_seed_repeats():
    lstm = scratchlm.LSTMModel(VOCABULARY, hidden=4, fused=False)
    texts = generate(lstm, ["the"] * 20, max_tokens=9, seed=3)
    assert len(set(texts)) == 20
    assert texts[:2] == generate(lstm, ["the"] * 2, max_tokens=9, seed=3)
    assert texts[0] == generate(lstm, "the", max_tokens=9, seed=3)
    with pytest.raises(InputError, match="a list of strings"):
        generate(lstm, ["the", 7])


@settings(max_examples=60)
@given(
    st.sampled_from(RECITERS),
    st.lists(st.tuples(st.integers(5, 30), st.integers(1, 6), st.sampled_from(["", "?"]))),
    st.sampled_from(["naïve", "naïve "]),
    st.sampled_from([{"temperature": 0}, {"beam": 1}]),
)
def test_text_ends_before_the_first_stop_text_streamed_or_not(reciter, places, prompt, method):
    options = {"max_tokens": 25, **method}
    whole = generate(reciter, prompt, **options).removeprefix(prompt)
    stop = [VERSE[start : start + length] + tail for start, length, tail in places]
    text = generate(reciter, prompt, stop=stop, **options).removeprefix(prompt)
    completion = start_completion(reciter, prompt, Generating(stop=stop, **options))
    assert "".join(completion.stream()) == text
    found = [each for each in stop if each in whole]
    assert whole.startswith(text)
    assert not any(each in text for each in stop)
    assert whole[len(text) :].startswith(tuple(found)) if found else text == whole
    assert not found or completion.row.finish_reason == "stop"


def test_only_text_that_could_start_a_stop_text_is_held_back():
    settings = Generating(max_tokens=11, temperature=0, stop="caffe")
    pieces = start_completion(RECITERS[1], "naï", settings).stream()
    assert list(pieces) == ["v", "e", " ", "café", ":", " ", "o", "n"]


def test_a_stop_text_also_ends_a_line_and_may_not_be_empty():
    assert generate_lines(RECITERS[1], 2, "naïve", stop=",") == ["naïve café: one"] * 2
    for stop in ([""], "", [1], 5):
        with pytest.raises(SettingsError, match="stop takes text"):
            generate(RECITERS[1], stop=stop)


@pytest.fixture
def completed(cli, tmp_path):
    RECITERS[1].save(tmp_path / "m.npz")

    def run(name, content, *flags):
        (tmp_path / name).write_text(content, encoding="utf-8")
        stops = ["--stop", r".\n", "--stop", "fé"]
        return cli("generate", tmp_path / "m.npz", "--prompts", tmp_path / name, *stops, *flags)

    return run


@pytest.mark.parametrize(
    ("name", "content", "fields"),
    [
        ("a.txt", "naïve \n\nnaïve café: one\n", ["prompt"]),
        ("a.csv", "Text;id\nnaïve ;1\nnaïve café: one;2", ["Text", "id", "prompt"]),
        (
            "a",
            '{"prompt": "naïve ", "a": 1}\n{"prompt": "naïve café: one", "a": 2}',
            ["prompt", "a"],
        ),
    ],
)
def test_a_files_records_keep_their_fields_and_their_order(completed, name, content, fields):
    records = list(map(json.loads, completed(name, content).out.splitlines()))
    assert [list(record) for record in records] == [[*fields, "completion"]] * 2
    pairs = [(record["prompt"], record["completion"]) for record in records]
    assert pairs == [("naïve ", "ca"), ("naïve café: one", ", two")]


def test_a_field_with_the_name_of_a_result_is_kept(completed):
    record = {"completion": "gold", "q": "naïve", "prompt": 1}
    assert completed("a.jsonl", json.dumps(record), "--field", "q").json() == {
        "original_completion": "gold",
        "q": "naïve",
        "original_prompt": 1,
        "prompt": "naïve",
        "completion": " ca",
    }


def test_a_bad_file_is_refused_before_anything_is_written(completed):
    done = completed("a.jsonl", '{"prompt": "a"}\n{"q": "a"}')
    assert "line 2: there is no field 'prompt'" in done.error()
    assert not done.out
    assert "has no prompts" in completed("a.txt", "\n").error()
    assert "leave out --prompt" in completed("a.txt", "a", "--count", 2).error()


def test_threads_limits_the_whole_command(cli, saved, monkeypatch):
    seen = []
    for command in ("generate", "chat", "use", "serve"):
        run = {"use": "score"}.get(command, command)
        note = lambda args: seen.append(threads.allowed_threads())  # noqa: E731
        monkeypatch.setattr(f"scratchlm.cli.{command}._{run}", note)
        assert cli(run, saved / "lstm.npz", "--threads", 1).status == 0
        assert "from 1 to" in cli(run, saved / "lstm.npz", "--threads", 0).error()
    assert seen == [1] * 4


@pytest.mark.parametrize("name", ["ngram", "lstm", "transformer-llama"])
def test_scores_for_each_token_equal_those_of_one_text_at_a_time(saved, tmp_path, name):
    loaded, lines = scratchlm.load(saved / f"{name}.npz"), (HELD_OUT + TEXT).splitlines()
    lines += generate_lines(loaded, 9, seed=0) * 20 if name == "ngram" else []
    (tmp_path / "in.txt").write_text("\n".join(lines))
    scratchlm.score_files(loaded, tmp_path / "in.txt", tmp_path / "out.jsonl", per_token=True)
    for line, record in zip(lines, (tmp_path / "out.jsonl").read_text().splitlines(), strict=True):
        tokens, alone = json.loads(record)["per_token"], scratchlm.score_tokens(loaded, line)
        assert [token["token"] for token in tokens] == [score.token for score in alone]
        expected = pytest.approx([score.log_prob for score in alone], abs=1e-4)
        assert [token["log_prob"] for token in tokens] == expected
        if name == "ngram":
            assert [token["order"] for token in tokens] == [t.order for t in loaded.trace(line)]
