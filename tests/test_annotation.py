"""Labels, confidence, mixtures, explanations and markers, against simulated truth and real held-out data."""

import runpy

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

from atlas_notebooks import rna, simulate
from atlas_notebooks.common.stores import open_cells
from atlas_notebooks.rna.io.large_queries import in_pieces
from atlas_notebooks.rna.labels.classifier import representatives
from atlas_notebooks.rna.labels.depth import expected_ranks, sampling_variances, shallow_ranks, views
from atlas_notebooks.rna.labels.readings import read_samples

pytestmark = pytest.mark.filterwarnings(
    "ignore::atlas_notebooks.common.exceptions.ConfoundingWarning",
    "ignore::atlas_notebooks.common.exceptions.WeakEvidenceWarning",
)


@pytest.fixture(scope="module")
def world():
    return simulate.expression(1500, 16, rng=3)


@pytest.fixture(scope="module")
def atlas(world):
    return rna.Atlas.build(world.expression, world.samples)


@pytest.fixture(scope="module")
def new(world):
    return world.new_dataset(48)


@pytest.fixture(scope="module")
def cells(world):
    return simulate.single_cells(world, 300)


@pytest.mark.parametrize("by", ["arm", "lineage", "subtype"])
def test_an_unseen_platform_is_labelled_and_other_tissues_are_not(world, atlas, new, by):
    query, truth = new
    calls = atlas.annotate(query, by=by, broader=False)
    assert (calls["label"] == truth[by]).mean() >= 0.95
    assert truth.eq(atlas.annotate(query, by=by)["label"], axis=0).any(axis=1).all()
    assert (calls["runner_up"] != calls["closest"]).all()
    assert (world.samples.loc[calls["nearest_1"], by].to_numpy() == truth[by]).mean() > 0.85
    foreign = atlas.annotate(simulate.foreign_samples(world), by=by)
    assert (foreign["label"] == "unknown").mean() >= (0.7 if by == "arm" else 0.95)
    assert (foreign.loc[foreign["label"] == "unknown", "confidence"] == 0).all()


def test_an_answer_depends_on_neither_company_nor_scale(atlas, new, cells):
    query = pd.concat([new[0].iloc[:, :4], cells[:4].to_df().T], axis=1)
    query.iloc[:700, 1] = query.iloc[:5, 2] = np.nan
    for ask in (atlas.annotate, atlas.mixture):
        together = ask(query, by="lineage")
        alone = pd.concat([ask(query[name].dropna(), by="lineage") for name in query])
        logs = ask(np.log2(1 + 1e6 * query / query.sum()).iloc[::-1], by="lineage")
        pd.testing.assert_frame_equal(alone, together)
        pd.testing.assert_frame_equal(logs, together)


@pytest.mark.parametrize("lost", ["random", "highest", "lowest"])
def test_most_genes_can_be_missing(world, atlas, new, lost):
    query, truth = new
    order = {"random": world.genes.sample(frac=1, random_state=0), "lowest": world.genes.sort_values("baseline")}
    order["highest"] = order["lowest"][::-1]
    calls = atlas.annotate(query.drop(order[lost].index[:900]), by="lineage")
    assert (calls["label"] == truth["lineage"]).mean() >= 0.95 and (calls["genes_used"] <= 600).all()


def test_confidence_follows_accuracy_and_never_overstates_it():
    world = simulate.expression(400, 24, noise=3.5, rng=1)
    atlas = rna.Atlas.build(world.expression, world.samples)
    queries, truths = zip(*(world.new_dataset(36, name=f"n{seed}", rng=seed) for seed in range(20)), strict=True)
    calls = atlas.annotate(pd.concat(queries, axis=1), by="lineage", broader=False)
    calls = calls.assign(right=calls["label"] == pd.concat(truths)["lineage"]).query("label != 'unknown'")
    thirds = calls.groupby(pd.qcut(calls["confidence"], 3), observed=True)[["confidence", "right"]].mean()
    # Confidence also allows for absent types and a stranger technology. Neither is here, so it errs on the low side.
    caution = thirds["right"] - thirds["confidence"]
    assert np.ptp(thirds["right"]) > 0.25 and (caution > -0.03).all() and (caution < [0.3, 0.15, 0.05]).all()


@pytest.mark.parametrize(("depth", "least_right"), [(8, 0), (60, 0.5), (400, 0.95)])
def test_single_cells_are_right_or_unsure(world, atlas, depth, least_right):
    cells = simulate.single_cells(world, 300, depth=depth)
    calls = atlas.annotate(cells, by="lineage", broader=False)
    right = calls["label"] == cells.obs["lineage"].astype(str)
    assert right.mean() >= least_right and (~right & (calls["confidence"] > 0.9)).mean() <= 0.02


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_readings_agree_with_ranking_every_gene(dtype):
    rng = np.random.default_rng(0)
    values = np.vstack([rng.normal(size=(20, 300)), rng.poisson(np.geomspace(0.02, 9, 20)[:, None], (20, 300))])
    values[5], values[6, :100], values[7, :9] = 3, -np.inf, np.inf
    values[::3][rng.random((14, 300)) < 0.1] = np.nan
    values, rows, genes, abundant = (
        values.astype(dtype),
        np.arange(2, 40),
        np.arange(0, 300, 3),
        np.arange(300) % 4 == 0,
    )
    read, table = read_samples(values, rows, genes, abundant), pd.DataFrame(values[rows].T)
    np.testing.assert_allclose(read.ranks, ((table.rank() - 1) / (table.count() - 1)).T[genes])
    assert list(read.n_measured) == list(table.count()) and list(read.n_detected) == list((table > table.min()).sum())
    for column in (0, 1, 18, 37):
        detected = table[column][table[column] > table[column].min()]
        assert read.abundant_share[column] == abundant[detected.nlargest(30, keep="all").index].mean()


