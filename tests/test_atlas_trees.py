"""Trees of atlases: growing, routing, extending, saving and loading."""

from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from atlas_notebooks import rna, simulate

# Saved by format version 1. Never write it again: it stands for the files that users already have.
VERSION_1 = Path(__file__).with_name("fixtures") / "atlas_v1.h5ad"


@pytest.fixture(scope="module")
def world():
    return simulate.expression(1000, 12, samples_per_dataset=15, n_lineages=6, design="balanced")


@pytest.fixture
def atlas(world):
    return rna.Atlas.build(world.expression, world.samples)


def test_a_subset_is_an_atlas_built_from_those_samples(world, atlas):
    is_lymphoid = world.samples["arm"] == "lymphoid"
    direct = rna.Atlas.build(world.expression.loc[:, is_lymphoid], world.samples)
    for chosen in [is_lymphoid[::-1], is_lymphoid.to_numpy(), set(direct.samples.index)]:
        assert_frame_equal(atlas.subset(chosen).coordinates, direct.coordinates)
    assert isinstance(atlas.subset(is_lymphoid), rna.Atlas) and not atlas.children


def test_a_child_resolves_subtypes_that_its_parent_cannot(atlas):
    child = atlas.recurse(by="lineage").children["T cell"]
    subtype = child.samples["subtype"]

    def between(level):
        points = level.coordinates.loc[subtype.index, :"PC3"]
        return points.groupby(subtype).transform("mean").var().sum() / points.var().sum()

    assert between(atlas) < 0.3 and between(child) > 0.55


def test_stable_clusters_grow_a_tree_of_pure_branches_and_every_leaf_says_why_it_stopped(atlas):
    atlas.recurse(depth=3, n_resamples=10)
    assert len(atlas.children) >= 3
    assert all(child.samples["arm"].nunique() == 1 for child in atlas.children.values())
    assert all(bool(level.children) != bool(level.stop_reason) for _, level in atlas.walk())


def test_clusters_that_are_platforms_do_not_become_branches():
    world = simulate.expression(300, 8, n_lineages=1, probe_effect=2)
    atlas = rna.Atlas.build(world.expression, world.samples, threshold=1).recurse(n_resamples=10)
    assert not atlas.children and "platforms" in atlas.stop_reason


def test_branches_that_run_out_are_reported_and_an_error_keeps_the_old_tree(atlas):
    names, platform = atlas.samples.index, atlas.samples["platform"]
    atlas.recurse({"fine": names[:60], "tiny": names[:5], "lonely": platform == "seq 1"})
    assert "Too few samples" in atlas.unbuilt["tiny"] and "single platform" in atlas.unbuilt["lonely"]
    with pytest.raises(ValueError, match="no column"):
        atlas.recurse(by=["arm", "typo"])
    assert list(atlas.tree.index) == ["all", "all > tiny", "all > lonely", "all > fine"]


def test_queries_are_routed_to_their_leaf_and_placed_on_its_map(world, atlas):
    new, truth = world.new_dataset(16)
    query = pd.concat([new, simulate.foreign_samples(world, 3)], axis=1)
    ends = atlas.recurse(by=["arm", "lineage"]).route(query)
    expected = "all > " + truth["arm"] + (" > " + truth["lineage"]).where(truth["arm"] != "progenitor", "")
    assert list(ends["path"]) == [*expected, "all", "all", "all"]
    assert list(ends["stopped"]) == ["leaf"] * 16 + ["unknown"] * 3
    leaf = dict(atlas.walk())[ends["path"].iloc[0]]
    np.testing.assert_allclose(ends.iloc[:1][["PC1", "PC2", "PC3"]], leaf.project(new).iloc[:1, :3])


def test_branches_may_overlap_and_leave_samples_out(world, atlas):
    arm, lineage = world.samples["arm"], world.samples["lineage"]
    atlas.recurse({"myeloid": arm != "lymphoid", "adaptive": lineage.isin(["T cell", "B cell", "progenitor"])})
    new, truth = world.new_dataset(8)
    ends = atlas.route(new).set_axis(truth["subtype"])[["path", "also_in", "stopped"]]
    assert list(ends.loc["B cell"]) == ["all > adaptive", "", "leaf"]
    assert list(ends.loc["progenitor"]) == ["all > myeloid", "adaptive", "leaf"]
    assert list(ends.loc["NK cell"]) == ["all", "", "no branch"]


def test_extend_is_a_rebuild_that_keeps_orientation_and_tree(world):
    old = world.samples[:60]
    atlas = rna.Atlas.build(world.expression[old.index], old).recurse(by="arm", min_samples=15)
    before = atlas.coordinates
    added = world.expression.drop(columns=old.index)[50:].rename(str.lower)
    with pytest.warns(UserWarning, match="costs 50"):
        larger = atlas.extend(added, world.samples)
    direct = rna.Atlas.build(world.expression[50:], world.samples)
    assert larger.genes.equals(direct.genes) and atlas.coordinates.equals(before)
    ours, theirs = (each.coordinates.to_numpy()[:, :3] for each in (larger, direct))
    np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-5)
    assert_frame_equal(larger.project(world.expression), larger.coordinates)
    assert (larger.coordinates.corrwith(before)[:3] > 0.95).all()
    assert set(larger.children["myeloid"].samples.index) == set(world.samples.query("arm == 'myeloid'").index)
    with pytest.raises(ValueError, match="repeated"):
        atlas.extend(world.expression, world.samples)


