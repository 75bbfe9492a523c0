"""Unknown samples and their reasons, broader answers, and the references that people have."""

import re
import runpy

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from atlas_notebooks import rna, simulate
from atlas_notebooks.common.stores import open_cells
from atlas_notebooks.rna.labels.cell_references import pooled_cells
from atlas_notebooks.rna.labels.hierarchy import coarser_columns
from atlas_notebooks.rna.pooling import to_cells

pytestmark = pytest.mark.filterwarnings("ignore::atlas_notebooks.common.exceptions.ConfoundingWarning")


@pytest.fixture(scope="module")
def world():
    return simulate.expression(1500, 16, rng=5)


@pytest.fixture(scope="module")
def atlas(world):
    return rna.Atlas.build(world.expression, world.samples)


@pytest.fixture(scope="module")
def new(world):
    return world.new_dataset(48)


@pytest.fixture(scope="module")
def cells(world):
    return simulate.single_cells(world, 900)


def mixed(world, *subtypes):
    amounts = 2 ** world.profiles[list(subtypes)]
    return world.measure(np.log2((amounts / amounts.sum()).mean(axis=1)).to_frame("tube"))


def test_absent_lineages_are_unknown_and_the_genes_that_they_lack_are_named(world, atlas, new):
    (query, truth), strangers = new, []
    for absent in truth["lineage"].unique():
        calls = atlas.subset(atlas.samples["lineage"] != absent).annotate(query, by="lineage")
        assert (calls["label"] == truth["lineage"])[truth["lineage"] != absent].mean() >= 0.95
        strangers.append(calls[truth["lineage"] == absent])
    strangers = pd.concat(strangers)
    assert (strangers["label"] == "unknown").mean() >= 0.8
    lacking = strangers[strangers["reason"] == "markers missing"]
    assert len(lacking) >= 30 and (lacking["confidence"] == 0).all()
    ranks, usual = query.loc[atlas.ranks.index].rank(pct=True), atlas.ranks.T.groupby(atlas.samples["lineage"]).mean()
    for call in lacking.itertuples():
        label, *named = re.fullmatch(r"It resembles (.+), but is too low in (.+), (.+), (.+)\.", call.detail).groups()
        assert (ranks.loc[named, call.Index] < usual.loc[label, named] - 0.2).all()


@pytest.mark.parametrize("parts", [["B cell", "granulocyte"], ["CD4 T cell", "classical monocyte", "erythrocyte"]])
def test_an_unsorted_sample_is_flagged_and_never_confident(world, atlas, parts):
    call = atlas.annotate(mixed(world, *parts), by="lineage", broader=False).iloc[0]
    assert call["reason"] == "mixture" and call["confidence"] <= 0.5
    lineages = world.cell_types.set_index("subtype").loc[parts, "lineage"]
    assert sum(lineage in call["detail"] for lineage in lineages) >= 2


SCALINGS = {
    "z-scores": lambda logs: (logs - logs.mean()) / logs.std(),
    "0 to 1": lambda logs: (logs - logs.min()) / (logs.max() - logs.min()),
    "0 to 100": lambda logs: 100 * (logs - logs.min()) / (logs.max() - logs.min()),
}


@pytest.mark.parametrize("scaling", SCALINGS)
def test_values_scaled_by_gene_are_refused_whole_and_never_confident_in_part(world, atlas, new, scaling):
    scaled = SCALINGS[scaling](np.log1p(new[0]).T).T.fillna(0)
    with pytest.raises(ValueError, match="by gene"):
        atlas.annotate(scaled, by="lineage")
    with pytest.raises(ValueError, match=r"dataset 'new' look .* by gene"):
        rna.Atlas.build({"old": world.expression, "new": scaled.loc[world.expression.index]}, [world.samples, new[1]])
    calls = atlas.annotate(scaled.iloc[:, :12] + 100, by="lineage")  # a few samples, and no sign in their range
    assert (calls["reason"] == "unusual top genes").mean() > 0.9 and calls["confidence"].max() < 0.7


