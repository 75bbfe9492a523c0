"""Conditions with replicates: the model against statsmodels, error rates against simulated truth, and designs."""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse, stats

from atlas_notebooks import atac, simulate
from atlas_notebooks.atac.biology.conditions.compare import pseudobulk
from atlas_notebooks.atac.biology.conditions.quasi_likelihood import f_test, fit
from atlas_notebooks.common.exceptions import ConfoundingWarning, DroppedDataWarning, WeakEvidenceWarning
from atlas_notebooks.numerics.blocks import RowBlocks


@pytest.fixture(scope="module")
def cells():
    return simulate.scatac(2400, 2000, cell_types=2, batches=1, depth=300)


@pytest.fixture(scope="module")
def study(cells):
    return simulate.case_control(cells, changed_in=["A1"])


def compare(adata, **options):
    return atac.compare(adata, "condition", sample_key="donor", **options)


def calls(table):
    return table[table.p_adjusted <= 0.05]


def samples(log_rates, **columns):
    """Ten cells for each row of `log_rates` (samples, peaks), with those columns in obs."""
    rates = np.repeat(np.exp(log_rates), 10, axis=0)
    obs = pd.DataFrame(columns).iloc[np.repeat(np.arange(len(log_rates)), 10)].reset_index(drop=True)
    return ad.AnnData(sparse.csr_matrix(np.random.default_rng(1).poisson(5 * rates)), obs.rename(index=str))


def effect(size, share=1.0, seed=0):
    rng = np.random.default_rng(seed)
    return size * rng.normal(size=1000) * (np.arange(1000) < 1000 * share)


def test_the_fit_is_that_of_statsmodels():
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(8), rng.normal(size=8), np.repeat([0, 1], 4)])
    counts, sizes = rng.negative_binomial(3, 0.1, (5, 8)) + 1.0, rng.uniform(0.3, 3, (5, 8))
    for y, size, ours in zip(counts, sizes, fit(counts, sizes, np.full((5, 1), 0.2), design)[0], strict=True):
        theirs = sm.GLM(y, design, sm.families.NegativeBinomial(alpha=0.2), exposure=size).fit().params
        np.testing.assert_allclose(ours, theirs, atol=2e-3)


@pytest.mark.parametrize("n, noise, mean", [(2, 0.2, 50), (3, 0, 30), (3, 0.4, 50), (8, 0.3, 6)])
def test_p_values_are_uniform_without_an_effect(n, noise, mean):
    rng, treated = np.random.default_rng(0), np.repeat([0, 1], n)
    rates = mean * rng.lognormal(0, 0.5, (6000, 1)) * rng.lognormal(0, 0.5, 2 * n) * (1 + 2 * treated)
    counts = rng.poisson(rates * rng.lognormal(0, noise * rng.lognormal(0, 0.4, (6000, 1)), rates.shape))
    p = f_test(counts, np.column_stack([np.ones(2 * n), treated]))[1]
    assert 0.025 < (p < 0.05).mean() < 0.065 and (p < 0.002).mean() < 0.004


def test_sums_are_those_of_a_dense_matrix():
    rng = np.random.default_rng(0)
    X, codes = rng.poisson(0.5, (300, 40)).astype(np.uint8) * 30, rng.integers(5, size=300)
    assert np.array_equal(pseudobulk(RowBlocks.of(X, block_size=2000), codes), np.eye(5)[codes].T @ X)


def test_changes_are_found_in_their_type_at_the_stated_rate(study):
    table = compare(study, groupby="cell_type")
    found = calls(table)
    truth = study.var.log2_change[found.peak].to_numpy() * (found.group == "A1")
    assert (truth != 0).sum() > 0.3 * (study.var.log2_change != 0).sum() and (truth == 0).mean() < 0.1
    ratios = table[table.group == "A1"].set_index("peak").log2_fold_change / study.var.log2_change
    assert ratios[np.isfinite(ratios)].median() == pytest.approx(1, abs=0.2)
    assert len(table) == 2 * study.n_vars and set(table.condition) == {"disease"} and set(table.against) == {"control"}
    tested = table.dropna()
    for part in (tested, *(own for _, own in tested.groupby("group", observed=True))):
        assert (part.p_adjusted >= stats.false_discovery_control(part.p_value) - 1e-12).all()


def test_donors_alone_give_markers_but_no_differences(cells):
    healthy = simulate.case_control(cells, 3, donor_noise=0.3, share_changed=0)
    assert len(atac.markers(healthy, "condition", batch_key=None)) > 30
    assert len(calls(compare(healthy))) <= 1


