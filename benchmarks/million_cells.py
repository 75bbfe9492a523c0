"""Integrate a million simulated scATAC cells from disk, and find their markers. Pass a number for another size.

The file takes 13 GB in the temporary folder, and is removed afterwards.
"""

import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from atac_speed import cells, scores
from report import peak_gigabytes, print_table
from sklearn.neighbors import NearestNeighbors

from atlas_notebooks import atac

CHUNK, DEPTH = 50_000, 2500


def write_input(path: Path, n_cells: int) -> int:
    """Write the cells a chunk at a time, and return the number of non-zeros."""
    tables = []
    with h5py.File(path, "w") as file:
        for number, start in enumerate(range(0, n_cells, CHUNK)):
            part = cells(min(CHUNK, n_cells - start), depth=DEPTH, chunk=number, dtype=np.uint8)
            tables.append(part.obs)
            if number:
                ad.io.sparse_dataset(file["X"]).append(part.X)
            else:
                ad.io.write_elem(file, "X", part.X, dataset_kwargs={"indptr_dtype": np.int64})
                ad.io.write_elem(file, "var", part.var)
        ad.io.write_elem(file, "obs", pd.concat(tables))
        return len(file["X/data"])


def run(path: Path) -> dict[str, str]:
    start = time.perf_counter()
    adata = atac.integrate(path, "batch")
    integrated = time.perf_counter()
    markers = atac.markers(adata, groupby="cell_type")
    finished, memory = time.perf_counter(), peak_gigabytes()

    found, points = adata.obsp["distances"].indices.reshape(adata.n_obs, -1), adata.obsm["X_integrated"]
    sample = np.random.default_rng(0).choice(adata.n_obs, 1000, replace=False)
    exact = NearestNeighbors(n_neighbors=21, algorithm="brute").fit(points).kneighbors(points[sample])[1][:, 1:]
    planted = adata.var["marker_of"].astype(str)[markers["peak"]].to_numpy()
    right = [bool(owner) and group.startswith(owner) for owner, group in zip(planted, markers["group"], strict=True)]
    return {
        "integrate": f"{integrated - start:.0f} s",
        "markers": f"{finished - integrated:.0f} s",
        "peak memory": f"{memory:.1f} GB",
        **{name: f"{value:.3f}" for name, value in scores(adata.obs, found).items()},
        "neighbour recall": f"{(exact[:, :, None] == found[sample, None]).any(axis=2).mean():.3f}",
        "markers that were planted": f"{np.mean(right):.3f}",
    }


def main(n_cells: int) -> None:
    if shutil.disk_usage(tempfile.gettempdir()).free < 6 * DEPTH * n_cells:
        sys.exit(f"The temporary folder needs {6 * DEPTH * n_cells / 1e9:.0f} GB free.")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        path = Path(folder) / "cells.h5ad"
        n_open = fresh.submit(write_input, path, n_cells).result()
        table = pd.DataFrame({f"{n_open:,}": fresh.submit(run, path).result()}).T
    print_table(f"{n_cells:,} simulated cells x 150,000 peaks from an h5ad file", table.rename_axis("non-zeros"))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
