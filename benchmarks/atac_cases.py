"""The cases of real scATAC cells, the peer, and the scores that are read from each cell's 20 nearest neighbours."""

import random
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import anndata as ad
import igraph
import numpy as np
import pandas as pd
import real
from scipy import sparse, special, stats
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

from atlas_notebooks import atac

N_NEIGHBOURS = 20
RESOLUTIONS = [0.2, 0.4, 0.8, 1.2, 2.0]


class Case(NamedTuple):
    name: str
    adata: ad.AnnData
    reference: str
    absent: tuple[str, ...] = ()  # the types that the reference batch lacks


Method = Callable[[Case], np.ndarray]


def load(name: str) -> ad.AnnData:
    """The cells `name` that have 20 open peaks, as zeros and ones."""
    cells = real.cells(name)
    cells.X = (cells.X > 0).astype(np.float32)
    return cells[np.diff(cells.X.indptr) >= 20].copy()


def split(name: str, cells: ad.AnnData, seed: int, absent: tuple[str, ...] = ()) -> Case:
    """A simulated batch effect: a random half of `cells` keeps each peak with a chance that is the peak's own."""
    rng = np.random.default_rng(seed)
    is_query = rng.random(cells.n_obs) < 0.5
    commonness = stats.zscore(np.log(cells.X.getnnz(axis=0) / cells.n_obs + 1e-3))
    chance = special.expit(0.4 + 1.5 * rng.normal(size=cells.n_vars) + 0.5 * commonness)
    thinned = cells.X.tocoo(copy=True)
    thinned.data[(rng.random(thinned.nnz) >= chance[thinned.col]) & is_query[thinned.row]] = 0
    thinned.eliminate_zeros()
    obs = pd.DataFrame({"cell_type": cells.obs["cell_type"], "batch": np.where(is_query, "query", "reference")})
    dropped = (obs["cell_type"].isin(absent).to_numpy() & ~is_query) | (thinned.getnnz(axis=1) < 10)
    return Case(name, ad.AnnData(thinned.tocsr(), obs, cells.var)[~dropped].copy(), "reference", absent)


def real_cases() -> Iterator[Case]:
    if real.has("buenrostro_2donors"):
        yield Case("two donors", load("buenrostro_2donors"), "BM0828")
    forebrain, marrow = load("preissl_forebrain"), load("granja_bmmc")
    yield split("forebrain", forebrain, 0)
    yield split("forebrain, no glia in reference", forebrain, 1, ("AC", "MG", "OC"))
    yield Case("marrow", marrow, "BMMC_D6T1")
    yield split("marrow, no B cells in reference", marrow, 2, ("15_CLP.2", "16_Pre.B", "17_B"))
    yield split("cortex", load("snare_cortex"), 3)


def peer(case: Case) -> np.ndarray:
    """SnapATAC2's embedding, corrected by Harmony. Cosine distance suits it better than its default."""
    import harmonypy
    import snapatac2

    cells = case.adata.copy()
    snapatac2.pp.select_features(cells, verbose=False)
    embedding = snapatac2.tl.spectral(cells, n_comps=30, inplace=False)[1]
    points = np.asarray(harmonypy.run_harmony(embedding, cells.obs, "batch", verbose=False).Z_corr)
    search = NearestNeighbors(n_neighbors=N_NEIGHBOURS, metric="cosine").fit(points - points.mean(axis=0))
    return search.kneighbors(return_distance=False)


def library(method: str) -> Method:
    def neighbours(case: Case) -> np.ndarray:
        cells = ad.AnnData(case.adata.X.copy(), case.adata.obs[["batch"]].copy(), case.adata.var)
        atac.integrate(cells, "batch", reference=case.reference, method=method)
        graph = sparse.csr_matrix(cells.obsp["distances"])
        others, distances = (each.reshape(cells.n_obs, -1) for each in (graph.indices, graph.data))
        distances = np.where(others == np.arange(cells.n_obs)[:, None], np.inf, distances)
        return np.take_along_axis(others, distances.argsort(axis=1, kind="stable"), axis=1)[:, :N_NEIGHBOURS]

    return neighbours


def overfit(case: Case, neighbours: np.ndarray) -> float:
    """The share of the cells of absent types that have two or more neighbours of types in the reference."""
    orphan = case.adata.obs["cell_type"].isin(case.absent).to_numpy()
    return ((~orphan[neighbours[orphan]]).sum(axis=1) >= 2).mean()


def score(case: Case, neighbours: np.ndarray) -> dict[str, float]:
    """Purity, mixing, the ARI at the best of five resolutions and, if types are absent, overfit."""
    obs = case.adata.obs[["cell_type", "batch"]].astype(str)
    kind, batch = obs["cell_type"].to_numpy(), obs["batch"].to_numpy()
    alike = kind[neighbours] == kind[:, None]
    mixed = alike & (batch[neighbours] != batch[:, None])
    own_batch = obs.groupby(["cell_type", "batch"]).transform("size") / obs.groupby("cell_type").transform("size")
    graph = igraph.Graph([(cell, other) for cell, row in enumerate(neighbours.tolist()) for other in row]).simplify()
    random.seed(0)  # igraph draws from Python's generator
    found = [graph.community_leiden("modularity", resolution=each).membership for each in RESOLUTIONS]
    scores = {
        "purity": alike.mean(),
        "mixing": mixed.mean() / (1 - own_batch.mean()),
        "ari": max(adjusted_rand_score(kind, clusters) for clusters in found),
    }
    return scores | {"overfit": overfit(case, neighbours)} if case.absent else scores


def compare(cases: Iterable[Case], methods: dict[str, Method]) -> pd.DataFrame:
    scores = {(case.name, name): score(case, method(case)) for case in cases for name, method in methods.items()}
    return pd.DataFrame.from_dict(scores, orient="index").rename_axis(["case", "method"])
