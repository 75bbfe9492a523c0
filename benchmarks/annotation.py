"""Quality and speed of `Atlas.annotate`, beside SingleR. "Unknown" counts as a wrong answer throughout."""

import runpy
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anndata as ad
import pandas as pd
from report import print_table, skip

from atlas_notebooks import rna, simulate
from atlas_notebooks.common.exceptions import ConfoundingWarning

QUALITY = Path("../shared/quality/rna.py")


def held_out(expression: pd.DataFrame, samples: pd.DataFrame, gene_sets: dict[str, pd.Index]) -> pd.DataFrame:
    """Each source annotated by an atlas of the others, from each set of genes."""
    calls = []
    for _, held in samples.groupby("dataset"):
        rest = samples.drop(held.index)
        atlas = rna.Atlas.build(expression[rest.index], rest)
        for name, genes in gene_sets.items():
            found = atlas.annotate(expression.loc[genes, held.index], by="lineage", min_overlap=0.1)
            calls.append(found.assign(genes=name, right=found["label"] == held["lineage"]))
    return pd.concat(calls)


def missing_genes_and_calibration(expression: pd.DataFrame, samples: pd.DataFrame) -> None:
    ranks = rna.rank(expression)
    orders = {
        "60% at random": ranks.sample(frac=1, random_state=0).index,
        "the 60% most expressed": ranks.mean(axis=1).sort_values().index,
        "the 60% least expressed": ranks.mean(axis=1).sort_values(ascending=False).index,
        "the 60% most variable": ranks.var(axis=1).sort_values().index,
    }
    gene_sets = {"none": ranks.index} | {name: genes[: int(0.4 * len(genes))] for name, genes in orders.items()}
    calls = held_out(expression, samples, gene_sets)
    by_genes = calls.groupby(calls["genes"].rename("genes missing"), sort=False)["right"].mean()
    print_table("Held-out accuracy with genes missing", by_genes.to_frame("accuracy"))
    known = calls.query("genes == 'none' and label != 'unknown'")
    bands = known.groupby(pd.cut(known["confidence"], [0, 0.7, 0.9, 0.99, 1]), observed=True)
    summary = bands.agg(samples=("right", "size"), stated=("confidence", "mean"), accuracy=("right", "mean"))
    print_table("Calibration on held-out sources", summary)


def absent_lineages(expression: pd.DataFrame, samples: pd.DataFrame) -> None:
    rows = {}
    for lineage, held in samples.groupby("lineage"):
        rest = samples.drop(held.index)
        calls = rna.Atlas.build(expression[rest.index], rest).annotate(expression[held.index], by="lineage")
        rows[lineage] = {
            "unknown": (calls["label"] == "unknown").mean(),
            "confidence over 0.9": (calls["confidence"] > 0.9).mean(),
        }
    print_table("A blood lineage that the atlas lacks", pd.DataFrame(rows).T)


def single_cells(expression: pd.DataFrame, samples: pd.DataFrame, quality: dict[str, Any]) -> None:
    atlas, rows = rna.Atlas.build(expression, samples), {}
    for name in ("pbmc3k", "zheng_sorted"):
        cells = ad.read_h5ad(quality["DATA"] / f"{name}.h5ad")
        truth = cells.obs["lineage"].to_numpy(str)
        calls, seconds = timed(atlas.annotate, cells, "lineage")
        peer_calls, peer_seconds = timed(quality["peer"](expression, samples), cells.to_df().T)
        rows[name] = {
            "accuracy": (calls["label"] == truth).mean(),
            "wrong at confidence over 0.9": ((calls["label"] != truth) & (calls["confidence"] > 0.9)).mean(),
            "SingleR accuracy": (peer_calls == truth).mean(),
            "seconds": seconds,
            "SingleR seconds": peer_seconds,
        }
    print_table("Unpooled single cells", pd.DataFrame(rows).T)


def speed(peer: Callable[..., Any]) -> None:
    world = simulate.expression(13_661, 50, samples_per_dataset=17, n_platforms=5, unmeasured=0)
    expression, rows = world.expression, {}
    for n_samples in (10, 1000):
        query, _ = world.new_dataset(n_samples)
        atlas = rna.Atlas.build(expression, world.samples)
        rows[f"{n_samples:,} samples"] = {
            "first call": timed(atlas.annotate, query, "lineage")[1],
            "later calls": timed(atlas.annotate, query, "lineage")[1],
            "SingleR": timed(peer(expression, world.samples), query)[1],
        }
    print_table("Seconds to annotate, with a simulated atlas of 13,661 genes x 850 samples", pd.DataFrame(rows).T)


def timed(func: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return func(*args), time.perf_counter() - start


def main() -> None:
    if not QUALITY.exists():
        skip(f"{QUALITY} and the real data beside it are absent")
        return
    warnings.simplefilter("ignore", ConfoundingWarning)
    quality = runpy.run_path(str(QUALITY))
    scores = {"atlas-notebooks": quality["score"](quality["library"]), "SingleR": quality["score"](quality["peer"])}
    print_table("Annotation of the blood collection", pd.DataFrame(scores))
    expression, samples = quality["blood"](quality["sources"]())
    missing_genes_and_calibration(expression, samples)
    absent_lineages(expression, samples)
    single_cells(expression, samples, quality)
    speed(quality["peer"])


if __name__ == "__main__":
    main()
