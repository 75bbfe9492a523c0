"""Clusters, LISI, evaluate, audit and label transfer."""

import random

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from sklearn.metrics import adjusted_rand_score

from atlas_notebooks import atac, simulate
from atlas_notebooks.atac.assessment.lisi import graph_lists, two_steps
from atlas_notebooks.numerics.communities import leiden
from atlas_notebooks.numerics.graphs import fuzzy_graph
from atlas_notebooks.numerics.neighbours import link_matrix, nearest


@pytest.fixture(scope="module")
def simulated():
    """The reference lacks lineage C."""
    types = {"A1": "A", "A2": "A", "B1": "B", "B2": "B", "C1": "C"}
    return simulate.scatac(
        900, 4000, cell_types=types, batches=["ref", "query"], missing={"ref": ["C1"]}, separation=1.5, depth=500
    )


def integrated(adata, **options):
    adata = adata.copy()
    atac.integrate(adata, "batch", **{"reference": "ref"} | options)
    return adata


@pytest.fixture(scope="module")
def results(simulated):
    return {method: integrated(simulated, method=method) for method in ("denoised", "epiconv")}


@pytest.fixture
def cells(results):
    return results["denoised"].copy()


@pytest.fixture(params=["denoised", "epiconv"])
def either(results, request):
    return results[request.param].copy()


def assert_unchanged(adata, original):
    pd.testing.assert_frame_equal(adata.obs, original.obs)
    assert set(adata.uns) == set(original.uns) and (adata.X != original.X).nnz == 0
    assert np.array_equal(adata.obsm["X_integrated"], original.obsm["X_integrated"])
    assert np.array_equal(adata.obsp["distances"].indices, original.obsp["distances"].indices)


def test_clusters_are_seeded_and_numbered_by_size(cells):
    state = random.getstate()
    atac.cluster(cells, 0.3)
    assert adjusted_rand_score(cells.obs.cell_type, cells.obs.cluster) > 0.9
    for key, seed in {"a": 1, "b": 1, "c": 2}.items():
        atac.cluster(cells, 5, key_added=key, rng=seed)
    sizes = cells.obs.a.value_counts(sort=False)
    assert len(sizes) > 11 and sizes.is_monotonic_decreasing and list(sizes.index) == list(map(str, range(len(sizes))))
    assert cells.obs.a.equals(cells.obs.b) and not cells.obs.a.equals(cells.obs.c)
    assert random.getstate() == state


@pytest.mark.parametrize("call", [atac.cluster, atac.umap, atac.evaluate, atac.audit, atac.transfer_labels])
def test_integration_must_come_first(simulated, call):
    with pytest.raises(ValueError, match="Run atac.integrate"):
        call(simulated)


@pytest.mark.parametrize("perplexity", [5, 30])
@pytest.mark.parametrize("scale", [0.05, 1, 100])
def test_lisi_matches_harmonypy(perplexity, scale):
    rng = np.random.default_rng(0)
    names = pd.DataFrame({"label": rng.choice(["a", "b", "c"], 400, p=[0.6, 0.3, 0.1])})
    points = scale * (rng.normal(size=(400, 6)) + pd.factorize(names.label)[0][:, None])
    harmonypy = pytest.importorskip("harmonypy")
    expected = harmonypy.compute_lisi(points, names, ["label"], perplexity)[:, 0]
    assert np.allclose(atac.lisi(points, names.label, perplexity=perplexity), expected, atol=0.005)


def test_lisi_of_awkward_input():
    assert np.allclose(atac.lisi(np.zeros((5, 2)), list("aabbb"))[2:], 2)  # identical cells, fewer than the perplexity
    assert np.allclose(atac.lisi(np.arange(8.0)[:, None], ["a", None] * 4), 1)
    with pytest.raises(ValueError, match="For 3 labels"):
        atac.lisi(np.zeros((5, 2)), list("abc"))
    with pytest.raises(ValueError, match="missing or infinite"):
        atac.lisi(np.full((3, 2), np.nan), list("abc"))


