"""`course run`: each project learns with the model solution, and uses the student's functions."""

import importlib

import numpy as np
import pytest

from scratchlm.course import run_submission, write_handout
from scratchlm.course.assignments.assignment import BUILT_IN
from scratchlm.errors import InputError, ScratchlmWarning
from tests.course.helpers import settings, solution, write

TEXT = "the cat sat on the mat\nthe dog sat on the rug\nsome birds sing\n" * 20


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_project_learns(name):
    project, yours = (
        importlib.import_module(f"scratchlm.course.assignments.{folder}.{name}")
        for folder in ("projects", "solutions")
    )
    results = list(project.main(yours, TEXT, 24, np.random.default_rng(0)))
    if name == "ngram":
        assert all(1 < result["perplexity"] < 5 for result in results[:4])
        assert results[4]["likeliest"].startswith("the ")
    elif name == "posttraining":
        stages = {result.get("stage"): result for result in results}
        for stage in ("pretraining", "instruction tuning", "DPO for longer words"):
            assert stages[stage]["last loss"] < stages[stage]["first loss"]
        assert 0 < stages["int8"]["mean change of a log-probability"] < 0.1
        before, _, tuned, rewarded = (result["right"] for result in results if "right" in result)
        assert before < tuned < rewarded
    else:
        losses = [result["loss"] for result in results if "loss" in result]
        assert losses[-1] < 0.8 * losses[0]


def test_the_students_own_function_is_what_runs(tmp_path):
    homework, text = settings(tmp_path, "adam_step"), write(tmp_path / "a.txt", TEXT)
    code = "def adam_step(w, g, m, v, t, lr, weight_decay):\n    return w * np.nan, m, v"
    answer = write(tmp_path / "a.py", solution("transformer", code))
    with pytest.warns(ScratchlmWarning, match="adam_step failed"):
        results = run_submission(homework, answer, text=text, steps=5)
    assert "merges" in next(results)
    with pytest.raises(InputError, match="the loss is nan at step 2"):
        list(results)
    with pytest.raises(InputError, match="write these functions first: adam_step"):
        run_submission(homework, write_handout(homework, tmp_path))
