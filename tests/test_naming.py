"""Names for clusters from gene activity, on simulated openness that follows expression weakly."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from atlas_notebooks import name_clusters, rna, simulate


@pytest.fixture(scope="module")
def world():
    """An atlas, and the expression ranks (lineages x genes) of cells that it has not seen."""
    world = simulate.expression(800, 10, n_lineages=5, rng=5)
    cells = simulate.single_cells(world, 1000)
    profiles = cells.to_df().groupby(cells.obs["lineage"].to_numpy()).mean()
    return rna.Atlas.build(world.expression, world.samples), profiles.rank(axis=1, pct=True)


def activity(ranks, depth=50):
    rng = np.random.default_rng(0)
    rates = depth * rng.lognormal(0, 1, ranks.shape[1]) * np.exp(2 * ranks + rng.normal(0, 0.3, ranks.shape))
    obs = pd.DataFrame({"cluster": np.arange(len(ranks))}).rename(index=str)
    return AnnData(rng.poisson(rates), obs, pd.DataFrame(index=ranks.columns.str.lower()))


def test_lineages_are_named_and_a_stranger_is_not(world):
    atlas, ranks = world
    stranger = ranks.mean() + np.random.default_rng(1).normal(0, 0.2, ranks.shape[1])
    table = name_clusters(activity(pd.concat([ranks, stranger.to_frame().T])), atlas)
    assert table["label"].tolist() == [*ranks.index, "unknown"]


@pytest.mark.parametrize("depth", [50, 0.5])
def test_clusters_of_one_lineage_get_no_other_name(world, depth):
    atlas, ranks = world
    assert set(name_clusters(activity(ranks.iloc[[0] * 8], depth), atlas)["label"]) == {"unknown"}


def test_too_few_shared_genes_are_refused(world):
    atlas, ranks = world
    with pytest.raises(ValueError, match="Only 0 of the atlas's genes"):
        name_clusters(activity(ranks.add_prefix("other")), atlas)