def test_two_steps_finds_the_shortest_paths_in_a_ragged_graph():
    found, lengths = nearest(np.random.default_rng(0).normal(size=(80, 3)), 5)
    graph = link_matrix(found, 80, lengths)[:60][:, :60]
    direct = np.where(graph.toarray() > 0, graph.toarray(), np.inf)
    expected = np.minimum(direct, (direct[:, :, None] + direct[None]).min(axis=1))
    np.fill_diagonal(expected, np.inf)
    cells, distances = two_steps(*graph_lists(graph), 12)
    assert np.allclose(distances, np.sort(expected, axis=1)[:, :12])
    assert (distances >= np.take_along_axis(shortest_path(graph.toarray()), cells, axis=1) - 1e-5).all()


def test_evaluate_agrees_with_direct_calculation(either):
    atac.cluster(either)
    original, scores = either.copy(), atac.evaluate(either, "batch", "cell_type")
    assert_unchanged(either, original)
    obs, types = either.obs, either.obs.cell_type.to_numpy()
    neighbours, groups = either.obsp["distances"].indices.reshape(-1, 20), obs.cluster
    if either.uns["integration"]["method"] == "denoised":  # scored on the embedding, which is not smoothed
        neighbours, distances = nearest(either.obsm["X_integrated"], 20)
        groups = leiden(fuzzy_graph(neighbours, distances), resolution=1.0, rng=0)
    assert scores.after["purity"] == pytest.approx((types[neighbours] == types[:, None]).mean(), abs=1e-3)
    assert scores.after["ari"] == pytest.approx(adjusted_rand_score(types, groups), abs=0.05)
    assert scores.before["mixing"] < 0.3 and scores.after["mixing"] > 0.6
    assert scores.before["batch_lisi"] + 0.3 < scores.after["batch_lisi"] < scores.ideal["batch_lisi"]
    expected = np.corrcoef(np.log1p(either.X.getnnz(axis=1)), either.obsm["X_uncorrected"][:, 1])[0, 1]
    assert scores.before["depth_correlation 2"] == pytest.approx(expected, abs=1e-4)
    query = obs[obs.batch == "query"]
    assert scores.after["anchors in batch query"] == query.is_anchor.mean()
    assert scores.after["anchors in cluster 1"] == query.is_anchor[query.cluster == "1"].mean()


def test_nothing_improves_where_nothing_is_corrected(simulated):
    adata = simulated.copy()
    atac.integrate(adata, None)
    scores = atac.evaluate(adata, "batch", "cell_type")
    assert scores.before.equals(scores.after)


def test_evaluate_reports_harmonypys_lisi(cells):
    expected = (
        pytest.importorskip("harmonypy")
        .compute_lisi(cells.obsm["X_integrated"], cells.obs, ["batch", "cell_type"])
        .mean(axis=0)
    )
    assert np.allclose(atac.evaluate(cells, label_key="cell_type").after[:2], expected, atol=1e-3)


def test_epiconv_is_judged_by_its_graph(results):
    adata, plain = results["epiconv"].copy(), results["epiconv"].copy()
    atac.integrate(plain, method="epiconv")
    adata.obsm["X_integrated"] = adata.obsm["X_uncorrected"] = np.zeros((adata.n_obs, 2))
    scores = atac.evaluate(adata, label_key="cell_type")
    assert scores.after["batch_lisi"] == pytest.approx(atac.lisi(adata.obsp["distances"], adata.obs.batch).mean())
    assert scores.before["purity"] == pytest.approx(atac.evaluate(plain, label_key="cell_type").after["purity"])


