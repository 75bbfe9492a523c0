import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from atlas_notebooks import atac, simulate
from atlas_notebooks.atac.biology.peak_tests import StratifiedTest, hypergeometric_tail
from atlas_notebooks.atac.biology.tallies import Tally, count_in_sets, tally
from atlas_notebooks.numerics.blocks import RowBlocks

EVERY_TEST = {"max_p": 1, "fdr": 1, "min_fold": 0, "exclusive": False}


@pytest.fixture
def adata():
    return simulate.scatac(900, 1500, cell_types=3, type_batch_effect=0)


@pytest.mark.parametrize("population", [1, 7, 300, 100_000])
def test_hypergeometric_tail_matches_scipy(population):
    rng = np.random.default_rng(population)
    successes, draws = rng.integers(0, population + 1, (2, 200))
    typical = rng.hypergeometric(successes, population - successes, draws)
    observed = np.clip(typical + rng.integers(-40, 200, 200) * (rng.random(200) < 0.7), 0, np.minimum(successes, draws))
    ours = hypergeometric_tail(observed * 1.0, float(population), successes * 1.0, draws * 1.0)
    assert np.allclose(ours, stats.hypergeom.sf(observed - 1, population, successes, draws), rtol=1e-7, atol=1e-300)


@pytest.mark.parametrize("seed", range(12))
def test_stratified_tail_is_close_to_the_exact_one_and_not_below_it(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(5, 400, 6)
    in_group, n_open = (rng.binomial(size, rng.uniform(0.02, 0.7) * rng.random(6)) for _ in range(2))
    exact = np.ones(1)
    for stratum in zip(size, n_open, in_group, strict=True):
        exact = np.convolve(exact, stats.hypergeom.pmf(np.arange(min(stratum[1:]) + 1), *stratum))
    tail, counts = np.cumsum(exact[::-1])[::-1], np.arange(len(exact))
    cells = np.stack([in_group, size - in_group]).astype(float)
    table = Tally(np.stack([counts, n_open.sum() - counts]), np.tile(n_open[:, None], len(exact)), cells, cells, size)
    ratio = StratifiedTest(table).p_values(0 * counts, counts) / np.maximum(tail, 1e-300)
    assert ratio[tail > 1e-12].min() > 0.9 and ratio[tail > 1e-3].max() < 1.6


def test_tallies_do_not_depend_on_blocks(adata):
    groups, batches = adata.obs["cell_type"].cat.codes.to_numpy() - 1, adata.obs["batch"].cat.codes.to_numpy()
    whole, pieces = (tally(RowBlocks.of(adata.X, block_size=size), groups, 2, batches) for size in (None, 5000))
    assert all(np.array_equal(a, b) for a, b in zip(vars(whole).values(), vars(pieces).values(), strict=True))
    assert np.array_equal(whole.by_group[1], adata.X[groups == 1].getnnz(axis=0))
    sets = np.random.default_rng(0).random((adata.n_vars, 4)) < 0.3
    assert np.array_equal(count_in_sets(RowBlocks.of(adata.X, block_size=5000), sets), adata.X @ sets)


def test_counts_pass_sixteen_bits():
    nobody = np.zeros(70_000, int)
    assert tally(RowBlocks.of(np.ones((70_000, 2))), nobody, 1, nobody).by_group.tolist() == [[70_000, 70_000]]


@pytest.mark.parametrize("split", ["halves by depth", "thinned", "batch", "batch named by integrate", "small group"])
def test_default_is_calibrated(split):
    rng = np.random.default_rng(1)
    cells = simulate.scatac(4000, 3000, cell_types=1, batches=2 if "batch" in split else 1, depth_spread=0.6, rng=3)
    depth = cells.X.getnnz(axis=1)
    cells.obs["cluster"] = {
        "halves by depth": depth > np.median(depth),
        "thinned": rng.random(4000) < depth**2 / (depth**2 + np.median(depth) ** 2),
        "small group": rng.random(4000) < 0.005,
    }.get(split, rng.random(4000) < np.where(cells.obs["batch"] == "batch0", 0.9, 0.1))
    if "integrate" in split:
        cells.obs, cells.uns["integration"] = cells.obs.rename(columns={"batch": "donor"}), {"batch_key": "donor"}
    assert (atac.markers(cells, **EVERY_TEST)["p_value"] < 0.01).mean() <= 0.012
    assert atac.markers(cells, min_fold=0).empty


def test_the_papers_markers_follow_its_recipe():
    toy = simulate.scatac(300, 120, cell_types=3, batches=1, depth=25)
    X, member = toy.X.toarray(), pd.get_dummies(toy.obs["cell_type"]).to_numpy(float).T
    observed, depth = member @ X, member @ X.sum(axis=1)
    draws = np.clip(np.round(depth / X.sum(axis=1).mean())[:, None], observed, len(X))
    p = stats.hypergeom.sf(observed - 1, len(X), X.sum(axis=0), draws)
    passed = (p < 0.01) & (X.mean(axis=0) >= 0.01)
    peaks = np.flatnonzero(passed.any(axis=0))
    owner = np.where(passed, observed / depth[:, None], 0).argmax(axis=0)[peaks]
    found = atac.markers(toy, "cell_type", method="hypergeometric").set_index("peak")
    assert len(found) == len(peaks) > 0
    assert np.array_equal(found["group"].cat.codes[toy.var_names[peaks]], owner)
    assert np.allclose(found["p_value"][toy.var_names[peaks]], p[owner, peaks], rtol=1e-9, atol=0)


def test_statistics_match_independent_ones(adata):
    from statsmodels.stats.contingency_tables import StratifiedTable

    even = simulate.scatac(600, 200, cell_types=2, depth_spread=0)  # each batch is then one stratum
    table = atac.markers(even, "cell_type", **EVERY_TEST)
    assert np.allclose(table["p_adjusted"], stats.false_discovery_control(table["p_value"]))
    for row in table.iloc[[0, 20, 150]].itertuples():
        inside, is_open = even.obs["cell_type"] == row.group, even.to_df()[row.peak] > 0
        parts = [
            pd.crosstab(inside[cells], is_open[cells])
            for cells in even.obs.groupby("batch", observed=True).groups.values()
        ]
        reference = StratifiedTable([part.to_numpy()[::-1, ::-1] for part in parts])
        assert row.z_score**2 == pytest.approx(reference.test_null_odds().statistic, rel=1e-3)
        assert row.fold_change == pytest.approx(reference.riskratio_pooled, rel=0.2)
        assert (row.share_in, row.share_out) == pytest.approx((is_open[inside].mean(), is_open[~inside].mean()))


@pytest.mark.parametrize("form", ["dense", "csc", "counts", "stored zeros", "int64", "layer", "h5ad", "zarr", "dask"])
@pytest.mark.filterwarnings("ignore:Writing zarr")
def test_every_form_of_the_matrix_gives_one_answer(adata, form, tmp_path):
    expected, source, options = atac.markers(adata, "cell_type"), adata, {}
    X = adata.X
    if form in ("h5ad", "zarr"):
        getattr(adata, f"write_{form}")(source := tmp_path / f"cells.{form}")
    elif form == "dask":
        adata.X = pytest.importorskip("dask.array").from_array(X, chunks=(200, -1))
    elif form == "layer":
        adata.layers["counts"], adata.X, options = X, -X, {"layer": "counts"}
    elif form == "int64":
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    elif form == "stored zeros":
        adata.X = sparse.csr_matrix(np.ones(X.shape))
        adata.X.data[:] = X.toarray().ravel()
    else:
        adata.X = {"dense": X.toarray(), "csc": X.tocsc(), "counts": (X * 200).astype(np.uint8)}[form]
    pd.testing.assert_frame_equal(atac.markers(source, "cell_type", **options), expected)
    assert form != "stored zeros" or adata.X.nnz == adata.n_obs * adata.n_vars


@pytest.mark.parametrize("method", ["stratified", "hypergeometric"])
def test_pairs_and_batches_equal_subsets(adata, method):
    def same(first, second):
        assert len(first) > 20
        pd.testing.assert_frame_equal(first.reset_index(drop=True), second, rtol=1e-3)

    pair = adata[adata.obs["cell_type"] != "B1"]
    same(
        atac.markers(adata, "cell_type", groups="A1", against="A2", method=method),
        atac.markers(pair, "cell_type", groups=["A1"], method=method),
    )
    each = atac.markers(adata, "cell_type", per_batch=True, method=method)
    one = atac.markers(adata[adata.obs["batch"] == "batch1"], "cell_type", method=method)
    same(each[each["batch"] == "batch1"].drop(columns="batch"), one)
    both = atac.markers(adata, "cell_type", against="B1", method=method)
    assert set(both["group"]) == {"A1", "A2"} and both["peak"].is_unique


def test_a_marker_of_one_batch_is_not_conserved(adata):
    X, peak = adata.X.toarray(), np.flatnonzero(adata.var["marker_of"] == "")[0]
    X[:, peak] = (adata.obs["cell_type"] == "B1") & (adata.obs["batch"] == "batch0")
    adata.X = X
    conserved = atac.conserved_markers(adata, "cell_type")
    assert adata.var_names[peak] in set(atac.markers(adata, "cell_type")["peak"]) - set(conserved["peak"])
    assert len(conserved) > 100 and (adata.var.loc[conserved["peak"], "marker_of"] != "").mean() > 0.98


def test_a_group_of_one_batch_is_named():
    adata = simulate.scatac(400, 500, cell_types=3, missing={"batch0": ["A2"]})
    with pytest.warns(UserWarning, match="'A2' can be tested in under two"):
        assert set(atac.conserved_markers(adata, "cell_type")["group"]) == {"A1", "B1"}
    adata.obs["cluster"] = adata.obs["batch"]
    with pytest.warns(UserWarning, match="atac.compare"):
        assert atac.markers(adata).empty
    assert len(atac.markers(adata, batch_key=None)) == len(atac.markers(adata, "batch")) > 0


@pytest.mark.parametrize("options", [{}, {"batch_key": None}, {"method": "hypergeometric"}])
def test_unmeasured_peaks_are_not_closed_peaks(options):
    adata = simulate.scatac(2000, 600, cell_types=1, batch_effect=0, depth=[60, 60])
    first, unseen = (adata.obs["batch"] == "batch0").to_numpy(), np.arange(600) < 200
    adata.X = adata.X.toarray() * ~(first[:, None] & unseen)
    adata.varm["measured"] = pd.DataFrame({"batch1": True, "batch0": ~unseen}, index=adata.var_names)
    adata.obs["cluster"] = np.random.default_rng(0).random(2000) < np.where(first, 0.1, 0.9)
    assert atac.markers(adata, fdr=0.05, **options).empty
    scores = atac.signatures(adata, {"some": adata.var_names[100:300]})["some"]
    assert scores[first].mean() == pytest.approx(scores[~first].mean(), rel=0.05)
    assert atac.signatures(adata[~first], {"unseen by batch0": adata.var_names[:200]}).mean().iloc[0] > 0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groupby": "Cell_type"}, "Did you mean 'cell_type'"),
        ({"groups": "Z"}, "no group"),
        ({"groups": "A1", "against": "A1"}, "two different groups"),
        ({"batch_key": "donor"}, "donor"),
        ({"batch_key": None, "per_batch": True}, "at least two"),
        ({"method": "wilcoxon"}, "stratified"),
        ({"fdr": 5}, "at most 1"),
        ({"groupby": "pseudotime"}, "no label"),
    ],
)
def test_bad_options_are_named(adata, options, message):
    with pytest.raises(ValueError, match=message):
        atac.markers(adata, **{"groupby": "cell_type"} | options)


