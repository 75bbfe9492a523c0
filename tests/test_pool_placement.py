"""Where `Atlas.project` puts pools and single cells, against simulated truth."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from atlas_notebooks import rna, simulate


@pytest.fixture(scope="module")
def world():
    return simulate.expression(2000, 12, n_lineages=6, design="balanced")


@pytest.fixture(scope="module")
def atlas(world):
    return rna.Atlas.build(world.expression, world.samples)


@pytest.fixture(scope="module")
def centres(atlas):
    return atlas.coordinates.iloc[:, :3].groupby(atlas.samples["lineage"]).mean()


@pytest.fixture(scope="module")
def cells(world):
    return simulate.single_cells(world, 1200)


def pooled(cells, size):
    """Sums of `size` cells of one lineage as a plain table, and their lineages."""
    table, lineage = cells.to_df(), cells.obs["lineage"].astype(str)
    groups = table.groupby([lineage, table.groupby(lineage).cumcount() // size])
    sums = groups.sum()[groups.size() == size].groupby(level=0).head(10)
    return sums.reset_index(drop=True).T, sums.index.get_level_values(0)


def distance(atlas, query, wanted, **options):
    """The mean distance of `query` from its `wanted` places, in radii of the map."""
    gaps = atlas.project(query, **options).to_numpy()[:, :3] - np.asarray(wanted)
    return np.linalg.norm(gaps, axis=1).mean() / np.linalg.norm(atlas.coordinates.iloc[:, :3], axis=1).mean()


@pytest.mark.parametrize(("size", "limit"), [(1, 0.25), (10, 0.05), (100, 0.05)])
def test_a_pool_lands_with_its_type(atlas, centres, cells, size, limit):
    query, truth = pooled(cells, size)
    wanted = centres.loc[truth]
    assert distance(atlas, query, wanted) < limit < distance(atlas, query, wanted, method="paper")


def test_means_of_normalised_cells_and_filtered_tables_land_there_too(atlas, centres, cells):
    query, truth = pooled(cells, 10)
    assert distance(atlas, query[query.sum(axis=1) >= 10], centres.loc[truth]) < 0.05
    logs = cells.copy()
    logs.X = logs.X.multiply(1e4 / logs.X.sum(axis=1)).log1p().tocsr()
    assert distance(atlas, pooled(logs, 10)[0] / 10, centres.loc[truth]) < 0.05


def test_a_cell_between_two_types_lands_between_them(world, atlas, centres):
    pure, shares = 2 ** world.profiles[["classical monocyte", "B cell"]], np.linspace(0, 1, 5)
    rates = pure / pure.sum() @ np.array([shares, 1 - shares]).repeat(8, axis=1)
    query = pd.DataFrame(np.random.default_rng(0).poisson(4000 * rates), rates.index)
    places = atlas.project(query).iloc[:, :3].groupby(shares.repeat(8)).mean() - centres.loc["B cell"]
    line = centres.loc["monocyte"] - centres.loc["B cell"]
    along = places @ line / (line @ line)
    assert abs(along[0.5] - 0.5) < 0.1 and np.abs(along - shares).mean() < 0.1 and along.is_monotonic_increasing
    assert np.linalg.norm(places - np.outer(along, line), axis=1).max() < 0.1 * np.linalg.norm(line)


def test_a_place_depends_on_neither_company_nor_scale(world, atlas, cells):
    query = pd.concat([pooled(cells, 10)[0].iloc[:, ::20].add_prefix("pool"), world.new_dataset(2)[0]], axis=1)
    query.iloc[:500, 1] = np.nan
    together = atlas.project(query)
    assert_frame_equal(pd.concat([atlas.project(query[name].dropna()) for name in query]), together)
    assert_frame_equal(atlas.project(np.log2(1 + 1e6 * query / query.sum())), together)


def test_bulk_samples_keep_the_papers_positions(world, atlas):
    counts, array = (world.new_dataset(12, platform=platform)[0] for platform in [None, "array 1"])
    zero_filled = counts.mul(np.arange(len(counts)) % 3 > 0, axis=0)
    floored = (2 ** (array - 10)).round().clip(lower=1).where(array > array.quantile(0.02), 0)
    for query in [counts, array, array.round(1), zero_filled, floored]:
        assert_frame_equal(atlas.project(query), atlas.project(query, method="paper"), check_exact=True)
    assert not atlas.project(counts, method="neighbours").equals(atlas.project(counts))


def test_an_atlas_of_pools_keeps_its_own_in_place(cells):
    pools = rna.pseudobulk(cells, "lineage", within="donor")
    atlas = rna.Atlas.build(pools, platform="donor")
    assert_frame_equal(atlas.project(pools), atlas.coordinates)


def test_an_unknown_method_is_refused(world, atlas):
    with pytest.raises(ValueError, match="Did you mean 'neighbours'"):
        atlas.project(world.expression, method="neighbors")