def test_other_values_from_0_to_1_are_accepted(atlas, new, cells):
    query, truth = new
    for values in (query.rank(pct=True), query / query.sum(), query / query.max()):
        assert list(atlas.annotate(values, by="lineage")["label"]) == list(truth["lineage"])
    detected = atlas.annotate((cells[:100].to_df() > 0).T.astype(float), by="lineage")
    assert (detected["closest"] == cells.obs["lineage"][:100]).mean() > 0.9


@pytest.fixture(scope="module")
def between(world):
    """T cells halfway between the two subtypes."""
    return world.measure(world.profiles[["CD4 T cell", "CD8 T cell"]].mean(axis=1).to_frame("T"), rng=2)


def test_a_broader_answer_comes_from_the_nearest_coarser_column(atlas, new, between):
    call = atlas.annotate(between, by="subtype").iloc[0]
    assert (call["label"], call["reason"]) == ("T cell", "close labels") and call["confidence"] > 0.8
    assert {call["closest"], call["runner_up"]} == {"CD4 T cell", "CD8 T cell"}
    assert atlas.annotate(between, by="subtype", broader="arm")["label"].item() == "lymphoid"
    narrow = atlas.annotate(between, by="subtype", broader=False).iloc[0]
    assert narrow["label"] == call["closest"] and narrow["confidence"] < 0.75
    with pytest.raises(ValueError, match="not coarser"):
        atlas.annotate(between, by="arm", broader="subtype")


def test_a_broader_answer_comes_from_the_tree(world, between):
    atlas = rna.Atlas.build(world.expression, world.samples[["platform", "dataset", "subtype"]])
    assert atlas.annotate(between, by="subtype")["label"].item() in {"CD4 T cell", "CD8 T cell"}
    atlas.recurse({"lymphocytes": world.samples["arm"] == "lymphoid"})
    assert atlas.annotate(between, by="subtype")["label"].item() == "lymphocytes"


def test_what_a_whole_study_shares_is_no_broader_answer():
    samples = pd.DataFrame({"name": list("abcdefgh"), "kind": list("TTBBTTBB"), "origin": [*"xxxxyyyy"]})
    assert [set(groups) for groups in coarser_columns(samples, "name", [*"11112222"])] == [{"T", "B"}]


def test_confidence_between_close_labels_falls_on_a_stranger_technology(world, atlas):
    rng, cd4, cd8 = np.random.default_rng(0), world.profiles["CD4 T cell"], world.profiles["CD8 T cell"]
    leaning = (0.25 * cd4 + 0.75 * cd8).to_numpy()[:, None]
    usual, strange = (
        atlas.annotate(pd.DataFrame(leaning + rng.normal(20, size, (1500, 40)), cd4.index), "subtype", broader=False)
        for size in (1, 3)
    )
    assert (strange["closest"] == "CD8 T cell").mean() > 0.8
    assert (usual["runner_up_confidence"] / usual["confidence"]).median() < 0.2
    assert (strange["runner_up_confidence"] / strange["confidence"]).median() > 0.5


@pytest.mark.parametrize("columns", [["lineage", "platform", "dataset"], ["lineage"]])
def test_one_platform_makes_an_atlas(world, cells, tmp_path, columns):
    expression, samples = world.new_dataset(36, platform="array 1", name="ref", rng=7)
    rna.Atlas.build(expression, samples[columns]).save(tmp_path / "one.h5ad")
    atlas, (query, truth) = rna.Atlas.load(tmp_path / "one.h5ad"), world.new_dataset(48)
    assert len(atlas.genes) == 1500 and "on 1 platform\n" in repr(atlas) and atlas.confounding.empty
    assert (atlas.annotate(query, by="lineage")["label"] == truth["lineage"]).mean() >= 0.95
    assert (atlas.annotate(cells[:200], by="lineage")["label"] == cells.obs["lineage"][:200]).mean() >= 0.85
    assert (atlas.annotate(simulate.foreign_samples(world), by="lineage")["label"] == "unknown").mean() >= 0.95
    assert atlas.markers("lineage")["group"].nunique() == 10 and atlas.sweep([0.2])["genes"].item() == 1500


