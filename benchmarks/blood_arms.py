"""What recursion, routing and missing genes do on the real blood collection."""

import warnings

import numpy as np
import pandas as pd
import real
from report import print_table

from atlas_notebooks import rna

ARMS = {
    "myeloid": ["monocyte", "macrophage", "DC", "granulocyte", "progenitor"],
    "lymphoid": ["T", "B", "NK", "progenitor"],
}
MAP = ["PC1", "PC2", "PC3"]


def with_arms(expression: pd.DataFrame, samples: pd.DataFrame) -> rna.Atlas:
    atlas = rna.Atlas.build(expression[samples.index], samples, dataset="dataset", label_keys=["lineage"])
    return atlas.recurse({arm: samples["lineage"].isin(lineages) for arm, lineages in ARMS.items()})


def nearest_lineage(atlas: rna.Atlas, query: pd.DataFrame, among: pd.Index) -> pd.Series:
    """The commonest lineage of the five samples of `among` that lie nearest on the map."""
    known = atlas.coordinates.loc[among, MAP]
    return atlas.project(query)[MAP].apply(
        lambda place: atlas.samples["lineage"][((known - place) ** 2).sum(axis=1).nsmallest(5).index].mode()[0], axis=1
    )


def losses(atlas: rna.Atlas) -> dict[str, pd.Index]:
    """Ways to lose 60% of the atlas's genes."""
    first_lost = {
        "at random": np.random.default_rng(0).random(len(atlas.genes)),
        "the weakest": atlas.map.centre,
        "the strongest": -atlas.map.centre,
        "one end of PC1": atlas.map.loadings[:, 0],
    }
    return {name: atlas.genes[order < np.quantile(order, 0.6)] for name, order in first_lost.items()}


def held_out(expression: pd.DataFrame, samples: pd.DataFrame) -> None:
    """Leave out each dataset in turn, and place it on the atlas and the arms built from the others."""
    on_maps, shifts, routed = [], [], []
    for _, held in samples.groupby("dataset"):
        atlas, query = with_arms(expression, samples.drop(held.index)), expression[held.index]
        ends = atlas.route(query)
        for arm, child in atlas.children.items():
            truth = held["lineage"][held["lineage"].isin(ARMS[arm])]
            if truth.empty:
                continue
            right = {
                name: nearest_lineage(level, query[truth.index], child.samples.index) == truth
                for name, level in [("parent's map", atlas), ("child's map", child)]
            }
            on_maps.append(pd.DataFrame(right).assign(arm=arm, lineage=truth))
            routed.append(((ends["path"] + ends["also_in"]).str.contains(arm)[truth.index]).to_frame("routed here"))
        complete, spread = atlas.project(query)[MAP], (atlas.coordinates[MAP] ** 2).sum(axis=1).mean()
        for loss, lost in losses(atlas).items():
            rest = query.drop(lost)
            moved = {"default": atlas.project(rest), "lowest rank": atlas.project(rest, missing="lowest")}
            squares = {rule: ((places[MAP] - complete) ** 2).sum(axis=1) / spread for rule, places in moved.items()}
            shifts.append(pd.DataFrame(squares).assign(lost=loss))
    table = pd.concat(on_maps).assign(**{"routed here": pd.concat(routed).to_numpy()}).groupby(["arm", "lineage"])
    print_table(
        "Blood arms: held-out accuracy of five neighbours on three components", table.mean().assign(n=table.size())
    )
    print_table(
        "Blood: held-out shift in map radii, 60% of genes missing", pd.concat(shifts).groupby("lost").mean() ** 0.5
    )


def describe(level: rna.Atlas) -> dict[str, object]:
    stability = level.stability(n_resamples=200)
    return {
        "samples": len(level.samples),
        "genes": len(level.genes),
        "largest platform H / n on the map": level.sweep([level.threshold])[MAP].max(axis=None),
        "best k": stability.best_k,
        "least H-index at that k": stability.summary.loc[stability.best_k, "min"],
    }


def main() -> None:
    expression, samples = real.blood()
    atlas = with_arms(expression, samples)
    levels = dict(atlas.walk())
    print_table("Blood arms", pd.DataFrame(map(describe, levels.values()), pd.Index(levels, name="atlas")))
    held_out(expression, samples)
    pools, labels = real.pools(real.cells("pbmc3k"))
    print_table("pbmc3k pools of 10 cells, routed", pd.crosstab(labels["lineage"], atlas.route(pools)["path"]))
    atlas.recurse()
    commonest = {path: ", ".join(level.samples["lineage"].value_counts().index[:3]) for path, level in atlas.walk()}
    print_table("Blood, split by stable clusters", atlas.tree.assign(lineages=pd.Series(commonest)))


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        main()
