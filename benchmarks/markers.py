"""Time `atac.markers` beside SnapATAC2 and scanpy, and score it on simulated truth and on real cells."""

import warnings
from collections.abc import Callable

import anndata as ad
import numpy as np
import pandas as pd
import real
from report import print_table, seconds

from atlas_notebooks import atac, simulate
from atlas_notebooks.common.exceptions import AtlasNotebooksWarning

METHODS = ["stratified", "hypergeometric"]


def speed(n_cells: int) -> None:
    import scanpy as sc
    import snapatac2 as snap

    calls: dict[str, Callable[[ad.AnnData], object]] = {
        "atac.markers": lambda data: atac.markers(data, "cell_type"),
        "atac.markers, hypergeometric": lambda data: atac.markers(data, "cell_type", method="hypergeometric"),
        "SnapATAC2 marker_regions": lambda data: snap.tl.marker_regions(data, "cell_type"),
        "scanpy rank_genes_groups, t-test": lambda data: sc.tl.rank_genes_groups(data, "cell_type"),
    }
    small, adata = simulate.scatac(500, 2000), simulate.scatac(n_cells, 150_000, cell_types=20)
    times = {}
    for name, call in calls.items():
        call(small)  # loads compiled code
        times[name] = seconds(lambda call=call: call(adata))
    times["one pass: SciPy column sums"] = seconds(lambda: adata.X.sum(axis=0))
    ours = times["atac.markers"]
    rows = [{"function": name, "seconds": f"{t:.2f}", "relative": f"{t / ours:.1f}x"} for name, t in times.items()]
    print_table(
        f"Markers: {n_cells:,} simulated cells x 150,000 peaks x 20 groups",
        pd.DataFrame(rows).set_index(next(iter(rows[0]))),
    )


def simulated_truth() -> None:
    uneven = {"batch0": {"A3": 0.4, "B1": 0.04}, "batch1": {"A3": 0.04, "B1": 0.4}}
    rows = []
    for specific in (0, 1):
        for n_cells in (1000, 3000, 20_000):
            adata = simulate.scatac(
                n_cells, 20_000, composition=uneven, continuum=[], type_batch_effect=specific, rng=1
            )
            tables = {method: atac.markers(adata, "cell_type", method=method) for method in METHODS}
            tables["conserved"] = atac.conserved_markers(adata, "cell_type")
            n_true = adata.var["marker_of"].isin(adata.obs["cell_type"].cat.categories).sum()
            row: dict[str, object] = {"type-specific batch effect": "yes" if specific else "no", "cells": n_cells}
            for name, table in tables.items():
                marks, group = adata.var.loc[table["peak"], "marker_of"].to_numpy(str), table["group"].to_numpy(str)
                false = (marks != group) & (marks != [name[0] for name in group])
                row[name] = f"{(marks == group).sum() / n_true:.2f} / {false.mean():.3f}"
            rows.append(row)
    print_table(
        "Markers on simulated truth: power / false discovery rate", pd.DataFrame(rows).set_index(next(iter(rows[0])))
    )


def real_cells() -> None:
    """Markers from half of the cells are checked in the other half; false calls come from a split by depth."""
    rows = []
    for name in ("preissl_forebrain", "granja_bmmc", "snare_cortex"):
        adata, rng = real.cells(name), np.random.default_rng(0)
        first = rng.random(adata.n_obs) < 0.5
        held_out = adata[~first].copy()
        largest = adata[adata.obs["cell_type"] == adata.obs["cell_type"].mode()[0]].copy()
        depth = np.log1p(largest.X.getnnz(axis=1))
        largest.obs["deep"] = depth + rng.normal(0, depth.std() / 2, len(depth)) > np.median(depth)
        every = {"max_p": 1, "fdr": 1, "min_fold": 0, "exclusive": False}
        again = atac.markers(held_out, "cell_type", **every)
        for method in METHODS:
            table = atac.markers(adata[first], "cell_type", method=method)
            repeated = table[["peak", "group"]].merge(again, how="left")["z_score"] > 0
            label = atac.label_by_signature(atac.signatures(held_out, table))
            null = atac.markers(largest, "deep", method=method, min_share=0.01, **every)
            rows.append(
                {
                    "data": name,
                    "test": method,
                    "markers": len(table),
                    "higher in held-out cells too": f"{repeated.mean():.0%}",
                    "held-out cells labelled right": f"{(label.astype(str) == held_out.obs['cell_type']).mean():.0%}",
                    "p < 0.01 in a split by depth": f"{(null['p_value'] < 0.01).mean():.1%}",
                }
            )
    print_table("Markers on real cells", pd.DataFrame(rows).set_index(next(iter(rows[0]))))


if __name__ == "__main__":
    warnings.simplefilter("ignore", pd.errors.PerformanceWarning)
    warnings.simplefilter("ignore", AtlasNotebooksWarning)
    speed(10_000)
    speed(100_000)
    simulated_truth()
    real_cells()