def test_a_misnamed_column_of_platforms_is_not_ignored(world):
    with pytest.raises(ValueError, match="platform='Platform'"):
        rna.Atlas.build(world.expression, world.samples.rename(columns={"platform": "Platform"}))


def test_pools_of_a_reference_use_every_cell_and_mix_no_label(cells, fingerprint):
    cells = cells.copy()
    cells.obs = cells.obs.assign(n_counts=cells.X.sum(axis=1).A1.astype(int), barcode=cells.obs_names)
    cells.obs["lineage"] = ["rare", *cells.obs["lineage"][1:]]
    before, pools = fingerprint(cells), pooled_cells(cells)
    assert list(pools.obs) == ["arm", "lineage", "subtype", "donor", "n_cells"] and pools.obs["n_cells"].sum() == 900
    for key in ["lineage", "donor"]:
        ours, theirs = (data.to_df().groupby(data.obs[key], observed=True).sum() for data in (pools, cells))
        pd.testing.assert_frame_equal(ours, theirs)
    assert fingerprint(cells) == before


def test_bulk_samples_in_an_anndata_are_not_pooled(world):
    bulk = ad.AnnData(world.expression.T, obs=world.samples)
    assert bulk.n_obs > 100 and list(rna.Atlas.build(bulk).samples.index) == list(world.samples.index)


@pytest.mark.parametrize("pool", [True, False])
def test_one_dataset_of_cells_is_a_reference(world, cells, new, pool):
    atlas = rna.Atlas.build(cells, pool=pool)
    assert (len(atlas.samples) < 50) == pool
    other = simulate.single_cells(world, 200, rng=1)
    assert (atlas.annotate(other, by="lineage")["label"] == other.obs["lineage"]).mean() >= 0.85
    assert (atlas.annotate(new[0], by="lineage")["label"] == new[1]["lineage"]).mean() >= 0.95
    assert (atlas.annotate(simulate.foreign_samples(world), by="lineage")["label"] == "unknown").mean() >= 0.95


def test_an_atlas_is_extended_with_pools_of_cells(atlas, cells):
    cells = cells.copy()
    cells.obs = cells.obs.assign(platform="droplets", dataset="cells")
    with pytest.warns(UserWarning, match="Keeping the"):
        larger = atlas.extend(cells)
    assert larger.samples["n_cells"].sum() == 900 and len(larger.samples) < len(atlas.samples) + 50


def test_raw_is_used_from_memory_and_from_disk(atlas, cells, tmp_path):
    counts = cells[:300].copy()
    scaled = ad.AnnData(SCALINGS["z-scores"](counts[:, :400].to_df()).fillna(0), obs=counts.obs)
    scaled.raw = counts
    scaled.write_h5ad(tmp_path / "scaled.h5ad")
    with pytest.raises(ValueError, match='layer="raw"'):
        atlas.annotate(scaled, by="lineage")
    expected = atlas.annotate(counts, by="lineage")
    pd.testing.assert_frame_equal(atlas.annotate(scaled.raw, by="lineage"), expected)
    for source in (scaled, open_cells(tmp_path / "scaled.h5ad"), ad.read_h5ad(tmp_path / "scaled.h5ad", backed="r")):
        pd.testing.assert_frame_equal(atlas.annotate(source, by="lineage", layer="raw"), expected)
        assert rna.Atlas.build(source, layer="raw").ranks.equals(rna.Atlas.build(counts).ranks)
    pools = rna.pseudobulk(tmp_path / "scaled.h5ad", "lineage", layer="raw")
    assert pools.to_df().equals(rna.pseudobulk(counts, "lineage").to_df())


