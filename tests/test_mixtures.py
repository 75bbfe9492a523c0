"""`Atlas.mixture`, against general solvers, simulated truth and measured fractions."""

import runpy

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.optimize import least_squares, minimize

from atlas_notebooks import rna, simulate
from atlas_notebooks.rna.labels.deconvolution import BACKGROUND, fit_weights
from atlas_notebooks.rna.labels.mixtures import mixture_weights


@pytest.fixture(scope="module")
def world():
    return simulate.expression(2000, 12, n_lineages=6, design="balanced", rng=3)


@pytest.fixture(scope="module")
def atlas(world):
    return rna.Atlas.build(world.expression, world.samples)


@pytest.fixture(scope="module")
def blends(world):
    """Log2 profiles (genes, mixtures), and their true shares of RNA (mixtures, lineages)."""
    pure = 2**world.profiles
    shares = pd.DataFrame(np.random.default_rng(0).dirichlet(np.full(pure.shape[1], 0.5), 12), columns=pure.columns)
    return np.log2(pure / pure.mean() @ shares.T), shares.T.groupby(world.cell_types["lineage"].to_numpy()).sum().T


def error(found, truth):
    return (found.div(found.sum(axis=1), axis=0).to_numpy() - truth[found.columns]).abs().mean(axis=None)


def test_the_fit_is_that_of_a_general_solver():
    rng = np.random.default_rng(0)
    profiles = rng.lognormal(0, 2, (4, 300))
    logs = np.log(np.array([0.6, 0.3, 0.1, 0]) @ profiles + BACKGROUND)
    solved = least_squares(lambda weights: np.log(weights @ profiles + BACKGROUND) - logs, [0.25] * 4, bounds=(0, 9))
    logs[::3] = np.nan
    np.testing.assert_allclose(fit_weights(logs[None], profiles, np.full(4, 0.25))[0], solved.x, atol=0.005)


@pytest.mark.parametrize("platform", [None, "array 1"])
def test_known_shares_are_recovered(world, atlas, blends, platform):
    query = world.measure(blends[0], platform=platform)
    found = atlas.mixture(query, by="lineage")
    assert error(found, blends[1]) < 0.04
    assert (found >= 0).all(axis=None) and found.sum(axis=1).between(0.75, 1 + 1e-9).all()


def test_a_table_without_its_weak_genes_gives_the_same_shares(world, atlas, blends):
    query = world.measure(blends[0], platform="seq 1")
    whole = atlas.mixture(query, by="lineage")
    filtered = atlas.mixture(query[query.mean(axis=1).rank(pct=True) > 0.4], by="lineage")
    assert (filtered - whole).abs().mean(axis=None) < 0.03


def test_the_remainder_grows_with_foreign_rna(world, atlas, blends):
    blood, amounts = 2 ** blends[0][0], np.array([0, 0.4, 0.8, 1])
    foreign = np.random.default_rng(0).permutation(blood.to_numpy()) * 0.5 + 0.5 * 2 ** world.genes["baseline"]
    mixed = pd.DataFrame(np.outer(blood, 1 - amounts) + np.outer(foreign, amounts), blood.index)
    remainder = 1 - atlas.mixture(world.measure(np.log2(mixed), platform="seq 1"), by="lineage").sum(axis=1)
    assert remainder.is_monotonic_increasing and remainder.iloc[0] < 0.1 and remainder.iloc[-1] > 0.6


def test_amounts_of_rna_turn_shares_of_rna_into_shares_of_cells(world, atlas):
    pure = 2 ** world.profiles[["classical monocyte", "B cell"]]
    as_many_cells = world.measure(np.log2(pure / pure.mean() @ np.array([[0.75], [0.25]])), platform="seq 1")
    amounts = dict.fromkeys(world.samples["lineage"], 10) | {"monocyte": 30}
    of_rna = atlas.mixture(as_many_cells, by="lineage").iloc[0]
    of_cells = atlas.mixture(as_many_cells, by="lineage", rna_per_cell=amounts).iloc[0]
    assert of_rna["monocyte"] > 2 * of_rna["B cell"] and abs(of_cells["monocyte"] - of_cells["B cell"]) < 0.15
    assert of_cells.sum() == pytest.approx(of_rna.sum())


