"""Score the scATAC methods on real cells beside SnapATAC2 with Harmony, and look for invented matches."""

import warnings
from collections.abc import Iterator
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import real
from atac_cases import Case, compare, library, load, overfit, peer, real_cases, score, split
from atac_speed import PEER
from report import print_table
from sklearn.metrics import adjusted_rand_score

from atlas_notebooks import atac, simulate


def neighbours(adata: ad.AnnData, **options: Any) -> np.ndarray:
    atac.integrate(adata, **options)
    return adata.obsp["distances"].indices.reshape(adata.n_obs, -1)


def peer_clusters(adata: ad.AnnData) -> pd.Series:
    """SnapATAC2's own route to clusters, with Harmony and every default."""
    import harmonypy
    import snapatac2

    snapatac2.pp.select_features(adata, verbose=False)
    snapatac2.tl.spectral(adata)
    corrected = harmonypy.run_harmony(adata.obsm["X_spectral"], adata.obs, "batch", verbose=False).Z_corr
    adata.obsm["X_spectral"] = np.ascontiguousarray(corrected)
    snapatac2.pp.knn(adata)
    snapatac2.tl.leiden(adata)
    return adata.obs["leiden"]


def default_clusters(cases: list[Case]) -> None:
    rows = {}
    for case in cases:
        ours = case.adata.copy()
        atac.integrate(ours, "batch", reference=case.reference)
        atac.cluster(ours)
        found = {"denoised": ours.obs["cluster"], PEER: peer_clusters(case.adata.copy())}
        rows[case.name] = {name: adjusted_rand_score(ours.obs["cell_type"], groups) for name, groups in found.items()}
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    print_table("ARI of each tool's default clusters", table.rename_axis("case"))


def standard_cases() -> None:
    cases, default = list(real_cases()), library("denoised")
    table = compare(cases, {"denoised": default, "epiconv": library("epiconv"), PEER: peer})
    print_table(
        f"Means over {len(cases)} cases, 4 of them with artificial batches", table.groupby("method", sort=False).mean()
    )
    print_table("Each case", table)
    default_clusters(cases)

    cortex = cases[-1]
    rna = real.cells("snare_cortex_rna")[cortex.adata.obs_names]
    cortex.adata.obsm["rna"], cortex.adata.uns["rna_genes"] = rna.X, rna.var_names.to_numpy()
    atac.rna_guide(cortex.adata, batch_key="batch")
    rows = {}
    for method in ("denoised", "epiconv"):
        for guide in (None, "X_guide"):
            cortex.adata.obsm["X_guide"][cortex.adata.obs["batch"] == "reference"] = np.nan
            found = neighbours(cortex.adata, batch_key="batch", reference="reference", method=method, guide=guide)
            rows[f"{method}, {'guided' if guide else 'ATAC only'}"] = score(cortex, found)
    print_table("RNA guidance of the shallow cortex query", pd.DataFrame(rows).T)


def removals() -> Iterator[tuple[str, Case]]:
    """Cases in which the reference lacks one type, each type in turn."""
    forebrain, marrow, cortex = map(load, ["preissl_forebrain", "granja_bmmc", "snare_cortex"])
    three = forebrain[forebrain.obs["cell_type"].isin(["EX3", "IN2", "OC"])].copy()
    sets = {
        "forebrain": (forebrain, 2),
        "forebrain, three types": (three, 2),
        "marrow": (marrow, 1),
        "cortex": (cortex, 1),
    }
    for name, (adata, n_seeds) in sets.items():
        sizes = adata.obs["cell_type"].value_counts()
        for kind in sizes.index[sizes >= 60]:
            yield from ((name, split(kind, adata, 100 + seed, (kind,))) for seed in range(n_seeds))
    if real.has("buenrostro_2donors"):
        donors = load("buenrostro_2donors")
        for kind in ("CLP", "LMPP", "MPP"):
            kept = (donors.obs["batch"] != "BM0828") | (donors.obs["cell_type"] != kind)
            yield "two donors", Case(kind, donors[kept].copy(), "BM0828", (kind,))
    for n_types in (3, 4, 8):
        for seed, effect in enumerate([0.5, 1, 2]):
            for kind in simulate.scatac(10, 100, cell_types=n_types).obs["cell_type"].cat.categories:
                options = {
                    "cell_types": n_types,
                    "batch_effect": effect,
                    "rare": {},
                    "continuum": [],
                    "rng": 100 + seed,
                }
                cells = simulate.scatac(1500, 15_000, missing={"batch0": [kind]}, **options)
                yield f"simulated, {n_types} types", Case(kind, cells, "batch0", (kind,))


def worst_cases() -> None:
    rows = []
    for name, case in removals():
        row = {"data": name, "type": case.name, "before": overfit(case, neighbours(case.adata))}
        if row["before"] <= 0.2:
            row["denoised"] = overfit(case, neighbours(case.adata, batch_key="batch", reference=case.reference))
            row[PEER] = overfit(case, peer(case))
        rows.append(row)

    def summary(trials: pd.DataFrame) -> pd.Series:
        separate = trials.dropna()
        found: dict[str, Any] = {"separate before": f"{len(separate)} of {len(trials)}"}
        for method in ("denoised", PEER) if len(separate) else ():
            worst = separate.loc[separate[method].idxmax()]
            found[f"{method}, mean"] = f"{separate[method].mean():.2f}"
            found[f"{method}, worst"] = f"{worst[method]:.2f} ({worst['type']}, from {worst['before']:.2f})"
        return pd.Series(found)

    by_data = {name: summary(trials).to_dict() for name, trials in pd.DataFrame(rows).groupby("data", sort=False)}
    print_table(
        "Overfit when each type in turn is removed from the reference", pd.DataFrame.from_dict(by_data, orient="index")
    )


def strong_effects() -> None:
    rows = {}
    for effect in (1, 2, 3):
        cells = simulate.scatac(3000, 30_000, batch_effect=effect, depth=[4500, 1500], rng=100 + effect)
        case = Case("", cells, "batch0")
        graphs = {method: neighbours(cells, batch_key="batch", method=method) for method in ("denoised", "epiconv")}
        graphs |= {PEER: peer(case), "uncorrected": neighbours(cells)}
        scores = {method: score(case, found) for method, found in graphs.items()}
        rows[effect] = {method: "{purity:.3f} / {mixing:.3f}".format(**row) for method, row in scores.items()}
    title = "Purity / mixing of deep simulated cells with a threefold difference in depth"
    print_table(title, pd.DataFrame(rows).T.rename_axis("batch_effect"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    standard_cases()
    worst_cases()
    strong_effects()
