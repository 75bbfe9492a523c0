"""Several integrations in one object, kept apart by `key_added`."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc

from atlas_notebooks import atac, simulate


@pytest.fixture(scope="module")
def runs():
    """Each method by itself, and both in one object."""
    both = simulate.scatac(400, 3000, cell_types=3, separation=1.5)
    alone = {method: both.copy() for method in ("denoised", "epiconv")}
    for method, cells in alone.items():
        atac.integrate(cells, "batch", method=method)
    atac.integrate(both, "batch")
    atac.integrate(both, "batch", method="epiconv", key_added="paper")
    return both, alone


@pytest.mark.parametrize(("key", "method"), [(None, "denoised"), ("paper", "epiconv")])
def test_later_steps_read_the_integration_that_they_are_told_to(runs, key, method, tmp_path):
    runs[0].write_h5ad(tmp_path / "both.h5ad")
    both, alone = ad.read_h5ad(tmp_path / "both.h5ad"), runs[1][method].copy()
    for step in (atac.evaluate, atac.audit, atac.transfer_labels):
        expected = step(alone, label_key="cell_type")
        pd.testing.assert_frame_equal(step(both, label_key="cell_type", neighbors_key=key), expected)
    atac.cluster(alone, 1.0), atac.cluster(both, 1.0, neighbors_key=key)
    assert both.obs["cluster"].equals(alone.obs["cluster"])
    sc.tl.leiden(alone, flavor="igraph", n_iterations=2)
    sc.tl.leiden(both, flavor="igraph", n_iterations=2, neighbors_key=key)
    assert both.obs["leiden"].equals(alone.obs["leiden"])


def test_each_umap_is_stored_and_drawn_under_its_own_key(runs):
    both, alone = runs[0].copy(), runs[1]["epiconv"].copy()
    atac.umap(alone), atac.umap(both, neighbors_key="paper"), atac.umap(both, key_added="mine")
    assert np.array_equal(both.obsm["X_umap_paper"], alone.obsm["X_umap"]) and "X_umap" not in both.obsm
    for key, options in {"X_umap_paper": {"neighbors_key": "paper"}, "mine": {"basis": "mine"}}.items():
        drawn = atac.pl.umap(both, color="cell_type", **options).collections[0].get_offsets()
        assert np.array_equal(np.sort(drawn, axis=0), np.sort(both.obsm[key], axis=0))


@pytest.mark.parametrize("key", ["integration", "neighbors", "a/b", ""])
def test_a_key_that_would_lose_something_is_refused(runs, key, fingerprint):
    before = fingerprint(runs[0])
    with pytest.raises(ValueError, match="key_added"):
        atac.integrate(runs[0], "batch", key_added=key)
    assert fingerprint(runs[0]) == before
