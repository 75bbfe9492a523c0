"""Find planted doublets among real cells, beside SnapATAC2's Scrublet."""

import anndata as ad
import numpy as np
import pandas as pd
import real
import snapatac2
from report import print_table, seconds
from scipy import sparse
from sklearn.metrics import roc_auc_score

from atlas_notebooks import atac, simulate


def planted(cells: ad.AnnData, kept: float, rng: np.random.Generator) -> ad.AnnData:
    """Up to 4,000 of `cells`, some joined in pairs of different types that keep a share `kept` of their peaks."""
    X, types = sparse.csr_matrix(cells.X > 0, dtype=np.float32), cells.obs["cell_type"].to_numpy()
    order = rng.permutation(np.flatnonzero(X.getnnz(axis=1) >= 20))[:4000]
    n_pairs = int(len(order) * 0.07 / 1.07)
    first, second = order[: 6 * n_pairs].reshape(2, -1)
    chosen = np.flatnonzero(types[first] != types[second])[:n_pairs]
    pairs = X[first[chosen]].maximum(X[second[chosen]])
    pairs.data *= rng.random(pairs.nnz) < kept
    pairs.eliminate_zeros()
    X = sparse.vstack([X[np.setdiff1d(order, [first[chosen], second[chosen]])], pairs], format="csr")
    return ad.AnnData(X, obs={"planted": np.arange(X.shape[0])[::-1] < len(chosen)})


def compared(ours: ad.AnnData) -> dict[str, float]:
    theirs, truth = ours.copy(), ours.obs["planted"]
    snapatac2.pp.select_features(theirs, verbose=False)
    ratio = seconds(lambda: snapatac2.pp.scrublet(theirs, verbose=False)) / seconds(lambda: atac.doublets(ours))
    called = snapatac2.pp.filter_doublets(theirs, inplace=False, verbose=False) == 0
    return {
        "AUC": roc_auc_score(truth, ours.obs["doublet_score"]),
        "peer's AUC": roc_auc_score(truth, theirs.obs["doublet_score"]),
        "pairs called": ours.obs["is_doublet"][truth].mean(),
        "others called": ours.obs["is_doublet"][~truth].mean(),
        "peer's pairs called": called[truth].mean(),
        "peer's others called": called[~truth].mean(),
        "times faster": round(ratio, 1),
    }


rows = {
    (name, kind): compared(planted(real.cells(name), kept, np.random.default_rng(100)))
    for name in real.available(["granja_bmmc", "preissl_forebrain", "buenrostro_2donors", "snare_cortex"])
    for kind, kept in {"whole": 1, "thinned": 0.55}.items()
}
print_table("Planted doublets", pd.DataFrame(rows).T.rename_axis(["cells", "pairs"]))


def without_doublets(seed: int) -> dict[str, float]:
    """The percentage of single cells that are called, in samples whose cells could pass for pairs."""
    rng = np.random.default_rng(seed)

    def called(cells: ad.AnnData) -> pd.Series:
        atac.doublets(cells)
        return 100 * cells.obs["is_doublet"]

    def drawn(rates: np.ndarray) -> ad.AnnData:
        means = 800 * rng.lognormal(0, 0.5, (len(rates), 1)) * rates / rates.sum(axis=1, keepdims=True)
        return ad.AnnData(sparse.csr_array(rng.poisson(means)))

    def cloud(n_axes: int) -> ad.AnnData:
        return drawn(
            np.exp(rng.normal(size=6000) + rng.normal(size=(2000, n_axes)) @ rng.normal(0, 0.25, (n_axes, 6000)))
        )

    midway = np.repeat([[1, 0], [0, 1], [0.5, 0.5]], [970, 970, 60], axis=0) @ rng.lognormal(size=(2, 6000))
    return {
        "one type": called(simulate.scatac(2000, batches=1, cell_types=1, depth_spread=0.6, rng=seed)).mean(),
        "eight types, with a rare one and a continuum": called(simulate.scatac(2000, batches=1, rng=seed)).mean(),
        "a type of 3% that lies midway between two others, of its own cells": called(drawn(midway))[-60:].mean(),
        "one cloud that varies along three axes": called(cloud(3)).mean(),
        "one cloud that varies along six axes": called(cloud(6)).mean(),
    }


runs = pd.DataFrame([without_doublets(seed) for seed in range(100, 105)])
print_table(
    "Per cent called in five simulated samples without doublets",
    runs.agg(["mean", "max"]).T.round(1).rename_axis("2,000 cells"),
)