@pytest.mark.parametrize("method", ["denoised", "epiconv"])
def test_a_single_dataset(simulated, method):
    adata = simulated[simulated.obs.batch == "query"].copy()
    atac.integrate(adata, method=method)
    assert atac.evaluate(adata).index.str.contains("depth").all()
    assert list(atac.evaluate(adata, label_key="cell_type").index[:3]) == ["label_lisi", "purity", "ari"]
    adata.obs["some"] = adata.obs.cell_type.where(np.arange(adata.n_obs) % 4 == 0)
    assert (atac.transfer_labels(adata, "some").label.astype(str) == adata.obs.cell_type.astype(str)).mean() > 0.9
    with pytest.raises(ValueError, match="needs a reference and a query"):
        atac.audit(adata, label_key="cell_type")
    with pytest.raises(ValueError, match="cells to learn from and cells to label"):
        atac.transfer_labels(adata)


def test_a_subset_with_gaps_in_its_labels(either):
    part = either[::3].copy()
    part.obs["cell_type"] = part.obs.cell_type.where(np.arange(part.n_obs) % 2 == 0)
    scores = atac.evaluate(part, label_key="cell_type")
    assert scores.after.notna().all() and scores.after["purity"] > 0.7


@pytest.mark.parametrize("store", ["h5ad", "backed", "zarr", "dask", "layer"])
def test_the_matrix_may_be_anywhere(simulated, cells, store, tmp_path):
    cells.obs["few"] = cells.obs.cell_type.where(cells.obs.cell_type.isin(["A1", "B1"]))
    if store == "zarr":
        cells.write_zarr(source := tmp_path / "cells.zarr")
    elif store == "dask":
        source = cells.copy()
        source.X = pytest.importorskip("dask.array").from_array(cells.X, chunks=(300, -1), asarray=False)
    elif store == "layer":
        source = cells.copy()
        source.layers["counts"], source.X = cells.X.toarray() * 2, None
        source.uns["integration"]["options"]["layer"] = "counts"
    else:
        cells.write_h5ad(source := tmp_path / "cells.h5ad")
        source = ad.read_h5ad(source, backed="r") if store == "backed" else source
    for call in (atac.evaluate, atac.audit):
        pd.testing.assert_frame_equal(call(source, "batch", "few"), call(cells, "batch", "few"), atol=0.02)


def test_audit_tells_the_methods_apart_and_changes_nothing(results):
    original = results["denoised"].copy()
    careful, published = (atac.audit(adata, "batch", "cell_type") for adata in results.values())
    assert_unchanged(results["denoised"], original)
    assert careful.verdict["C1"] == "kept apart" and careful.n_reference["C1"] == 0
    assert careful.separate_before.all() and careful.merged.sum() < published.merged.sum()
    assert (careful.n_reference + careful.n_query).to_dict() == original.obs.cell_type.value_counts().to_dict()


@pytest.mark.parametrize("method", ["denoised", "epiconv"])
def test_audit_agrees_with_integrating_anew(simulated, method):
    adata = simulated.copy()
    adata.obsm["guide"] = np.where(
        (adata.obs.batch == "query").to_numpy()[:, None], pd.get_dummies(adata.obs.lineage), np.nan
    )
    adata.obsm["guide"] += np.random.default_rng(0).normal(0, 0.3, adata.obsm["guide"].shape)
    options = {"method": method, "n_components": 12, "guide": "guide", "rng": 7}
    found = atac.audit(integrated(adata, **options), label_key="cell_type").loc["B1"]
    anew = integrated(adata[~((adata.obs.batch == "ref") & (adata.obs.cell_type == "B1"))], **options)
    is_orphan = (anew.obs.cell_type == "B1").to_numpy()
    lists = (
        anew.obsp["distances"].indices.reshape(-1, 20)
        if method == "epiconv"
        else nearest(anew.obsm["X_integrated"], 20)[0]
    )
    assert found.purity_after == pytest.approx(is_orphan[lists[is_orphan]].mean(), abs=0.08)


def test_audit_names_the_groups_that_it_cannot_test(cells):
    position = cells.obs.groupby("batch", observed=True).cumcount()
    cells.obs["group"] = np.where(position < 5, "few", "nearly all")
    assert list(atac.audit(cells, label_key="group").verdict) == ["too few query cells", "reference too small"]
    cells.obs["group"] = cells.obs.cell_type.where(cells.obs.batch == "ref")
    with pytest.raises(ValueError, match="both the reference and the query"):
        atac.audit(cells, label_key="group")
    with pytest.raises(ValueError, match="not integrated by 'lineage'"):
        atac.audit(cells, "lineage", "cell_type")


