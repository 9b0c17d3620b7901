"""`fuse`, and running without it."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import nn
from tests.contract import TEXT


def test_twins_share_the_parameters_and_a_subclass_has_none():
    class Mine(nn.LSTMCell):
        pass

    noise = nn.Dropout(0.1)
    ours, mine = nn.Recurrent(nn.LSTMCell(2, 3)), nn.Recurrent(Mine(2, 3))
    layer = nn.Sequential(a=noise, ours=ours, b=noise, mine=mine)
    fused = nn.fuse(layer)
    assert (type(fused.ours), type(fused.mine), type(layer.ours)) == (nn.LSTM, *[nn.Recurrent] * 2)
    assert fused.a is fused.b
    assert fused.parameters() == layer.parameters()
    assert repr(nn.fuse(fused, False)) == repr(layer) != repr(fused)


def files_that_run(function):
    """Numba runs a kernel with no Python frame, so each file here is readable code or a wrapper."""
    called = set()
    sys.setprofile(lambda frame, *_: called.add((frame.f_code.co_filename, frame.f_code.co_name)))
    try:
        function()
    finally:
        sys.setprofile(None)
    return {(file.replace("\\", "/").rpartition("scratchlm/")[2], name) for file, name in called}


@pytest.mark.parametrize("kind", ["lstm", "attention", "maxent"])
def test_no_fused_runs_the_readable_code_and_agrees(cli, tmp_path, kind):
    text, results = tmp_path / "t", {}
    text.write_text(TEXT * 10)

    def use(flag):
        sizes = [] if kind == "maxent" else ["--hidden", 8]
        steps = ["--max-steps", 5, "--threads", 1, "--batch-size", 4, "--json", *sizes]
        loss = cli("train", kind, text, "-o", tmp_path / flag[2:], *steps, flag).json()[
            "valid_loss"
        ]
        results[flag] = loss, cli("generate", tmp_path / flag[2:], "--seed", 0, flag).out

    use("--fused")
    ran = files_that_run(lambda: use("--no-fused"))
    assert ("nn/optimizers/adam.py", "update") in ran
    assert (("nn/layers/lstm_cell.py", "backward") in ran) == (kind != "maxent")
    of_fused = {(file, name) for file, name in ran if file.startswith("fused/")}
    assert {file for file, name in of_fused if name != "precision"} == {"fused/twins.py"}
    assert ("inference/decoding.py", "_kernels") not in ran
    assert_allclose(results["--fused"][0], results["--no-fused"][0], rtol=1e-4)
    assert results["--fused"][1] == results["--no-fused"][1]


def test_the_trainer_can_switch_a_model_to_its_readable_layers():
    model = scratchlm.GRUModel(scratchlm.Corpus.from_text(TEXT).vocabulary, hidden=4)
    before = model.state_dict()
    scratchlm.train(model, TEXT, TEXT, batch_size=2, max_steps=1, fused=False, progress=False)
    assert type(model.rnn.layers[0]) is nn.Recurrent
    assert np.any(model.state_dict()["rnn.weight_hh_l0"] != before["rnn.weight_hh_l0"])
