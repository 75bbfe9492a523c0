"""The published method against the authors' R package, given the same random draws."""

import anndata as ad
import numpy as np
import pytest
from scipy import sparse

from atlas_notebooks.atac.integration.epiconv.eigen_correction import corrected_rows, epiconv
from atlas_notebooks.atac.integration.epiconv.similarity import Draws, similarity


@pytest.mark.parametrize(("case", "n_references", "tolerance"), [("two_references", 2, 0.001), ("landmarks", 1, 0.01)])
def test_reproduces_the_r_package(shared, case, n_references, tolerance):
    cells = ad.read_h5ad(shared / "reference" / "epiconv_input.h5ad")
    expected = np.load(shared / "reference" / f"epiconv_{case}.npz")
    X = sparse.csr_array(cells.X > 0, dtype=np.float64)
    batches = [np.flatnonzero(cells.obs.batch == name) for name in ("b0", "b1", "b2")]
    draws = Draws(expected["landmarks"], expected["peak_subsets"], expected["calibration_cells"])

    S = similarity(X, X.mean(axis=0), draws)
    result = epiconv(S, draws.landmarks, batches, n_references=n_references, rng=np.random.default_rng(0))

    scale = np.sqrt(np.abs(result.eigenvalues))
    rows = corrected_rows(
        S, draws.landmarks, result.eigenvalues, result.uncorrected / scale, result.corrected / scale, 1
    )
    links = np.vstack([expected[key] for key in expected if key.startswith("links_")])
    theirs, ours = np.bincount(links[:, 0], minlength=cells.n_obs) >= 5, np.diff(result.correction.kept.indptr) > 0
    # The package's 20 partners include the cell itself.
    partners = np.column_stack([np.arange(cells.n_obs), result.neighbours[:, :19]])
    agreement = {
        "uncorrected": np.mean(np.abs(S[::5] - expected["similarity"]) < 0.001),
        "corrected": np.mean(np.abs(rows(slice(None, None, 5)) - expected["corrected_similarity"]) < tolerance),
        "anchors": (theirs & ours).sum() / (theirs | ours).sum(),
        "partners": (expected["snn_neighbours"][:, :, None] == partners[:, None]).any(axis=2).mean(),
    }
    print(case, agreement)
    required = {"uncorrected": 0.999, "corrected": 0.99, "anchors": 0.98, "partners": 0.98}
    assert all(agreement[key] >= required[key] for key in required), agreement
