"""Quality of `Atlas.annotate` on real data, beside SingleR with its pruning."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import real
from annotators import Fit, library, peer, score
from report import print_table

from atlas_notebooks import rna
from atlas_notebooks.common.exceptions import ConfoundingWarning


def query_of(name: str, keep: Callable[[pd.Series], pd.Series]) -> tuple[pd.DataFrame, np.ndarray]:
    """The samples of a study whose lineages pass `keep`, and those lineages."""
    values, about = real.study(name)
    lineages = about["lineage"][keep(about["lineage"])]
    return values[lineages.index], lineages.to_numpy(str)


def sorted_types(name: str, fit: Fit, expression: pd.DataFrame, samples: pd.DataFrame) -> dict[str, float]:
    """Counts among the sorted types of a study outside the collection, with and without their lineage in the atlas."""
    blood, truth = query_of(name, lambda lineage: lineage.isin(samples["lineage"]))
    named, absent = fit(expression, samples)(blood), []
    for lineage in np.unique(truth):
        rest = samples[samples["lineage"] != lineage]
        absent += list(fit(expression[rest.index], rest)(blood)[truth == lineage])
    return {
        "types": len(truth),
        "right": np.sum(named == truth),
        "wrongly named": np.sum((named != truth) & (named != "unknown")),
        "unknown when their lineage is absent": absent.count("unknown"),
    }


def tissues(fit: Fit, expression: pd.DataFrame, samples: pd.DataFrame) -> dict[str, float]:
    """Shares called unknown. Pruning looks for outliers, so the tissues come among sorted samples."""
    blood, _ = query_of("hpa_blood_mean", lambda lineage: lineage.isin(samples["lineage"]))
    annotate, scores = fit(expression, samples), {}
    for name, technology in {"hpa_tissues": "RNA-seq", "fantom5_tissues": "CAGE"}.items():
        calls = annotate(pd.concat([blood, query_of(name, pd.notna)[0]], axis=1, join="inner"))[blood.shape[1] :]
        scores[f"{len(calls)} tissues by {technology}"] = np.mean(calls == "unknown")
    return scores


def unsorted(atlas: rna.Atlas) -> None:
    calls = atlas.annotate(real.mixtures()["finotello"][0], by="lineage")
    row = {
        "samples": len(calls),
        "flagged as a mixture": (calls["reason"] == "mixture").mean(),
        "unknown": (calls["label"] == "unknown").mean(),
        "highest confidence": calls["confidence"].max(),
    }
    print_table("Unsorted blood", pd.DataFrame([row], ["Finotello 2019"]))


def held_out(expression: pd.DataFrame, samples: pd.DataFrame) -> None:
    """Each source annotated by an atlas of the others: with genes missing, and with its own lineage left out."""
    ranks = rna.rank(expression)
    orders = {
        "60% at random": ranks.sample(frac=1, random_state=0).index,
        "the 60% most variable": ranks.var(axis=1).sort_values().index,
    }
    gene_sets = {"none": ranks.index} | {name: genes[: int(0.4 * len(genes))] for name, genes in orders.items()}
    whole, found, strangers = rna.Atlas.build(expression, samples), [], []
    for source, held in samples.groupby("dataset"):
        atlas = whole.subset(samples["dataset"] != source)
        for name, genes in gene_sets.items():
            calls = atlas.annotate(expression.loc[genes, held.index], by="lineage", min_overlap=0.1)
            found.append(calls.assign(genes=name, truth=held["lineage"]))
        for lineage, own in held.groupby("lineage"):
            atlas.samples["rest"] = atlas.samples["lineage"].where(atlas.samples["lineage"] != lineage)
            strangers.append(atlas.annotate(expression[own.index], by="rest", broader=False).assign(truth=lineage))
    calls = pd.concat(found)
    calls = calls.assign(right=calls["label"] == calls["truth"], unknown=calls["label"] == "unknown")
    shares = calls.groupby(calls["genes"].rename("genes missing"), sort=False)[["right", "unknown"]].mean()
    print_table("Held-out sources", shares.assign(wrong=1 - shares.sum(axis=1)))
    named = calls.query("genes == 'none' and not unknown")
    bands = named.groupby(pd.cut(named["confidence"], [0, 0.7, 0.9, 0.99, 1]), observed=True)
    summary = bands.agg(samples=("right", "size"), stated=("confidence", "mean"), accuracy=("right", "mean"))
    print_table("Calibration on held-out sources", summary)
    absent = pd.concat(strangers)
    absent = absent.assign(unknown=absent["label"] == "unknown", sure=absent["confidence"] > 0.9)
    absent = pd.concat([absent, absent.assign(truth="all")]).groupby("truth")
    columns = {"samples": ("sure", "size"), "unknown": ("unknown", "mean"), "named at over 0.9": ("sure", "mean")}
    print_table("A lineage that the atlas lacks, from a held-out source", absent.agg(**columns).rename_axis(None))


def other_references(fits: dict[str, Fit], blood: tuple[pd.DataFrame, pd.DataFrame]) -> None:
    """Accuracy with references of one study, on the types that the reference has."""
    expression, samples = blood
    pbmc, zheng = map(real.cells, ["pbmc3k", "zheng_sorted"])
    one_study = samples[samples["dataset"] == "linsley"]
    references = {
        "blood collection": blood,
        "one RNA-seq study": (expression[one_study.index], one_study),
        "pbmc3k's cells": (pbmc.to_df().T, pbmc.obs.assign(platform="10x", dataset="pbmc3k")),
    }
    queries = {"Zheng's cells": (zheng.to_df().T, zheng.obs["lineage"].to_numpy(str))}
    if real.has("hpa_blood_mean"):
        queries["HPA's sorted types"] = query_of("hpa_blood_mean", pd.notna)
    rows: dict[tuple[str, str], dict[str, float]] = {}
    for reference, (values, about) in references.items():
        for tool, fit in fits.items():
            annotate = fit(values, about)
            for query, (profiles, truth) in queries.items():
                held = np.isin(truth, about["lineage"])
                rows.setdefault((reference, query), {})[tool] = np.mean(annotate(profiles.loc[:, held]) == truth[held])
    print_table("Accuracy with other references", pd.DataFrame(rows).T.rename_axis(["reference", "query"]))


def main() -> None:
    warnings.simplefilter("ignore", ConfoundingWarning)
    blood, fits = real.blood(), {"atlas-notebooks": library, "SingleR, pruned": partial(peer, prune=True)}
    if studies := real.available(["monaco_mean", "hpa_blood_mean"]):
        rows = {(name, tool): sorted_types(name, fit, *blood) for name in studies for tool, fit in fits.items()}
        print_table("Sorted types of other studies", pd.DataFrame(rows).T.rename_axis(["study", "tool"]))
    if real.has("hpa_blood_mean", "hpa_tissues", "fantom5_tissues"):
        print_table("Tissues called unknown", pd.DataFrame({name: tissues(fit, *blood) for name, fit in fits.items()}))
    unsorted(rna.Atlas.build(*blood))
    other_references(fits, blood)
    print_table("The blood collection", pd.DataFrame({name: score(fit, *blood) for name, fit in fits.items()}))
    held_out(*blood)


if __name__ == "__main__":
    main()
