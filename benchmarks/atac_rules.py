"""Switch off each rule of the default scATAC method, and move each of its constants by 30% in both directions."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import cache
from typing import Any
from unittest.mock import patch

import anndata as ad
import harmonypy
import numpy as np
import pandas as pd
import real
from atac_cases import load, split
from report import print_table

from atlas_notebooks import simulate
from atlas_notebooks.atac.integration.denoised import alignment, consistency, constants, pipeline
from atlas_notebooks.atac.integration.denoised.rare_types import with_rare_types
from atlas_notebooks.atac.integration.denoised.spectrum import Spectrum, spectrum, unit
from atlas_notebooks.atac.integration.peak_matrix import PeakMatrix
from atlas_notebooks.numerics.neighbours import nearest


def changed(**values: float) -> Any:
    return patch.multiple(constants, **values)


WITHOUT = {
    "nothing": nullcontext(),
    "fading": patch.object(Spectrum, "strengths", lambda self: np.sqrt(np.abs(self.values), dtype=np.float32)),
    "rare types": changed(RARE_SCORE=np.inf),
    "depth trend": patch.object(pipeline, "without_depth_trend", lambda profiles, *rest: profiles),
    "local part": changed(SLIGHT_MOVE=1e6),
    "corroboration": changed(CORROBORATED=-np.inf),
    "outliers": changed(OUTLYING=np.inf),
    "sparse anchors": changed(SPARSE_ANCHORS=0),
    "chosen by the reference": patch.object(alignment.Neighbourhoods, "popularity", lambda *_: 0),
    "slight moves": changed(SLIGHT_MOVE=0),
    "layout evidence": changed(DISTINCT_POPULATIONS=1e-9),
    "distinct populations": changed(DISTINCT_POPULATIONS=np.inf),
    "same layout": changed(LAYOUT_MISMATCH=0),
    "shift beyond chance": patch.object(consistency, "beyond_chance", lambda shift, *_: shift),
    "along biology": patch.object(consistency, "along_biology", lambda *_: False),
    "damping": changed(DAMPING_POWER=0),
    "smoothing": changed(TARGET_DEPTH=1e-6),
}


def in_order(batch: pd.Series, sizes: np.ndarray) -> list[np.ndarray]:
    """Each batch's cell numbers, from the greatest total of `sizes` down."""
    return sorted(batch.groupby(batch.to_numpy()).indices.values(), key=lambda cells: -sizes[cells].sum())


def scores(obs: pd.DataFrame, neighbours: np.ndarray) -> pd.DataFrame:
    """Each cell's purity and mixing."""
    kind, batch = pd.factorize(obs["cell_type"])[0], pd.factorize(obs["batch"])[0]
    same, perfect = kind[neighbours] == kind[:, None], 1 - pd.crosstab(kind, batch, normalize="index").to_numpy()
    mixed = (same & (batch[neighbours] != batch[:, None])).mean(axis=1)
    return pd.DataFrame({"purity": same.mean(axis=1), "mixing": mixed / perfect[kind, batch].mean()}, obs["cell_type"])


class Design:
    """Cells, and the `shown` scores of some of their `types`. The spectrum is kept for each peak prior."""

    def __init__(self, cells: ad.AnnData, shown: list[str], types: Any = slice(None)) -> None:
        self.obs, self.shown, self.types = cells.obs, shown, types
        self.X, self.depth = PeakMatrix(cells.X), cells.X.getnnz(axis=1)
        self.batches, share_open = in_order(cells.obs["batch"], self.depth), cells.X.getnnz(axis=0) / cells.n_obs
        n_components = 29 + len(self.batches)
        self.spectrum = cache(lambda prior: spectrum(self.X, share_open, n_components, np.random.default_rng(0)))
        self.whole = cache(lambda prior, *_: with_rare_types(self.spectrum(prior), self.X, self.batches))

    def scores(self) -> pd.Series:
        rare = constants.STRONG_COMPONENT, constants.RARE_ROUNDS, constants.RARE_SCORE
        found = self.whole(constants.PEAK_PRIOR, *rare)
        rng = np.random.default_rng(0)
        cells = pipeline.Cells.of(found.profiles(), found.kept_values(), self.depth, self.batches, rng=rng)
        result = pipeline.denoised(cells, self.batches, rng)
        return scores(self.obs, result.neighbours).loc[self.types, self.shown].mean()


def designs() -> Iterator[tuple[str, Design]]:
    if real.has("buenrostro_2donors"):
        donors = load("buenrostro_2donors")
        yield "two donors", Design(donors, ["purity", "mixing"])
        plates = donors.copy()
        plates.obs["batch"] = plates.obs["batch"].astype(str) + plates.obs["cell_type"].astype(str)
        yield "plates", Design(plates, ["purity"])
    forebrain = load("preissl_forebrain")
    neurons = forebrain[forebrain.obs["cell_type"].str.startswith("EX")].copy()
    yield "excitatory neurons", Design(split("", neurons, 200).adata, ["mixing"])
    yield "EX3 in one batch", Design(split("", forebrain, 200, ("EX3",)).adata, ["purity"], ["EX3"])
    strong = simulate.scatac(1200, 12_000, batch_effect=2, depth=[1800, 600], rng=201)
    yield "strong effect", Design(strong, ["mixing"])
    siblings = simulate.scatac(1200, 12_000, missing={"batch0": ["B2"], "batch1": ["B1"]}, rng=202)
    yield "a sibling in each", Design(siblings, ["purity"], ["B1", "B2"])
    rare = simulate.scatac(3000, 45_000, batches=1, depth=1350, rare={"C2": 20 / 3000}, rng=203)
    yield "20 rare cells", Design(rare, ["purity"], ["C2"])


def seven_donors() -> None:
    """The alignment alone, from published LSI components less the first, which follows depth."""
    cells = real.cells("buenrostro_7donors")
    lsi, batches = cells.obsm["X_lsi"][:, 1:].astype(np.float32), in_order(cells.obs["batch"], np.ones(cells.n_obs))
    vectors = pipeline.correct_profiles(lsi, batches, np.random.default_rng(0)).vectors
    embeddings = {
        "uncorrected": lsi,
        "our alignment": consistency.batch_free(lsi + vectors, vectors),
        "Harmony": np.asarray(harmonypy.run_harmony(lsi, cells.obs, "batch", verbose=False).Z_corr),
    }
    rows = {name: scores(cells.obs, nearest(unit(x - x.mean(axis=0)), 20)[0]).mean() for name, x in embeddings.items()}
    print_table("Seven real donors, from LSI", pd.DataFrame(rows).T)


def main() -> None:
    if real.has("buenrostro_7donors"):
        seven_donors()
    cases = dict(designs())

    def row(change: Any) -> dict[str, float]:
        with change:
            return {f"{name}, {key}": x for name, case in cases.items() for key, x in case.scores().items()}

    table = pd.DataFrame({rule: row(change) for rule, change in WITHOUT.items()}).T
    print_table("With one rule left out", table.rename_axis("without"))
    worst = {}
    for name, value in vars(constants).copy().items():
        if name.isupper():
            moved = (round(value * factor) if isinstance(value, int) else value * factor for factor in (0.7, 1.3))
            worst[f"{name} = {value}"] = pd.DataFrame([row(changed(**{name: x})) for x in moved]).min()
    print_table(
        "The worse result when a constant is 30% lower or higher", pd.DataFrame(worst).T.rename_axis("constant")
    )


if __name__ == "__main__":
    main()
