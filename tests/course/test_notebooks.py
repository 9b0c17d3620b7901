"""The textbook's notebooks, in a real Jupyter kernel."""

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel

from benchmarks.chapters import PAGES
from scratchlm.course.chapters import CELL, IMAGE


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


def test_each_notebook_holds_its_pages_cells_outputs_and_figures(cli, tmp_path):
    cli("sample", tmp_path, "--notebooks")
    paths = sorted(tmp_path.glob("*.ipynb"))
    for path, page in zip(paths, PAGES, strict=True):
        nbformat.validate(notebook := nbformat.read(path, as_version=4))
        code = [cell for cell in notebook.cells if cell.cell_type == "code"]
        for cell, source in zip(code, CELL.finditer(page.read_text("utf-8")), strict=True):
            assert cell.source == source["code"].strip()
            assert "".join(out.get("text", "") for out in cell.outputs) == (source["printed"] or "")
            figures = [out for out in cell.outputs if "image/png" in out.get("data", {})]
            assert len(figures) == len(IMAGE.findall(source["images"]))
        prose = "".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
        for leftover in ("](../", ".md)", "![", "```output", "<!--"):
            assert leftover not in prose, (path.name, leftover)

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
