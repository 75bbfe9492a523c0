"""What the default method promises, against simulated truth."""

import numpy as np
import pandas as pd
import pytest

from atlas_notebooks import atac, simulate


def integrated(adata, batch_key="batch", **options):
    """Each cell's purity, and the share of its neighbours that are of its type and another batch."""
    atac.integrate(adata, batch_key, **options)
    neighbours = adata.obsp["distances"].indices.reshape(adata.n_obs, -1)
    kind, batch = adata.obs.cell_type.cat.codes.to_numpy(), adata.obs.batch.cat.codes.to_numpy()
    same = kind[neighbours] == kind[:, None]
    perfect = 1 - adata.obs.groupby(["cell_type", "batch"], observed=True).transform("size") / np.bincount(kind)[kind]
    mixed = (same & (batch[neighbours] != batch[:, None])).mean(axis=1)
    return pd.DataFrame({"purity": same.mean(axis=1), "mixed": mixed, "perfect": perfect})


def mixing(scores):
    return scores.mixed.sum() / scores.perfect.sum()


@pytest.mark.parametrize("seed", [10, 11])
def test_a_strong_batch_effect_at_unequal_depth(seed):
    cells = simulate.scatac(2000, 20_000, batch_effect=2, depth=[3000, 1000], rng=seed)
    before, after = integrated(cells, None), integrated(cells)
    assert mixing(before) < 0.05 and mixing(after) > 0.85
    assert after.purity.mean() > before.purity.mean() - 0.01


@pytest.mark.parametrize("seed", [10, 11])
@pytest.mark.parametrize(("n_types", "absent"), [(3, "A1"), (3, "B1"), (4, "B2"), (8, "B3"), (8, "C1")])
def test_a_type_that_the_reference_lacks_stays_apart(n_types, absent, seed):
    cells = simulate.scatac(1400, 14_000, cell_types=n_types, missing={"batch0": [absent]}, rng=seed)
    scores, orphan = integrated(cells, reference="batch0"), (cells.obs.cell_type == absent).to_numpy()
    assert (scores.purity[orphan] <= 0.9).mean() < 0.15 and mixing(scores) > 0.8
    assert cells.obs.anchor_support[orphan].mean() < 0.2 and cells.obs.anchor_support[~orphan].mean() > 0.7


def test_two_orphan_types_do_not_choose_each_other():
    cells = simulate.scatac(1400, 14_000, missing={"batch0": ["B1"], "batch1": ["B2"]}, batch_effect=0.5, rng=10)
    assert integrated(cells).purity[cells.obs.cell_type.isin(["B1", "B2"])].mean() > 0.97


@pytest.mark.parametrize("batch_effect", [0, 1])
def test_unrelated_batches_stay_apart_with_a_warning(batch_effect):
    missing = {"batch0": ["A1", "A2", "A3"], "batch1": ["B1", "B2", "B3"]}
    cells = simulate.scatac(900, 10_000, cell_types=6, rare={}, missing=missing, batch_effect=batch_effect, rng=10)
    with pytest.warns(UserWarning, match="no cell types in common"):
        atac.integrate(cells, "batch")
    graph, batch = cells.obsp["distances"].tocoo(), cells.obs.batch.to_numpy()
    assert (batch[graph.row] != batch[graph.col]).mean() < 0.001 and not cells.obs.is_anchor.any()


def test_no_harm_without_a_batch_effect():
    cells = simulate.scatac(1500, 10_000, batch_effect=0, depth=400, composition={"batch1": {"B1": 0.5}}, rng=10)
    assert integrated(cells).purity.mean() > integrated(cells, None).purity.mean() - 0.005


@pytest.mark.parametrize("reference", ["batch0", "batch7"])
def test_twelve_batches_mix_even_a_type_that_the_reference_lacks(reference):
    two = integrated(simulate.scatac(2400, 12_000, rng=10))
    cells = simulate.scatac(2400, 12_000, batches=12, missing={reference: ["B1"]}, rng=10)
    twelve = integrated(cells, reference=reference)
    assert twelve.purity.mean() > two.purity.mean() - 0.02 and mixing(twelve) > mixing(two) - 0.02
    assert mixing(twelve[cells.obs.cell_type == "B1"]) > 0.9


def test_the_order_of_the_cells_hardly_matters():
    cells = simulate.scatac(1400, 10_000, rng=10)
    plain, shuffled = integrated(cells), integrated(cells[np.random.default_rng(0).permutation(1400)].copy())
    assert abs(plain.purity.mean() - shuffled.purity.mean()) < 0.005 and abs(mixing(plain) - mixing(shuffled)) < 0.02


@pytest.mark.parametrize("method", ["denoised", "epiconv"])
def test_rna_guidance_helps_a_shallow_query(method):
    cells = simulate.scatac(1400, 12_000, depth=[1500, 200], paired=["batch1"], rng=10)
    atac.rna_guide(cells, batch_key="batch")
    plain, guided = (integrated(cells, method=method, guide=guide) for guide in (None, "X_guide"))
    assert guided.purity[700:].mean() > plain.purity[700:].mean() + 0.01


def test_a_small_query_keeps_its_anchor_support():
    cells = simulate.scatac(6000, 4000, cell_types=4, batches={"large": 0.98, "small": 0.02}, depth=500, rng=10)
    atac.integrate(cells, "batch")
    assert cells.obs.anchor_support[cells.obs.batch == "small"].mean() > 0.8