def test_left_over_cells_are_answered_by_their_own_cluster():
    obs = pd.DataFrame({"cluster": [*"aaaaaaaaabb"], "donor": [*"xxxxyyyyzxx"]}, [f"c{i}" for i in range(11)])
    with pytest.warns(UserWarning, match="give no pool"):
        pools = rna.pseudobulk(ad.AnnData(np.ones((11, 3)), obs=obs), size=3, within="donor")
    back = to_cells(pools.obs[["cluster", "donor"]], pools).astype(object).fillna("-")
    assert "".join(back["cluster"]) == "aaaaaaaaa--" and "".join(back["donor"]) == "xxxxyyyyx--"


@pytest.fixture(scope="module")
def real(shared):
    """The functions of the quality script, the real tables, and the blood collection with its atlas."""
    script = runpy.run_path(str(shared / "quality" / "rna_defaults.py"))
    tables = script["base"]["sources"]()
    expression, samples = script["base"]["blood"](tables)
    return script, tables, script["build"](expression, script["with_t_subsets"](samples))


def test_real_t_cells_are_not_taken_for_nk_cells(real):
    _, tables, atlas = real
    expression, samples = tables["speake"]
    rest = atlas.subset((atlas.samples["lineage"] != "T") & (atlas.samples["dataset"] != "speake"))
    calls = rest.annotate(expression.loc[:, samples["lineage"] == "T"], by="lineage")
    assert (calls["label"] == "unknown").mean() >= 0.6 and (calls["confidence"] > 0.9).mean() <= 0.1


def test_real_unsorted_blood_is_flagged(real):
    _, tables, atlas = real
    for expression, samples in (tables[name] for name in ["linsley", "newman_pbmc"]):
        calls = atlas.annotate(expression.loc[:, samples["lineage"] == "mixed blood"], by="lineage")
        assert (calls["reason"] == "mixture").all()


def test_a_real_tissue_is_not_called_a_mixture_of_blood(real):
    _, tables, atlas = real
    calls = atlas.annotate(tables["bladder"][0], by="lineage")
    assert (calls["label"] == "unknown").all() and (calls["reason"] != "mixture").all()


def test_real_samples_cut_from_a_table_scaled_by_gene_are_unknown_to_one_platform(real):
    _, tables, atlas = real
    one_platform = atlas.subset(atlas.samples["dataset"] == "linsley")
    for name in ["speake", "fantom5", "iris_mean"]:
        values = tables[name][0].loc[atlas.ranks.index].T
        for table in (values, np.log1p(values)):
            calls = one_platform.annotate(SCALINGS["0 to 1"](table).fillna(0)[:6].T, by="lineage")
            assert (calls["reason"] == "unusual top genes").all()


def test_real_cells_are_labelled_from_one_bulk_study(real):
    script, _, atlas = real
    cells = ad.read_h5ad(script["DATA"] / "zheng_sorted.h5ad")[::8]
    calls = atlas.subset(atlas.samples["dataset"] == "linsley").annotate(cells, by="lineage")
    assert (calls["label"] == cells.obs["lineage"]).mean() >= 0.94


def test_real_cells_as_query_and_as_reference(real):
    script, tables, atlas = real
    pbmc, zheng = (ad.read_h5ad(script["DATA"] / f"{name}.h5ad") for name in ["pbmc3k", "zheng_sorted"])
    pools, _ = script["pools"](pbmc[pbmc.obs["cell_type"].isin(["Naive CD4 T", "Memory CD4 T"])])
    calls = atlas.annotate(pools, by="subset")
    assert calls["label"].isin(["T", "CD4 T"]).mean() >= 0.9
    assert ((calls["label"] == "CD8 T") & (calls["confidence"] > 0.8)).mean() <= 0.05
    of_cells = rna.Atlas.build(pbmc)
    assert (of_cells.annotate(zheng[zheng.obs["lineage"] == "B"], by="lineage")["label"] == "B").mean() >= 0.95
    tissues, about = tables["gtex_mean"]
    foreign = of_cells.annotate(tissues.loc[:, about["lineage"] == "non-blood"], by="lineage")
    assert (foreign["label"] == "unknown").mean() >= 0.95
