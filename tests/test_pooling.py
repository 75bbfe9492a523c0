"""Pools are exact sums of the cells that the record names, whatever holds the counts."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from atlas_notebooks import rna, simulate
from atlas_notebooks.numerics import blocks
from atlas_notebooks.rna import pool_streams, pooling


@pytest.fixture
def cells():
    rng = np.random.default_rng(0)
    obs = {"cluster": rng.choice(list("abc"), 400), "donor": rng.choice([1, 2], 400), "depth": rng.random(400)}
    obs["kind"] = np.where(obs["cluster"] == "a", "myeloid", "lymphoid")
    counts = sparse.csr_matrix(rng.poisson(0.5, (400, 30)).astype(np.float32))
    return ad.AnnData(counts, obs=pd.DataFrame(obs, index=[f"cell{i}" for i in range(400)]))


def assert_exact(pools, cells):
    pool_of = pools.uns["pseudobulk"]["cells"]["pool"]
    by_hand = cells.to_df().astype(float).groupby(pool_of, observed=True).sum()
    assert np.array_equal(pools.X[:].toarray(), by_hand.loc[pools.obs_names])
    assert (pool_of.value_counts() == pools.uns["pseudobulk"]["size"]).all()


def test_pools_are_disjoint_sums_and_every_cell_is_accounted_for(cells, tmp_path):
    before = cells.copy()
    rna.pseudobulk(cells, size=7, within="donor").write_h5ad(tmp_path / "pools.h5ad")
    pools = ad.read_h5ad(tmp_path / "pools.h5ad")
    assert_exact(pools, cells)
    assert list(pools.obs) == ["cluster", "donor", "kind", "n_cells"]
    back = pooling.to_cells(pools.obs[["cluster", "donor"]], pools)
    pooled = pools.uns["pseudobulk"]["cells"]["pool"].notna()
    assert back.to_numpy().tolist() == cells.obs[["cluster", "donor"]].to_numpy().tolist()
    groups = pools.uns["pseudobulk"]["groups"]
    assert list(groups["n_left_over"]) == list(cells.obs.groupby(["cluster", "donor"]).size() % 7)
    assert groups["n_left_over"].sum() == (~pooled).sum()
    pd.testing.assert_frame_equal(cells.obs, before.obs)
    assert (before.X != cells.X).nnz == 0


def test_the_seed_decides_the_deal(cells):
    first, again, other = (rna.pseudobulk(cells, rng=seed).X for seed in (1, 1, 2))
    assert (first != again).nnz == 0 and (first != other).nnz > 0


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int64, np.float64, bool])
def test_small_integers_do_not_overflow(cells, dtype):
    cells.X = np.full(cells.shape, 120).astype(dtype)
    assert_exact(rna.pseudobulk(cells), cells)


@pytest.mark.parametrize(("window", "block_size"), [(25, 2000), (150, 300)])
def test_many_windows_from_disk_spill_to_a_file(cells, tmp_path, monkeypatch, window, block_size):
    monkeypatch.setattr(pool_streams, "WINDOW", window)
    in_memory = rna.pseudobulk(cells)
    monkeypatch.setattr(pooling, "SPILL_BYTES", 3000)
    monkeypatch.setattr(blocks, "_block_size", lambda n_values: block_size)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    pools = rna.pseudobulk(tmp_path / "cells.h5ad")
    assert isinstance(pools.X, ad.abc.CSRDataset)
    assert_exact(pools, cells)
    pools.write_h5ad(tmp_path / "pools.h5ad")
    assert (in_memory.X != ad.read_h5ad(tmp_path / "pools.h5ad").X).nnz == 0


def test_small_clusters_are_named(cells):
    cells.obs.loc[cells.obs_names[:3], "cluster"] = "rare"
    with pytest.warns(UserWarning, match="give no pool: 'rare'"):
        pools = rna.pseudobulk(cells)
    assert pools.uns["pseudobulk"]["groups"].set_index("cluster").loc["rare"].tolist() == [3, 0, 3]


def test_automatic_size_gives_the_coverage_that_it_promises():
    world, sizes = simulate.expression(1000, 4, n_lineages=1), []
    for depth in (100, 500):
        cells = simulate.single_cells(world, 1000, depth=depth)
        pools = rna.pseudobulk(cells, "lineage", size="auto")
        molecules = cells.to_df().sum()
        assert 0.89 < ((pools.to_df() > 0) @ molecules).mean() / molecules.sum() < 0.94
        sizes.append(pools.uns["pseudobulk"]["size"])
    assert sizes[0] > 3 * sizes[1]


def test_logarithms_are_noticed_and_a_layer_can_stand_in(cells):
    cells.layers["counts"], cells.X = cells.X, cells.X.log1p()
    with pytest.warns(UserWarning, match="look like logarithms"):
        rna.pseudobulk(cells)
    assert_exact(rna.pseudobulk(cells, layer="counts"), ad.AnnData(cells.layers["counts"], obs=cells.obs))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groupby": "Cluster"}, "Did you mean 'cluster'"),
        ({"within": "patient"}, "no column of obs called 'patient'"),
        ({"size": 0}, "whole number"),
        ({"size": 2.5}, "whole number"),
        ({"size": 1000}, "No group has the 1000 cells"),
        ({"layer": "counts"}, "no layer called"),
    ],
)
def test_bad_options(cells, options, message):
    with pytest.raises(ValueError, match=message):
        rna.pseudobulk(cells, **options)


def test_bad_data(cells):
    with pytest.raises(ValueError, match="named after the pools"):
        pooling.to_cells(pd.Series([1.0]), rna.pseudobulk(cells))
    for value in (-1, np.nan, np.inf):
        cells.X.data[-1] = value
        with pytest.raises(ValueError, match="negative, missing or infinite"):
            rna.pseudobulk(cells)
    cells.obs.loc["cell5", "cluster"] = None
    with pytest.raises(ValueError, match="no label for 1 of 400"):
        rna.pseudobulk(cells)
