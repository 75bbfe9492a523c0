"""Clusters chosen from evidence, their record, and what `markers` makes of it."""

import warnings

import anndata as ad
import igraph
import leidenalg
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import gammaln
from sklearn.metrics import adjusted_rand_score

from atlas_notebooks import atac, simulate
from atlas_notebooks.atac.biology.clustering import evidence
from atlas_notebooks.atac.biology.clustering.choice import chosen
from atlas_notebooks.atac.biology.clustering.evidence import Profiles
from atlas_notebooks.atac.biology.clustering.separation import Clouds
from atlas_notebooks.common.exceptions import SuspectInputWarning, WeakEvidenceWarning
from atlas_notebooks.numerics.blocks import RowBlocks
from atlas_notebooks.numerics.communities import leiden


def clustered(adata, batch_key=None, **options):
    atac.integrate(adata, batch_key, **options)
    atac.cluster(adata)
    return adata


def table(adata):
    return adata.uns["cluster"]["evidence"]


@pytest.fixture(scope="module")
def three_types():
    return clustered(simulate.scatac(900, 4000, cell_types=3, rng=1), "batch")


@pytest.fixture
def cells(three_types):
    return three_types.copy()


def evidence_of(X, first, batch=None, **options):
    batch = np.zeros(len(first), int) if batch is None else batch
    profiles = Profiles.of(RowBlocks.of(X, **options), first.astype(int), batch, np.random.default_rng(0))
    return profiles.difference((0,), (1,))


@pytest.mark.parametrize("resolution", [0.2, 1, 3])
def test_leiden_reaches_the_quality_of_leidenalg(three_types, resolution):
    graph = three_types.obsp["connectivities"]
    edges = sparse.triu(graph, k=1, format="coo")
    network = igraph.Graph(graph.shape[0], np.column_stack([edges.row, edges.col]).tolist())
    kind = leidenalg.RBConfigurationVertexPartition
    options = {"weights": edges.data.tolist(), "resolution_parameter": resolution}
    theirs, ours = leidenalg.find_partition(network, kind, seed=0, **options), leiden(graph, resolution=resolution)
    assert kind(network, ours.tolist(), **options).quality() > 0.98 * theirs.quality()
    assert ours.max() + 1 == pytest.approx(len(theirs), rel=0.2)


def test_further_starts_keep_the_highest_modularity():
    network = igraph.Graph.Lattice([20, 20])
    graph = sparse.csr_array(network.get_adjacency_sparse(), dtype=float)
    gains = [
        network.modularity(leiden(graph, n_starts=8, rng=seed)) - network.modularity(leiden(graph, rng=seed))
        for seed in range(4)
    ]
    assert min(gains) >= 0 and max(gains) > 0


def test_separation_is_in_standard_deviations_and_survives_merging():
    rng = np.random.default_rng(0)
    points, far = rng.normal(size=(6000, 4)), np.arange(6000) >= 4000
    points[far, 0] += 7
    codes, stretched = 2 * far + (points[:, 1] > 0), points @ rng.normal(size=(4, 4))
    clouds = Clouds(stretched, codes)
    assert clouds.distances[0, 1] == pytest.approx(2 / np.sqrt(np.pi / 2 - 1), abs=0.1)
    clouds.merge(lambda first, second, separation: separation > 5)
    assert list(clouds.codes()) == [0, 0, 1, 1]
    assert clouds.distances[0, 1] == pytest.approx(7, abs=0.15)
    np.testing.assert_allclose(clouds.scatters, Clouds(stretched, far.astype(int)).scatters)


def test_evidence_is_pearsons_chi_square_over_its_bound():
    rng, first = np.random.default_rng(0), np.arange(400) < 150
    rates = rng.uniform(0.03, 0.2, 3000) * np.exp(np.outer(first - 0.5, rng.normal(0, 0.4, 3000)))
    X = rng.random((400, 3000)) < rates
    share, p = X[first].sum() / X.sum(), X.mean(axis=0)
    chi_square = ((X[first].sum(axis=0) - share * 400 * p) ** 2 / (400 * share * (1 - share) * p)).sum()
    x = gammaln(401) - gammaln(151) - gammaln(251) + np.log(20)
    expected = (chi_square - (1 - p).sum()) / (2 * np.sqrt(((1 - p) ** 2).sum() * x) + 2 * x)
    assert expected > 1 and evidence_of(X, first)[0] == pytest.approx(expected, rel=0.1)
    scores = X @ np.log(rates[0] / rates[-1])
    separation = (scores[first].mean() - scores[~first].mean()) / scores[~first].std()
    assert evidence_of(X, first).ideal_separation == pytest.approx(separation, rel=0.15)


