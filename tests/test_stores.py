"""Objects whose matrix is on disk lose nothing, and work like those in memory."""

import gc
import os
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
import pytest

from atlas_notebooks import atac, open_cells, rna, simulate
from atlas_notebooks.common.layers import in_memory, stored_arrays

pytestmark = pytest.mark.filterwarnings("ignore:.*zarr:UserWarning")


@pytest.fixture
def cells(tmp_path):
    adata = simulate.scatac(300, 1500, cell_types=3)
    adata.layers["counts"], adata.raw = 2 * adata.X, adata
    adata.write_zarr(tmp_path / "cells.zarr")
    adata.write_h5ad(tmp_path / "cells.h5ad")
    return adata


def no_links(source, target):
    raise OSError("this file system has no hard links")


DERIVED = {
    "whole": lambda adata: adata,
    "view": lambda adata: adata[:100],
    "view of a view": lambda adata: adata[::2][:, 50:],
    "rebuilt": lambda adata: ad.AnnData(adata.X, obs=adata.obs, layers={"counts": adata.layers["counts"]}),
}


@pytest.mark.parametrize(("kind", "link"), [*((kind, os.link) for kind in DERIVED), ("view", no_links)])
def test_writing_over_the_open_zarr_store_gives_what_memory_would(cells, tmp_path, monkeypatch, kind, link):
    with monkeypatch.context() as patch:
        patch.setattr(os, "link", link)
        opened = open_cells(tmp_path / "cells.zarr")
    ad.io.write_zarr(tmp_path / "cells.zarr", DERIVED[kind](opened))
    written, expected = ad.read_zarr(tmp_path / "cells.zarr"), DERIVED[kind](cells)
    assert written.X.nnz and (written.X != expected.X).nnz == 0
    assert (written.layers["counts"] != expected.layers["counts"]).nnz == 0
    assert (opened.X[:] != cells.X).nnz == 0


@pytest.mark.parametrize("kind", DERIVED)
def test_writing_over_the_open_h5ad_file_is_refused(cells, tmp_path, kind):
    with pytest.raises(OSError, match="already open"):
        DERIVED[kind](open_cells(tmp_path / "cells.h5ad")).write_h5ad(tmp_path / "cells.h5ad")
    assert (ad.read_h5ad(tmp_path / "cells.h5ad").X != cells.X).nnz == 0


def test_the_snapshot_lasts_as_long_as_the_matrix(cells, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    matrix = open_cells(tmp_path / "cells.zarr").X
    gc.collect()
    assert list(scratch.iterdir()) and (matrix[:] != cells.X).nnz == 0
    del matrix
    gc.collect()
    assert not list(scratch.iterdir())


OPENERS = {
    "backed view": lambda folder: ad.read_h5ad(folder / "cells.h5ad", backed="r")[np.arange(300)],
    "lazy h5ad": lambda folder: ad.experimental.read_lazy(folder / "cells.h5ad"),
    "lazy zarr": lambda folder: ad.experimental.read_lazy(folder / "cells.zarr"),
}


@pytest.mark.parametrize("kind", OPENERS)
def test_backed_views_and_lazy_objects_are_integrated(cells, tmp_path, kind):
    opened = OPENERS[kind](tmp_path)
    for adata in (cells, opened):
        atac.integrate(adata, "batch")
        atac.cluster(adata, 0.3)
    assert np.allclose(opened.obsm["X_integrated"], cells.obsm["X_integrated"], atol=1e-3)
    assert atac.markers(opened)["peak"].equals(atac.markers(cells)["peak"])


def test_a_lazy_query_gets_the_same_labels():
    data = Path(__file__).parents[1] / "data" / "rna"
    atlas = rna.Atlas.build(rna.read(data / "datasets"), rna.read_samples(data / "samples.tsv"), platform="platform")
    lazy, loaded = (read(data / "single_cells.h5ad") for read in (ad.experimental.read_lazy, ad.read_h5ad))
    assert atlas.annotate(lazy, by="lineage")["label"].equals(atlas.annotate(loaded, by="lineage")["label"])


@pytest.mark.parametrize("name", ["cells.zarr", "cells.h5ad"])
def test_a_matrix_on_disk_gives_its_arrays_and_loads_whole(cells, tmp_path, name):
    on_disk = open_cells(tmp_path / name).X
    for part in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(stored_arrays(on_disk)[part][:], getattr(cells.X, part))
    for matrix in (on_disk, ad.experimental.read_elem_lazy(stored_arrays(on_disk)), cells.X):
        assert (in_memory(matrix) != cells.X).nnz == 0
