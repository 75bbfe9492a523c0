import os
from pathlib import Path

import joblib
import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings
from scipy import sparse

matplotlib.use("Agg")
pytest.register_assert_rewrite("explorer_walk")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
SHARED = Path(__file__).resolve().parents[2] / "shared"
# Tests and the notebooks that they run find the public files there, and keep what they build out of the user's cache.
if (SHARED / "downloads").is_dir():
    os.environ["ATLAS_NOTEBOOKS_DATA"] = str(SHARED / "downloads")
os.environ.setdefault("ATLAS_NOTEBOOKS_BUILT", str(Path(__file__).resolve().parents[1] / ".pytest_cache" / "built"))


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference outputs, which is not part of the repository."""
    if not SHARED.is_dir():
        pytest.skip("the real data and reference outputs are not at ../shared")
    return SHARED


def pytest_terminal_summary(terminalreporter):
    if not SHARED.is_dir():
        message = "Without ../shared, agreement with the authors' R package and with lme4 was NOT checked."
        terminalreporter.write_line(message, yellow=True)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def fingerprint():
    """A function that hashes every value of an AnnData, to show that a call changed nothing."""

    def of(adata):
        tables = [table.reset_index().to_dict("list") for table in (adata.obs, adata.var)]
        slots = [dict(getattr(adata, slot)) for slot in ("layers", "obsm", "varm", "obsp", "uns")]
        matrices = [adata.X, *(value for slot in slots for value in slot.values())]
        values = [matrix.toarray() if sparse.issparse(matrix) else matrix for matrix in matrices]
        return joblib.hash([repr(tables), list(map(list, slots)), values])

    return of


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each file's tests on one worker, so that its fixtures are built once. Notebooks go anywhere."""
    for item in items:
        if item.path.name != "test_notebooks.py":
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
