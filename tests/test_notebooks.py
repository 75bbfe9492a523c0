"""Every notebook runs under papermill, and the package is exactly what the notebooks export."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import papermill
import pytest

from atlas_notebooks.course import NOT_YET, RIGHT

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS = sorted(path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)
LIBRARY = [path for path in NOTEBOOKS if path.is_relative_to(ROOT / "nbs" / "library")]
LONG_STUDIES = list((ROOT / "nbs" / "studies").glob("0[125]_*.ipynb"))


def each(paths):
    return pytest.mark.parametrize("path", sorted(paths), ids=lambda path: f"{path.parent.name}/{path.stem}")


def with_solutions(path):
    """The notebook, in which each exercise's check is followed by the solutions and by the same check again."""
    notebook, cells = nbformat.read(path, 4), []
    linked = re.search(r"\]\((\S*solutions/\S+\.py)\)", "".join(cell.source for cell in notebook.cells))
    for cell in notebook.cells:
        cells.append(cell)
        if linked and cell.source.startswith("with check():"):
            cells += map(nbformat.v4.new_code_cell, [(path.parent / linked[1]).read_text("utf-8"), cell.source])
    notebook.cells = cells
    assert linked or not path.is_relative_to(ROOT / "nbs" / "course"), "A lesson needs a link to its solutions."
    return notebook, bool(linked)


@pytest.mark.slow
@each({path.parent for path in LIBRARY})
def test_library_runs(path):
    """Starting a kernel takes longer than a library notebook, so a folder shares one, emptied between notebooks."""
    together = nbformat.read(ROOT / "nbs" / "index.ipynb", 4)
    together.cells = []
    for member in sorted(path.glob("*.ipynb")):
        together.cells += [nbformat.v4.new_code_cell("%reset -f"), *nbformat.read(member, 4).cells]
    for number, cell in enumerate(together.cells):
        cell.id = str(number)
    papermill.execute_notebook(together, None, cwd=path, progress_bar=False)


def run(path, tmp_path):
    """Run a notebook. Each stub of a lesson must fail its check, and each solution must pass it."""
    notebook, has_exercises = with_solutions(path)
    parameters = {"output_dir": str(tmp_path / "results")} if path.parent.name == "workflows" else {}
    ran = papermill.execute_notebook(notebook, None, parameters, cwd=path.parent, progress_bar=False)
    if has_exercises:
        checks = [cell for cell in ran.cells if cell.source.startswith("with check():")]
        verdicts = ["".join(output.get("text", "") for output in cell.outputs).splitlines()[-1] for cell in checks]
        assert verdicts[1::2] == [RIGHT] * len(verdicts[::2]) and len(verdicts) >= 4
        assert all(verdict.startswith(NOT_YET) for verdict in verdicts[::2])


@each(set(NOTEBOOKS) - {*LIBRARY, *LONG_STUDIES})
def test_runs_without_downloads(path, tmp_path, monkeypatch):
    monkeypatch.setenv("ATLAS_NOTEBOOKS_DATA", str(tmp_path / "downloads"))
    run(path, tmp_path)
    assert not (tmp_path / "downloads").exists()


@pytest.mark.slow
@each(LONG_STUDIES)
def test_long_study_runs(path, tmp_path):
    if "import harmonypy" in path.read_text("utf-8"):
        pytest.importorskip("harmonypy")
    run(path, tmp_path)


@pytest.mark.slow
@each(path for path in (ROOT / "nbs" / "course").rglob("*.ipynb") if "is_downloaded" in path.read_text("utf-8"))
def test_runs_on_real_data(path, tmp_path, shared):
    run(path, tmp_path)


@each(NOTEBOOKS)
def test_is_stored_with_clean_outputs(path):
    outputs = [output for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", [])]
    assert outputs
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]


def test_modules_match_the_notebooks(tmp_path):
    def modules(root):
        paths = (root / "atlas_notebooks").rglob("*.py")
        return {str(path.relative_to(root)): path.read_text("utf-8") for path in paths if path.name[0] != "_"}

    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=tmp_path, check=True)
    exported, committed = modules(tmp_path), modules(ROOT)
    stale = sorted(name for name in exported.keys() | committed.keys() if exported.get(name) != committed.get(name))
    assert not stale, "Run `make export`, and delete any module whose notebook is gone."
