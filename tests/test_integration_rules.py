"""Each rule of the default method, on a design that comes out right with it and wrong without it."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from atlas_notebooks import simulate
from atlas_notebooks.atac.integration.denoised import alignment, consistency, constants, pipeline
from atlas_notebooks.atac.integration.denoised.rare_types import with_rare_types
from atlas_notebooks.atac.integration.denoised.spectrum import Spectrum, peak_weights, residuals, spectrum, unit
from atlas_notebooks.atac.integration.peak_matrix import PeakMatrix


def changed(**values):
    return patch.multiple(constants, **values)


def with_and_without(switch_off, n_cells=1400, n_peaks=14_000, rng=1, **design):
    """Each cell's type, purity and mixing, with every rule and with one switched off."""
    cells = simulate.scatac(n_cells, n_peaks, rng=rng, **design)
    kind, batch = cells.obs.cell_type.cat.codes.to_numpy(), cells.obs.batch.cat.codes.to_numpy()
    X, batches = PeakMatrix(cells.X), list(cells.obs.groupby("batch", observed=True).indices.values())
    found = spectrum(X, cells.X.getnnz(axis=0) / n_cells, 29 + len(batches), np.random.default_rng(0))
    perfect = (1 - pd.crosstab(kind, batch, normalize="index").stack()[zip(kind, batch, strict=True)]).mean()
    for context in (nullcontext(), switch_off):
        with context:
            whole, rng = with_rare_types(found, X, batches), np.random.default_rng(0)
            ready = pipeline.Cells.of(whole.profiles(), whole.kept_values(), cells.X.getnnz(axis=1), batches, rng=rng)
            neighbours = pipeline.denoised(ready, batches, rng).neighbours
        same = kind[neighbours] == kind[:, None]
        mixed = (same & (batch[neighbours] != batch[:, None])).mean(axis=1) / max(perfect, 1e-9)
        yield pd.DataFrame({"purity": same.mean(axis=1), "mixing": mixed}, cells.obs.cell_type)


STRONG = {"batch_effect": 2, "depth": [2100, 700]}


@pytest.mark.parametrize(
    ("switch_off", "design"),
    [
        pytest.param(changed(SLIGHT_MOVE=1e6), STRONG, id="local part"),
        pytest.param(changed(DAMPING_POWER=0), STRONG, id="damping"),
        pytest.param(changed(TARGET_DEPTH=1e-6), {"batch_effect": 0, "depth": [4000, 400]}, id="smoothing"),
        pytest.param(
            patch.object(pipeline, "without_depth_trend", lambda points, *_: points), STRONG, id="depth trend"
        ),
        pytest.param(changed(DISTINCT_POPULATIONS=np.inf), STRONG, id="distinct populations"),
        pytest.param(
            changed(LAYOUT_MISMATCH=0),
            {
                "cell_types": 2,
                "continuum": ["A1", "A2"],
                "separation": 1.1,
                "type_batch_effect": 0,
                "batch_effect": 0.5,
            },
            id="same layout",
        ),
        pytest.param(
            patch.object(alignment.Neighbourhoods, "popularity", lambda *_: 0),
            {"n_cells": 3000, "n_peaks": 5000, "cell_types": {"A": "A", "B": "B"}, "depth": 1000},
            id="chosen by the reference",
        ),
    ],
)
def test_rules_that_mix_the_batches(switch_off, design):
    right, wrong = (scores.mixing.mean() for scores in with_and_without(switch_off, **design))
    assert right > 0.8 and wrong < right - 0.07


