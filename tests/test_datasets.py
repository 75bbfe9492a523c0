"""The public sets, read from a filled download folder, against tidy copies that were made independently."""

import re
from pathlib import Path

import anndata as ad
import bioframe
import numpy as np
import pandas as pd
import pooch
import pytest
from test_workflows import run

from atlas_notebooks import atac, datasets, rna
from atlas_notebooks.atac.io.intervals import overlaps, peak_table
from atlas_notebooks.datasets import blood
from atlas_notebooks.datasets.downloads import own_table

pytestmark = pytest.mark.slow
ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="module")
def tidy(shared):
    """The folder of tidy copies. While it is in use nothing can be downloaded, and the downloads must not change."""

    def state():
        return {path: path.stat().st_mtime_ns for path in [shared / "downloads", *(shared / "downloads").iterdir()]}

    before = state()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pooch.Pooch, "fetch", lambda _, name: pytest.fail(f"{name} would be downloaded"))
        yield shared / "data"
    assert state() == before


@pytest.fixture(scope="module")
def atlas(tidy):
    return datasets.blood_atlas()


def table(path):
    return pd.read_csv(path, sep="\t", index_col=0)


def test_each_label_has_one_parent_and_terms_name_labels():
    labels, terms = own_table("blood_labels"), datasets.cell_ontology()
    assert labels.index.is_unique and terms.index.is_unique and terms.id.is_unique
    for finer, broader in [("subtype", "cell_type"), ("cell_type", "lineage")]:
        assert labels.groupby(finer)[broader].nunique(dropna=False).max() == 1
    assert set(terms.index) <= set(labels.stack())


def test_the_atlas_has_the_ranks_and_lineages_of_the_tidy_collection(atlas, tidy):
    assert atlas.samples.dataset.nunique() == 19 and list(atlas.children) == ["myeloid", "lymphoid"]
    assert atlas.samples[["study", "host_licence"]].notna().all(axis=None)
    for name, ours in atlas.samples.groupby("dataset"):
        samples = table(tidy / "rna" / name / "samples.tsv").query("role == 'atlas'")
        samples = samples.drop("gse93777:B.cells", errors="ignore")
        assert list(ours.lineage) == list(samples.lineage), name
        values = table(tidy / "rna" / name / "expression.tsv.gz")[samples.index].set_axis(ours.index, axis=1)
        genes = values.index.intersection(atlas.ranks.index)
        assert len(genes) > 8800
        assert values.loc[genes].rank().corrwith(atlas.ranks.loc[genes, ours.index]).min() > 0.995, name
    inferred = table(tidy / "rna/speake/samples.tsv").cell_type
    assert (pd.crosstab(inferred, atlas.samples.cell_type[inferred.index]).max(axis=1) == 18).all()


def test_every_profile_is_of_abundances(atlas):
    assert atlas.ranks.loc[["ACTB", "GAPDH", "B2M", "EEF1A1", "UBC", "PPIA"]].median().min() > 0.85


def test_later_calls_build_nothing_and_share_nothing(atlas, monkeypatch):
    monkeypatch.setattr(blood, "_build", lambda: pytest.fail("it was built again"))
    again = datasets.blood_atlas()
    assert again is not atlas and again.ranks.equals(atlas.ranks)
    pd.testing.assert_frame_equal(again.samples, atlas.samples)
    assert again.synonyms.equals(atlas.synonyms)


def test_real_names_match(atlas):
    def matched(*names):
        return atlas.match_genes(pd.Series(1.0, names))

    assert list(matched("ENSG00000010610.9", "ENST00000011653", "HIST1H1C", "cd14").gene) == [
        "CD4",
        "CD4",
        "H1-2",
        "CD14",
    ]
    assert list(matched("920", "929", "3006").gene) == ["CD4", "CD14", "H1-2"]
    assert matched("QARS", "CD4").loc["QARS", ["how", "could_be"]].tolist() == ["ambiguous", "EPRS1 or QARS1"]


def test_pbmc3k_keeps_its_renamed_genes(atlas, tidy):
    cells, expected = datasets.pbmc3k(), ad.read_h5ad(tidy / "rna/pbmc3k.h5ad")
    assert (cells.X != expected.X).nnz == 0 and list(cells.obs.lineage) == list(expected.obs.lineage)
    found = atlas.match_genes(cells).query("how == 'earlier symbol'").gene
    theirs = pd.Series(expected.var_names, cells.var_names)[found.index]
    assert len(found) > 130 and (found == theirs).mean() > 0.9


def test_the_readme_labels_a_study_that_the_atlas_lacks(atlas, tidy, tmp_path, monkeypatch):
    samples = table(tidy / "rna_queries/hpa_blood_mean/samples.tsv").query("lineage != 'mixed blood'")
    table(tidy / "rna_queries/hpa_blood_mean/expression.tsv.gz")[samples.index].to_csv(tmp_path / "counts.csv")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    (example,) = [each for each in examples if "blood_atlas" in each]
    monkeypatch.chdir(tmp_path)
    exec(example, names := {})
    lineages = atlas.samples.groupby("cell_type").lineage.first()
    assert (names["calls"].closest.astype(str).map(lineages) == samples.lineage).mean() > 0.85
    assert (tmp_path / "explorer.html").exists()