def test_shallow_ranks_follow_simulated_reads():
    rng, true = np.random.default_rng(0), (np.arange(500) + 0.5) / 500
    counts = rng.poisson(0.14 * np.exp(1.5 * ndtri(true)), (300, 500)).astype(float)
    assert max(views(counts), key=lambda found: len(found[1]))[0].level == 1 / 4
    for readings in (pd.DataFrame(counts).rank(axis=1) / 500, shallow_ranks(np.tile(true, (300, 1)), 1 / 4, rng)):
        assert np.abs(expected_ranks(true, 1 / 4) - readings.mean(axis=0)).mean() < 0.015
        assert np.abs(sampling_variances(true, 1 / 4) - readings.var(axis=0)).mean() < 0.005


def test_an_empty_sample_is_unknown(atlas, new):
    query = new[0].iloc[:, :2].assign(empty=0.0)
    assert list(atlas.annotate(query, by="lineage")["label"] == "unknown") == [False, False, True]
    assert list(atlas.mixture(query, by="lineage").isna().all(axis=1)) == [False, False, True]


def test_pieces_from_disk_agree_with_the_whole(atlas, cells, tmp_path):
    ad.AnnData(obs=cells.obs, var=cells.var, layers={"counts": cells.X}).write_h5ad(tmp_path / "cells.h5ad")
    stored, seen = open_cells(tmp_path / "cells.h5ad", "counts"), []

    def answer(piece):
        seen.append(piece.n_obs)
        return atlas.annotate(piece, by="lineage", layer="counts")

    pieces = in_pieces(answer, stored, layer="counts", piece_size=150_000)
    pd.testing.assert_frame_equal(pieces, atlas.annotate(cells, by="lineage"))
    assert seen == [100, 100, 100]


@pytest.mark.parametrize("per_label", [1, 2])
def test_a_tiny_atlas_without_datasets(world, new, per_label):
    samples = world.samples.sample(frac=1, random_state=0).groupby("lineage").head(per_label).drop(columns="dataset")
    calls = rna.Atlas.build(world.expression[samples.index], samples).annotate(new[0], by="lineage")
    assert (calls["closest"] == new[1]["lineage"]).mean() > 0.8 and calls["confidence"].between(0, 1).all()
    assert (calls["label"] == new[1]["lineage"]).mean() > 0.7


def test_labels_may_be_numbers_or_partly_missing(world, new):
    numbers = {"T cell": 1, "B cell": 2, "monocyte": 10}
    samples = world.samples.assign(number=world.samples["lineage"].map(numbers).astype("Int64"), one="blood")
    atlas = rna.Atlas.build(world.expression, samples)
    wanted = new[1]["lineage"].map(numbers).dropna().astype(int).astype(str)
    assert list(atlas.annotate(new[0][wanted.index], by="number")["label"]) == list(wanted)
    with pytest.raises(ValueError, match="at least two labels"):
        atlas.annotate(new[0], by="one")


def test_a_large_atlas_keeps_its_rare_labels_and_datasets():
    labels, datasets = np.repeat([0, 0, 1], [990, 7, 3]), np.repeat([0, 1, 0], [990, 7, 3])
    chosen = representatives(labels, datasets, limit=20)
    assert len(chosen) == 20 and set(range(990, 1000)) <= set(chosen)


def test_explanations_add_up_and_name_true_differences(world, atlas, new):
    query = new[0].loc[:, new[1]["lineage"] == "B cell"].iloc[:, :2]
    summed = atlas.explain(query, n_genes=None).pivot_table("contribution", "sample", "component", aggfunc="sum")
    assert np.allclose(summed.loc[query.columns], atlas.project(query).iloc[:, :3])
    why = atlas.explain(query.iloc[500:], by="lineage", versus="NK cell", n_genes=10)
    assert list(why["sample"].unique()) == list(query) and set(why["label"]) == {"B cell"}
    assert (world.profiles["B cell"] != world.profiles["NK cell"])[why["gene"]].mean() >= 0.9
    assert why["gene"].isin(query.index[500:]).all()
    with pytest.raises(ValueError, match="Did you mean 'B cell'"):
        atlas.explain(query, by="lineage", label="b cell")


def test_markers_are_true_and_confounded_groups_are_refused(world, atlas):
    truth = world.profiles.T.groupby(world.cell_types["lineage"].to_numpy()).mean()
    found = atlas.markers("lineage").query("n_platforms > 1")
    assert ((truth - truth.mean()).stack()[pd.MultiIndex.from_frame(found[["group", "gene"]])] > 0.5).mean() > 0.95
    with pytest.raises(ValueError, match="No platform holds two"):
        atlas.markers("technology")


def test_real_blood(shared):
    quality = runpy.run_path(str(shared / "quality" / "rna.py"))
    scores = quality["score"](quality["library"])
    # "Unknown" counts as wrong here, and catching absent lineages costs about 3% of the right calls.
    assert scores["held-out accuracy"] >= 0.89 and scores["held-out accuracy, mean over lineages"] >= 0.80
    assert scores["non-blood called unknown"] >= 0.97 and scores["pbmc3k pools of 10, accuracy"] >= 0.96
    # A sixteenth of these pools are sorted "monocytes" that express like dendritic cells, and are called so.
    assert scores["zheng_sorted pools of 10, accuracy"] >= 0.92
