import anndata as ad
import numpy as np
import pytest
from scipy import sparse

from atlas_notebooks import atac, simulate
from atlas_notebooks.atac.integration.guidance import rna_components, variable_genes
from atlas_notebooks.numerics.neighbours import nearest

SMALL = {"n_genes": 300, "n_components": 10}


@pytest.fixture(scope="module")
def simulated():
    return simulate.scatac(900, 3000, cell_types=4, batches=["atac", "one", "two"], paired=["one", "two"], depth=400)


@pytest.fixture
def cells(simulated):
    return simulated.copy()


def guide_of(adata, *args, **options):
    atac.rna_guide(adata, *args, **SMALL, **options)
    return adata.obsm["X_guide"]


def test_each_batch_gets_its_own_components(cells):
    counts = cells.obsm["rna"].copy()
    guide, batch = guide_of(cells, "batch"), cells.obs.batch
    assert np.isnan(guide[batch == "atac"]).all() and (cells.obsm["rna"] != counts).nnz == 0
    alone = cells[batch == "two"].copy()
    assert np.allclose(guide[batch == "two"], guide_of(alone), atol=1e-3)
    types = alone.obs.cell_type.to_numpy()
    assert (types[nearest(alone.obsm["X_guide"], 10)[0]] == types[:, None]).mean() > 0.9


def test_separate_rna_is_matched_by_name(cells):
    rna = atac.rna_counts(cells)[cells.obs.batch != "atac"][::-1].copy()
    assert list(rna.var_names) == list(cells.uns["rna_genes"])
    expected = guide_of(cells, "batch")
    del cells.obsm["rna"]
    rna.X = rna.X.toarray().astype(np.int32)
    assert np.allclose(abs(guide_of(cells, "batch", rna=rna)), abs(expected), atol=0.01, equal_nan=True)


def test_a_cell_without_rna_borrows_from_its_own_type_and_batch(cells):
    lacking = (cells.obs.batch == "one").to_numpy() & (np.arange(900) % 5 == 0)
    with pytest.warns(UserWarning, match="60 of a batch's 300 cells have no RNA"):
        guide = guide_of(cells, "batch", rna=atac.rna_counts(cells)[~lacking])
    others = (cells.obs.batch == "one").to_numpy() & ~lacking
    lender, distance = nearest(guide[lacking], 1, guide[others])
    types = cells.obs.cell_type.to_numpy()
    assert distance.max() < 1e-4 and (types[others][lender[:, 0]] == types[lacking]).mean() > 0.8
    atac.integrate(cells, "batch", reference="atac", guide="X_guide")
    assert np.isfinite(cells.obsm["X_integrated"]).all()


def test_a_few_chance_barcodes_do_not_make_a_co_assay(cells):
    rna = atac.rna_counts(cells)[(cells.obs.batch == "one") | (np.arange(900) >= 895)]
    with pytest.warns(UserWarning, match="Most cells of 'two'"):
        guide = guide_of(cells, "batch", rna=rna)
    assert np.array_equal(np.isfinite(guide).all(axis=1), cells.obs.batch == "one")


def test_a_tiny_batch_is_padded_with_zeros(cells):
    guide = guide_of(cells[-4:].copy())
    assert guide.shape == (4, 10) and guide[:, :3].any(axis=0).all() and not guide[:, 3:].any()


def test_variable_genes_are_those_that_vary_beyond_their_mean():
    rng = np.random.default_rng(0)
    rates = np.tile(rng.lognormal(0, 1, 600), (400, 1))
    rates[:200, :30] *= 5
    assert (variable_genes(sparse.csr_array(rng.poisson(rates).astype(np.float32)), 30) < 30).sum() >= 24


def test_bad_input_is_refused_with_nothing_written(cells):
    rna = atac.rna_counts(cells)
    renamed = ad.AnnData(rna.X)
    for options, message in [
        ({}, "Pass batch_key='batch'"),
        ({"batch_key": "Batch"}, "Did you mean 'batch'"),
        ({"batch_key": "batch", "rna": renamed}, "No cell of the RNA"),
        ({"batch_key": "batch", "rna": ad.AnnData(-rna.X, obs=rna.obs)}, "negative"),
        ({"batch_key": "batch", "rna": rna[-10:]}, "No batch has RNA for half"),
        ({"batch_key": "batch", "n_genes": 0}, "at least 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            atac.rna_guide(cells, **options)
    assert "X_guide" not in cells.obsm
    del cells.obsm["rna"]
    with pytest.raises(ValueError, match="no RNA counts"):
        atac.rna_counts(cells)


def test_components_are_those_of_the_scaled_log_counts():
    counts = simulate.scatac(200, 500, cell_types=4, batches=1, paired=True).obsm["rna"][:, :300].toarray()
    counts = counts[:, counts.any(axis=0)]
    logs = np.log1p(counts / counts.sum(axis=1, keepdims=True) * np.median(counts.sum(axis=1)))
    scaled = np.minimum((logs - logs.mean(axis=0)) / logs.std(axis=0), 10)
    U, lengths, _ = np.linalg.svd(scaled - scaled.mean(axis=0), full_matrices=False)
    found = rna_components(sparse.csr_array(counts), n_components=3)
    assert np.allclose(abs(found), abs(U * lengths)[:, :3], atol=0.01)
