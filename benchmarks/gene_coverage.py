"""Whether the blood atlas labels better with the genes that most sources have than with those that all have."""

import warnings

import numpy as np
import pandas as pd
import real
from report import print_table
from sklearn.kernel_ridge import KernelRidge

from atlas_notebooks import datasets, rna
from atlas_notebooks.datasets.blood import LEVELS

SHARES = {"all sources": 1, "three quarters of them": 0.75}


def filled(tables: dict[str, pd.DataFrame], share: float) -> pd.DataFrame:
    """The genes that `share` of `tables` have. A sample's gaps are predicted from its common genes, by ridge."""
    counts = pd.concat([table.index.to_series() for table in tables.values()]).value_counts()
    values = pd.concat(
        [table.reindex(counts.index[counts >= share * len(tables)]) for table in tables.values()], axis=1
    )
    common = values.notna().all(axis=1).to_numpy()

    def among_common(column: pd.Series) -> np.ndarray:
        scale = np.sort(column[common])
        places = (scale.searchsorted(column) + scale.searchsorted(column, "right")) / (2 * len(scale))
        return np.where(column.isna(), np.nan, places)

    ranks = values.apply(among_common).to_numpy(copy=True)
    centred = ranks[common] - ranks[common].mean(axis=1, keepdims=True)
    kernel = centred.T @ centred
    model = KernelRidge(alpha=0.1 * kernel.diagonal().mean(), kernel="precomputed")
    patterns = pd.Series(map(bytes, np.isnan(ranks)))
    for genes in patterns.groupby(patterns).indices.values():
        if (gaps := np.isnan(ranks[genes[0]])).any():
            known = ranks[np.ix_(genes, ~gaps)].T
            model.fit(kernel[np.ix_(~gaps, ~gaps)], known - known.mean(axis=0))
            ranks[np.ix_(genes, gaps)] = (model.predict(kernel[np.ix_(gaps, ~gaps)]) + known.mean(axis=0)).T
    return pd.DataFrame(ranks.clip(0, 1), values.index, values.columns)


def built(tables: dict[str, pd.DataFrame], samples: pd.DataFrame, share: float, without: str = "") -> rna.Atlas:
    rest = {source: table for source, table in tables.items() if source != without}
    return rna.Atlas.build(filled(rest, share), samples, label_keys=["lineage"])


def outcomes(atlas: rna.Atlas, query: pd.DataFrame, truth: pd.DataFrame) -> pd.Series:
    """By level and sample, whether the label is right. A label that the atlas lacks is not asked for."""
    right = {}
    for level in LEVELS:
        known = truth[level][truth[level].isin(atlas.samples[level].dropna())]
        if len(known):
            right[level] = atlas.annotate(query[known.index], level, broader=False)["label"].astype(str) == known
    return pd.concat(right, names=["level", "sample"])


def main() -> None:
    tables, samples = datasets.blood_collection()
    pools = {f"{name}, pools of 10": real.pools(real.cells(name)) for name in ("pbmc3k", "zheng_sorted")}
    results = {}
    for name, share in SHARES.items():
        held_out = [
            outcomes(built(tables, samples, share, without=source), query, samples.loc[query.columns])
            for source, query in tables.items()
        ]
        atlas = built(tables, samples, share)
        right = {"each source, held out": pd.concat(held_out)}
        right |= {case: outcomes(atlas, *pool) for case, pool in pools.items()}
        results[f"{name} ({len(atlas.ranks):,} genes)"] = pd.concat(right, names=["query"])
    cases = pd.DataFrame(results).groupby(["query", "level"], sort=False)
    print_table("Accuracy of the blood atlas, by the genes that it is built on", cases.mean().assign(n=cases.size()))


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        main()
