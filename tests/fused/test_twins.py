"""`fuse`, and running without it."""

import json
import subprocess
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


TRACED = """
import json, sys
ran = set()
def note(frame, event, argument):
    code = frame.f_code
    if code.co_filename[0] != "<" and code.co_flags & 1:  # Written as a function, in a file.
        ran.add((frame.f_globals["__name__"], code.co_name))
sys.setprofile(note)
from scratchlm.cli.main import main
train, *others = json.loads(sys.argv[1])
assert main(train) == 0
sys.setprofile(None)
assert not any(map(main, others))
assert "numba" not in sys.modules
print(json.dumps([pair for pair in ran if pair[0].startswith("scratchlm")]))
"""


@pytest.mark.parametrize(
    ("kind", "module", "flags"),
    [
        ("transformer", "attention", ["--hidden", "8"]),
        ("lstm", "lstm_cell", ["--hidden", "8", "--tokenizer", "bpe"]),
        ("maxent", "sparse_linear", []),
    ],
)
def test_no_fused_runs_the_readable_code_without_numba(cli, tmp_path, kind, module, flags):
    text, model = str(tmp_path / "t"), str(tmp_path / "m")
    (tmp_path / "t").write_text(TEXT * 10)
    steps = ["--max-steps", "5", "--threads", "1", "--batch-size", "4"]
    commands = [
        ["train", kind, text, "-o", model, *steps, *flags],
        ["generate", model, "--seed", "0", "--prompt", "the", "--json"],
        ["eval", model, text],
        ["score", model, text],
    ]
    plain = json.dumps([[*command, "--no-fused"] for command in commands])
    done = subprocess.run([sys.executable, "-c", TRACED, plain], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    sample, *_, ran = (json.loads(line) for line in done.stdout.splitlines() if line[0] in "{[")
    assert ["scratchlm.nn.optimizers.adam", "update"] in ran
    assert [f"scratchlm.nn.layers.{module}", "backward"] in ran
    if kind == "transformer":
        assert len(files := {name for name, _ in ran}) <= 50, sorted(files)
    assert cli(*commands[1]).json() == sample
    losses = scratchlm.load(model).step_losses
    assert cli(*commands[0]).status == 0
    assert_allclose(scratchlm.load(model).step_losses, losses, rtol=1e-4)


def test_the_trainer_can_switch_a_model_to_its_readable_layers():
    model = scratchlm.GRUModel(scratchlm.Corpus.from_text(TEXT).vocabulary, hidden=4)
    before = model.state_dict()
    scratchlm.train(model, TEXT, TEXT, batch_size=2, max_steps=1, fused=False, progress=False)
    assert type(model.rnn.layers[0]) is nn.Recurrent
    assert np.any(model.state_dict()["rnn.weight_hh_l0"] != before["rnn.weight_hh_l0"])
