"""The expression simulator."""

import numpy as np
import pandas as pd
import pytest

from atlas_notebooks import simulate


def test_the_seed_decides_everything():
    first, again, other = (simulate.expression(100, 4, rng=seed) for seed in (1, 1, 2))
    assert first.expression.equals(again.expression) and not first.expression.equals(other.expression)
    assert (simulate.single_cells(first, 20).X != simulate.single_cells(again, 20).X).nnz == 0
    assert simulate.foreign_samples(first).equals(simulate.foreign_samples(again))


def test_platforms_differ_in_genes_and_in_scale():
    world = simulate.expression(300, 4)
    assert len({tuple(table.index) for table in world.datasets.values()}) == 4
    assert set(world.expression.index) == set(world.genes.query("common").index)
    assert world.expression.columns.equals(world.samples.index)
    assert (world.expression % 1 == 0).all().equals(world.samples["technology"] == "RNA-seq")


def test_designs():
    def counts(design):
        samples = simulate.expression(20, design=design).samples
        return pd.crosstab(samples["lineage"], samples["platform"])

    assert (counts("balanced") == 6).all(axis=None)
    assert len(counts("unbalanced")) == 10 and (counts("unbalanced") == 0).any(axis=None)
    assert list((counts("confounded") > 0).sum(axis=1)) == [1] * 10


def test_single_cells_follow_the_true_profiles():
    world = simulate.expression(500, 4)
    cells = simulate.single_cells(world, 600, lineages=["B cell", "NK cell"], depth=2000)
    sums = np.log2(1 + cells.to_df().groupby(cells.obs["lineage"], observed=True).sum().T)
    assert (sums["B cell"] - sums["NK cell"]).corr(world.profiles["B cell"] - world.profiles["NK cell"]) > 0.85
    assert np.median(cells.X.sum(axis=1).A1) == pytest.approx(2000, rel=0.1)


@pytest.mark.parametrize(
    "options", [{"design": "even"}, {"n_lineages": 11}, {"n_datasets": 2}, {"design": "confounded", "n_lineages": 2}]
)
def test_impossible_worlds_are_refused(options):
    with pytest.raises(ValueError, match="design|lineages|dataset"):
        simulate.expression(**options)


def test_a_microarray_reads_the_profile_plus_the_probe_effect():
    world = simulate.expression(500)
    chosen = world.samples.query("platform == 'array 1' and lineage == 'monocyte'")
    observed = world.expression[chosen.index].mean(axis=1)
    by_rule = (world.profiles[chosen["subtype"]].mean(axis=1) + world.probe_effects["array 1"])[observed.index]
    assert (observed - 8 - by_rule)[by_rule.between(0, 5)].abs().median() < 0.2
