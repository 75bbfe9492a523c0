"""`Atlas.annotate` and SingleR behind one interface, and their scores on the blood collection."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import real
from scipy.stats import median_abs_deviation

from atlas_notebooks import rna

Annotator = Callable[[pd.DataFrame], np.ndarray]  # from genes x samples to a lineage or "unknown" for each sample
Fit = Callable[[pd.DataFrame, pd.DataFrame], Annotator]


def library(expression: pd.DataFrame, samples: pd.DataFrame) -> Annotator:
    atlas = rna.Atlas.build(expression, samples)
    return lambda query: atlas.annotate(query, by="lineage")["label"].to_numpy(str)


def peer(expression: pd.DataFrame, samples: pd.DataFrame, prune: bool = False) -> Annotator:
    """SingleR, given the reference as ranks, since its sources are on many scales.

    With `prune`, as in its R package, a call is unknown if its margin over the sample's median score is more than
    three median absolute deviations under the median margin of the samples with that label.
    """
    import singler

    def annotate(query: pd.DataFrame) -> np.ndarray:
        found = singler.annotate_single(
            test_data=query.to_numpy(float),
            test_features=query.index.tolist(),
            ref_data=expression.rank(pct=True).to_numpy(),
            ref_features=expression.index.tolist(),
            ref_labels=samples["lineage"].tolist(),
        )
        labels = np.array(found.column("best"), dtype=object)
        if prune:
            scores = found.column("scores").to_pandas()
            margins = scores.sub(scores.median(axis=1), axis=0)
            for label, rows in pd.Series(labels).groupby(labels).indices.items():
                own = margins[label].to_numpy()[rows]
                labels[rows[own < np.median(own) - 3 * median_abs_deviation(own, scale="normal")]] = "unknown"
        return labels.astype(str)

    return annotate


def score(fit: Fit, expression: pd.DataFrame, samples: pd.DataFrame) -> dict[str, float]:
    """Accuracy on each source when it is left out, and the whole collection's calls for tissues and for pools."""
    calls = []
    for source, held in samples.groupby("dataset"):
        others = samples[samples["dataset"] != source]
        calls.append(pd.Series(fit(expression[others.index], others)(expression[held.index]), held.index))
    right = pd.concat(calls)[samples.index] == samples["lineage"]
    annotate = fit(expression, samples)
    scores = {
        "held-out accuracy": right.mean(),
        "held-out accuracy, mean over lineages": right.groupby(samples["lineage"]).mean().mean(),
        "non-blood called unknown": np.mean(np.concatenate(list(map(annotate, real.non_blood()))) == "unknown"),
    }
    if real.has("bladder"):
        scores["bladder called unknown"] = np.mean(annotate(real.study("bladder")[0]) == "unknown")
    for name in ("pbmc3k", "zheng_sorted"):
        query, truth = real.pools(real.cells(name))
        scores[f"{name} pools of 10, accuracy"] = np.mean(annotate(query) == truth["lineage"].to_numpy())
    return scores