@pytest.mark.parametrize("value", [-1, np.nan])
def test_scaled_or_missing_values_are_refused(adata, value):
    adata.X.data[5] = value
    with pytest.raises(ValueError, match="negative|NaN"):
        atac.markers(adata, "cell_type")


@pytest.mark.parametrize("method", ["stratified", "hypergeometric"])
def test_empty_cells_and_groups_of_one(adata, method):
    adata.X = adata.X.toarray() * (np.arange(adata.n_obs) >= 5)[:, None]
    adata.obs["cluster"] = np.r_[[7] * 5, 8, adata.obs["cell_type"].cat.codes[6:]]
    table = atac.markers(adata, method=method, **EVERY_TEST)
    assert np.isfinite(table.select_dtypes("number")).all(axis=None)
    assert (table.query("group == '7'")["p_value"] == 1).all()
    assert atac.label_by_signature(atac.signatures(adata, atac.markers(adata, groups=0))).iloc[0] == "unknown"


def test_signatures_refuse_foreign_peaks(adata):
    with pytest.raises(ValueError, match="chr9:1-2"):
        atac.signatures(adata, {"x": [adata.var_names[0], "chr9:1-2"]})


def test_real_markers_label_cells_that_they_were_not_found_in(shared):
    cells = ad.read_h5ad(shared / "data/atac/granja_bmmc.h5ad")
    label = atac.label_by_signature(atac.signatures(cells[1::2], atac.markers(cells[::2], "cell_type")))
    assert (label.astype(str) == cells.obs["cell_type"].iloc[1::2]).mean() > 0.5  # of 16 types
