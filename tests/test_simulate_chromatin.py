import numpy as np
import pandas as pd
import pytest
from anndata import read_h5ad

from atlas_notebooks import atac, simulate


def test_same_seed_gives_same_cells_and_another_seed_does_not():
    first, again, other = (simulate.scatac(100, 500, paired=True, rng=seed) for seed in (1, 1, 2))
    assert (first.X != again.X).nnz == 0 and (first.obsm["rna"] != again.obsm["rna"]).nnz == 0
    assert (first.X != other.X).nnz > 0
    assert first.X.has_canonical_format and (first.X.data == 1).all()


def test_world_and_batch_effect_depend_on_neither_size_nor_chunk():
    small, large = simulate.scatac(1500, 500), simulate.scatac(3000, 500, chunk=3)
    assert small.var.equals(large.var) and small.varm["rates"].equals(large.varm["rates"])
    shares = [data.to_df().groupby(data.obs["batch"], observed=True).mean() for data in (small, large)]
    assert np.corrcoef(*(np.log(share.iloc[0] / share.iloc[1]) for share in shares))[0, 1] > 0.8


def test_composition_depth_and_paired_rna_are_as_asked():
    adata = simulate.scatac(
        3000,
        1000,
        cell_types={"T": "lymphoid", "B": "lymphoid", "mono": "myeloid", "DC": "myeloid"},
        batches={"x": 2, "y": 1},
        depth=[50, 200],
        rare={"DC": 0.002},
        composition={"x": {"T": 0.5}},
        missing={"y": "B"},
        paired="y",
    )
    sizes = pd.crosstab(adata.obs["batch"], adata.obs["cell_type"])
    assert sizes["DC"].tolist() == [4, 2] and sizes.at["x", "T"] == 1000 and sizes.at["y", "B"] == 0
    in_y = (adata.obs["batch"] == "y").to_numpy()
    assert [adata.X[rows].getnnz(axis=1).mean() for rows in (~in_y, in_y)] == pytest.approx([50, 200], rel=0.05)
    assert np.array_equal(adata.obsm["rna"].getnnz(axis=1) > 0, in_y)


def test_rna_follows_given_profiles():
    profiles = pd.DataFrame({"b": [0.0, 5, 1], "a": [5.0, 0, 1]}, index=["in_a", "in_b", "both"])
    adata = simulate.scatac(60, 100, cell_types=["a", "b"], paired=True, rna_profiles=profiles)
    assert list(adata.uns["rna_genes"]) == list(profiles.index)
    assert np.array_equal(adata.obsm["rna"][:, 0].toarray().ravel() > 0, adata.obs["cell_type"] == "a")


def test_a_peak_that_marks_nothing_has_one_rate():
    adata = simulate.scatac(10, 2000)
    rates = adata.varm["rates"]
    fold = rates.max(axis=1) / rates.min(axis=1)
    assert np.array_equal(fold > 1 + 1e-9, adata.var["marker_of"] != "")


@pytest.mark.parametrize(("strength", "low", "high"), [(0, 0.8, 1.2), (1, 5, np.inf)])
def test_batch_effect_can_be_switched_off(strength, low, high):
    adata = simulate.scatac(2000, 500, cell_types=1, depth=[50, 50], depth_spread=0, batch_effect=strength)
    share = adata.to_df().groupby(adata.obs["batch"], observed=True).mean()
    chi_square = share.diff().iloc[1] ** 2 / (share.mean() * (1 - share.mean()) * 2 / 1000)
    assert low < chi_square.mean() < high


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"missing": {"batch9": ["A1"]}}, "batch9"),
        ({"rare": {"Z": 0.1}}, "cell type"),
        ({"rare": {"A1": 0.7, "A2": 0.7}}, "at most 1"),
        ({"depth": [1, 2, 3]}, "2 batches"),
        ({"batches": 0}, "1 batch"),
        ({"separation": -1}, "negative"),
        ({"batch_effect": np.nan}, "negative"),
    ],
)
def test_impossible_designs_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        simulate.scatac(50, 100, **options)


def test_fragments_count_back_to_the_saved_matrix(tmp_path):
    simulate.scatac(40, 200, paired=True).write_h5ad(tmp_path / "cells.h5ad")
    adata = read_h5ad(tmp_path / "cells.h5ad")
    path = simulate.write_fragments(adata, tmp_path / "fragments.tsv.gz")
    counted = atac.count_fragments(path, adata, adata.obs_names)
    assert np.array_equal(counted.X.toarray() > 0, adata.X.toarray() > 0)


def test_a_real_genome_or_fragments_file_is_not_overwritten(tmp_path):
    adata, precious = simulate.scatac(10, 100), tmp_path / "genes.gtf"
    precious.write_text("mine")
    with pytest.raises(FileExistsError):
        simulate.genome(adata, tmp_path)
    with pytest.raises(FileExistsError):
        simulate.write_fragments(adata, precious)
    assert precious.read_text() == "mine" and list(tmp_path.iterdir()) == [precious]


def test_two_batches_thin_only_the_query_at_the_stated_peaks():
    cells = simulate.scatac(400, 2000, batches=1)
    dealt = simulate.two_batches(cells)
    hit = np.outer(dealt.obs["batch"] == "query", dealt.var["thinned"])
    before, after = cells.X.toarray(), dealt.X.toarray()
    assert (dealt.obs["batch"] == "query").sum() == 200 and (cells.obs["batch"] == "batch0").all()
    assert (after == before)[~hit].all() and after[hit].sum() / before[hit].sum() == pytest.approx(0.1, abs=0.02)
