"""The project as a newcomer meets it: the README's examples, the public names and the requirements."""

import ast
import re
import shutil
import subprocess
import sys
from configparser import ConfigParser
from importlib.metadata import packages_distributions
from pathlib import Path

import pandas as pd
from sklearn.metrics import adjusted_rand_score

import atlas_notebooks

ROOT = Path(__file__).resolve().parents[1]


def test_the_readme_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL):
        if "blood_atlas" not in example:  # It downloads. test_datasets.py runs it on a filled cache.
            exec(example, names)
    assert adjusted_rand_score(names["adata"].obs.cell_type, names["adata"].obs.cluster) > 0.85
    assert not names["audit"].merged.any() and len(names["markers"])
    truth = pd.read_csv("data/rna/bulk_query_truth.tsv", sep="\t", index_col=0).lineage
    assert (names["calls"].label.astype(str) == truth[names["calls"].index]).mean() >= 0.9
    assert (tmp_path / "atlas.html").exists()


def test_every_public_name_is_documented():
    parts = [getattr(atlas_notebooks, name) for name in ("atac", "datasets", "rna", "simulate")]
    for package in (atlas_notebooks, *parts):
        assert [name for name in package.__all__ if not getattr(package, name).__doc__] == []


def test_the_main_jobs_load_no_slow_library_on_import():
    code = "import sys; from atlas_notebooks import atac, rna; atac.integrate, rna.Atlas; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"umap", "scanpy", "seaborn", "plotly", "matplotlib.pyplot"} & set(loaded)


def test_everything_imported_is_a_requirement_or_an_extra():
    settings = ConfigParser(default_section="")
    settings.read(ROOT / "settings.ini")
    extras = [text for name, text in settings["extras"].items() if name not in ("dev", "bench")]
    declared = {
        re.match(r"[\w-]+", line)[0]
        for text in [settings["DEFAULT"]["requirements"], *extras]
        for line in text.strip().splitlines()
    }
    declared |= {"llvmlite", "cloudpickle", "ipython"}  # parts of numba, dask and ipykernel
    imported = set()
    for path in (ROOT / "atlas_notebooks").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    owners = packages_distributions()
    for module in imported - sys.stdlib_module_names - {"atlas_notebooks"}:
        assert {name.lower().replace("_", "-") for name in owners.get(module, [module])} & declared, module
