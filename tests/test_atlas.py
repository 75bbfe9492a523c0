"""`rna.Atlas` as users call it: building, projecting, and refusing bad input."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from atlas_notebooks import rna, simulate
from atlas_notebooks.rna.map.confounding import marker_fractions


@pytest.fixture(scope="module")
def world():
    return simulate.expression(1000, 12, design="balanced")


@pytest.fixture(scope="module")
def atlas(world):
    return rna.Atlas.build(world.expression, world.samples)


@pytest.fixture(scope="module")
def query(world):
    return world.new_dataset(24)[0]


def shift(atlas, a, b):
    """The typical distance between two placings, in radii of the map."""
    return np.sqrt(np.mean((a - b).to_numpy()[:, :3] ** 2) / np.mean(atlas.coordinates.to_numpy()[:, :3] ** 2))


def test_build_is_the_published_method(world, atlas):
    ranks = world.expression.rank().T
    fraction = ranks.groupby(world.samples["platform"]).transform("mean").var() / ranks.var()
    again = (world.expression[fraction <= 0.2].rank().T - 1) / ((fraction <= 0.2).sum() - 1)
    u, s, _ = np.linalg.svd(again - again.mean(), full_matrices=False)
    assert list(atlas.genes) == list(again.columns)
    np.testing.assert_allclose(atlas.coordinates.abs(), np.abs(u * s)[:, :10], atol=1e-6)
    assert_frame_equal(atlas.project(world.expression), atlas.coordinates)


def test_every_form_of_input_gives_the_same_atlas(world, atlas):
    with pytest.warns(UserWarning, match="genes"):
        from_datasets = rna.Atlas.build(world.datasets, world.samples.drop(columns="dataset"))
    forms = [
        from_datasets,
        rna.Atlas.build(world.expression, world.samples.sample(frac=1, random_state=0)),
        rna.Atlas.build(ad.AnnData(world.expression.T, obs=world.samples)),
    ]
    for other in forms:
        assert_frame_equal(other.coordinates, atlas.coordinates, check_index_type=False, atol=1e-6)
    assert from_datasets.dataset == "dataset" and (from_datasets.gene_costs["lacking"] > 0).all()


def test_a_gene_with_a_missing_value_is_left_out_and_reported(world, atlas):
    expression = world.expression
    expression.loc[atlas.genes[0], "study03_1"] = np.nan
    with pytest.warns(UserWarning, match="study03"):
        assert atlas.genes[0] not in rna.Atlas.build(expression, world.samples, dataset="dataset").ranks.index


def test_position_ignores_scale_order_spelling_and_company(atlas, query):
    patchy = query.mask(np.random.default_rng(0).random(query.shape) < np.r_[0.3, 0.01, np.zeros(22)])
    placed = atlas.project(patchy)
    for form in [np.log2(patchy / patchy.sum() + 1e-9), patchy[::-1].rename(str.lower), patchy.T, ad.AnnData(patchy.T)]:
        assert_frame_equal(atlas.project(form), placed, check_index_type=False)
    for name in patchy.columns[:3]:
        np.testing.assert_allclose(atlas.project(patchy[name].dropna()).loc[name], placed.loc[name], atol=1e-10)


def test_a_gene_map_translates_the_query(atlas, query):
    to_symbol = {f"ENSG{number:011}": gene for number, gene in enumerate(query.index)}
    renamed = query.set_axis([f"{name}.7" for name in to_symbol])
    assert_frame_equal(atlas.project(renamed, gene_map=to_symbol), atlas.project(query))
    with pytest.raises(ValueError, match="(?s)overlap.*GENE.*ENSG"):
        atlas.project(renamed)


@pytest.mark.parametrize("lost", ["random", "weakest", "strongest", "one end of PC1"])
def test_missing_genes_do_not_move_a_query(world, atlas, lost):
    query = world.new_dataset(24, platform="array 1")[0].loc[atlas.genes]
    priority = {
        "random": np.random.default_rng(0).random(len(query)),
        "weakest": -query.mean(axis=1),
        "strongest": query.mean(axis=1),
        "one end of PC1": atlas.loadings["PC1"],
    }[lost]
    rest = query[priority <= np.quantile(priority, 0.4)]
    assert shift(atlas, atlas.project(rest), atlas.project(query)) < 0.16
    assert shift(atlas, atlas.project(rest, missing="lowest"), atlas.project(query)) > 0.5


def test_losing_the_genes_that_shape_the_map_is_reported(atlas, query):
    faint = atlas.loadings.iloc[:, :3].abs().max(axis=1).nsmallest(int(0.3 * len(atlas.genes))).index
    with pytest.warns(UserWarning, match="rough"):
        atlas.project(query.loc[faint])


def test_one_missing_gene_changes_almost_nothing_and_lowest_is_the_papers_rule(atlas, query):
    assert shift(atlas, atlas.project(query.drop(atlas.genes[0])), atlas.project(query)) < 0.01
    assert_frame_equal(
        atlas.project(query[300:], missing="lowest"), atlas.project(query[300:].reindex(query.index, fill_value=-1e-9))
    )


def test_centred_values_are_refused_and_negative_logs_are_not(world, atlas, query):
    def centred(table):
        logs = np.log1p(table)
        return logs.sub(logs.mean(axis=1), axis=0)

    for call in [
        lambda: rna.Atlas.build(centred(world.expression), world.samples),
        lambda: atlas.project(centred(query)),
        lambda: atlas.annotate(centred(query), by="lineage"),
        lambda: atlas.extend(centred(query), world.new_dataset(24)[1]),
    ]:
        with pytest.raises(ValueError, match="centred"):
            call()
    assert_frame_equal(atlas.project(np.log1p(query) - 4), atlas.project(query))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda s: s, {"platform": "Platfrom"}, "Did you mean 'platform'"),
        (lambda s: s, {"dataset": "study"}, "no column"),
        (lambda s: s, {"label_keys": ["type"]}, "no column"),
        (lambda s: pd.concat([s, s["arm"]], axis=1), {}, "several columns called 'arm'"),
        (lambda s: s[1:], {}, "missing from the sample table.*study01_1"),
        (lambda s: s.reset_index(drop=True), {}, "matched by name"),
        (lambda s: s.assign(platform=s["platform"].shift()), {}, "no label.*study01_1"),
        (lambda s: s, {"threshold": 0}, "No gene passes.*Raise the threshold"),
        (lambda s: s, {"threshold": 20}, "from 0 to 1"),
        (lambda s: s, {"n_components": 2}, "at least 3"),
    ],
)
def test_bad_input_is_refused_and_left_unchanged(world, change, options, message):
    expression, samples = world.expression, change(world.samples)
    with pytest.raises(ValueError, match=message):
        rna.Atlas.build(expression, samples, **options)
    assert expression.equals(world.expression) and samples.equals(change(world.samples))


def test_bad_queries_and_options_are_refused(atlas, query):
    for call, message in [
        (lambda: atlas.project(query.assign(empty=0)), "'empty'"),
        (lambda: atlas.project(query, missing="zero"), "rule"),
        (lambda: atlas.annotate(query, by="type"), "no column"),
        (lambda: atlas.stability(k=[1, 2]), "whole number"),
        (lambda: atlas.stability(resampling="jack"), "bootstrap"),
        (lambda: atlas.cluster(3, method="leiden"), "kmeans"),
        (lambda: atlas.subset(["nobody"]), "'nobody'"),
        (lambda: atlas.route(query), "recurse"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_building_reports_confounding(atlas):
    world = simulate.expression(300, design="confounded")
    with pytest.warns(UserWarning, match="confounded with.*'lineage'"):
        confounded = rna.Atlas.build(world.expression, world.samples)
    assert set(confounded.confounding.query("column == 'lineage'")["label"]) == set(world.samples["lineage"])
    assert "Confounded" in repr(confounded) and "technology" not in set(confounded.confounding["column"])
    assert atlas.confounding.empty


def test_housekeeping_columns_are_not_reported_and_cell_types_are_under_any_name(world):
    rng, samples = np.random.default_rng(0), world.samples
    is_array, lane = samples["technology"] == "microarray", rng.integers(2, size=len(samples))
    chores = samples.assign(
        file_type=np.where(is_array, "CEL", "FASTQ"),
        lab=samples["platform"].str[-1],
        slot=samples["platform"] + lane.astype(str),
        stranded=~is_array,
    )
    assert rna.Atlas.build(world.expression, chores).confounding.empty
    with pytest.warns(UserWarning, match="confounded with 'lab'"):
        rna.Atlas.build(world.expression, chores, label_keys=["lab"])
    tied = simulate.expression(300, design="confounded")
    with pytest.warns(UserWarning, match="confounded with 'sorted as'"):
        rna.Atlas.build(
            tied.expression, tied.samples[["dataset", "platform"]].assign(**{"sorted as": tied.samples["lineage"]})
        )
    one_each = samples[samples["lineage"] == np.where(is_array, "B cell", "monocyte")].drop(columns=["arm", "subtype"])
    with pytest.warns(UserWarning, match="confounded with 'lineage'"):
        rna.Atlas.build(world.expression[one_each.index], one_each)


def test_a_label_is_listed_when_the_filter_would_drop_its_perfect_marker():
    samples = simulate.expression(300).samples
    platforms = samples["platform"].to_numpy()
    markers = pd.get_dummies(samples["lineage"], dtype=float)
    expected = markers.groupby(platforms).transform("mean").var() / markers.var()
    found = marker_fractions(samples["lineage"], platforms)["marker_fraction"]
    np.testing.assert_allclose(found[expected.index], expected)


def test_annotation_follows_edits_to_the_sample_table(world, query):
    atlas, truth = rna.Atlas.build(world.expression, world.samples), world.new_dataset(24)[1]
    assert list(atlas.annotate(query, by="arm")["label"]) == list(truth["arm"])
    atlas.samples = atlas.samples.assign(arm=atlas.samples["arm"].str.upper()).sort_values("arm")
    assert list(atlas.annotate(query, by="arm")["label"]) == list(truth["arm"].str.upper())
    assert world.samples["arm"].str.islower().all()


def test_annotation_needs_a_quarter_of_the_common_genes_or_of_the_kept_ones(world, atlas, query):
    truth = world.new_dataset(24)[1]["arm"]
    for enough in [query.loc[atlas.genes[::3]], query.drop(atlas.genes)]:
        assert list(atlas.annotate(enough, by="arm")["closest"]) == list(truth)
    with pytest.raises(ValueError, match="overlap"):
        atlas.annotate(query[::6], by="arm")


def test_mixtures_explanations_and_markers_come_through_the_front_door(world, atlas, query):
    truth, awkward = world.new_dataset(24)[1]["arm"], query.rename(str.lower).T
    assert list(atlas.mixture(awkward, by="arm").idxmax(axis=1)) == list(truth)
    assert list(atlas.explain(awkward, by="arm", n_genes=1)["label"]) == list(truth)
    sums = atlas.explain(query["new_1"], n_genes=None).groupby("component")["contribution"].sum()
    np.testing.assert_allclose(sums, atlas.project(query).loc["new_1", :"PC3"], atol=1e-4)
    markers = atlas.markers("lineage", n_genes=3).query("group == 'B cell'")["gene"]
    assert len(markers) == 3 and ((world.profiles["B cell"] - world.profiles.mean(axis=1))[markers] > 1).all()


def test_sweep_and_partition_agree_with_the_atlas(world, atlas):
    table = atlas.sweep([1, 0.2, 0])
    assert list(table["genes"]) == [0, len(atlas.genes), len(atlas.ranks)]
    assert (
        table.loc[0].iloc[1:].isna().all() and table.loc[0.2, "PC1":"PC3"].max() < 0.3 < table.loc[1, "PC1":"PC3"].max()
    )
    direct = rna.partition_variance(world.expression, world.samples, ["lineage", "platform"])
    assert_frame_equal(atlas.partition_variance(["lineage", "platform"]), direct, atol=1e-3)


@pytest.mark.parametrize("options", [{"n_resamples": 20}, {"resampling": "dataset", "method": "ward"}])
def test_stability_finds_the_true_number_of_clusters(options):
    world = simulate.expression(600, 12, n_lineages=4, design="balanced")
    atlas = rna.Atlas.build(world.expression, world.samples)
    result = atlas.stability(range(2, 7), **options)
    assert result.best_k == 4 and result.summary.loc[4, "min"] > 0.9 > result.summary.loc[6, "min"]
    assert (pd.crosstab(result.clusters[4], world.samples["lineage"]) > 0).to_numpy().sum() == 4
    assert result.resamples["gene_overlap"].between(0.7, 1).all()
    assert_frame_equal(result.jaccard, atlas.stability(range(2, 7), **options).jaccard)


def test_stability_copes_with_losing_a_platform(world):
    chosen = world.samples.query("platform == 'array 1' or dataset == 'study02'")
    result = rna.Atlas.build(world.expression[chosen.index], chosen).stability([3], resampling="dataset")
    assert result.resamples["platforms"].to_dict() == {"study01": 2, "study02": 1, "study05": 2, "study09": 2}
    assert result.summary.notna().all(axis=None) and "lost a platform" in repr(result)


def test_the_display_keeps_users_text_as_text(world):
    samples = world.samples.assign(**{"<script>": "x"})
    atlas = rna.Atlas.build(world.expression, samples).recurse({"<img src=x>": samples.index[:60], "<i>": []})
    page = atlas._repr_html_()
    assert "&lt;script&gt;" in page and "&lt;img" in page
    assert not any(tag in page for tag in ["<script", "<img", "<i>"])
