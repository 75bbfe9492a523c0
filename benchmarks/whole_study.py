"""Time a study from fragments to clusters, markers and gene activity, beside the steps of SnapATAC2's tutorial.

    python benchmarks/whole_study.py [cells [fragments for each cell]]

Every run has a process of its own, and its time includes the imports.
"""

import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from unittest.mock import patch

import pandas as pd
from report import peak_gigabytes, print_table, skip
from simulated_run import CHROMOSOMES, Run

# A study yields the name of each step as it ends, and leaves each remaining cell's cluster in `clusters`.
Study = Callable[[Run, dict[str, str]], Iterator[str]]


def ours(run: Run, clusters: dict[str, str]) -> Iterator[str]:
    from atlas_notebooks import atac

    genes = atac.read_genes(run.genes)
    adata = atac.count_tiles(run.fragments, genes=genes)
    atac.filter_cells(adata)
    yield "QC and counts"
    atac.doublets(adata)
    adata = adata[~adata.obs["is_doublet"]].copy()
    yield "doublets"
    atac.integrate(adata, None)
    atac.cluster(adata)
    clusters.update(adata.obs["cluster"].items())
    yield "clusters"
    atac.markers(adata, "cluster")
    yield "markers"
    atac.gene_activity(adata, genes, run.fragments)
    yield "gene activity"


def peer(run: Run, clusters: dict[str, str]) -> Iterator[str]:
    import snapatac2 as snap

    adata = snap.pp.import_fragments(run.fragments, CHROMOSOMES, sorted_by_barcode=False)
    snap.metrics.tsse(adata, run.genes)
    snap.pp.filter_cells(adata, min_counts=run.depth // 10, min_tsse=0)
    snap.pp.add_tile_matrix(adata, bin_size=5000)
    yield "QC and counts"
    snap.pp.select_features(adata, n_features=250_000, verbose=False)
    snap.pp.scrublet(adata, verbose=False)
    snap.pp.filter_doublets(adata, verbose=False)
    yield "doublets"
    snap.tl.spectral(adata)
    snap.pp.knn(adata)
    snap.tl.leiden(adata)
    clusters.update(adata.obs["leiden"].items())
    yield "clusters"
    snap.tl.marker_regions(adata, "leiden")
    yield "markers"
    snap.pp.make_gene_matrix(adata, run.genes)
    yield "gene activity"


def measure(study: Study, run: Run) -> dict[str, float]:
    warnings.simplefilter("ignore")
    clusters, steps, start = dict[str, str](), dict[str, float](), time.perf_counter()
    for step in study(run, clusters):
        steps[step] = time.perf_counter() - start - sum(steps.values())
    costs = steps | {"all": sum(steps.values()), "GB": peak_gigabytes()}

    from sklearn.metrics import adjusted_rand_score

    truth = pd.read_csv(run.truth, index_col=0).assign(cluster=pd.Series(clusters))
    lost, singles = truth["cluster"].isna(), truth[~truth["is_doublet"]].dropna()
    return {name: round(cost, 1) for name, cost in costs.items()} | {
        "ARI": adjusted_rand_score(singles["cell_type"], singles["cluster"]),
        "doublets removed": lost[truth["is_doublet"]].mean(),
        "single cells removed": lost[~truth["is_doublet"]].mean(),
    }


def main(n_cells: int = 10_000, depth: int = 4000) -> None:
    run, studies = Run(n_cells, depth), {"ours, first run ever (compiles)": ours, "ours": ours}
    if find_spec("snapatac2"):
        studies["SnapATAC2"] = peer
    else:
        skip("SnapATAC2 is not installed")
    with (
        tempfile.TemporaryDirectory() as cache,
        patch.dict(os.environ, NUMBA_CACHE_DIR=cache),
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        fresh.submit(run.write).result()
        table = pd.DataFrame({name: fresh.submit(measure, study, run).result() for name, study in studies.items()}).T
    if "SnapATAC2" in studies:
        table.insert(6, "times the peer's speed", (table.at["SnapATAC2", "all"] / table["all"]).round(1))
    print_table(
        f"Seconds for {n_cells:,} simulated cells with {n_cells * depth:,} fragments", table.rename_axis("tool")
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
