"""Genes and samples are matched by name, at the front door of `Atlas`."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from atlas_notebooks import rna, simulate
from atlas_notebooks.rna.io.matching import collect, expression_table, match_query
from atlas_notebooks.rna.io.other_names import excel_dates

pytestmark = pytest.mark.filterwarnings("ignore::atlas_notebooks.common.exceptions.DroppedDataWarning")


@pytest.fixture(scope="module")
def world():
    return simulate.expression(600, 8, samples_per_dataset=8, n_lineages=4, design="balanced")


@pytest.fixture(scope="module")
def atlas(world):
    return rna.Atlas.build(world.expression, world.samples, platform="platform", dataset="dataset")


@pytest.fixture(scope="module")
def query(world):
    return world.expression[world.datasets["study02"].columns]


def z_scores(table):
    return table.sub(table.mean(axis=1), axis=0).div(table.std(axis=1), axis=0).fillna(0)


@given(st.lists(st.tuples(st.sampled_from(["a", "A ", "b", "ENSG000001.2", "ensg000001"]), st.floats()), min_size=1))
def test_duplicates_collapse_to_the_largest_value(rows):
    table = pd.DataFrame(rows).set_index(0)
    naive = table.groupby([name.strip().upper().split(".")[0] for name in table.index], sort=False).max()
    np.testing.assert_array_equal(expression_table(table), naive)


FORMS = {
    "lower case, shuffled": lambda q: q.rename(index=str.lower).sample(frac=1, random_state=0),
    "samples in rows": lambda q: q.T,
    "names in a column": lambda q: q.rename_axis("gene").reset_index(),
    "text and nullable columns": lambda q: q.astype("Float64").assign(about="a gene"),
    "sparse": lambda q: AnnData(sparse.csr_matrix(q.T), pd.DataFrame(index=q.columns), pd.DataFrame(index=q.index)),
    "column of var": lambda q: AnnData(
        q.T.to_numpy(), pd.DataFrame(index=q.columns), pd.DataFrame({"symbol": q.index}, "id" + q.index)
    ),
    "negative logs": lambda q: np.log2(q + 0.5) - np.log2(q + 0.5).mean(),
    "log of zero": lambda q: np.log2(q.where(q > 0)).fillna(-np.inf),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_query_lands_in_one_place_in_any_form(atlas, query, form):
    pd.testing.assert_frame_equal(atlas.project(FORMS[form](query)), atlas.project(query))


def test_mapped_duplicates_depend_on_neither_scale_nor_company(atlas, query):
    ids = pd.Series(np.tile(query.index, 2), [f"ENSG{number:011}" for number in range(2 * len(query))])
    doubled = pd.DataFrame(np.vstack([query, query[::-1] // 4]), ids.index + ".7", query.columns)
    expected = atlas.project(doubled, gene_map=ids)
    for rescaled in (doubled / doubled.sum() * 1e6, np.log1p(doubled), doubled.iloc[:, :1]):
        np.testing.assert_allclose(atlas.project(rescaled, gene_map=ids), expected.loc[rescaled.columns], atol=1e-5)


def test_a_missing_value_in_a_query_is_an_absent_gene(atlas, query):
    gone, sample = atlas.genes[:20], query.columns[0]
    gaps = query.astype(float)
    gaps.loc[gone, sample] = np.nan
    placed = atlas.project(gaps)
    np.testing.assert_allclose(placed.loc[sample], atlas.project(query.drop(gone)).loc[sample], atol=1e-5)
    np.testing.assert_allclose(placed.iloc[1:], atlas.project(query).iloc[1:], atol=1e-5)


def test_too_little_overlap_shows_both_lists(atlas, query):
    with pytest.raises(ValueError, match=f"atlas has '{atlas.genes[0]}'.*query has 'p_GENE.*gene_map"):
        atlas.project(query.rename(index="p_{}".format))
    with pytest.raises(ValueError, match="1 samples .'patchy'"):
        atlas.project(query.assign(patchy=query.iloc[:50, 0]))


def test_centred_values_are_refused_at_every_door(world, atlas):
    logs = world.datasets["study01"]
    for centred in (z_scores(logs), logs.sub(logs.median(axis=1), axis=0), z_scores(logs).iloc[:, :1]):
        with pytest.raises(ValueError, match="z-scored"):
            atlas.project(centred)
        with pytest.raises(ValueError, match="z-scored"):
            atlas.annotate(centred, by="lineage")
    with pytest.raises(ValueError, match="z-scored"):
        rna.Atlas.build(z_scores(world.expression), world.samples, platform="platform")
    with pytest.raises(ValueError, match="'study01' look centred"):
        rna.Atlas.build(world.datasets | {"study01": z_scores(logs)}, world.samples, platform="platform")


def test_build_matches_samples_by_name(world, atlas):
    shuffled = world.samples.sample(frac=1, random_state=0)
    for samples in (shuffled, shuffled.rename_axis("name").reset_index()):
        built = rna.Atlas.build(world.datasets, samples, platform="platform", dataset="dataset")
        np.testing.assert_allclose(built.coordinates, atlas.coordinates, atol=1e-5)
        assert list(built.samples["lineage"]) == list(world.samples["lineage"])
    with pytest.raises(ValueError, match="missing from the sample table"):
        collect(world.expression, world.samples.reset_index(drop=True))
    with pytest.raises(ValueError, match="duplicate rows"):
        collect(world.expression, pd.concat([world.samples, world.samples[:1]]))
    with pytest.raises(ValueError, match="repeated"):
        collect([world.expression, world.expression], world.samples)


def test_cost_is_the_genes_regained_without_a_dataset(world):
    datasets = world.datasets | {"study03": world.datasets["study03"].iloc[100:]}
    with pytest.warns(UserWarning, match="'study03' costs"):
        collection = collect(datasets, world.samples)
    for name, cost in collection.gene_costs["cost"].items():
        others = set.intersection(*(set(table.index) for other, table in datasets.items() if other != name))
        assert cost == len(others) - len(collection.expression)


def test_a_missing_value_costs_a_collection_that_gene(world):
    gaps = world.expression.copy()
    gaps.iloc[5, 0] = np.nan
    with pytest.warns(UserWarning, match="'study01' costs 1"):
        assert list(collect(gaps, world.samples, dataset="dataset").expression.index) == list(gaps.dropna().index)


def test_unusable_collections(world):
    foreign = world.datasets | {"study01": world.datasets["study01"].rename(index="p_{}".format)}
    with pytest.raises(ValueError, match="Only 0 genes.*gene_map"):
        collect(foreign, world.samples)
    with pytest.raises(ValueError, match="same value.*study01_1"):
        collect(world.expression.assign(study01_1=0), world.samples)
    with pytest.warns(UserWarning, match="wrong way round"):
        collect(world.expression, world.samples, gene_map={"probe": "GENE1"})


def test_excel_dates_are_told_from_genes():
    dates = ["1-Mar", "Sep-02", "02. Sep", "2024-03-01 00:00:00", "3/1/2024"]
    assert excel_dates([*dates, "MARCH1", "SEP15", "sep-1", "OCT4", "1007_s_at"]) == dates
    assert excel_dates(["920", "45352", "51176"]) == []


def test_a_query_too_large_to_hold_is_refused():
    genes = [f"g{number}" for number in range(200_000)]
    cells = AnnData(sparse.csr_matrix((500_000, len(genes))), var=pd.DataFrame(index=genes))
    with pytest.raises(MemoryError, match="GB.*pseudobulk"):
        match_query(cells, genes)
