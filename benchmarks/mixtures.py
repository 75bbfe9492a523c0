"""Quality of `Atlas.mixture` beside CIBERSORT's method, and of the places that `Atlas.project` gives to pools."""

import warnings
from collections.abc import Callable
from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
import real
from report import print_table
from sklearn.svm import NuSVR

from atlas_notebooks import datasets, rna, simulate
from atlas_notebooks.common.exceptions import ConfoundingWarning

LINEAGES = ["B", "NK", "T", "granulocyte", "monocyte"]
Estimator = Callable[[pd.DataFrame], pd.DataFrame]


def linear(expression: pd.DataFrame) -> pd.DataFrame:
    """Each sample in parts per million. As in CIBERSORT, one that stays under 50 is taken to be in logs."""
    values = expression.apply(lambda sample: 2**sample if sample.max() < 50 else sample)
    return 1e6 * values / values.sum()


def support_vector_regression(reference: pd.DataFrame, labels: pd.Series) -> Estimator:
    """CIBERSORT's method (Newman et al. 2015), with a signature matrix made from `reference` (genes, samples).

    Each label gives the 50 to 200 genes with the largest fold change over the next label, as many as make the
    condition number least. A sample is fitted by linear nu-SVR at three values of nu, and the best fit is kept.
    """
    means = linear(reference).T.groupby(labels).mean().T
    folds = (means + 1).div(np.sort(means, axis=1)[:, -2] + 1, axis=0)
    choices = [means[(folds.rank(ascending=False) <= n_genes).any(axis=1)] for n_genes in (50, 100, 150, 200)]
    signature = min(choices, key=np.linalg.cond)

    def fractions(sample: pd.Series) -> pd.Series:
        genes = signature.index.intersection(sample.index)
        x, y = ((part - part.mean()) / part.std() for part in (signature.loc[genes].values, sample[genes].values))
        fits = [NuSVR(nu=nu, kernel="linear").fit(x, y).coef_[0].clip(0) for nu in (0.25, 0.5, 0.75)]
        fits = [fit / fit.sum() for fit in fits if fit.any()] or [np.full(x.shape[1], 1 / x.shape[1])]
        return pd.Series(min(fits, key=lambda fit: np.linalg.norm(x @ fit - y)), signature.columns)

    return lambda query: linear(query).apply(fractions).T


def estimators(expression: pd.DataFrame, samples: pd.DataFrame, by: str) -> dict[str, Estimator]:
    atlas = rna.Atlas.build(expression[samples.index], samples)
    return {
        "mixture": partial(atlas.mixture, by=by),
        "the paper's scores": partial(atlas.mixture, by=by, method="paper"),
        "CIBERSORT's method": support_vector_regression(expression[samples.index], samples[by]),
    }


