"""Every source of a matrix gives the same blocks, and the same results, on threads and on a cluster."""

import os
import shutil
import signal
import threading

import anndata as ad
import h5py
import numba
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

from atlas_notebooks import atac, rna, simulate
from atlas_notebooks.common.stores import open_cells
from atlas_notebooks.numerics.blocks import MAX_ROWS, RowBlocks, cell_blocks
from atlas_notebooks.numerics.threads import in_threads

pytestmark = pytest.mark.filterwarnings("ignore:.*zarr:UserWarning")


@pytest.fixture(scope="module")
def matrix():
    dense = np.random.default_rng(0).poisson(0.3, (300, 40)).astype(np.float32)
    dense[[0, 17, 299]] = 0
    return sparse.csr_matrix(dense)


@pytest.fixture(scope="module")
def folder(matrix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    adata = ad.AnnData(matrix, layers={"dense": matrix.toarray(), "csc": matrix.tocsc()}, uns={"note": "kept"})
    adata.obs["group"] = pd.Categorical(["a", "b"] * 150)
    adata.obsm["map"] = np.ones((300, 2))
    adata.raw = adata
    adata.write_h5ad(folder / "cells.h5ad")
    adata.write_zarr(folder / "cells.zarr")
    return folder


def gather(source):
    blocks = RowBlocks.of(source, block_size=500)
    parts = list(blocks.map(lambda block, rows: (rows, block)))
    assert len(parts) > 3
    assert [rows.start for rows, _ in parts] == [0, *(rows.stop for rows, _ in parts[:-1])]
    assert all(block.indices.dtype == block.indptr.dtype == np.int32 for _, block in parts)
    return sparse.vstack([block for _, block in parts]).toarray()


def as_dask(matrix, chunks):
    return pytest.importorskip("dask.array").from_array(matrix, chunks=chunks, asarray=False)


@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_array,
        sparse.csc_matrix,
        sparse.coo_array,
        lambda m: m.toarray(),
        lambda m: m.toarray().astype(np.float16),
        lambda m: ad.AnnData(m)[:, :].X,
        lambda m: as_dask(m, (7, -1)),
        lambda m: as_dask(m, (300, 13)),
        lambda m: as_dask(m.toarray(), (50, 13)),
    ],
)
def test_blocks_make_up_the_matrix(matrix, convert):
    assert np.array_equal(gather(convert(matrix)), matrix.toarray())


@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr"])
def test_stores_stay_on_disk_and_can_be_written_elsewhere(matrix, folder, name, tmp_path):
    adata = open_cells(folder / name)
    assert not sparse.issparse(adata.X) and not isinstance(adata.layers["dense"], np.ndarray)
    for source in (adata.X, *adata.layers.values()):
        assert np.array_equal(gather(source), matrix.toarray())
    adata.write_h5ad(tmp_path / "copy.h5ad")
    copy = ad.read_h5ad(tmp_path / "copy.h5ad")
    assert (matrix != copy.X).nnz == (matrix != copy.raw.X).nnz == 0
    assert copy.uns["note"] == "kept" and "map" in copy.obsm and list(copy.obs["group"][:2]) == ["a", "b"]


def test_backed_and_subset_objects(matrix, folder):
    backed = ad.read_h5ad(folder / "cells.h5ad", backed="r")
    assert np.array_equal(gather(backed.X), matrix.toarray())
    for adata in (backed, open_cells(folder / "cells.h5ad")):
        sums = cell_blocks(open_cells(adata[adata.obs["group"] == "b"])).map(lambda block, rows: block.sum(axis=1))
        assert np.array_equal(np.concatenate(list(sums)), matrix.toarray()[1::2].sum(axis=1))


