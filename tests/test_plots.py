"""The shared style, and the atlas's plots."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex

from atlas_notebooks import rna, simulate
from atlas_notebooks.common import plots

NOT_A_FORMULA = r"$\nonsense{$"


@pytest.fixture(autouse=True)
def settings_stay_as_they_are():
    settings = dict(plt.rcParams)
    yield
    assert dict(plt.rcParams) == settings


def texts(artists):
    return [artist.get_text() for artist in artists]


def colour_at_each_x(ax):
    (dots,) = ax.collections
    return {int(x): to_hex(face) for (x, _), face in zip(dots.get_offsets(), dots.get_facecolors(), strict=True)}


@given(st.lists(st.sets(st.integers(0, 500), max_size=250), max_size=3))
def test_colours_differ_within_a_figure_and_owe_nothing_to_earlier_ones(figures):
    for names in figures:
        assert len(set(plots.colours(list(names)).values())) == len(names)
    assert plots.colours(["b", "a"]) == {"a": plots.BLUE, "b": plots.ORANGE}


def test_a_subset_keeps_its_colours_and_missing_labels_are_drawn():
    xy, names = np.c_[np.arange(4), np.zeros(4)], pd.Categorical(["c10", "c2", None, "unknown"])
    whole, part = plots.scatter(xy, names), plots.scatter(xy[:1], names[:1])
    assert texts(whole.get_legend().get_texts()) == ["c2", "c10", "unknown", "(missing)"]
    assert len(set(colour_at_each_x(whole).values())) == 4
    assert colour_at_each_x(part)[0] == colour_at_each_x(whole)[0]


def test_missing_scores_are_grey():
    ax = plots.scatter(np.c_[np.arange(3), np.zeros(3)], pd.Series([0, None, 1], dtype="Float64"))
    ax.figure.canvas.draw()
    assert colour_at_each_x(ax)[1] == plots.GREY


def test_text_stays_text():
    names = ["_hidden", NOT_A_FORMULA]
    _, (left, right) = plots.panels(2)
    plots.scatter(np.eye(2), pd.Series(names, name=NOT_A_FORMULA), title=NOT_A_FORMULA, ax=left)
    plots.heatmap(pd.DataFrame(np.eye(2), names, names), label=NOT_A_FORMULA, xlabel=NOT_A_FORMULA, ax=right)
    left.figure.canvas.draw()
    assert set(texts(left.get_legend().get_texts())) == set(texts(right.get_xticklabels())) == set(names)


def test_forty_labels_fit_in_the_figure_and_are_numbered():
    kind = np.arange(4000) % 40
    xy = np.c_[kind % 8, kind // 8] + np.random.default_rng(0).normal(0, 0.1, (4000, 2))
    ax = plots.scatter(xy, [f"a long cell type name {k}" for k in kind])
    ax.figure.canvas.draw()
    legend = ax.get_legend().get_window_extent()
    assert all(ax.figure.bbox.contains(*corner) for corner in legend.corners())
    assert not legend.overlaps(ax.bbox) and ax.bbox.width > 250
    assert [round(tag.xy[0]) + 8 * round(tag.xy[1]) + 1 for tag in ax.texts] == list(map(int, texts(ax.texts)))
    assert len(ax.texts) == 40


def test_a_signed_heat_map_is_centred_on_zero():
    assert plots.heatmap(np.array([[-1, 3], [0, np.nan]])).images[0].get_clim() == (-3, 3)


def test_bad_input_is_refused_before_a_figure_opens():
    for call, message in [
        (lambda: plots.scatter(np.zeros(3)), "two columns"),
        (lambda: plots.scatter(np.eye(3), "batch"), "one value for each of 3"),
        (lambda: plots.heatmap(pd.DataFrame()), "nothing to draw"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert not plt.get_fignums()


def test_importing_the_style_does_not_import_matplotlib():
    code = "import sys, atlas_notebooks.common.plots; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.fixture(scope="module")
def world():
    return simulate.expression(400, 10, samples_per_dataset=10)


@pytest.fixture(scope="module")
def atlas(world):
    samples = world.samples.replace({"T cell": NOT_A_FORMULA})
    atlas = rna.Atlas.build(world.expression, samples, label_keys=[])
    return atlas.recurse({NOT_A_FORMULA: samples["arm"] == "myeloid", "tiny": samples.index[:2]})


@pytest.fixture(scope="module")
def query(world):
    return world.new_dataset(6)[0].join(simulate.foreign_samples(world, 2), how="inner")


@pytest.fixture(scope="module")
def calls(atlas, query):
    return atlas.annotate(query, by="lineage")


@pytest.mark.parametrize(
    "name", ["atlas_map", "platform_fraction", "sweep", "variance", "stability", "tree", "annotation", "mixture"]
)
def test_each_atlas_plot_draws_on_the_given_axes_and_labels_them(name, atlas, query, calls):
    make = {
        "sweep": lambda: atlas.sweep([0, 0.2, 1]),
        "variance": lambda: atlas.partition_variance(["lineage", "platform"]),
        "stability": lambda: atlas.stability(k=[2, 3], n_resamples=3),
        "annotation": lambda: calls,
        "mixture": lambda: atlas.mixture(query, by="lineage"),
    }.get(name, lambda: atlas)
    figure, ax = plt.subplots()
    assert getattr(rna.pl, name)(make(), ax=ax) is ax
    figure.canvas.draw()
    assert ax.has_data() and ax.get_xlabel() and ax.get_ylabel()
    assert plt.get_fignums() == [figure.number]


def test_projected_samples_are_matched_to_their_labels_by_name(atlas, query, calls):
    places, is_known = atlas.project(query), calls["label"] != "unknown"
    _, known, unknown = rna.pl.atlas_map(atlas, "lineage", projected=places, labels=calls[::-1]).collections
    np.testing.assert_allclose(unknown.get_offsets(), places.loc[~is_known, ["PC1", "PC2"]])
    expected = calls.loc[is_known, "label"].map(plots.colours(atlas.samples["lineage"]))
    assert list(map(to_hex, known.get_facecolors())) == list(expected)


def test_the_map_names_what_it_cannot_find(atlas, calls):
    for options, message in [
        ({"color": "Lineage"}, "Did you mean 'lineage'"),
        ({"components": (1, 99)}, "no component called 'PC99'"),
        ({"labels": calls}, "projected=atlas.project"),
        ({"color": atlas.samples["arm"][1:]}, "has no value for"),
    ]:
        with pytest.raises(ValueError, match=message):
            rna.pl.atlas_map(atlas, **options)


def test_the_annotation_heat_map_holds_each_confidence(calls):
    ax = rna.pl.annotation(calls)
    shown = pd.DataFrame(ax.images[0].get_array(), texts(ax.get_yticklabels()), texts(ax.get_xticklabels()))
    for name, call in calls.iterrows():
        assert shown.loc[name, call["label"]] == (1 if call["label"] == "unknown" else call["confidence"])


def test_the_tree_shows_built_and_unbuilt_branches(atlas):
    child = atlas.children[NOT_A_FORMULA]
    built = f"{NOT_A_FORMULA}: {len(child.samples)} samples, {len(child.genes)} genes"
    assert {built, "tiny: not built"} < set(texts(rna.pl.tree(atlas).texts))


def test_the_plots_hold_the_atlas_and_its_answers(atlas, calls):
    drawn = rna.pl.atlas_map(atlas, "platform").collections[0].get_offsets()
    np.testing.assert_allclose(np.sort(drawn, axis=0), np.sort(atlas.coordinates[["PC1", "PC2"]], axis=0))
    assert sum(bar.get_height() for bar in rna.pl.platform_fraction(atlas).containers[0]) == len(atlas.genes)
    groups = np.arange(len(calls)) % 2
    shares = pd.crosstab(groups, calls["label"].to_numpy(str), normalize="index")
    drawn = rna.pl.annotation(calls, groups).images[0].get_array()
    np.testing.assert_allclose(np.sort(drawn, axis=None), np.sort(shares, axis=None))
