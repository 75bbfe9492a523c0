"""Doublets, against planted pairs."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from atlas_notebooks import atac, open_cells, simulate
from atlas_notebooks.common.exceptions import WeakEvidenceWarning


def with_pairs(cells, n_pairs):
    """`cells`, of which some of different types are joined in pairs."""
    order, types = np.random.default_rng(0).permutation(cells.n_obs), cells.obs["cell_type"].to_numpy()
    first, second = order[: 6 * n_pairs].reshape(2, -1)
    chosen = np.flatnonzero(types[first] != types[second])[:n_pairs]
    first, second = first[chosen], second[chosen]
    X = sparse.vstack([cells.X[np.setdiff1d(order, [first, second])], cells.X[first] + cells.X[second]], format="csr")
    return ad.AnnData(X, obs={"planted": np.arange(X.shape[0])[::-1] < len(chosen)})


@pytest.fixture(scope="module")
def planted():
    return with_pairs(simulate.scatac(1200, 6000, batches=1, cell_types=4, separation=1.5), 80)


def test_planted_pairs_are_found_and_few_others(planted):
    atac.doublets(cells := planted.copy())
    assert roc_auc_score(cells.obs["planted"], cells.obs["doublet_score"]) > 0.95
    called = cells.obs.groupby("planted")["is_doublet"].mean()
    assert called[True] > 0.7 and called[False] < 0.02


@pytest.mark.parametrize("n_types", [1, 8])
def test_a_sample_without_doublets_keeps_its_cells(n_types):
    atac.doublets(cells := simulate.scatac(1000, 6000, batches=1, cell_types=n_types, rng=3))
    assert cells.obs["is_doublet"].mean() < 0.01


def cells_with(rates, rng):
    """Single cells whose depths vary widely, from their relative `rates` (cells, peaks)."""
    means = 400 * rng.lognormal(0, 0.5, (len(rates), 1)) * rates / rates.sum(axis=1, keepdims=True)
    return ad.AnnData(sparse.csr_array(rng.poisson(means)))


def test_the_deep_cells_of_a_continuum_are_kept():
    rng = np.random.default_rng(0)
    rates = np.exp(rng.normal(size=3000) + rng.normal(size=(1000, 3)) @ rng.normal(0, 0.25, (3, 3000)))
    atac.doublets(cells := cells_with(rates, rng))
    assert cells.obs["is_doublet"].mean() < 0.015


def test_a_rare_type_between_two_others_is_kept():
    shares, called = np.repeat([[1, 0], [0, 1], [0.5, 0.5]], [480, 480, 40], axis=0), []
    for rng in map(np.random.default_rng, range(4)):  # one sample of 40 cells is too few to measure a rate
        atac.doublets(cells := cells_with(shares @ rng.lognormal(size=(2, 3000)), rng))
        called.append(cells.obs["is_doublet"][-40:].mean())
    assert np.mean(called) <= 0.1


def test_each_sample_is_judged_alone_from_disk_too(planted, tmp_path):
    other = simulate.scatac(40, 6000, batches=1, rng=1)
    both = ad.AnnData(sparse.vstack([planted.X, other.X], format="csr"))
    both.obs["batch"] = pd.Categorical(["a"] * planted.n_obs + ["small"] * other.n_obs)
    both.write_h5ad(tmp_path / "cells.h5ad")
    with pytest.warns(WeakEvidenceWarning, match="'small'"):
        atac.doublets(stored := open_cells(tmp_path / "cells.h5ad"))
    atac.doublets(alone := planted.copy())
    scores = stored.obs["doublet_score"].to_numpy()
    assert np.array_equal(scores[:-40], alone.obs["doublet_score"]) and np.isnan(scores[-40:]).all()


def test_real_cells(shared):
    atac.doublets(cells := with_pairs(ad.read_h5ad(shared / "data/atac/granja_bmmc.h5ad")[::5], 180))
    assert roc_auc_score(cells.obs["planted"], cells.obs["doublet_score"]) > 0.9
