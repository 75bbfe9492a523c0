"""The atlas's numerical steps, each against an independent answer."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from atlas_notebooks import rna, simulate
from atlas_notebooks.rna.map.components import fit_map, turned_towards
from atlas_notebooks.rna.map.platform_filter import PlatformVariance, platform_fraction
from atlas_notebooks.rna.map.ranks import percentiles
from atlas_notebooks.rna.map.threshold_sweep import platform_dependence
from atlas_notebooks.rna.map.variance import variance_fractions
from atlas_notebooks.rna.tree.clusters import find_clusters
from atlas_notebooks.rna.tree.resampling import resampled_map
from atlas_notebooks.rna.tree.stability import best_jaccard, h_index


@pytest.mark.parametrize("shape", [(1, 2), (7, 50), (300, 700), (2, 120_000)])
def test_percentiles_match_scipy_with_ties_gaps_and_infinities(shape):
    rng = np.random.default_rng(0)
    values = rng.poisson(3, shape).astype(float)
    values[:, 2:] = rng.choice([0, np.nan, -np.inf], values[:, 2:].shape, p=[0.8, 0.1, 0.1]) + values[:, 2:]
    expected = stats.rankdata(values, axis=1, nan_policy="omit") - 1
    expected /= (~np.isnan(values)).sum(axis=1, keepdims=True) - 1
    np.testing.assert_allclose(percentiles(values), expected)
    np.testing.assert_allclose(percentiles(np.asfortranarray(values)), expected)


def test_rank_keeps_names_and_tells_close_values_apart():
    table = pd.DataFrame({"s": [1 + 2e-12, 1, 1 + 1e-12], "t": pd.array([3, None, 1], "Int64")}, ["a", "A", "b"])
    pd.testing.assert_frame_equal(rna.rank(table), pd.DataFrame({"s": [1, 0, 0.5], "t": [1, np.nan, 0]}, table.index))


def test_rank_takes_sparse_anndata():
    cells = simulate.single_cells(simulate.expression(60, 4), 5)
    np.testing.assert_array_equal(rna.rank(cells), rna.rank(cells.to_df().T))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_weighted_platform_fraction_is_the_anova_of_repeated_samples(dtype):
    rng = np.random.default_rng(1)
    ranks, platforms = (0.99 + 0.001 * rng.random((40, 30))).astype(dtype), np.arange(40) % 5
    weights = rng.poisson(1, 40) * (platforms != 2)
    ranks[:, 0] = 0.7
    ranks[weights > 0, 1] = 0.3
    repeated = pd.DataFrame(np.repeat(ranks, weights, axis=0)[:, 2:], dtype=float)
    expected = repeated.groupby(np.repeat(platforms, weights)).transform("mean").var() / repeated.var()
    found = PlatformVariance(ranks, platforms).fraction(weights)
    assert np.isnan(found[:2]).all()
    np.testing.assert_allclose(found[2:], expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(5, 30), (90, 12), (60, 200), (200, 60)])
def test_map_is_the_exact_pca(shape):
    values = np.random.default_rng(2).random(shape)
    fitted, centred = fit_map(values, 10), percentiles(values) - percentiles(values).mean(axis=0)
    u, s, _ = np.linalg.svd(centred, full_matrices=False)
    np.testing.assert_allclose(np.abs(fitted.coordinates), np.abs(u * s)[:, : min(10, shape[0] - 1)], atol=1e-6)


def test_turning_undoes_a_rotation():
    rng = np.random.default_rng(3)
    fitted = fit_map(rng.random((30, 40)), 5)
    earlier = fitted.coordinates[:20, :3] @ stats.ortho_group.rvs(3, random_state=rng)
    turned = turned_towards(fitted, earlier)
    np.testing.assert_allclose(turned.coordinates[:20, :3], earlier, atol=1e-10)
    np.testing.assert_allclose(
        turned.explained / turned.coordinates.var(axis=0), fitted.explained[0] / fitted.coordinates[:, 0].var()
    )


def test_platform_dependence_is_kruskal_wallis_with_ties():
    values, platforms = np.random.default_rng(4).poisson(2, (50, 4)).astype(float), np.arange(50) % 3
    expected = stats.kruskal(*(values[platforms == p] for p in range(3))).statistic / 50
    np.testing.assert_allclose(platform_dependence(values, platforms), expected)


def dense_deviance(theta, y, codes, restricted):
    v = np.eye(len(y)) + sum(ratio * np.equal.outer(levels, levels) for ratio, levels in zip(theta, codes, strict=True))
    inverse = np.linalg.inv(v)
    residual = y - (inverse @ y).sum() / inverse.sum()
    fit = (len(y) - restricted) * np.log(residual @ inverse @ residual)
    return np.linalg.slogdet(v)[1] + restricted * np.log(inverse.sum()) + fit


@pytest.mark.parametrize("restricted", [False, True])
@pytest.mark.parametrize("n_factors", [1, 2, 3, 4])
def test_mixed_model_reaches_the_optimum_of_the_dense_likelihood(n_factors, restricted):
    rng = np.random.default_rng(n_factors)
    nested = rng.integers(12, size=50)
    codes = [pd.factorize(c)[0] for c in [rng.integers(4, size=50), nested, nested // 3, rng.integers(2, size=50)]]
    codes = codes[:n_factors]
    y = rng.normal(size=(50, 12)) + sum(rng.normal(size=(12, 12))[c] * rng.choice([0, 0.5, 3], 12) for c in codes)
    for gene, shares in zip(y.T, variance_fractions(y, codes, restricted=restricted), strict=True):
        given = (gene, codes, restricted)
        best = optimize.minimize(dense_deviance, np.ones(n_factors), given, bounds=[(0, None)] * n_factors)
        assert dense_deviance(shares[:-1] / shares[-1], *given) <= best.fun + 1e-4


def test_mixed_model_survives_perfect_fits():
    a, b = np.arange(600) % 3, np.arange(600) // 150
    shares = variance_fractions(np.c_[a, b, a + b, np.ones(600)].astype(float), [a, b])
    np.testing.assert_allclose(shares[:2], [[1, 0, 0], [0, 1, 0]], atol=1e-3)
    assert shares[2, 2] < 1e-3 and np.isnan(shares[3]).all()


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_mixed_model_matches_lme4(shared, method):
    expression, samples = {}, []
    for path in sorted((shared / "data" / "rna").glob("*/samples.tsv")):
        table = pd.read_csv(path, sep="\t", index_col=0).query("role == 'atlas'")
        if len(table):
            wanted = pd.read_csv(path.with_name("expression.tsv.gz"), sep="\t", index_col=0)[table.index]
            expression[path.parent.name] = wanted
            samples.append(table)
    common = pd.concat(expression.values(), axis=1, join="inner")
    shares = rna.partition_variance(common, pd.concat(samples), ["lineage", "platform"], method=method)
    lme4 = pd.read_csv(shared / "reference" / "lme4_variance_fractions.tsv", sep="\t", index_col=0)
    np.testing.assert_allclose(shares.loc[lme4.index], lme4[f"{method}_" + shares.columns], atol=1e-4)


def test_partition_reports_constant_genes_and_refuses_hopeless_factors():
    world = simulate.expression(60, 8)
    expression, samples = world.expression, world.samples.assign(one="x", name=world.samples.index)
    expression.iloc[0] = 1e9
    with pytest.warns(UserWarning, match=f"constant.*{expression.index[0]}"):
        shares = rna.partition_variance(expression, samples[::-1], factors=["lineage", "platform"])
    assert shares.iloc[0].isna().all()
    np.testing.assert_allclose(shares.iloc[1:].sum(axis=1), 1)
    refusals = {
        "single level": ["one"],
        "every sample": ["name"],
        "same way": ["arm", "arm"],
        "at least": [],
        "lineage": ["linage"],
    }
    for message, factors in refusals.items():
        with pytest.raises(ValueError, match=message):
            rna.partition_variance(expression, samples, factors)


def inertia(points, weights, owners):
    centres = [np.average(points[owners == c], 0, weights[owners == c]) for c in range(owners.max() + 1)]
    return weights @ ((points - np.array(centres)[owners]) ** 2).sum(axis=1)


def test_clusters_are_as_good_as_scikit_learns():
    from sklearn.cluster import AgglomerativeClustering, KMeans

    rng = np.random.default_rng(5)
    points = rng.normal(0, 3, (9, 3))[rng.integers(9, size=200)] + rng.normal(size=(200, 3))
    weights, ks = rng.integers(1, 4, 200), range(2, 9)
    for k, owners in zip(ks, find_clusters(points, ks, weights=weights), strict=True):
        peer = KMeans(k, n_init=10, random_state=0).fit(points, sample_weight=weights)
        assert inertia(points, weights, owners) <= 1.02 * peer.inertia_
    ours = np.repeat(find_clusters(points, [5], method="ward", weights=weights)[0], weights)
    theirs = AgglomerativeClustering(5).fit_predict(np.repeat(points, weights, axis=0))
    assert np.array_equal(np.equal.outer(ours, ours), np.equal.outer(theirs, theirs))


@pytest.mark.parametrize("method", ["kmeans", "ward"])
def test_more_clusters_than_distinct_points(method):
    owners = find_clusters(np.repeat(np.eye(3)[:2], [5, 3], axis=0), [4], method=method)[0]
    assert list(owners) == [0] * 5 + [1] * 3


def test_resampled_map_equals_the_map_of_repeated_samples_despite_ties():
    rng = np.random.default_rng(6)
    ranks = percentiles(rng.poisson(rng.gamma(1, 3, (4, 300))[np.arange(60) % 4]).astype(float), dtype=np.float32)
    weights = rng.poisson(1, 60)
    kept = platform_fraction(ranks, np.arange(60) % 3) < 0.02
    found = np.repeat(resampled_map(ranks, kept, weights), weights[weights > 0], axis=0)
    np.testing.assert_allclose(found, fit_map(np.repeat(ranks, weights, axis=0)[:, kept], 3).coordinates, atol=1e-3)


def test_jaccard_and_h_index_match_their_definitions():
    rng = np.random.default_rng(7)
    for _ in range(20):
        a, b = rng.integers(4, size=(2, 30))
        naive = [max(np.sum((a == i) & (b == j)) / np.sum((a == i) | (b == j)) for j in range(4)) for i in range(4)]
        np.testing.assert_allclose(best_jaccard(a, b, 5), [*naive, np.nan])
        scores = rng.beta(4, 1, 25)
        largest = max(h for h in np.linspace(0, 1, 501) if np.mean(scores >= h) >= h)
        assert h_index(np.r_[scores, np.nan]) == pytest.approx(largest, abs=0.0021)
