"""A frozen reference, and new samples mapped onto it."""

import warnings

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

from atlas_notebooks import atac, simulate
from atlas_notebooks.atac.io.intervals import peak_names, peak_table
from atlas_notebooks.common.exceptions import UnmatchedBatchWarning

pytestmark = pytest.mark.xdist_group("reference")


@pytest.fixture(scope="module")
def parts():
    """A study of two batches that lack B2, and a third batch that has it."""
    missing = {"batch0": ["B2"], "batch1": ["B2"]}
    cells = simulate.scatac(1500, 8000, cell_types=4, batches=3, missing=missing, separation=1.4, rng=3)
    study, sample = (cells[(cells.obs.batch == "batch2") == is_new].copy() for is_new in (False, True))
    atac.integrate(study, "batch")
    atac.cluster(study)
    atac.umap(study)
    return study, sample


@pytest.fixture(scope="module")
def reference(parts):
    return atac.Reference.build(parts[0], n_landmarks=600)


def right(mapped, sample):
    truth = sample.obs.cell_type.astype(str).replace("B2", "unknown")
    return (mapped.obs.cell_type.astype(str) == truth).groupby(truth).mean().min()


def test_cells_land_with_their_type_and_nothing_moves(parts, reference, fingerprint):
    study, sample = parts
    before = fingerprint(sample), fingerprint(reference.cells)
    mapped = reference.map(sample)
    assert before == (fingerprint(sample), fingerprint(reference.cells))
    assert (
        right(mapped, sample) > 0.9 and (mapped.obs.cell_type_confidence[mapped.obs.cell_type == "unknown"] == 0).all()
    )
    known = (sample.obs.cell_type != "B2").to_numpy()
    for view in ("X_integrated", "X_umap"):
        assert np.array_equal(reference.cells.obsm[view], study.obsm[view])
        for key in ("cell_type", "cluster"):
            beside = KNeighborsClassifier().fit(study.obsm[view], study.obs[key]).predict(mapped.obsm[view])
            assert (beside == mapped.obs[key].astype(str))[known].mean() > 0.93
    assert len(atac.pl.mapped(reference, mapped).lines[0].get_xdata()) == study.n_obs


def test_a_saved_reference_maps_a_file_alike(parts, reference, tmp_path):
    reference.save(path := tmp_path / "reference.h5ad")
    with pytest.raises(FileExistsError):
        reference.save(path)
    parts[1].write_h5ad(tmp_path / "sample.h5ad")
    again, first = atac.Reference.load(path).map(tmp_path / "sample.h5ad"), reference.map(parts[1])
    pd.testing.assert_frame_equal(again.obs, first.obs)
    assert np.array_equal(again.obsm["X_umap"], first.obsm["X_umap"])
    with pytest.raises(ValueError, match=r"sample\.h5ad.*not a saved reference"):
        atac.Reference.load(tmp_path / "sample.h5ad")
    with h5py.File(path, "r+") as file:
        file["uns/reference/format_version"][()] = 2
    with pytest.raises(ValueError, match="format version 2"):
        atac.Reference.load(path)


def shifted(sample, bases):
    peaks = peak_table(sample)
    peaks[["start", "end"]] += bases
    return ad.AnnData(sample.X, sample.obs, pd.DataFrame(index=peak_names(peaks)))


def test_a_sample_with_peaks_of_its_own(parts, reference):
    sample = shifted(parts[1], 60)[:, np.random.default_rng(0).permutation(8000)[:6000]].copy()
    assert right(reference.map(sample), sample) > 0.85
    with pytest.raises(ValueError, match="one genome build"):
        reference.map(shifted(parts[1], 1_234_567))


def test_a_sample_of_an_absent_type_alone_is_unknown(parts, reference):
    with pytest.warns(UnmatchedBatchWarning, match="'all cells'"):
        mapped = reference.map(parts[1][parts[1].obs.cell_type == "B2"])
    assert (mapped.obs.cell_type == "unknown").all()


def test_a_rare_label_keeps_all_its_cells_as_landmarks(parts):
    study = parts[0].copy()
    study.obs["state"] = np.where(np.arange(study.n_obs) < 30, "rare", "common")
    is_landmark = atac.Reference.build(study, "state", n_landmarks=200).cells.X.getnnz(axis=1) > 0
    assert is_landmark[:30].all() and is_landmark.sum() == 30 + 194


@pytest.mark.parametrize("n_cells", [1, 8])
def test_a_few_cells_are_never_given_a_wrong_name(parts, reference, n_cells):
    sample = parts[1][parts[1].obs.cell_type != "B2"][:n_cells]
    with warnings.catch_warnings(action="ignore", category=UnmatchedBatchWarning):
        label = reference.map(sample).obs.cell_type.astype(str)
    assert ((label == "unknown") | (label == sample.obs.cell_type.astype(str))).all() and len(label) == n_cells


def test_bad_input_is_refused(parts):
    with pytest.raises(ValueError, match=r"Run atac\.integrate"):
        atac.Reference.build(parts[1])
    with pytest.raises(ValueError, match="n_landmarks"):
        atac.Reference.build(parts[0], n_landmarks=5)