def test_audit_samples_large_data_and_keeps_small_batches():
    adata = simulate.scatac(2000, 2000, cell_types=3, batches={"ref": 0.95, "query": 0.05}, separation=2)
    report = atac.audit(integrated(adata), label_key="cell_type", max_cells=1000)
    assert (report.n_reference.sum(), report.n_query.sum()) == (950, 100)


@pytest.mark.parametrize("gap", [None, "", "nan", "Unknown", "B1"])
def test_transfer_ignores_what_the_query_was_called(cells, gap):
    truth, is_query = cells.obs.cell_type.astype(str), cells.obs.batch == "query"
    cells.obs["given"] = given = truth.astype(object).where(~is_query, gap)
    found = atac.transfer_labels(cells, "given")
    assert cells.obs.given.equals(given) and cells.obs.given_transferred.equals(found.label)
    assert (found.label.astype(str) == truth.replace("C1", "unknown"))[is_query].mean() > 0.95
    assert (found.label.astype(str) == truth)[~is_query].all() and found.is_reference.equals(~is_query)
    assert found.confidence.between(0, 1).all() and not found.confidence[found.label == "unknown"].any()


def test_transfer_after_epiconv(results):
    adata = results["epiconv"].copy()
    shared = (adata.obs.batch == "query") & (adata.obs.cell_type != "C1")
    assert (atac.transfer_labels(adata).label.astype(str) == adata.obs.cell_type.astype(str))[shared].mean() > 0.85


def test_transfer_from_whichever_batch_has_the_labels(cells):
    cells.obs["given"] = cells.obs.cell_type.where(cells.obs.batch == "query")
    found = atac.transfer_labels(cells, "given")
    assert (found.label.astype(str) == cells.obs.cell_type.astype(str)).mean() > 0.95
    pd.testing.assert_frame_equal(atac.transfer_labels(cells, reference="query"), found)
    with pytest.raises(ValueError, match="no batch with labels called 'ref'"):
        atac.transfer_labels(cells, "given", reference="ref")


def test_transfer_replaces_only_its_own_columns(cells):
    atac.transfer_labels(cells)
    atac.transfer_labels(cells)
    before = cells.obs.copy()
    for label_key, key in [("cell_type", "cell_type"), ("cell_type", "lineage"), ("cell_type_transferred",) * 2]:
        with pytest.raises(ValueError, match="Choose another key_added"):
            atac.transfer_labels(cells, label_key, key_added=key)
    pd.testing.assert_frame_equal(cells.obs, before)


def test_a_type_that_only_the_queries_share_is_unknown():
    adata = simulate.scatac(1500, 4000, batches=["ref", "a", "b"], missing={"ref": ["C1", "C2"]}, depth=500)
    unknown = atac.transfer_labels(integrated(adata)).label == "unknown"
    assert unknown[adata.obs.lineage == "C"].mean() > 0.9 and unknown[adata.obs.lineage != "C"].mean() < 0.03


def test_confidence_is_calibrated_on_real_cells(shared):
    adata = ad.read_h5ad(shared / "data" / "atac" / "granja_bmmc.h5ad")
    adata = adata[sparse.csr_array(adata.X > 0).sum(axis=1) >= 20]
    found = atac.transfer_labels(integrated(adata, reference="BMMC_D6T1"))
    named = ~found.is_reference & (found.label != "unknown")
    right, confidence = (found.label.astype(str) == adata.obs.cell_type.astype(str))[named], found.confidence[named]
    assert named.sum() > 0.95 * (~found.is_reference).sum() and abs(right.mean() - confidence.mean()) < 0.1
    assert right[confidence > 0.9].mean() > 0.85 > 0.6 > right[confidence < 0.6].mean()
