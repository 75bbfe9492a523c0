"""The UMAP layout, and scanpy on our results."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

from atlas_notebooks import atac, simulate
from atlas_notebooks.numerics.graphs import fuzzy_graph
from atlas_notebooks.numerics.layout import layout
from atlas_notebooks.numerics.neighbours import nearest


@pytest.fixture(scope="module", params=["denoised", "epiconv"])
def integrated(request):
    adata = simulate.scatac(600, 3000, cell_types=3, separation=2, depth=400)
    atac.integrate(adata, "batch", method=request.param)
    return adata


def purity(positions, types):
    types = np.asarray(types)
    return (types[nearest(positions, 10)[0]] == types[:, None]).mean()


@pytest.mark.slow
def test_scanpy_works_unchanged(integrated, tmp_path):
    adata = integrated.copy()
    sc.tl.umap(adata)
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
    sc.tl.leiden(adata, flavor="leidenalg", key_added="by_leidenalg")
    sc.tl.paga(adata, groups="leiden")
    assert "X_pca" not in adata.obsm
    assert purity(adata.obsm["X_umap"], adata.obs.cell_type) > 0.9
    for key in ("leiden", "by_leidenalg"):
        assert pd.crosstab(adata.obs[key], adata.obs.cell_type).max(axis=1).sum() > 0.9 * adata.n_obs
    assert adata.uns["paga"]["connectivities"].shape == (adata.obs.leiden.nunique(),) * 2

    atac.cluster(adata, resolution=1)  # igraph fails in PAGA if no edge joins any two clusters
    atac.transfer_labels(adata)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    again = ad.read_h5ad(tmp_path / "cells.h5ad")
    assert again.obsp["distances"].nnz == 20 * adata.n_obs
    pd.testing.assert_frame_equal(atac.transfer_labels(again), atac.transfer_labels(adata), check_index_type=False)
    sc.tl.paga(again, groups="cluster")


def test_umap_before_and_after(integrated):
    adata = integrated.copy()
    atac.umap(adata)
    atac.umap(adata, corrected=False)
    after, before = adata.obsm["X_umap"], adata.obsm["X_umap_uncorrected"]
    assert purity(after, adata.obs.cell_type) > 0.9
    assert purity(before, adata.obs.batch) > 0.9 > 0.8 > purity(after, adata.obs.batch)
    assert (adata.obsp["connectivities"] != integrated.obsp["connectivities"]).nnz == 0
    atac.umap(adata)
    assert np.array_equal(adata.obsm["X_umap"], after)
    atac.umap(adata, rng=1)
    assert not np.allclose(adata.obsm["X_umap"], after)


def test_a_large_layout_starts_from_a_sample_and_keeps_a_rare_type():
    rng, types = np.random.default_rng(0), np.arange(10_030) // 2000
    points = 2 * rng.normal(size=(6, 12))[types] + rng.normal(size=(len(types), 12))
    positions = layout(fuzzy_graph(*nearest(points, 10)), points)
    same = types[nearest(positions, 10)[0]] == types[:, None]
    assert same.mean() > 0.97 and same[types == 5].mean() > 0.9


def test_layout_copes_with_islands_twins_and_loners():
    rng, island = np.random.default_rng(0), np.arange(1200) // 40
    points = 30 * rng.normal(size=(30, 8))[island] + rng.normal(size=(1200, 8)) * (island > 0)[:, None]
    joined = sparse.diags_array(1.0 * (np.arange(1200) != 700))
    positions = layout(joined @ fuzzy_graph(*nearest(points, 20)) @ joined, points)
    assert np.isfinite(positions).all() and purity(positions, island) > 0.97
