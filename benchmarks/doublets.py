"""Find planted doublets among real cells, beside SnapATAC2's Scrublet."""

import anndata as ad
import numpy as np
import pandas as pd
import real
import snapatac2
from report import print_table, seconds
from scipy import sparse
from sklearn.metrics import roc_auc_score

from atlas_notebooks import atac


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
    return {
        "AUC": roc_auc_score(truth, ours.obs["doublet_score"]),
        "peer's AUC": roc_auc_score(truth, theirs.obs["doublet_score"]),
        "pairs called": ours.obs["is_doublet"][truth].mean(),
        "others called": ours.obs["is_doublet"][~truth].mean(),
        "times faster": round(ratio, 1),
    }


rows = {
    (name, kind): compared(planted(real.cells(name), kept, np.random.default_rng(2)))
    for name in real.available(["granja_bmmc", "preissl_forebrain", "buenrostro_2donors", "snare_cortex"])
    for kind, kept in {"whole": 1, "thinned": 0.55}.items()
}
print_table("Planted doublets", pd.DataFrame(rows).T.rename_axis(["cells", "pairs"]))
