"""Queries that call the genes by other names, and SummarizedExperiment objects."""

import numpy as np
import pandas as pd
import pytest
from biocframe import BiocFrame
from pandas.testing import assert_frame_equal
from scipy import sparse
from summarizedexperiment import SummarizedExperiment

from atlas_notebooks import rna, simulate

pytestmark = pytest.mark.filterwarnings("ignore::atlas_notebooks.common.exceptions.ConfoundingWarning")
WORLD = simulate.expression(400, 6, samples_per_dataset=8, unmeasured=0)
GENES = WORLD.expression.index
QUERY = WORLD.new_dataset(5)[0].loc[GENES]
NAMES = {
    "Ensembl id": [f"ENSG{n:011}" for n in range(400)],
    "Entrez id": [str(n if n < 300 else n * 1000) for n in range(400)],
    "earlier symbol": [f"OLD{n}" for n in range(400)],
    "transcript": [f"ENST{n:011}" for n in range(800)],
}
SYNONYMS = pd.concat(
    [pd.DataFrame({"name": names, "gene": np.resize(GENES, len(names)), "kind": kind}) for kind, names in NAMES.items()]
    + [pd.DataFrame({"name": ["BOTH", "BOTH", "HALF", "HALF", "OLDER", GENES[5]], "kind": "earlier symbol"})]
)
SYNONYMS.iloc[-6:, 1] = [GENES[0], GENES[1], GENES[2], "ELSEWHERE", GENES[3], GENES[6]]


def built(expression=WORLD.expression):
    return rna.Atlas.build(expression, WORLD.samples)


@pytest.fixture(scope="module")
def atlas():
    return built().recurse(by="lineage", min_samples=6).add_synonyms(SYNONYMS)


@pytest.mark.parametrize("kind", ["Ensembl id", "Entrez id", "earlier symbol"])
def test_other_names_give_the_same_answers(atlas, kind):
    query = QUERY.set_axis(NAMES[kind]).iloc[::-1]
    assert_frame_equal(atlas.project(query), atlas.project(QUERY))
    assert_frame_equal(atlas.annotate(query, "lineage"), atlas.annotate(QUERY, "lineage"))
    report = atlas.match_genes(query)
    assert list(report.gene) == list(GENES[::-1]) and set(report.how) == {kind}
    with pytest.raises(ValueError, match="Too little overlap"):
        built().project(query)


def test_transcripts_add_up(atlas):
    counts = QUERY.rank() * 10
    first = counts.mul(np.random.default_rng(0).integers(0, 11, 400), axis=0) / 10
    query = pd.concat([first, counts - first]).set_axis([f"{name}.3" for name in NAMES["transcript"]])
    assert_frame_equal(atlas.project(query), atlas.project(counts))


def test_no_name_is_guessed(atlas):
    names = ["BOTH", GENES[1], "HALF", "OLD3", "OLDER", GENES[5], "OLD5", "OLD7", "NEW", *GENES[9:]]
    query = QUERY.set_axis(names)
    report = atlas.match_genes(query).iloc[:9]
    doubtful = ["BOTH", "HALF", "OLD3", "OLDER", "OLD5"]
    assert list(report.index[report.how == "ambiguous"]) == doubtful
    assert report.could_be["BOTH"] == " or ".join(sorted(GENES[:2]))
    assert report.gene.dropna().to_dict() == {GENES[1]: GENES[1], GENES[5]: GENES[5], "OLD7": GENES[7]}
    assert report.how["NEW"] == "not in the atlas"
    assert_frame_equal(atlas.project(query), atlas.project(query.drop(doubtful).rename({"OLD7": GENES[7]})))
    assert atlas.match_genes(query, gene_map={"BOTH": GENES[0]}).iloc[0, :2].tolist() == [GENES[0], "gene map"]


def test_row_numbers_are_not_entrez_ids(atlas):
    with pytest.raises(ValueError, match="Too little overlap"):
        atlas.project(QUERY.reset_index(drop=True))


def test_an_atlas_of_ids_takes_symbols(atlas):
    of_ids = built(WORLD.expression.set_axis(NAMES["Ensembl id"])).add_synonyms(SYNONYMS)
    for query in (QUERY, QUERY.set_axis(NAMES["Entrez id"])):
        assert_frame_equal(of_ids.project(query), atlas.project(QUERY))


def test_synonyms_stay_with_the_atlas(atlas, tmp_path):
    query = QUERY.set_axis(NAMES["Ensembl id"])
    atlas.save(tmp_path / "atlas.h5ad")
    loaded = rna.Atlas.load(tmp_path / "atlas.h5ad")
    assert loaded.children
    for each in (loaded, *loaded.children.values(), atlas.subset(atlas.samples.index[2:])):
        assert_frame_equal(each.project(query), each.project(QUERY))
    loaded.export_html(tmp_path / "page.html", query)
    added = pd.DataFrame({"platform": "new", "dataset": "new"}, query.columns)
    assert_frame_equal(atlas.extend(query, added).ranks, atlas.extend(QUERY, added).ranks)


def test_a_summarized_experiment_is_a_dataset_and_a_query(atlas):
    values, samples = WORLD.expression.to_numpy(), WORLD.samples.loc[WORLD.expression.columns]
    experiment = SummarizedExperiment(
        {"logcounts": values, "reversed": sparse.csr_matrix(values[:, ::-1])},
        row_names=list(GENES),
        column_data=BiocFrame({"label.main": list(samples.lineage), "platform": list(samples.platform)}),
        column_names=["repeated"] * len(samples),
    )
    own = rna.Atlas.build(experiment)
    np.testing.assert_allclose(own.coordinates, atlas.coordinates)
    assert list(own.samples["label.main"]) == list(samples.lineage)
    np.testing.assert_allclose(atlas.project(experiment, layer="reversed"), atlas.project(WORLD.expression)[::-1])
    with pytest.raises(ValueError, match="no assay.*'counts'"):
        rna.Atlas.build(experiment, layer="counts")
    with pytest.raises(ValueError, match="have no names"):
        atlas.project(SummarizedExperiment({"counts": values}))