@pytest.mark.parametrize(
    ("switch_off", "design", "types"),
    [
        pytest.param(
            changed(CORROBORATED=-np.inf),
            {"cell_types": 3, "missing": {"batch0": ["A2"], "batch1": ["A1"]}, "batch_effect": 0.3},
            ["A1", "A2"],
            id="corroboration",
        ),
        pytest.param(
            changed(OUTLYING=np.inf), {"missing": {"batch0": ["B2"], "batch1": ["B1"]}}, ["B1", "B2"], id="outliers"
        ),
        pytest.param(
            changed(SPARSE_ANCHORS=0),
            {"cell_types": 4, "continuum": ["A1", "A2", "B1", "B2"], "missing": {"batch0": ["A1"], "batch1": ["B2"]}},
            ["A1", "B2"],
            id="sparse anchors",
        ),
        pytest.param(
            changed(DISTINCT_POPULATIONS=1e-9),
            {"cell_types": 2, "missing": {"batch0": ["A2"], "batch1": ["A1"]}},
            ["A1", "A2"],
            id="layout evidence",
        ),
        pytest.param(
            changed(RARE_SCORE=np.inf),
            {"n_cells": 3000, "n_peaks": 45_000, "batches": 1, "depth": 1350, "rare": {"C2": 20 / 3000}, "rng": 2},
            ["C2"],
            id="rare types",
        ),
    ],
)
def test_rules_that_keep_types_apart(switch_off, design, types):
    right, wrong = (scores.purity[types].mean() for scores in with_and_without(switch_off, **design))
    assert right > 0.85 and wrong < right - 0.05


def test_a_slight_move_is_not_made():
    rng = np.random.default_rng(0)
    query, reference = (4 * np.eye(10)[np.arange(600) % 4] + rng.normal(0, 0.3, (2, 600, 10))).astype(np.float32)
    made = np.abs(alignment.align(query, reference, 0 * reference).vectors).std(axis=0).sum()
    with changed(SLIGHT_MOVE=0):
        assert made < np.abs(alignment.align(query, reference, 0 * reference).vectors).std(axis=0).sum() / 2


def test_a_shift_along_biology_needs_distinct_populations():
    """Three stages lie in a row, and all vary in quality. The query is the last, which the reference lacks."""
    rng = np.random.default_rng(0)
    points = rng.normal(0, 0.3, (900, 20)).astype(np.float32)
    points[:, 0] += np.repeat([0, 3, 6], 300)
    points[:, 1] += rng.uniform(-2.6, 2.6, 900)
    query, reference = points[600:], points[:600]
    assert not alignment.align(query, reference, 0 * reference).vectors.any()
    with patch.object(consistency, "along_biology", lambda *_: False):
        assert alignment.align(query, reference, 0 * reference).vectors[:, 0].mean() < -3


def test_fading_gives_shallow_cells_the_right_neighbours():
    unfaded = patch.object(Spectrum, "strengths", lambda self: np.sqrt(np.abs(self.values), dtype=np.float32))
    design = {"cell_types": 4, "batches": 1, "depth": 150, "separation": 1.5}
    right, wrong = (scores.purity.mean() for scores in with_and_without(unfaded, 500, 6000, **design))
    assert right > 0.85 and wrong < right - 0.07


def test_the_shift_of_a_few_cells_is_shrunk_by_what_chance_would_give():
    """The eight cells come from the reference's own types with no batch effect, so every move is a mistake."""

    def false_move(seed):
        rng = np.random.default_rng(seed)
        points = (4 * np.eye(20)[np.arange(248) % 4] + rng.normal(0, 0.15, (248, 20))).astype(np.float32)
        return np.linalg.norm(alignment.align(points[:8], points[8:], 0 * points[8:]).vectors, axis=1).mean()

    right = sum(map(false_move, range(5)))
    with patch.object(consistency, "beyond_chance", lambda shift, *_: shift):
        assert right < 0.9 * sum(map(false_move, range(5)))


def test_residuals_are_what_the_kept_components_leave_of_the_cosine():
    X, rng = sparse.csr_array(simulate.scatac(200, 2000, cell_types=4, batches=1).X), np.random.default_rng(0)
    found, partners = spectrum(PeakMatrix(X), X.mean(axis=0), 30, rng), rng.integers(200, size=(200, 5))
    Y, k = unit(X.toarray() * np.sqrt(peak_weights(X.mean(axis=0)))), len(found.strengths())
    E = found.vectors[:, :k]
    left = Y @ Y.T - np.outer(found.common, found.common) - E * found.values[:k] @ E.T
    lengths = np.linalg.norm(E * found.strengths(), axis=1)
    expected = np.take_along_axis(left / np.outer(lengths, lengths), partners, axis=1)
    assert np.allclose(residuals(X, found, partners), expected, atol=1e-3)
