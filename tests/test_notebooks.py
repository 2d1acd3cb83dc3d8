"""The notebooks run, and their committed copies are fit to be read on a code host."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
every_notebook = pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem
)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@every_notebook
def test_it_runs_without_warnings_and_draws_its_pictures(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, 4)
    committed = pictures(notebook)
    nbclient.execute(notebook, cwd=str(FOLDER), timeout=300)
    assert pictures(notebook) == committed > 0
    assert not [each.text for each in outputs(notebook) if "Warning" in each.get("text", "")]


@every_notebook
def test_the_committed_copy_is_executed_small_and_free_of_local_paths(path):
    notebook = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert all(output.output_type != "error" for output in outputs(notebook))
    assert path.stat().st_size < 400_000
    for output in outputs(notebook):
        output.get("data", {}).pop("image/png", None)
    assert not re.search(r"site-packages|/home/|/Users/|/tmp/", nbformat.writes(notebook))
