"""Time a fresh install's first run, each pass over the matrix, and the steps after `integrate` beside it.

python benchmarks/atac_steps.py [cells ...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import real
from anndata import AnnData
from atac_speed import cells
from report import print_table, seconds

from atlas_notebooks import atac, simulate
from atlas_notebooks.atac.integration.peak_matrix import PeakMatrix
from atlas_notebooks.numerics.threads import in_threads, spans
from atlas_notebooks.numerics.vector_loops import BLOCK, NARROW

OURS = """
from atlas_notebooks import atac
adata = atac.read("cells.h5ad")
atac.integrate(adata, "batch")
atac.umap(adata)
atac.pl.umap(adata, "cell_type").figure.savefig("umap.png")
"""
THEIRS = """
import anndata, harmonypy, matplotlib.pyplot as plt, snapatac2
adata = anndata.read_h5ad("cells.h5ad")
snapatac2.tl.spectral(adata, features=None)
adata.obsm["X_spectral"] = harmonypy.run_harmony(adata.obsm["X_spectral"], adata.obs, "batch", verbose=False).Z_corr
snapatac2.tl.umap(adata)
plt.scatter(*adata.obsm["X_umap"].T, s=1, c=adata.obs["cell_type"].cat.codes)
plt.savefig("umap.png")
"""


def first_runs() -> None:
    """New processes, imports included. The first of each tool has an empty numba cache, as after installation."""
    adata, rows = real.cells("granja_bmmc"), {}
    adata.X = adata.X.astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        adata.write_h5ad(Path(folder) / "cells.h5ad")
        for name, code in {"atlas-notebooks": OURS, "SnapATAC2 + Harmony": THEIRS}.items():
            variables = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder) / name), "MPLBACKEND": "agg"}

            def run(code: str = code, variables: dict[str, str] = variables) -> None:
                subprocess.run([sys.executable, "-c", code], cwd=folder, env=variables, check=True, capture_output=True)

            rows[name] = {"first run ever": seconds(run), "later runs": seconds(run)}
    title = f"Seconds from file to UMAP picture: {adata.n_obs:,} real marrow cells"
    print_table(title, pd.DataFrame(rows).T.round(1))


def passes(adata: AnnData) -> None:
    """The least that a pass can take is the time to read its input once, on all cores."""

    def reading(*arrays: np.ndarray) -> float:
        return seconds(lambda: [in_threads(np.max, [a[s] for s in spans(len(a), 1 << 22)]) for a in arrays])

    X, packed, rows = PeakMatrix(adata.X), np.ones(adata.X.nnz, np.uint16), {}
    by_cell, by_peak = (np.ones((n, BLOCK), np.float32) for n in adata.shape)
    first = seconds(lambda: X.times(by_peak[:, :NARROW]))
    rows["checking and packing, with a first product"] = first, reading(adata.X.data, adata.X.indices)
    for width in (NARROW, BLOCK):
        rows[f"X V, {width} columns"] = seconds(lambda w=width: X.times(by_peak[:, :w])), reading(packed)
        rows[f"Xᵀ U, {width} columns"] = seconds(lambda w=width: X.transposed_times(by_cell[:, :w])), reading(packed)
    table = pd.DataFrame(rows, ["seconds", "reading its bytes"]).T.rename_axis("pass")
    table["ratio"] = (table["seconds"] / table["reading its bytes"]).round(1)
    print_table(f"One pass over {adata.n_obs:,} simulated cells, with {adata.X.nnz:,} non-zeros", table)


def steps(adata: AnnData, sample: AnnData) -> dict[str, float]:
    taken = {
        "integrate": seconds(lambda: atac.integrate(adata, "batch")),
        "cluster": seconds(lambda: atac.cluster(adata)),
        "umap": seconds(lambda: atac.umap(adata)),
        "audit": seconds(lambda: atac.audit(adata, label_key="cell_type")),
        "Reference.build": seconds(lambda: atac.Reference.build(adata)),
    }
    reference = atac.Reference.build(adata)
    return taken | {"Reference.map, of a tenth as many cells": seconds(lambda: reference.map(sample))}


def main(sizes: list[int]) -> None:
    small = simulate.scatac(1200, 5000)
    steps(small, small[::2].copy())  # loads the compiled code
    columns = {}
    for n_cells in sizes:
        adata, sample = cells(n_cells), cells(n_cells // 10, chunk=1)
        if n_cells == max(sizes):
            passes(adata)
        taken = pd.Series(steps(adata, sample))
        columns[f"{n_cells:,} cells, seconds"] = taken.round(1)
        columns[f"{n_cells:,} cells, ratio"] = (taken / taken["integrate"]).round(2)
    print_table("The steps after `integrate`, and their ratio to it", pd.DataFrame(columns).rename_axis("step"))


if __name__ == "__main__":
    first_runs()
    main([int(size) for size in sys.argv[1:]] or [10_000, 100_000])
