"""The default method on designs that studies really have: sorted plates, small samples, several batch columns."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from atlas_notebooks import atac, simulate
from atlas_notebooks.common.exceptions import UnmatchedBatchWarning


def purity(adata, *args, **options):
    atac.integrate(adata, *args, **options)
    kind = adata.obs.cell_type.to_numpy(str)
    return (kind[adata.obsp["distances"].indices.reshape(adata.n_obs, -1)] == kind[:, None]).mean(axis=1)


def datasets(cells):
    return {name: cells[rows].copy() for name, rows in cells.obs.groupby("batch", observed=True).indices.items()}


@pytest.fixture
def cells():
    return simulate.scatac(400, 4000, cell_types=3, batches=4, separation=2)


def test_real_plates_of_one_type_each_keep_their_purity(shared):
    plates = ad.read_h5ad(shared / "data" / "atac" / "buenrostro_2donors.h5ad")
    before = purity(plates, None).mean()
    with pytest.warns(UnmatchedBatchWarning):
        assert purity(plates, ["batch", "cell_type"]).mean() > before - 0.03


def test_an_unmatched_plate_has_no_support_and_no_confident_labels():
    missing = {"batch0": ["B2"], "plate": ["A1", "A2", "B1"]}
    cells = simulate.scatac(700, 6000, cell_types=4, batches={"batch0": 6, "plate": 1}, missing=missing, rng=3)
    with pytest.warns(UnmatchedBatchWarning, match="'plate'"):
        atac.integrate(cells, "batch")
    assert np.array_equal(cells.obsm["X_integrated"], cells.obsm["X_uncorrected"])
    assert not cells.obs.anchor_support[600:].any() and not atac.transfer_labels(cells).confidence[600:].any()


def test_confidence_falls_with_the_evidence_for_a_match():
    confidence = []
    for effect in (1, 3):
        cells = simulate.scatac(1000, 10_000, batch_effect=effect, rng=1)
        atac.integrate(cells, "batch", reference="batch0")
        confidence.append(atac.transfer_labels(cells).confidence[500:].median())
    assert confidence[0] > 0.9 and 0 < confidence[1] < 0.85


@pytest.mark.parametrize("n_cells", [1, 8])
@pytest.mark.filterwarnings("ignore::atlas_notebooks.common.exceptions.UnmatchedBatchWarning")
def test_a_batch_of_a_few_cells_is_placed(n_cells):
    cells = simulate.scatac(600 + n_cells, 8000, cell_types=4, batches={"large": 600, "tiny": n_cells}, rng=3)
    assert purity(cells, "batch")[600:].mean() > 0.9


def test_a_small_sample_with_few_peaks_does_not_restrict_the_others():
    cells = simulate.scatac(1040, 8000, cell_types=4, batches={"a": 500, "b": 500, "small": 40}, depth=400, rng=3)
    parts = datasets(cells)
    parts["small"] = parts["small"][:, np.sort(np.argsort(-cells.X.getnnz(axis=0))[:1500])]
    without, joined = atac.combine({name: parts[name] for name in "ab"}), atac.combine(parts)
    scores = purity(joined)
    assert joined.uns["integration"]["n_peaks"] == 8000
    assert scores[:1000].mean() > purity(without).mean() - 0.02 and scores[1000:].mean() > 0.6


def test_the_batches_are_those_of_combine_unless_told_otherwise(cells, tmp_path):
    atac.combine(datasets(cells), batch_key="sample").write_h5ad(tmp_path / "joined.h5ad")
    joined = ad.read_h5ad(tmp_path / "joined.h5ad")
    atac.integrate(joined)
    assert joined.uns["integration"]["batch_key"] == "sample" and joined.obs.is_anchor.any()
    atac.integrate(joined, None)
    assert "batch_key" not in joined.uns["integration"]
    del joined.obs["sample"]
    with pytest.raises(ValueError, match="'sample'"):
        atac.integrate(joined)


def test_several_columns_are_crossed(cells, tmp_path):
    code = cells.obs.batch.cat.codes
    cells.obs["donor"], cells.obs["kit"] = code // 2, np.where(code % 2, "v2", "v1")
    expected = cells.copy()
    atac.integrate(expected, "batch", reference="batch1")
    for _ in range(2):
        atac.integrate(cells, ["donor", "kit"], reference="0+v2")
    assert np.allclose(cells.obsm["X_integrated"], expected.obsm["X_integrated"], atol=1e-4)
    assert list(pd.unique(cells.obs["donor+kit"])) == ["0+v1", "0+v2", "1+v1", "1+v2"]
    cells.write_h5ad(tmp_path / "cells.h5ad")
    assert "anchors in batch 1+v1" in atac.evaluate(tmp_path / "cells.h5ad").index


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        ({}, [], "at least one column"),
        ({}, ["batch", "batch"], "none twice"),
        ({}, ["batch", "kit"], "'kit'"),
        ({"batch+lineage": "mine"}, ["batch", "lineage"], "would be lost"),
        ({"a": ["x+y", "x"] * 200, "b": ["z", "y+z"] * 200}, ["a", "b"], "both called"),
    ],
)
def test_bad_columns_are_refused(cells, columns, keys, message):
    cells.obs = cells.obs.assign(**columns)
    before = repr(cells)
    with pytest.raises(ValueError, match=message):
        atac.integrate(cells, keys)
    assert repr(cells) == before
