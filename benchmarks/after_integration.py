"""Time what follows `atac.integrate` beside scanpy and harmonypy, and audit and label real cells."""

import warnings
from collections.abc import Callable
from timeit import timeit

import anndata as ad
import harmonypy
import numpy as np
import pandas as pd
import real
import scanpy as sc
from report import print_table
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

from atlas_notebooks import atac, simulate
from atlas_notebooks.numerics.neighbours import nearest

Call = Callable[[ad.AnnData], object]


def integrated(n_cells: int) -> ad.AnnData:
    adata = simulate.scatac(n_cells, 5000, depth=400, paired=["batch1"], rna_depth=1000)
    atac.integrate(adata, "batch", reference="batch0")
    return adata


def scanpy_guide(adata: ad.AnnData) -> None:
    rna = atac.rna_counts(adata)[adata.obs.batch == "batch1"].copy()
    sc.pp.normalize_total(rna)
    sc.pp.log1p(rna)
    sc.pp.highly_variable_genes(rna, n_top_genes=2000, subset=True)
    sc.pp.scale(rna, max_value=10)
    sc.pp.pca(rna, 50)


def knn_labels(adata: ad.AnnData, reference: str = "batch0") -> np.ndarray:
    points, known = adata.obsm["X_integrated"], (adata.obs.batch == reference).to_numpy()
    return KNeighborsClassifier(20).fit(points[known], adata.obs.cell_type[known]).predict(points[~known])


JOBS: dict[str, tuple[Call, str, Call | None]] = {
    "rna_guide": (lambda a: atac.rna_guide(a, "batch"), "scanpy, counts to PCA", scanpy_guide),
    "cluster": (atac.cluster, "scanpy, igraph, 2 rounds", lambda a: sc.tl.leiden(a, flavor="igraph", n_iterations=2)),
    "umap": (atac.umap, "scanpy", sc.tl.umap),
    "lisi": (
        lambda a: atac.lisi(a.obsm["X_integrated"], a.obs.batch),
        "harmonypy",
        lambda a: harmonypy.compute_lisi(a.obsm["X_integrated"], a.obs, ["batch"]),
    ),
    "transfer_labels": (atac.transfer_labels, "scikit-learn, 20 neighbours", knn_labels),
    "evaluate": (lambda a: atac.evaluate(a, label_key="cell_type"), "", None),
}


def quality(job: str, adata: ad.AnnData, *, ours: bool) -> str:
    """How well the layout or the clusters that were just made follow the true types."""
    types = adata.obs.cell_type.to_numpy()
    if job == "umap":
        return f" (purity {(types[nearest(adata.obsm['X_umap'], 20)[0]] == types[:, None]).mean():.2f})"
    return (
        f" (ARI {adjusted_rand_score(types, adata.obs['cluster' if ours else 'leiden']):.2f})"
        if job == "cluster"
        else ""
    )


def speed(n_cells: int, jobs: tuple[str, ...] = tuple(JOBS)) -> None:
    small, adata = integrated(1100), integrated(n_cells)

    def timed(job: str, call: Call, *, ours: bool) -> str:
        call(small)  # loads compiled code
        return f"{timeit(lambda: call(adata), number=1):.2f}{quality(job, adata, ours=ours)}"

    rows: list[dict[str, object]] = []
    for job in jobs:
        own, peer, theirs = JOBS[job]
        row = {"function": job, "seconds": timed(job, own, ours=True), "peer": peer}
        rows.append({**row, "peer's seconds": timed(job, theirs, ours=False) if theirs else ""})
    print_table(
        f"After integration: {n_cells:,} simulated cells of 8 types, 5,000 peaks",
        pd.DataFrame(rows).set_index("function"),
    )


def real_cells(name: str, reference: str, absent: tuple[str, ...] = ()) -> ad.AnnData:
    """A real set, integrated without the `absent` types in its reference. One without batches is cut in two."""
    adata = real.cells(name)
    if reference == "half":
        adata.obs["batch"] = np.where(np.random.default_rng(0).random(adata.n_obs) < 0.5, "half", "rest")
    removed = (adata.obs.batch == reference) & adata.obs.cell_type.isin(absent)
    adata = adata[~removed & ((adata.X > 0).getnnz(axis=1) >= 20)].copy()
    atac.integrate(adata, "batch", reference=reference)
    return adata


SETS = {
    "buenrostro_2donors": ("BM0828", ("CLP",)),
    "granja_bmmc": ("BMMC_D6T1", ("15_CLP.2", "16_Pre.B", "17_B")),
    "preissl_forebrain": ("half", ("AC", "MG", "OC")),
    "snare_cortex": ("half", ("Astro", "OPC", "Oligo")),
}


def transfers() -> None:
    rows: list[dict[str, object]] = []
    for name in real.available(SETS):
        reference, absent = SETS[name]
        adata = real_cells(name, reference, absent)
        found = atac.transfer_labels(adata).assign(truth=adata.obs.cell_type.astype(str)).query("~is_reference")
        new, unknown, right = found.truth.isin(absent), found.label == "unknown", found.label.astype(str) == found.truth
        scores = {
            "absent types called unknown": unknown[new].mean(),
            "others called unknown": unknown[~new].mean(),
            "others right": right[~new].mean(),
            "by 20 neighbours": (knn_labels(adata, reference) == found.truth)[~new].mean(),
            "their mean confidence": found.confidence[~new].mean(),
        }
        study = adata[adata.obs.batch == reference].copy()
        atac.integrate(study)
        mapped = atac.Reference.build(study).map(adata[found.index], "batch").obs["cell_type"].astype(str)
        scores["`Reference`: absent unknown"] = (mapped == "unknown")[new].mean()
        scores["`Reference`: others right"] = (mapped == found.truth)[~new].mean()
        rows.append({"cells": name, "absent": ", ".join(absent)} | {k: f"{v:.2f}" for k, v in scores.items()})
    print_table(
        "Label transfer on real cells, with some types taken out of the reference",
        pd.DataFrame(rows).set_index("cells"),
    )


def audits() -> None:
    rows: list[dict[str, object]] = []
    for name in real.available(SETS):
        reference, _ = SETS[name]
        report = atac.audit(real_cells(name, reference), label_key="cell_type")
        separate = report[report.separate_before]
        counts = {"types tested": report.overfit_after.count(), "separate before": len(separate)}
        rows.append({"cells": name, **counts, "of those, merged": ", ".join(separate.index[separate.merged]) or "none"})
    print_table("Audit of the default method on real cells", pd.DataFrame(rows).set_index("cells"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    speed(10_000)
    speed(100_000, tuple(job for job in JOBS if job != "lisi"))  # its peer takes minutes
    transfers()
    audits()