@pytest.mark.parametrize("second_has_markers", [False, True])
def test_blocks_of_markers_are_not_taken_for_background(second_has_markers):
    first, rates = np.arange(1000) < 700, np.full((1000, 3000), 0.05)
    rates[first, :300] = 0.3
    rates[~first, 300:600] = 0.3 if second_has_markers else 0.05
    assert evidence_of(np.random.default_rng(0).random(rates.shape) < rates, first).evidence > 1


@pytest.mark.parametrize("shape, share", [((30, 20_000), 0.02), ((300, 2000), 0.3), ((1000, 200), 0.05)])
def test_no_split_of_noise_is_evidence(shape, share):
    rng = np.random.default_rng(0)
    X = rng.random(shape) < share
    standard = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9)
    component = np.linalg.svd(standard, full_matrices=False)[0][:, 0]
    assert evidence_of(X, rng.random(shape[0]) < 0.5)[0] < 0.2
    assert all(0.1 < evidence_of(X, component > np.quantile(component, q))[0] < 1 for q in (0.5, 0.9))


def test_depth_background_and_batch_are_no_evidence():
    adata = simulate.scatac(1200, 4000, cell_types=1, depth=1000, depth_spread=0.7)
    depth, batch = adata.X.getnnz(axis=1), adata.obs.batch.cat.codes.to_numpy()
    background = adata.X @ np.log(adata.varm["rates"].to_numpy()[:, 0]) / depth
    for score in (depth, background):
        assert evidence_of(adata.X, score > np.median(score), batch)[0] < 1
    leaning = np.random.default_rng(0).random(1200) < 0.2 + 0.6 * batch
    assert evidence_of(adata.X, leaning, batch)[0] < 0.2 and evidence_of(adata.X, leaning)[0] > 1
    found = evidence_of(adata.X, batch == 1, batch)
    assert found.evidence > 1 and found.confounded


def test_large_clusters_are_sampled_alike_in_any_blocks(three_types, monkeypatch):
    X, first = three_types.X, (three_types.obs.cell_type == "B1").to_numpy()
    whole = evidence_of(X, first)[0]
    monkeypatch.setattr(evidence, "MAX_ENTRIES", 30_000)
    sampled = evidence_of(X, first)[0]
    assert 1 < sampled < whole and evidence_of(X, first, block_size=2000)[0] == pytest.approx(sampled)


def test_uniform_types_are_found_exactly(three_types):
    found = table(three_types)
    assert adjusted_rand_score(three_types.obs.cell_type, three_types.obs.cluster) > 0.98
    assert list(found.verdict) == ["distinct"] * 3
    assert list(found.n_cells) == list(three_types.obs.cluster.value_counts(sort=False)) == sorted(found.n_cells)[::-1]
    name = pd.crosstab(three_types.obs.cell_type, three_types.obs.cluster).idxmax(axis=1)
    assert found.nearest[name["A1"]] == name["A2"]


def test_one_type_and_noise_are_one_cluster():
    noise = ad.AnnData(sparse.csr_matrix(np.random.default_rng(0).random((2000, 1000)) < 0.05, dtype=np.float32))
    for adata in (simulate.scatac(2000, 3000, cell_types=1, batches=1), noise):
        assert list(table(clustered(adata)).verdict) == ["alone"] and set(adata.obs.cluster) == {"0"}


def test_a_type_of_half_a_percent_is_found():
    adata = clustered(simulate.scatac(5000, 4000, cell_types=3, batches=1, rare={"B1": 0.005}, depth=600))
    assert len(table(adata)) == 3
    assert adjusted_rand_score(adata.obs.cell_type == "B1", adata.obs.cluster == "2") > 0.85


def test_a_continuum_is_cut_into_consecutive_parts():
    adata = clustered(simulate.scatac(1500, 4000, cell_types=4, batches=1, continuum=["A1", "A2", "B1", "B2"]))
    assert 3 <= len(table(adata)) <= 8 and set(table(adata).verdict) == {"adjoining"}
    time = adata.obs.pseudotime
    assert (time - time.groupby(adata.obs.cluster, observed=True).transform("mean")).var() < 0.15 * time.var()


def test_uncorrected_batches_are_called_confounded():
    adata = simulate.scatac(400, 3000, cell_types=1, batch_effect=2)
    atac.integrate(uncorrected := ad.AnnData(adata.X))
    uncorrected.obs["batch"] = adata.obs.batch.array
    atac.cluster(uncorrected)
    assert list(table(uncorrected).verdict) == ["confounded"] * 2