def test_deeper_and_noisier_patients_give_no_differences():
    rng, ill = np.random.default_rng(0), np.repeat([0, 1], 400)
    rates = rng.lognormal(-2, 1, 3000)
    depth = rng.lognormal(0, 0.5, (800, 1))
    X = rng.poisson(depth * np.where(ill[:, None], 2.5 * (0.8 * rates + 0.2 * rates.mean()), rates)) > 0
    obs = pd.DataFrame({"condition": ill, "donor": np.arange(800) // 100}).rename(index=str)
    assert len(calls(compare(ad.AnnData(sparse.csr_matrix(X), obs)))) <= 3


def test_changes_in_one_direction_do_not_shift_the_other_peaks():
    ill = np.repeat([0, 1], 4)
    table = compare(samples(effect(1) + np.outer(ill, np.arange(1000) < 200), donor=range(8), condition=ill))
    assert abs(table.log2_fold_change[table.peak.astype(int) >= 200].mean()) < 0.05


def test_a_donor_in_both_conditions_is_compared_with_itself():
    donor, treated = np.repeat(range(4), 2), np.tile([0, 1], 4)
    log_rates = np.array([effect(1, seed=d + 1) for d in donor]) + np.outer(treated, effect(1, 0.1))
    paired = calls(compare(samples(log_rates, donor=donor, condition=treated))).peak.astype(int)
    assert len(paired) > 40 and (paired >= 100).mean() < 0.12
    assert len(calls(compare(samples(log_rates, donor=range(8), condition=treated)))) < 10


def test_batches_and_covariates_are_allowed_for():
    ill, lab = np.repeat([0, 1], 6), np.array([0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1, 1])
    log_rates = np.outer(lab, effect(1, 0.3)[::-1]) + np.outer(ill, effect(1, 0.1, 1))
    adata = samples(log_rates, donor=range(12), condition=ill, batch=lab, age=40 + 10.0 * lab)
    assert (compare(adata, batch_key=None).query("p_value < 0.05").peak.astype(int) >= 700).sum() > 100
    for options in ({}, {"batch_key": None, "covariates": "age"}):
        table = compare(adata, **options)
        assert (table.query("p_value < 0.05").peak.astype(int) >= 700).sum() < 30
        found = calls(table).peak.astype(int)
        assert len(found) > 40 and (found >= 100).mean() < 0.12


def test_batches_that_follow_the_conditions_are_flagged(study):
    adata = study.copy()
    adata.obs["batch"] = adata.obs.donor
    with warnings.catch_warnings(action="error"):
        pd.testing.assert_frame_equal(compare(adata), compare(study))
    adata.obs["batch"] = adata.obs.condition
    with pytest.warns(ConfoundingWarning, match="both conditions"):
        compare(adata)
    with pytest.raises(ValueError, match="covariates leave no way"):
        compare(adata, covariates=["batch"])


def test_each_condition_is_compared_with_the_baseline():
    dose = np.repeat([0, 1, 2], 3)
    adata = samples(np.outer(dose == 2, effect(2, 0.1)), donor=range(9), condition=dose)
    found = calls(compare(adata)).condition.value_counts()
    assert found["2"] > 50 and found["1"] <= 1
    forward, back = (compare(adata, against=a).set_index(["condition", "peak"]).loc[b] for a, b in ("02", "20"))
    np.testing.assert_allclose(forward.log2_fold_change, -back.log2_fold_change[forward.index], atol=1e-2)


def test_too_few_replicates_are_an_error(study, fingerprint):
    few = study[study.obs.donor.isin(["donor0", "donor1", "donor7"])].copy()
    before = fingerprint(few)
    with pytest.raises(ValueError, match="'disease' needs at least 2 samples, and has 'donor7'"):
        compare(few)
    with pytest.raises(ValueError, match="too few replicates"):
        atac.compare(few, "condition", sample_key="condition")
    with pytest.raises(ValueError, match="two conditions"):
        compare(few[few.obs.condition == "control"])
    with pytest.raises(ValueError, match="Did you mean 'control'"):
        compare(few, against="Control")
    assert fingerprint(few) == before


def test_cells_named_as_samples_are_refused(study):
    adata = study.copy()
    adata.obs["donor"] = adata.obs_names
    with pytest.raises(ValueError, match="A sample needs 10 cells"):
        compare(adata)


def test_what_cannot_be_tested_is_named(study):
    obs = study.obs
    adata = study[(obs.cell_type == "A1") | (obs.condition == "control") | (obs.donor == "donor7")]
    with pytest.warns(WeakEvidenceWarning, match="in group 'A2'"):
        assert set(compare(adata, groupby="cell_type").group) == {"A1"}
    with pytest.warns(DroppedDataWarning, match="donor0"):
        assert set(compare(study[(obs.donor != "donor0") | (np.arange(len(obs)) < 30)]).n_samples) == {7}
    with pytest.warns(WeakEvidenceWarning, match="none was tested"):
        assert compare(study[:, :30]).p_value.isna().all()


def test_unmeasured_peaks_are_not_taken_for_closed(study):
    parts = {name: study[study.obs.donor == name] for name in study.obs.donor.cat.categories}
    parts = {name: part[:, 200 * (part.obs.condition.iloc[0] == "disease") :].copy() for name, part in parts.items()}
    table = compare(atac.combine(parts, batch_key="library")).set_index("peak")
    assert table.p_value[study.var_names[:200]].isna().all() and table.p_value.notna().sum() > 1500


def test_a_file_or_layer_gives_the_same_and_fractions_are_refused(study, tmp_path):
    adata = study.copy()
    adata.layers["counts"], adata.X = adata.X, adata.X / 3
    adata.write_h5ad(tmp_path / "study.h5ad")
    pd.testing.assert_frame_equal(compare(tmp_path / "study.h5ad", layer="counts"), compare(study))
    with pytest.raises(ValueError, match="must hold counts"):
        compare(adata)


def test_the_volcano_colours_the_calls(study):
    table = compare(study, groupby="cell_type")
    axes = atac.pl.volcano(table)
    own = table[table.group == "A1"].dropna()
    rest, closed, opened = (np.asarray(dots.get_offsets()) for dots in axes[0].collections)
    assert len(axes) == 2 and len(closed) + len(opened) == len(calls(own)) == len(own) - len(rest)
    assert closed[:, 0].max() < 0 < opened[:, 0].min()
    with pytest.raises(ValueError, match="atac.compare"):
        atac.pl.volcano(table[["peak", "group"]])