def test_csr_is_not_copied_or_changed(matrix):
    shared = RowBlocks.of(matrix, block_size=500).map(lambda block, rows: np.shares_memory(block.data, matrix.data))
    assert all(shared)
    untidy = sparse.csr_matrix(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    [block] = RowBlocks.of(untidy).map(lambda block, rows: block)
    assert list(block.indices) == [0, 2] and list(block.data) == [2, 5]
    assert list(untidy.indices) == [2, 0, 2]


def test_rows_are_bounded():
    for source in (sparse.csr_array((200_000, 3)), np.zeros((200_000, 1))):
        lengths = [rows.stop - rows.start for rows in RowBlocks.of(source).slices]
        assert max(lengths) == MAX_ROWS and sum(lengths) == 200_000


def test_positions_past_two_to_the_31(tmp_path):
    n_rows, n_columns = 2_200, 1_000_000
    with h5py.File(tmp_path / "huge.h5", "w") as file:  # chunks that are never written take no space
        group = file.create_group("X")
        group.attrs.update({"encoding-type": "csr_matrix", "shape": (n_rows + 1, n_columns)})
        end = n_rows * n_columns
        group["indptr"] = np.append(np.arange(n_rows + 1) * n_columns, end + 2)
        for name, last in [("data", [7, 8]), ("indices", [3, 5])]:
            group.create_dataset(name, (end + 2,), "int32", chunks=(1024,))[end:] = last
        blocks = RowBlocks.of(ad.io.sparse_dataset(group))
        assert {rows.stop - rows.start for rows in blocks.slices} <= {9, 10, 11}
        blocks.slices = [slice(n_rows, n_rows + 1)]
        [block] = blocks.map(lambda block, rows: block)
    assert end > 2**31 and list(block.indices) == [3, 5] and list(block.data) == [7, 8]


@pytest.mark.parametrize(("nbytes", "share_remade"), [(None, (0, 0)), (0, (1, 1)), (8_000, (0.3, 0.7))])
def test_prepared_blocks_are_kept_within_the_budget(matrix, nbytes, share_remade):
    made = []
    blocks = RowBlocks.of(matrix, block_size=400)
    doubled = blocks.prepared(lambda block, rows, by: made.append(rows) or block.data * by, 2, nbytes=nbytes)
    for _ in range(2):
        made.clear()
        assert sum(doubled.map(lambda values, rows: values.sum())) == 2 * matrix.sum()
    assert share_remade[0] <= len(made) / len(blocks.slices) <= share_remade[1]


def test_threads_keep_order_look_little_ahead_and_pass_errors_on(matrix, monkeypatch):
    monkeypatch.setattr(numba, "get_num_threads", lambda: 3)
    monkeypatch.setattr("atlas_notebooks.numerics.threads._core_limit", lambda: 3)
    together = threading.Barrier(3, timeout=30)
    assert in_threads(lambda i: (together.wait(), i)[1], range(9)) == list(range(9))
    started = []
    results = RowBlocks.of(matrix, block_size=50).map(lambda block, rows: started.append(rows))
    next(results)
    results.close()
    assert len(started) <= 5
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda i: 1 / i, [2, 1, 0, 3])