@pytest.mark.parametrize("continuum, difference, n_clusters", [(False, 0.35, 2), (True, 2, 1)])
def test_a_community_is_divided_into_overlapping_types_but_not_along_a_continuum(continuum, difference, n_clusters):
    rng = np.random.default_rng(0)
    place = rng.random(1000) if continuum else rng.integers(2, size=1000)
    direction = rng.normal(0, difference, 2000)
    X = rng.random((1000, 2000)) < rng.uniform(0.02, 0.15, 2000) * np.exp(np.outer(place - 0.5, direction))
    points = np.column_stack([X @ direction, rng.normal(size=1000)])
    pieces = 2 * (points[:, 0] > points[:, 0].mean()) + (points[:, 1] > 0)
    profiles = Profiles.of(RowBlocks.of(X), pieces, 0 * pieces, rng)
    found = chosen(points, 0 * pieces, pieces, profiles)[1]
    assert profiles.difference((0, 1), (2, 3)).evidence > 1
    assert len(found) == n_clusters and "distinct" not in set(found.verdict)


def test_epiconv_gives_the_types_too():
    adata = clustered(simulate.scatac(400, 4000, cell_types=3, depth=900, separation=2), "batch", method="epiconv")
    assert len(table(adata)) == 3 and adjusted_rand_score(adata.obs.cell_type, adata.obs.cluster) > 0.95


def test_a_resolution_gives_plain_leiden_and_a_verdict(cells):
    atac.cluster(cells, 2, rng=3)
    assert np.array_equal(cells.obs.cluster.cat.codes, leiden(cells.obsp["connectivities"], resolution=2, rng=3))
    assert len(table(cells)) > 8 and set(table(cells).verdict) == {"unsupported"}
    assert adjusted_rand_score(cells.obs.cell_type, cells.obs.cluster.map(table(cells).part_of)) > 0.98


def test_counts_may_be_normalised_in_a_layer_or_on_disk(cells, three_types, tmp_path):
    cells.write_h5ad(tmp_path / "cells.h5ad")
    backed, scaled, moved = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r"), cells.copy(), cells.copy()
    scaled.X = cells.X.toarray() - np.asarray(cells.X.mean(axis=0))
    moved.layers["counts"], moved.X = moved.X, None
    with warnings.catch_warnings(action="error", category=SuspectInputWarning):
        atac.cluster(backed), atac.cluster(scaled), atac.cluster(moved, layer="counts")
    for adata in (backed, scaled, moved):
        pd.testing.assert_frame_equal(table(adata), table(three_types), rtol=0.02)


def test_without_counts_only_a_resolution_works(cells, fingerprint):
    cells.X = None
    before = fingerprint(cells)
    with pytest.raises(ValueError, match="layer=.*resolution"):
        atac.cluster(cells)
    assert fingerprint(cells) == before
    atac.cluster(cells, 0.1)
    assert cells.obs.cluster.nunique() == 3 and "evidence" not in cells.uns["cluster"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda column: column.cat.rename_categories(["T", "B", "NK"]),
        lambda column: column.cat.rename_categories(["1", "0", "2"]),
        lambda column: column.where(column != "2", "1"),
        lambda column: column.where(np.arange(len(column)) > 0),
    ],
)
def test_a_users_labels_are_kept(cells, edit):
    cells.obs["cluster"] = own = edit(cells.obs.cluster)
    cells.obs["original_cluster"], cells.uns["cluster_colors"] = "older", ["red", "green", "blue"]
    with pytest.warns(SuspectInputWarning, match="original_cluster_"):
        atac.cluster(cells)
    assert cells.obs.original_cluster_.equals(own) and set(cells.obs.original_cluster) == {"older"}
    assert cells.uns["original_cluster__colors"][0] == "red" and "cluster_colors" not in cells.uns


def test_our_own_labels_are_replaced_quietly(cells):
    some = cells[cells.obs.cluster != "1"][::-1].copy()
    with warnings.catch_warnings(action="error"):
        atac.cluster(some)
    assert "original_cluster" not in some.obs and len(table(some)) == 2


def test_markers_do_not_endorse_a_forced_split(cells):
    assert set(atac.markers(cells).verdict) == {"distinct"}
    one = simulate.scatac(500, 1000, cell_types=1, batches=1)
    atac.integrate(one)
    atac.cluster(one, 1)
    one.obs["copy"], lax = one.obs.cluster, {"min_fold": 0}
    assert len(atac.markers(one, "copy", **lax)) > 0
    with pytest.warns(WeakEvidenceWarning, match="no more than chance"):
        assert len(atac.markers(one, **lax)) == 0
        assert set(atac.markers(one, fdr=1).verdict) == {"unsupported"}


def test_pieces_of_a_type_have_markers_only_against_other_types(cells):
    atac.cluster(cells, 1.5)
    part_of = table(cells).part_of
    first, sibling = part_of.index[part_of == part_of.mode()[0]][:2]
    other = part_of.index[part_of != part_of[first]][0]
    with pytest.warns(WeakEvidenceWarning):
        assert len(atac.markers(cells, groups=first, against=sibling, fdr=0.999)) == 0
        assert len(atac.markers(cells, groups=first, against=other)) > 0
    cells.obs["cluster"] = cells.obs.cell_type
    assert "verdict" not in atac.markers(cells)