def test_unlabelled_atlas_samples_are_not_learnt_from(world, blends):
    samples, query = world.samples.copy(), world.measure(blends[0])
    samples.iloc[::3, samples.columns.get_loc("lineage")] = None
    gaps = rna.Atlas.build(world.expression, samples)
    without = gaps.subset(samples["lineage"].notna())
    assert_frame_equal(gaps.mixture(query, by="lineage"), without.mixture(query, by="lineage"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "capybara"}, "fractions"),
        ({"rna_per_cell": {"monocytes": 3}}, "Did you mean 'monocyte'"),
        ({"rna_per_cell": {"monocyte": 3}}, "every label.*B cell"),
        ({"by": "arm", "rna_per_cell": {"myeloid": 0, "lymphoid": "big", "progenitor": 1}}, "'lymphoid', 'myeloid'"),
        ({"rna_per_cell": {"monocyte": 3}, "method": "paper"}, "does not apply"),
        ({"by": "organ"}, "at least two labels"),
    ],
)
def test_bad_options_are_refused(world, options, message):
    atlas = rna.Atlas.build(world.expression[:300], world.samples.assign(organ="blood"))
    with pytest.raises(ValueError, match=message):
        atlas.mixture(world.expression, **{"by": "lineage"} | options)


def test_the_papers_scores_follow_known_mixtures(world, atlas):
    shares = np.array([0, 0.25, 0.5, 0.75, 1])
    pure = 2 ** world.profiles[["granulocyte", "B cell"]]
    query = world.measure(np.log2(pure / pure.sum() @ np.array([shares, 1 - shares])))
    scores = atlas.mixture(query, by="lineage", method="paper")
    assert np.abs(scores["granulocyte"] - shares).max() < 0.2 and np.abs(scores["B cell"] - (1 - shares)).max() < 0.2


@pytest.mark.parametrize("scale", [0.5, 1.5])
def test_the_papers_weights_match_a_general_solver(scale):
    rng = np.random.default_rng(0)
    means = rng.random((5, 60))
    sample = scale * np.array([0.7, 0.4, -0.1, 0, 0]) @ means + rng.normal(0, 0.05, 60)
    limits = {"bounds": [(0, 1)] * 5, "constraints": {"type": "ineq", "fun": lambda weights: 1 - weights.sum()}}
    solved = minimize(lambda weights: np.sum((weights @ means - sample) ** 2), np.zeros(5), tol=1e-12, **limits)
    assert np.allclose(mixture_weights(sample[None], means)[0], solved.x, atol=1e-5)


@pytest.mark.filterwarnings("ignore::atlas_notebooks.common.exceptions.ConfoundingWarning")
def test_real_mixtures_tissues_and_pools(shared):
    quality = runpy.run_path(str(shared / "quality" / "rna_defaults.py"))
    tables = quality["base"]["sources"]()
    atlas = quality["build"](*quality["base"]["blood"](tables))
    assert np.mean([quality["mixture_error"](atlas, *pair) for pair in quality["mixtures"]().values()]) <= 0.06
    tissues, about = tables["gtex_mean"]
    assert atlas.mixture(tissues.loc[:, about["lineage"] == "non-blood"], by="lineage").sum(axis=1).median() <= 0.3
    assert quality["placed"](atlas, *quality["pools"](rna.read(quality["DATA"] / "pbmc3k.h5ad"))) >= 0.85
    for name in ["newman_pbmc", "gtex_mean", "sandler", "gse109348"]:
        assert_frame_equal(atlas.project(tables[name][0]), atlas.project(tables[name][0], method="paper"))