@pytest.mark.filterwarnings("ignore::atlas_notebooks.common.exceptions.WeakEvidenceWarning")
def test_a_loaded_atlas_answers_identically(world, tmp_path):
    n = len(world.samples)
    samples = world.samples.assign(
        **{
            "CD4/CD8": [1, "high", np.nan] * (n // 3),
            "day": pd.date_range("2020-01-01", periods=n, tz="UTC").where(np.arange(n) > 0),
            "age": pd.array([30, None] * (n // 2), "Int64"),
            "stage": pd.Categorical([2, 1] * (n // 2), [3, 2, 1], ordered=True),
            "rin": np.linspace(5, 9, n, dtype=np.float32),
            "_index": ["é", np.nan] * (n // 2),
            "empty": np.nan,
            "ok": True,
        }
    ).set_axis(pd.Index(np.arange(n) + 100, name="platform"))
    samples[7] = "numbered column"
    atlas = rna.Atlas.build(world.expression.set_axis(samples.index, axis=1), samples).recurse(by=["arm", "subtype"])
    atlas.children["myeloid"].samples["note"] = "only here"
    atlas.save(tmp_path / "atlas.h5ad")
    loaded, query = rna.Atlas.load(tmp_path / "atlas.h5ad"), world.new_dataset(8)[0][300:]
    assert_frame_equal(loaded.tree, atlas.tree)
    for (_, ours), (_, theirs) in zip(atlas.walk(), loaded.walk(), strict=True):
        assert_frame_equal(ours.samples, theirs.samples, check_exact=True)
        assert_frame_equal(ours.project(query), theirs.project(query), check_exact=True)
    assert_frame_equal(loaded.annotate(query, by="lineage"), atlas.annotate(query, by="lineage"), check_exact=True)
    loaded.save(tmp_path / "again.h5ad")
    assert repr(rna.Atlas.load(tmp_path / "again.h5ad")) == repr(atlas)


def test_intervals_tuples_and_the_label_na_come_back_as_they_were(tmp_path):
    world = simulate.expression(200, 6)
    samples, numbers = world.samples.rename(columns={"platform": ("made", "on")}), np.arange(len(world.samples))
    samples["age"] = pd.cut(numbers, [0, 17.5, 65, np.inf], right=False)
    samples["season"] = pd.cut(pd.date_range("2020", periods=len(numbers), tz="UTC"), 2)
    samples["dose"] = pd.Series(pd.interval_range(-3, periods=len(numbers)), samples.index)
    samples["range"] = pd.Series(pd.interval_range(0.1, periods=len(numbers), freq=1 / 3), samples.index).shift()
    samples["day", 1] = pd.Categorical([(number % 2, "h") for number in numbers])
    samples["pair"] = [(number % 2, ("a", "b")) for number in numbers.tolist()]
    samples["region"] = np.where(numbers % 2, "NA", "x" * 300)
    atlas = rna.Atlas.build(world.expression, samples, platform=("made", "on"), label_keys=[("day", 1)])
    atlas.recurse(by="region").save(tmp_path / "atlas.h5ad")
    loaded = rna.Atlas.load(tmp_path / "atlas.h5ad")
    assert_frame_equal(loaded.samples, samples, check_exact=True)
    assert list(loaded.samples["pair"]) == list(samples["pair"]) and set(loaded.children) == {"NA", "x" * 300}
    assert (loaded.platform, loaded.label_keys, repr(loaded)) == (atlas.platform, atlas.label_keys, repr(atlas))


def test_saving_never_costs_an_existing_file(atlas, tmp_path, monkeypatch):
    def interrupted(self, path):
        path.write_text("half")
        raise KeyboardInterrupt

    path = tmp_path / "atlas.h5ad"
    path.write_text("precious")
    with pytest.raises(FileExistsError):
        atlas.save(path)
    monkeypatch.setattr(ad.AnnData, "write_h5ad", interrupted)
    with pytest.raises(KeyboardInterrupt):
        atlas.save(path, overwrite=True)
    assert path.read_text() == "precious" and list(tmp_path.iterdir()) == [path]


def test_a_version_1_file_still_loads():
    atlas = rna.Atlas.load(VERSION_1)
    assert atlas.ranks.shape == (120, 48) and set(atlas.children) == {"myeloid", "lymphoid"}
    for _, level in atlas.walk():
        assert_frame_equal(level.project(level.ranks), level.coordinates)
    assert atlas.samples.loc["study01_1", "lineage"] == "monocyte"
    assert (atlas.mixture(atlas.ranks, by="lineage").idxmax(axis=1) == atlas.samples["lineage"]).all()


def edit(name, value):
    def change(path):
        with h5py.File(path, "r+") as file:
            if value is None:
                del file[name]
            else:
                file[name][...] = value

    return change


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "truncated"),
        (lambda path: path.write_text(""), "empty"),
        (lambda path: path.write_text("gene,sample"), "another kind"),
        (edit("uns/atlas", None), "not a saved atlas"),
        (edit("uns/atlas/format_version", 2), "newer"),
        (edit("uns/atlas/arrays/level1/loadings", 0), "damaged"),
        (edit("uns/atlas/manifest", None), "damaged"),
        (edit("X", None), "damaged"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, spoil, message):
    path = tmp_path / "blood.h5ad"
    path.write_bytes(VERSION_1.read_bytes())
    spoil(path)
    with pytest.raises(ValueError, match=f"blood.h5ad.*{message}"):
        rna.Atlas.load(path)
