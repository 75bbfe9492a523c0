"""`atac.integrate` as users call it: outputs, input forms and refusals."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from atlas_notebooks import atac, simulate

each_method = pytest.mark.parametrize("method", ["denoised", "epiconv"])


@pytest.fixture
def cells():
    return simulate.scatac(300, 4000, cell_types=3, separation=2)


def graph(adata, *args, **options):
    atac.integrate(adata, *args, **options)
    return adata.obsp["distances"].indices.reshape(adata.n_obs, -1)


@each_method
@pytest.mark.parametrize("batch_key", ["batch", None])
def test_outputs_are_complete_and_can_be_saved(cells, method, batch_key, tmp_path):
    counts, kind = cells.X.copy(), cells.obs.cell_type.to_numpy()
    neighbours = graph(cells, batch_key, method=method)
    assert neighbours.shape == (300, 20) and (neighbours != np.arange(300)[:, None]).all()
    assert (kind[neighbours] == kind[:, None]).mean() > 0.75
    assert cells.obs.anchor_support.between(0, 1).all() and cells.obs.is_anchor.any() == bool(batch_key)
    assert (counts != cells.X).nnz == 0
    cells.write_h5ad(tmp_path / "cells.h5ad")
    record = ad.read_h5ad(tmp_path / "cells.h5ad").uns["integration"]
    assert record["method"] == method and list(record["reference"]) == (["batch0"] if batch_key else [])


def stored_zeros(X):
    filled = sparse.csr_matrix(X.toarray() + 1)
    filled.data -= 1
    return filled


FORMS = {
    "csc": lambda X: X.tocsc(),
    "dense": lambda X: X.toarray(),
    "bool": lambda X: X.astype(bool),
    "uint8 counts": lambda X: (X * 200).astype(np.uint8),
    "int64 array": lambda X: sparse.csr_array(X, dtype=np.int64),
    "float counts": lambda X: X.multiply(np.arange(1.0, X.shape[0] + 1)[:, None]).tocsr(),
    "stored zeros": stored_zeros,
}


@each_method
@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_the_counts_gives_the_same_graph(cells, method, form):
    other = ad.AnnData(FORMS[form](cells.X), obs=cells.obs)
    found, expected = graph(other, "batch", method=method), graph(cells, "batch", method=method)
    # A dense matrix is cut into other blocks, and sums in another order can swap two near ties.
    assert (found[:, :, None] == expected[:, None]).any(axis=2).mean() > (0.98 if form == "dense" else 0.9999)


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_a_view_and_a_layer(cells):
    view, layered = cells[:250], cells[:250].copy()
    layered.layers["counts"], layered.X = layered.X, -layered.X
    assert (graph(view, "batch") == graph(layered, "batch", layer="counts")).all()
    assert "X_integrated" not in cells.obsm


@each_method
def test_unmeasured_peaks_are_left_out(cells, method):
    expected = graph(cells[:, 2000:].copy(), "batch", method=method)
    X = cells.X.toarray()
    X[150:, :2000] = 0
    cells.X = X
    with pytest.raises(ValueError, match="outer join.*combine"):
        atac.integrate(cells, "batch", method=method)
    cells.varm["measured"] = pd.DataFrame({"batch0": True, "batch1": np.arange(4000) >= 2000}, cells.var_names)
    assert (graph(cells, "batch", method=method)[:, :, None] == expected[:, None]).any(axis=2).mean() > 0.98


@each_method
def test_tiny_and_degenerate_data(method):
    tiny = simulate.scatac(42, 300)
    copies = ad.AnnData(np.tile(tiny.X[:1].toarray(), (30, 1)))
    for adata, key in [(tiny, None), (tiny[:21].copy(), None), (copies, None)]:
        atac.integrate(adata, key, method=method)
        assert adata.obsp["distances"].nnz == 20 * adata.n_obs
        assert np.isfinite(adata.obsp["distances"].data).all() and np.isfinite(adata.obsm["X_integrated"]).all()


def test_numbered_batches_and_ordered_references():
    cells = simulate.scatac(450, 4000, cell_types=3, batches=3, separation=2)
    cells.obs["batch"] = cells.obs.batch.cat.codes
    atac.integrate(cells, "batch", reference=[2, 0], method="epiconv", n_landmarks=240)
    moved = (cells.obsm["X_integrated"] != cells.obsm["X_uncorrected"]).any(axis=1)
    assert cells.uns["integration"]["reference"] == ["2", "0"]
    assert pd.Series(moved).groupby(cells.obs.batch.to_numpy()).any().tolist() == [True, True, False]


def set_value(value):
    def change(adata):
        adata.X.data[5] = value

    return change


def empty_a_cell(adata):
    adata.X.data[: adata.X.indptr[1]] = 0


def lose_a_label(adata):
    adata.obs.loc[adata.obs_names[3], "batch"] = np.nan


def shrink_a_batch(adata):
    adata.obs["batch"] = ["small"] * 5 + ["large"] * 295


def half_fill_a_guide(adata):
    adata.obsm["guide"] = np.where(np.arange(300)[:, None] < 200, np.nan, np.ones((300, 3)))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"batch_key": "Batch"}, "Did you mean 'batch'"),
        (None, {"reference": "batch7"}, "no reference batch called 'batch7'"),
        (None, {"reference": ["batch0", "batch0"]}, "none twice"),
        (None, {"batch_key": None, "reference": "batch0"}, "batch_key"),
        (None, {"method": "harmony"}, "no method called"),
        (None, {"layer": "counts"}, "no layer called"),
        (None, {"guide": "X_guide"}, "no guide in obsm"),
        (None, {"residual_weight": 2}, "from 0 to 1"),
        (None, {"n_components": 0}, "n_components"),
        (None, {"method": "epiconv", "n_landmarks": 10}, "n_landmarks"),
        (set_value(-1), {}, "negative"),
        (set_value(np.nan), {}, "NaN"),
        (set_value(0.5), {}, "fractions"),
        (empty_a_cell, {}, "empty.*cell0-0.*filter_cells"),
        (lose_a_label, {}, "no label for 1 of 300"),
        (shrink_a_batch, {"method": "epiconv"}, "too small: 'small'"),
        (half_fill_a_guide, {"guide": "guide"}, "partly filled for batch 'batch1'"),
    ],
)
def test_bad_input_is_refused_and_left_unchanged(cells, change, options, message, fingerprint):
    if change:
        change(cells)
    before = fingerprint(cells)
    with pytest.raises(ValueError, match=message):
        atac.integrate(cells, **{"batch_key": "batch", **options})
    assert fingerprint(cells) == before


def test_an_interrupted_run_changes_nothing(cells, monkeypatch, fingerprint):
    def interrupt(*args):
        raise KeyboardInterrupt

    before = fingerprint(cells)
    monkeypatch.setattr("atlas_notebooks.atac.integration.integrate.fuzzy_graph", interrupt)
    with pytest.raises(KeyboardInterrupt):
        atac.integrate(cells, "batch")
    assert fingerprint(cells) == before
