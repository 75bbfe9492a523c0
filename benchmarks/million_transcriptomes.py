"""Pool and annotate a million single-cell transcriptomes from disk. Pass a number for another size.

The file holds 20,000 simulated cells of 20,000 genes, repeated in shuffled order: no step gains from the repeats.
It and the pools take under 20 GB in the temporary folder, and are removed afterwards.
"""

import multiprocessing
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from report import peak_gigabytes, print_table

from atlas_notebooks import rna, simulate

BATCH = 20_000
BYTES_PER_CELL = 22_000


def write_input(folder: Path, n_cells: int) -> int:
    """Write the atlas and the cells, and return the number of non-zeros."""
    world = simulate.expression(20_000, 50, samples_per_dataset=17, n_platforms=5, unmeasured=0.073)
    rna.Atlas.build(world.expression, world.samples).save(folder / "atlas.h5ad")
    cells, rng = simulate.single_cells(world, BATCH), np.random.default_rng(0)
    order = np.concatenate([rng.permutation(BATCH) for _ in range(0, n_cells, BATCH)])[:n_cells]
    obs = cells.obs.iloc[order].set_axis([f"cell{number}" for number in range(n_cells)])
    ad.AnnData(obs=obs, var=cells.var).write_h5ad(folder / "cells.h5ad")
    with h5py.File(folder / "cells.h5ad", "r+") as file:
        ad.io.write_elem(file, "X", cells.X[order[:BATCH]], dataset_kwargs={"indptr_dtype": np.int64})
        stored = ad.io.sparse_dataset(file["X"])
        for start in range(BATCH, n_cells, BATCH):
            stored.append(cells.X[order[start : start + BATCH]])
        return len(file["X/data"])


def pool_and_annotate(folder: Path) -> dict[str, str]:
    atlas = rna.Atlas.load(folder / "atlas.h5ad")
    start = time.perf_counter()
    pools = rna.pseudobulk(folder / "cells.h5ad", groupby="subtype", within="donor")
    pooled = time.perf_counter()
    calls = atlas.annotate(pools, by="lineage")
    annotated = time.perf_counter()
    peak = peak_gigabytes()
    return {
        "pools": f"{pools.n_obs:,}",
        "pooling": f"{pooled - start:.0f} s",
        "annotation": f"{annotated - pooled:.0f} s",
        "peak memory": f"{peak:.2f} GB",
        "accuracy": f"{(calls['label'] == pools.obs['lineage'].astype(str)).mean():.3f}",
    }


def in_new_process(func: Callable[..., Any], *args: Any) -> Any:
    """Keeps the memory of one step out of the figure for the next."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(func, *args).result()


def main(n_cells: int = 1_000_000) -> None:
    if shutil.disk_usage(tempfile.gettempdir()).free < 1.2 * BYTES_PER_CELL * n_cells:
        print(f"Skipped: the temporary folder needs {1.2 * BYTES_PER_CELL * n_cells / 1e9:.0f} GB free.")
        return
    with tempfile.TemporaryDirectory() as folder:
        n_values = in_new_process(write_input, Path(folder), n_cells)
        row = {"non-zeros": f"{n_values:,}"} | in_new_process(pool_and_annotate, Path(folder))
    table = pd.DataFrame(row, pd.Index([f"{n_cells:,}"], name="cells"))
    print_table("Simulated single-cell transcriptomes, pooled and annotated from disk", table)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