def errors(methods: dict[str, Estimator], query: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    """Each method's mean absolute error over the labels of `truth`, among what it explains."""
    found = {name: method(query[truth.index]) for name, method in methods.items()}
    return {
        name: (shares.div(shares.sum(axis=1), axis=0)[truth.columns] - truth).abs().mean(axis=None)
        for name, shares in found.items()
    }


def blends(expression: pd.DataFrame, labels: pd.Series, n_blends: int = 8) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Sums of one random sample of each label, in random shares, and those shares."""
    rng, values, names = np.random.default_rng(0), linear(expression), labels.unique()
    shares = pd.DataFrame(rng.dirichlet(np.full(len(names), 3 / len(names)), n_blends), columns=names).rename(str)
    parts = [[rng.choice(labels.index[labels == name]) for name in names] for _ in shares.index]
    sums = {row: values[chosen] @ shares.loc[row].values for row, chosen in zip(shares.index, parts, strict=True)}
    return pd.DataFrame(sums), shares


def measured(methods: dict[str, Estimator], expression: pd.DataFrame, samples: pd.DataFrame, cases: dict) -> None:
    """The peer is also given its best case: only the measured lineages, and only the query's technology."""
    rows = {}
    for name, (query, truth) in cases.items():
        is_array = name in ("newman_pbmc", "gse64385_mixtures")
        platform = "Affymetrix U133 Plus 2" if is_array else "Illumina RNA-seq"
        alike = samples[(samples["platform"] == platform) & samples["lineage"].isin(LINEAGES)]
        matched = {"the same, matched signature": support_vector_regression(expression[alike.index], alike["lineage"])}
        rows[name] = errors(methods | matched, query, truth.drop(columns="DC", errors="ignore"))
    table = pd.DataFrame(rows)
    print_table("Error against measured fractions", table.assign(mean=table.mean(axis=1)).T)


def other_atlases(methods: dict[str, Estimator], cells: ad.AnnData, cases: dict) -> None:
    rows = {}
    if real.has("hpa_blood_mean"):
        sorted_cells, about = real.study("hpa_blood_mean")
        blood = blends(sorted_cells, about["lineage"][about["lineage"].isin(LINEAGES)])
        rows["the blood collection; blends of HPA's sorted cells"] = errors(methods, *blood)
        tables, samples = datasets.blood_collection()
        of_study = estimators(tables["linsley"], samples[samples["dataset"] == "linsley"], "lineage")
        rows["one study (linsley); the same blends"] = errors(of_study, *blood)

    if "monaco_pbmc" in cases:
        pools = rna.pseudobulk(cells[cells.obs["lineage"].isin(LINEAGES)].copy(), "lineage", size=30)
        of_cells = estimators(pools.to_df().T, pools.obs.assign(platform="10x"), "lineage")
        query, truth = cases["monaco_pbmc"]
        rows["pools of pbmc3k; monaco_pbmc"] = errors(of_cells, query, truth[["B", "NK", "T", "monocyte"]])

    if real.has("fantom5_tissues", "hpa_tissues"):
        (cage, of_cage), (hpa, of_hpa) = map(real.study, ["fantom5_tissues", "hpa_tissues"])
        in_both = of_hpa["cell_type"][of_hpa["cell_type"].isin(of_cage["cell_type"])]
        of_tissues = estimators(cage, of_cage[of_cage["cell_type"].isin(in_both)], "cell_type")
        rows["27 FANTOM5 tissues; blends of HPA's tissues"] = errors(of_tissues, *blends(hpa, in_both, 3))

    world = simulate.expression()
    sums, shares = blends(2**world.profiles, world.cell_types.set_index("subtype")["lineage"])
    of_world = estimators(world.expression, world.samples, "lineage")
    rows["simulated; a new platform"] = errors(of_world, world.measure(np.log2(sums)), shares)
    print_table("Error on other atlases and queries", pd.DataFrame(rows).T.rename_axis("atlas; query"))


def explained(mixture: Estimator, cases: dict) -> None:
    queries = {name: query for name, (query, _) in cases.items()}
    tissues = linear(real.solid_tissues())
    if real.has("hpa_blood_mean"):
        blood = linear(real.study("hpa_blood_mean")[0])["hpa_blood_mean:total_PBMC"]
        for share in (0.25, 0.5, 0.75):
            mixed = ((1 - share) * tissues).add(share * blood, axis=0)
            queries[f"{share:.0%} PBMC added to GTEx tissue"] = mixed.dropna()
    queries["GTEx tissue"] = tissues
    queries |= {name: real.study(name)[0] for name in real.available(["hpa_tissues", "fantom5_tissues"])}
    totals = pd.DataFrame({name: mixture(query).sum(axis=1).describe() for name, query in queries.items()}).T
    print_table("Share that the blood atlas explains", totals[["50%", "min", "max"]].rename(columns={"50%": "median"}))


def placement(atlas: rna.Atlas, sets: dict[str, ad.AnnData]) -> None:
    centres, rows = atlas.coordinates.iloc[:, :3].groupby(atlas.samples["lineage"]).mean(), {}
    for name, cells in sets.items():
        for size in (1, 10, 150):
            query, labels = real.pools(cells, size)
            truth = labels["lineage"].to_numpy()
            rows[name, size] = {"pools": str(len(truth))}
            for method in ("auto", "paper"):
                gaps = atlas.project(query, method=method).to_numpy()[:, None, :3] - centres.to_numpy()
                rows[name, size][method] = np.mean(centres.index[np.linalg.norm(gaps, axis=2).argmin(axis=1)] == truth)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["dataset", "cells in a pool"])
    print_table("Share of pools that land nearest the centre of their own lineage", table)


def main() -> None:
    warnings.simplefilter("ignore", ConfoundingWarning)
    (expression, samples), cases = real.blood(), real.mixtures()
    cells = {name: real.cells(name) for name in ("pbmc3k", "zheng_sorted")}
    methods = estimators(expression, samples, "lineage")
    measured(methods, expression, samples, cases)
    explained(methods["mixture"], cases)
    placement(rna.Atlas.build(expression, samples), cells)
    other_atlases(methods, cells["pbmc3k"], cases)


if __name__ == "__main__":
    main()