@pytest.mark.parametrize(
    ("load", "name"),
    [
        (lambda: datasets.sorted_pbmc(), "rna/zheng_sorted"),
        (lambda: datasets.marrow(), "atac/granja_bmmc"),
        (lambda: datasets.forebrain(), "atac/preissl_forebrain"),
        (lambda: datasets.snare_cortex()[0], "atac/snare_cortex"),
        (lambda: datasets.snare_cortex()[1], "atac/snare_cortex_rna"),
    ],
)
def test_cells_are_those_of_the_tidy_copies(tidy, load, name):
    cells, expected = load(), ad.read_h5ad(tidy / f"{name}.h5ad")
    assert sorted(cells.var_names) == sorted(names := expected.var.get("original_symbol", expected.var_names))
    assert (cells[:, list(names)].X != expected.X).nnz == 0
    assert cells.obs.astype(str).equals(expected.obs[cells.obs.columns].astype(str))


def test_the_progenitors_are_one_of_the_two_donors(tidy):
    cells, both = datasets.progenitors(), ad.read_h5ad(tidy / "atac/buenrostro_2donors.h5ad")
    donor, peaks = both[both.obs.batch == "BM0828"], both.var_names.intersection(cells.var_names)
    assert cells.shape == (533, 35983) and len(peaks) > 20_000

    def profiles(adata):
        return set(zip(adata.obs.cell_type, (tuple(row.nonzero()[1]) for row in adata[:, peaks].X), strict=True))

    assert profiles(cells) == profiles(donor)


def test_the_mixtures_have_the_measured_fractions(tidy):
    expression, fractions = datasets.blood_mixtures()
    expected = table(tidy / "rna_queries/finotello/fractions.tsv")
    expected = expected[["NK.cells", "B.cells", "Monocytes", "Neutrophils", "T.cells.CD8", "T.cells.CD4"]]
    assert list(fractions.columns) == ["NK", "B", "monocyte", "neutrophil", "CD8 T", "CD4 T"]
    assert list(fractions.index) == list(expression.columns)
    np.testing.assert_allclose(fractions.sort_values("NK"), expected.sort_values("NK.cells"))


def test_gene_starts_count_from_zero_and_blacklists_open(tidy):
    genes = datasets.gene_starts("hg38").set_index("gene")
    # Ensembl gives TSPAN6 as X:100627108-100639991 on the minus strand, counted from 1.
    assert genes.loc["TSPAN6", ["chrom", "start", "end", "tss"]].tolist() == ["chrX", 100627107, 100639991, 100639990]
    assert genes.gene_id.is_unique and genes.chrom.nunique() == 25
    assert datasets.blacklist("hg19").iloc[0].tolist() == ["chr10", 38726200, 42489100]
    with pytest.raises(ValueError, match="hg19.*hg38.*mm10"):
        datasets.blacklist("GRCh99")


@pytest.mark.parametrize(
    ("genome", "cells"),
    [
        ("hg19", "atac/granja_bmmc.h5ad"),
        ("hg38", "formats/atac/maestro_chr22/test_peak_count.h5"),
        ("mm10", "atac/snare_cortex.h5ad"),
    ],
)
def test_a_genome_fits_its_chromosomes_and_its_starts_are_open_in_real_cells(tidy, genome, cells):
    genes, regions = datasets.gene_starts(genome), datasets.blacklist(genome)
    for other in ["hg19", "hg38", "mm10"]:
        sizes = bioframe.assembly_info(other).chromsizes
        for features in (genes, regions):
            assert (features.end > features.chrom.map(sizes)).any() == (other != genome)
    written = pd.read_table(*datasets.fetch(f"blacklist_{genome}"), header=None)
    assert regions.to_numpy().tolist() == written[[0, 1, 2]].to_numpy().tolist()

    peaks, coding = peak_table(atac.read(tidy / cells)), genes.query("biotype == 'protein_coding'")
    starts, ends = (
        len(overlaps(peaks, coding.assign(start=base, end=base + 1))[0])
        for base in (coding.tss, coding.start + coding.end - 1 - coding.tss)
    )
    assert starts > 2 * ends > 0


def test_the_workflow_takes_the_atlas_by_name_and_a_table_of_ensembl_ids(atlas, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rna.read(*datasets.fetch("speake")).iloc[:, :4].to_csv("counts.csv")
    run("annotate_samples", atlas="blood", query="counts.csv")
    assert list(table("out/annotations.tsv").label) == list(atlas.samples.query("dataset == 'speake'").lineage[:4])
    assert (table("out/gene_names.tsv").how == "Ensembl id").sum() > 9000
    assert "GSE24759" in Path("out/report.html").read_text("utf-8")
