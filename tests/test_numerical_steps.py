"""The compiled steps of the scATAC methods against naive versions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.manifold import trustworthiness

from atlas_notebooks.atac.integration.epiconv.similarity import Draws, landmark_quota, similarity
from atlas_notebooks.atac.integration.peak_matrix import PeakMatrix
from atlas_notebooks.numerics.eigen import leading_eigenpairs
from atlas_notebooks.numerics.graphs import fuzzy_graph
from atlas_notebooks.numerics.kernels import STRIPE
from atlas_notebooks.numerics.layout import layout
from atlas_notebooks.numerics.neighbours import nearest, top_k

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 40), st.sampled_from([1, 7, STRIPE, STRIPE + 1, 3 * STRIPE - 1]), st.integers(1, 32))
def test_products(seed, n_cells, n_peaks, width):
    rng = np.random.default_rng(seed)
    X = rng.random((n_cells, n_peaks)) < rng.choice([0, 0.01, 1], (n_cells, 1))
    by_peak, by_cell = rng.integers(9, size=(n_peaks, width)), rng.integers(9, size=(n_cells, width))
    matrix = PeakMatrix(sparse.csr_array(X))
    assert (matrix.times(by_peak) == X @ by_peak).all() and (matrix.transposed_times(by_cell) == X.T @ by_cell).all()


@given(seeds, st.integers(1, 100), st.integers(1, 120))
def test_top_k_gives_ties_to_the_lower_position(seed, width, k):
    scores = np.random.default_rng(seed).integers(6, size=(5, width))
    assert (top_k(scores, k)[0] == np.argsort(-scores, axis=1, kind="stable")[:, :k]).all()


@given(seeds, st.integers(2, 300), st.integers(1, 9), st.integers(1, 30))
def test_nearest_with_duplicate_points(seed, n, d, k):
    points = np.random.default_rng(seed).integers(4, size=(n, d)).astype(float)
    table = np.linalg.norm(points[:, None] - points, axis=2) + np.diag(np.full(n, np.inf))
    found, distances = nearest(points, k)
    assert np.allclose(distances, np.sort(table, axis=1)[:, : min(k, n - 1)], atol=1e-3)
    assert np.allclose(distances, np.take_along_axis(table, found, axis=1), atol=1e-3)


def test_approximate_search_fills_lists_longer_than_its_regions():
    found = nearest(np.random.default_rng(0).normal(size=(900, 3)), 850, exact_up_to=0)[0]
    assert all(len(set(row) - {own}) == 850 for own, row in enumerate(found.tolist()))


def test_eigenpairs_of_a_matrix_of_low_rank():
    factors = np.linalg.qr(np.random.default_rng(0).normal(size=(900, 3)))[0].astype(np.float32)
    S = factors * np.float32([5, -9, 2]) @ factors.T
    values, vectors = leading_eigenpairs(lambda block: S @ block, 900, 10, rng=np.random.default_rng(0))
    assert np.allclose(values, [-9, 5, 2] + [0] * 7, atol=1e-3) and np.allclose(
        vectors.T @ vectors, np.eye(10), atol=1e-3
    )


@given(st.lists(st.integers(21, 50_000), min_size=1, max_size=20), st.integers(420, 20_000))
def test_landmarks_cover_every_batch(sizes, n_landmarks):
    quota = landmark_quota(np.array(sizes), n_landmarks)
    assert quota.sum() == min(n_landmarks, sum(sizes)) and (quota >= 21).all() and (quota <= sizes).all()


@pytest.mark.parametrize("n_landmarks", [40, 257, 1200])
def test_landmark_columns_are_those_of_the_full_similarity(n_landmarks):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((1400, 500)) < rng.uniform(0.05, 0.4, (1400, 1)))
    draws = Draws.sample([np.arange(1400)], 500, n_landmarks, rng)
    full = similarity(X, X.mean(axis=0), Draws(np.arange(1400), draws.halves, draws.calibration))
    assert np.allclose(similarity(X, X.mean(axis=0), draws), full[:, draws.landmarks], atol=1e-4)


@pytest.mark.slow
def test_fuzzy_graph_is_that_of_umap():
    from umap.umap_ import fuzzy_simplicial_set

    from atlas_notebooks.numerics.graphs import fuzzy_graph

    points = np.random.default_rng(0).normal(size=(300, 5))
    found, distances = nearest(points, 20)
    with_self = {"knn_indices": np.c_[np.arange(300), found], "knn_dists": np.c_[np.zeros(300), distances]}
    expected = fuzzy_simplicial_set(points, 21, None, "euclidean", **with_self)[0]
    assert abs(fuzzy_graph(found, distances) - expected).max() < 1e-3


@pytest.mark.slow
def test_the_layout_keeps_neighbours_as_well_as_that_of_umap():
    from umap import UMAP

    rng = np.random.default_rng(0)
    points = np.sin(rng.uniform(0, 6, (900, 2)) @ rng.normal(size=(2, 12)))  # a folded sheet
    scores = [
        trustworthiness(points, positions, n_neighbors=15)
        for positions in (
            layout(fuzzy_graph(*nearest(points, 20)), points),
            UMAP(n_neighbors=21, min_dist=0.3, random_state=0, n_jobs=1).fit_transform(points),
            points[:, :2],
        )
    ]
    assert scores[0] > scores[1] - 0.01 > scores[2] + 0.05
