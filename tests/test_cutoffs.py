"""Cut-offs suggested from the data, on simulated barcodes whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from atlas_notebooks import atac


def depths(*populations):
    """Log-normal depths, given each population's number of barcodes, median, and spread in powers of ten."""
    rng = np.random.default_rng(0)
    return np.concatenate(
        [[], *(np.ceil(median * 10 ** rng.normal(0, spread, n)) for n, median, spread in populations)]
    )


SAMPLES = {
    "droplets": ([(8000, 8000, 0.3)], [(60_000, 150, 0.3), (200_000, 1, 0.4)]),
    "much ambient DNA": ([(5000, 12_000, 0.25)], [(80_000, 500, 0.25), (200_000, 1, 0.4)]),
    "a shallow type among droplets": ([(6000, 12_000, 0.2), (1500, 1800, 0.2)], [(100_000, 40, 0.35)]),
    "few empty droplets": ([(5000, 8000, 0.3)], [(2000, 50, 0.4)]),
    "called cells": ([(3000, 3000, 0.5)], []),
    "mostly a shallow type": ([(3000, 1500, 0.2), (2000, 9000, 0.2)], []),
    "a plate with wells of bulk": ([(90, 20_000, 0.3), (4, 3e6, 0.1)], []),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_depth_parts_cells_from_empty_droplets(name):
    cells, empty = (depths(*populations) for populations in SAMPLES[name])
    least = atac.suggest_cutoffs(pd.DataFrame({"n_fragments": np.r_[cells, empty]})).at["n_fragments", "min"]
    assert (cells >= least).mean() > 0.97 and (empty >= least).sum() < 0.02 * len(cells)


def sample():
    rng, n = np.random.default_rng(1), 400
    obs = pd.DataFrame({"n_fragments": depths((200, 30_000, 0.2), (200, 1000, 0.2))}, np.arange(n).astype(str))
    obs["batch"] = ["deep"] * 200 + ["shallow"] * 200
    obs["tss_enrichment"] = rng.normal(np.repeat([20, 6], 200), 0.7)
    obs["share_mitochondrial"] = rng.binomial(1, 0.2, n) / 1000
    obs.loc["0", "n_fragments"], obs.loc["1", "tss_enrichment"], obs.loc["399", "share_mitochondrial"] = 900, 5, 0.4
    counts = np.ones((n, 30))
    counts[2] = 0
    return AnnData(counts, obs)


def test_each_batch_is_judged_by_its_own_cells():
    adata = sample()
    with pytest.warns(UserWarning, match="4 of 400"):
        reasons = atac.filter_cells(adata)["reason"].to_dict()
    assert reasons == {"0": "n_fragments", "1": "tss_enrichment", "2": "n_peaks", "399": "share_mitochondrial"}
    assert adata.n_obs == 396


@pytest.mark.filterwarnings("ignore:Dropped")
def test_given_cutoffs_replace_the_suggested_ones():
    assert list(atac.filter_cells(sample(), min_peaks=1).index) == ["2"]
    cutoffs = pd.DataFrame({"min": [np.nan], "max": [0.3]}, ["share_mitochondrial"])
    assert list(atac.filter_cells(sample(), cutoffs=cutoffs).index) == ["399"]
    with pytest.raises(ValueError, match="no metric called 'frip'"):
        atac.filter_cells(sample(), cutoffs=cutoffs.set_axis(["frip"]))


def test_real_shallow_progenitors_are_kept(shared):
    marrow = atac.read(shared / "data/atac/buenrostro_2donors.h5ad")
    assert atac.filter_cells(marrow).empty and (marrow.obs["cell_type"] == "CLP").sum() == 78
