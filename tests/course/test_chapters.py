"""The learning path's notebooks, in a real Jupyter kernel."""

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel

import scratchlm

TRAIN_BRIEFLY = """
import scratchlm
from scratchlm.training import trainer
scratchlm.train = lambda *given, **settings: trainer.train(*given, **{**settings, "max_steps": 3})
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a cell in a fresh kernel, and return what it displays, by MIME type."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    manager, client = start_new_kernel(startup_timeout=200, cwd=str(tmp_path))

    def run(code):
        shown = {}
        reply = client.execute_interactive(
            code, timeout=400, output_hook=lambda out: shown.update(out["content"].get("data", {}))
        )
        assert reply["content"]["status"] == "ok", (code, reply["content"].get("evalue"))
        return shown

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_every_chapter_runs_as_a_notebook(cli, run, tmp_path):
    cli("sample", tmp_path, "--notebooks")
    paths = sorted(tmp_path.glob("*.ipynb"))
    assert len(paths) == 13
    pieces = scratchlm.Corpus.from_text("the value", scratchlm.Tokenizer("bpe")).vocabulary
    stand_in = scratchlm.TransformerModel(pieces, hidden=8, layers=1)
    scratchlm.save_pretrained(stand_in, tmp_path / "tiny")
    for path in paths:
        nbformat.validate(notebook := nbformat.read(path, as_version=4))
        run("%reset -f")
        run(f"exec({TRAIN_BRIEFLY!r}, {{}})")
        for cell in notebook.cells:
            assert "](../" not in cell.source
            if cell.cell_type == "code":
                run(cell.source.replace("hf:distilbert/distilgpt2", "tiny"))

    paths[0].write_text("my own work")
    assert "already holds" in cli("sample", tmp_path, "--notebooks").error()
    assert paths[0].read_text() == "my own work"


def test_figures_reports_and_models_display_in_a_fresh_kernel(run):
    run("import numpy as np, scratchlm; from scratchlm import nn")
    assert "image/png" in run("scratchlm.explain.stats('a b a c\\nb a').figure()")
    assert (
        "<td>weight</td><td>ok"
        in run("nn.check_gradients(nn.Linear(2, 1), np.ones((1, 2)))")["text/html"]
    )
    model = run("scratchlm.LSTMModel(scratchlm.Vocabulary(['a']), hidden=7)")
    assert "<td>hidden</td><td>7</td>" in model["text/html"]
