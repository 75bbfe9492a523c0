"""Score the default clusters on real cells and on simulated truth, beside Leiden at resolution 1."""

import time
import warnings
from collections.abc import Iterator
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from atac_cases import real_cases
from report import print_table
from sklearn.metrics import adjusted_rand_score

from atlas_notebooks import atac, simulate
from atlas_notebooks.common.exceptions import AtlasNotebooksWarning
from atlas_notebooks.numerics.communities import leiden

CHAIN = ["A1", "A2", "A3", "B1", "B2"]
SIMULATED: dict[str, dict[str, Any]] = {
    "one type": {"n_cells": 5000, "cell_types": 1, "batches": 1},
    "one deep type": {"n_cells": 3000, "n_peaks": 30_000, "cell_types": 1, "batches": 1, "depth_spread": 0.8},
    "300 cells": {"n_cells": 300, "cell_types": 3},
    "shallow": {"n_cells": 4000, "cell_types": 5, "depth": 250},
    "15 types in 4 batches": {"n_cells": 6000, "cell_types": 15, "batches": 4},
    "a type of 0.5%": {"n_cells": 8000, "cell_types": 7, "rare": {"B2": 0.005}},
    "a continuum": {"n_cells": 2500, "cell_types": 5, "continuum": CHAIN},
    "100,000 cells, a type of 0.5%": {"n_cells": 100_000, "cell_types": 7, "rare": {"B2": 0.005}, "depth": 500},
}


def scores(adata: ad.AnnData, **options: Any) -> dict[str, Any]:
    start = time.process_time()
    atac.integrate(adata, "batch" if "batch" in adata.obs else None, **options)
    integrated = time.process_time()
    atac.cluster(adata)
    share = (time.process_time() - integrated) / (integrated - start)
    types, plain = adata.obs["cell_type"], leiden(adata.obsp["connectivities"])
    table = pd.crosstab(types, adata.obs["cluster"])
    overlap = 2 * table / np.add.outer(table.sum(axis=1).to_numpy(), table.sum().to_numpy())
    return {
        "types": len(table),
        "clusters": table.shape[1],
        "ARI": adjusted_rand_score(types, adata.obs["cluster"]),
        "F1 of the rarest type": overlap.loc[table.sum(axis=1).idxmin()].max(),
        "clusters at resolution 1": plain.max() + 1,
        "ARI at resolution 1": adjusted_rand_score(types, plain),
        "CPU time over `integrate`'s": round(share, 2),
    }


def simulated(method: str, names: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    for seed, name in enumerate(names, 100):
        adata = simulate.scatac(**({"continuum": [], "rare": {}} | SIMULATED[name]), rng=seed)
        yield f"{name}, {method}", scores(adata, method=method)


def show(title: str, rows: dict[str, dict[str, Any]]) -> None:
    print_table(title, pd.DataFrame.from_dict(rows, orient="index").rename_axis("case"))


if __name__ == "__main__":
    warnings.simplefilter("ignore", AtlasNotebooksWarning)
    for method in ("denoised", "epiconv"):
        scores(simulate.scatac(300, 2000), method=method)  # loads compiled code
    rows = {case.name: scores(case.adata, reference=case.reference) for case in real_cases()}
    means = pd.DataFrame(rows).T[["ARI", "ARI at resolution 1"]].mean()
    show(f"Clusters of real cells: mean ARI {means.iloc[0]:.3f}, and {means.iloc[1]:.3f} at resolution 1", rows)
    rows = dict(simulated("denoised", list(SIMULATED)))
    show("Clusters of simulated cells", rows | dict(simulated("epiconv", ["300 cells", "shallow", "a continuum"])))