def test_bad_sources_are_explained(folder, matrix, tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n")
    with pytest.raises(FileNotFoundError, match="no file or folder"):
        open_cells(tmp_path / "absent.h5ad")
    for path in (tmp_path / "table.csv", tmp_path):
        with pytest.raises(ValueError, match="cannot be opened as an h5ad"):
            open_cells(path)
    with pytest.raises(ValueError, match="Did you mean 'dense'"):
        open_cells(folder / "cells.h5ad", "Dense")
    with pytest.raises(ValueError, match="no matrix in X"):
        open_cells(ad.AnnData(shape=(2, 2)))
    ad.AnnData(matrix).write_h5ad(tmp_path / "damaged.h5ad")
    with h5py.File(tmp_path / "damaged.h5ad", "r+") as file:
        file["X/indices"][5] = 40
    with pytest.raises(ValueError, match="damaged"):
        gather(open_cells(tmp_path / "damaged.h5ad").X)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with cluster.get_client() as client:
        yield client


def test_workers_read_a_file_that_is_open_for_writing(matrix, folder, client, tmp_path):
    backed = ad.read_h5ad(shutil.copy(folder / "cells.h5ad", tmp_path), backed=True)
    assert np.array_equal(gather(backed.X), matrix.toarray())


@pytest.mark.parametrize("kind", ["cells.h5ad", "cells.zarr", "dask"])
def test_passes_run_on_the_workers(matrix, folder, client, kind):
    source = as_dask(matrix, (50, -1)) if kind == "dask" else open_cells(folder / kind).X
    assert np.array_equal(gather(source), matrix.toarray())
    processes = set(RowBlocks.of(source, block_size=500).map(lambda block, rows: os.getpid()))
    assert processes <= set(client.run(os.getpid).values())


def test_a_killed_worker_loses_nothing(matrix, folder, client):
    weights = np.arange(40.0)
    blocks = RowBlocks.of(open_cells(folder / "cells.h5ad").X, block_size=200)
    prepared = blocks.prepared(lambda block, rows, weights: (os.getpid(), block @ weights), weights)
    holders = [process for process, _ in prepared.map(lambda kept, rows: kept)]
    assert holders[-1] in client.run(os.getpid).values()
    second_pass = prepared.map(lambda kept, rows: kept)
    results = [next(second_pass)]
    os.kill(holders[-1], signal.SIGKILL)
    results += second_pass
    assert results[-1][0] != holders[-1]
    assert np.array_equal(np.concatenate([values for _, values in results]), matrix @ weights)


def main_jobs(source):
    """Distances between integrated cells, marker peaks, and pools. `source` is an AnnData or a path."""
    integrated = atac.integrate(source, batch_key="batch") or source
    pools = rna.pseudobulk(source, groupby="cell_type")
    return pdist(integrated.obsm["X_integrated"]), atac.markers(source, groupby="cell_type"), pools.X.toarray()


def assert_same_results(found, expected):
    # Other cuts round sums differently, which can tip a near tie between two neighbours.
    errors = np.abs(found[0] - expected[0]) / expected[0].max()
    assert errors.mean() < 0.001 and errors.max() < 0.02
    pd.testing.assert_frame_equal(found[1], expected[1])
    assert len(found[1]) > 0 and np.array_equal(found[2], expected[2])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Each way of holding one dataset, and the results from memory in a single block."""
    adata, folder = simulate.scatac(400, 3000, cell_types=3), tmp_path_factory.mktemp("study")
    adata.write_h5ad(folder / "cells.h5ad")
    adata.write_zarr(folder / "cells.zarr")
    lazy = ad.AnnData(as_dask(adata.X, (50, -1)), obs=adata.obs.copy(), var=adata.var.copy())
    return {"h5ad": folder / "cells.h5ad", "zarr": folder / "cells.zarr", "dask": lazy}, main_jobs(adata)


@pytest.fixture
def small_blocks(monkeypatch):
    of = RowBlocks.of
    monkeypatch.setattr(RowBlocks, "of", lambda matrix, block_size=None: of(matrix, block_size=20_000))


@pytest.mark.parametrize("kind", ["h5ad", "zarr", "dask"])
def test_main_jobs_from_disk_and_dask_agree_with_memory(study, small_blocks, kind):
    sources, expected = study
    assert_same_results(main_jobs(sources[kind]), expected)


@pytest.mark.parametrize(("kind", "doomed_pass"), [("dask", None), ("h5ad", 3)])
def test_main_jobs_on_a_cluster_agree_with_memory(study, small_blocks, client, monkeypatch, kind, doomed_pass):
    sources, expected = study
    client.wait_for_workers(2)
    victim, plain_map, passes = min(client.run(os.getpid).values()), RowBlocks.map, []

    def watched_map(blocks, *args, **options):
        passes.append(blocks._client is client and len(blocks.slices) > 1)
        results = plain_map(blocks, *args, **options)
        yield next(results)
        if len(passes) == doomed_pass:
            os.kill(victim, signal.SIGKILL)
        yield from results

    monkeypatch.setattr(RowBlocks, "map", watched_map)
    assert_same_results(main_jobs(sources[kind]), expected)
    assert len(passes) > 5 and all(passes)
