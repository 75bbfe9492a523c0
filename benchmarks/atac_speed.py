"""Time both integration methods beside SnapATAC2 with Harmony, from matrix to graph, on simulated cells.

    python benchmarks/atac_speed.py [cells ...]

Every run has a process of its own, so its peak memory includes the input and nothing of the other runs.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from anndata import AnnData
from report import peak_gigabytes, print_table

from atlas_notebooks import simulate

PEER, RARE = "SnapATAC2 + Harmony", "C2"


def cells(n_cells: int, n_batches: int = 2, **options: Any) -> AnnData:
    """150,000 peaks, eight types of which one is 0.2% of the cells, about 4,500 open peaks a cell."""
    return simulate.scatac(n_cells, 150_000, batches=n_batches, rare={RARE: 0.002}, **options)


def neighbours_of(adata: AnnData, method: str) -> np.ndarray:
    if method == PEER:
        import harmonypy
        import snapatac2
        from sklearn.neighbors import NearestNeighbors
        from sklearn.preprocessing import normalize

        _, spectral = snapatac2.tl.spectral(adata, features=None, n_comps=30, inplace=False)
        corrected = harmonypy.run_harmony(spectral, adata.obs, "batch", verbose=False).Z_corr
        directions = normalize(corrected - np.mean(corrected, axis=0))  # it scores better by cosine
        return NearestNeighbors(n_neighbors=20).fit(directions).kneighbors(return_distance=False)
    from atlas_notebooks import atac

    atac.integrate(adata, "batch", method=method)
    return adata.obsp["distances"].indices.reshape(adata.n_obs, -1)


def scores(obs: pd.DataFrame, neighbours: np.ndarray) -> dict[str, float]:
    """Purity and mixing as docs/benchmarks.md defines them, and the purity of the rare type alone."""
    kind, batch = obs["cell_type"].cat.codes.to_numpy(), obs["batch"].cat.codes.to_numpy()
    same, across = kind[neighbours] == kind[:, None], batch[neighbours] != batch[:, None]
    own_batch = obs.groupby(["cell_type", "batch"], observed=True).transform("size") / np.bincount(kind)[kind]
    mixing = (same & across).mean() / (1 - own_batch).mean()
    return {"purity": same.mean(), "mixing": mixing, "rare type's purity": same[obs["cell_type"] == RARE].mean()}


def measure(method: str, n_cells: int, n_batches: int, warm: bool) -> dict[str, float]:
    if warm:  # imports, and loading the compiled kernels
        neighbours_of(simulate.scatac(800, 5000), method)
    adata = cells(n_cells, n_batches)
    start = time.perf_counter()
    neighbours = neighbours_of(adata, method)
    return {"seconds": time.perf_counter() - start, "GB": peak_gigabytes(), **scores(adata.obs, neighbours)}


def fresh(method: str, n_cells: int, n_batches: int = 2, warm: bool = True, **environment: str) -> dict[str, float]:
    with patch.dict(os.environ, environment), ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(measure, method, n_cells, n_batches, warm).result()


def first_calls(method: str, n_cells: int) -> dict[str, dict[str, float]]:
    """With a compilation cache of their own."""
    with tempfile.TemporaryDirectory() as cache:
        return {
            f"{method}, first call ever (compiles)": fresh(method, n_cells, warm=False, NUMBA_CACHE_DIR=cache),
            f"{method}, first call in a process": fresh(method, n_cells, warm=False, NUMBA_CACHE_DIR=cache),
        }


def plot(seconds: pd.DataFrame) -> None:
    from atlas_notebooks.common.plots import panels

    figure, ax = panels(size=(5, 3.2), dpi=110)
    seconds.plot(ax=ax, loglog=True, marker="o", xlabel="cells", ylabel="seconds, from matrix to graph")
    figure.savefig("docs/scaling.png")


def main(sizes: list[int]) -> None:
    seconds = {}
    for n_cells in sizes:
        rows = {method: fresh(method, n_cells) for method in (PEER, "denoised", "epiconv")}
        seconds[n_cells] = {method: row["seconds"] for method, row in rows.items()}
        if n_cells == 10_000:
            rows |= first_calls("denoised", n_cells) | first_calls("epiconv", n_cells)
        if n_cells >= 100_000:
            rows["denoised, 20 batches"] = fresh("denoised", n_cells, 20)
        table = pd.DataFrame(rows).T.rename_axis("method")
        table.insert(1, "times the peer's speed", (rows[PEER]["seconds"] / table["seconds"]).round(1))
        print_table(f"Integrating {n_cells:,} simulated cells", table.round({"seconds": 1, "GB": 1}))
    if len(sizes) > 2:
        plot(pd.DataFrame(seconds).T)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [2000, 10_000, 100_000])
