"""Expression files and sample tables."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from atlas_notebooks import rna

DATA = Path(__file__).parents[1] / "data" / "rna"
TABLE = pd.DataFrame({"s1": [1200.5, 0.25, 3], "s2": [0.0, 7, 4]}, index=["SET", "NA", "CD19"])
CLEAN = "gene,s1,s2\nSET,1200.5,0\nNA,0.25,7\nCD19,3,4\n"
BODY = CLEAN.partition("\n")[2]
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Counts\n" + CLEAN,
    "title with commas": "Counts, donors 1, 2\n" + CLEAN,
    "padded title": "Counts,,\nExported:,today,\n,,\n" + CLEAN,
    "title and blank corner": "Counts, raw\n" + CLEAN.removeprefix("gene"),
    "comments": "# made by a script\n#" + CLEAN,
    "footer": CLEAN + "Total,1203.75,11\n\nExported on Monday\n",
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "quotes": '"' + CLEAN.strip().replace(",", '", "').replace("\n", '"\n"') + '"',
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "sep line": "sep=,\n" + CLEAN,
    "write.table": '"s1" "s2"\n' + BODY.replace(",", " "),
    "write.table with tabs": "s1\ts2\n" + BODY.replace(",", "\t"),
    "row numbers": ",gene,s1,s2\n1,SET,1200.5,0\n2,NA,0.25,7\n5,CD19,3,4\n",
    "description last": 'gene,s1,s2,about\nSET,1200.5,0,"a, b"\nNA,0.25,7,\nCD19,3,4,c d\n',
    "description first": "about,gene,s1,s2\na b,SET,1200.5,0\nc d,NA,0.25,7\ne f,CD19,3,4\n",
    "symbol first": "symbol,gene_id,entrez_id,s1,s2\nA,SET,1,1200.5,0\nB,NA,2,0.25,7\nC,CD19,3,3,4\n",
    "GCT": "#1.2\n3\t2\nName\tDescription\ts1\ts2\nSET\t1\t1200.5\t0\nNA\t2\t0.25\t7\nCD19\t3\t3\t4\n",
    "GCT 1.3": "#1.3\n3\t2\t0\t1\nid\ts1\ts2\ntype\tT\tB\n" + BODY.replace(",", "\t"),
}


def write(folder, text, name="table.txt"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize("habit", SAVED)
def test_every_way_of_saving_gives_the_same_table(tmp_path, habit):
    pd.testing.assert_frame_equal(rna.read(write(tmp_path, SAVED[habit])), TABLE)


def test_workbook(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(book, sheet_name="notes", index=False)
        TABLE.to_excel(book, sheet_name="raw", startrow=2, startcol=1)
    pd.testing.assert_frame_equal(rna.read(tmp_path / "t.xlsx"), TABLE)
    with pd.ExcelWriter(tmp_path / "t.xlsx", mode="a") as book:
        (TABLE * 2).to_excel(book, sheet_name="doubled")
    with pytest.raises(ValueError, match="sheet="):
        rna.read(tmp_path / "t.xlsx")
    pd.testing.assert_frame_equal(rna.read(tmp_path / "t.xlsx", sheet="doubled"), TABLE * 2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gene,1,2\nA,5,6\n", {"1": {"A": 5}, "2": {"A": 6}}),
        ("gene,start,end,GC\nA,5,6,7\n", {"start": {"A": 5}, "end": {"A": 6}, "GC": {"A": 7}}),
        (",symbol,s1\n920,CD4,5\n930,CD19,6\n", {"s1": {"920": 5, "930": 6}}),
        ("Hugo,s1,2\nA,5,6\n", {"s1": {"A": 5}, "2": {"A": 6}}),
        ("entrez,symbol,s1\n920,CD4,5\n930,CD19,6\n", {"s1": {"920": 5, "930": 6}}),
        ("A\t5\nB\t6\n__no_feature\t9\n", {"table": {"A": 5, "B": 6}}),
        ("My counts\n\nA\t5\nB\t6\n", {"table": {"A": 5, "B": 6}}),
        ("E1\tA\t5\nE2\tB\t6\n__ambiguous\t\t9\n", {"table": {"E1": 5, "E2": 6}}),
        ("N_unmapped\t9\t9\t9\nN_noFeature\t9\t9\t9\nA\t5\t1\t4\n", {"table": {"A": 5}}),
        ("Name\tLength\tEffectiveLength\tTPM\tNumReads\nA\t900\t700\t5\t80\n", {"table": {"A": 5}}),
        ("Geneid\tLength\tx/a/out.bam\tx/b/out.bam\nA\t900\t5\t6\n", {"a": {"A": 5}, "b": {"A": 6}}),
    ],
)
def test_headers_and_counting_programs(tmp_path, text, expected):
    assert rna.read(write(tmp_path, text)).to_dict() == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "empty"),
        ("t.csv", "\n \n", "empty"),
        ("t.csv", "gene,s1\n", "no rows"),
        ("t.csv", CLEAN[:-3], "truncated"),
        ("t.csv", CLEAN[:-6], "truncated"),
        ("t.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-12], "truncated"),
        ("t.csv", CLEAN.replace("0.25", "#DIV/0!"), "among its numbers"),
        ("t.csv", BODY, "no names"),
        ("t.csv", CLEAN.replace("s2", ""), "no heading"),
        ("t.csv", "gene,baseMean,log2FoldChange\nA,1,2\n", "differential"),
        ("t.csv", "sample,platform,age\ns1,array,30\n", "read_samples"),
        ("t.gct", SAVED["GCT"].rpartition("CD19")[0], "truncated"),
        ("t.txt", '!Series_title\t"x"\n!series_matrix_table_begin\n"ID_REF"\t"GSM1"\n"a"\t1\n', "truncated"),
        ("t.xlsx", CLEAN, "not a workbook"),
        ("t.h5ad", CLEAN, "another kind"),
        ("t.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text table"),
    ],
)
def test_bad_files_are_named_with_the_cause(tmp_path, name, content, cause):
    with pytest.raises(ValueError, match=f"{name}'.*{cause}"):
        rna.read(write(tmp_path, content, name))


def test_folder_joins_by_gene_and_reports_what_it_skips(tmp_path):
    write(tmp_path, "A\t1\nB\t2\nC\t3\n", "d1.rep1.counts.txt")
    write(tmp_path, gzip.compress(b"feature\tcount\nB\t20\nA\t10\n"), "d1.rep2.tsv.gz")
    write(tmp_path, "sample,platform\nd1.rep1,seq\n", "samples.csv")
    with pytest.warns(UserWarning, match="samples.csv"):
        table = rna.read(tmp_path)
    assert list(table.columns) == ["d1.rep1", "d1.rep2"]
    np.testing.assert_array_equal(table.loc[["A", "B", "C"]], [[1, 10], [2, 20], [3, np.nan]])


def test_gene_names_from_a_column_or_a_map(tmp_path):
    path = write(tmp_path, "id,symbol,s1\np1,CD4,5\np2,CD4,9\np3,,1\n")
    assert list(rna.read(path, gene_column="symbol").index) == ["CD4", "CD4", "p3"]
    with pytest.warns(UserWarning, match="largest"):
        mapped = rna.read(path, gene_map=write(tmp_path, "probe;gene\np1;CD4\np2;CD4\n", "map.csv"))
    assert mapped["s1"].to_dict() == {"CD4": 9, "p3": 1}


def test_dates_in_a_workbook_are_reported(tmp_path):
    TABLE.rename(index={"SET": pd.Timestamp("2024-09-02")}).to_excel(tmp_path / "t.xlsx")
    with pytest.warns(UserWarning, match="Excel.*2024-09-02"):
        rna.read(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    "text",
    [
        "sample,platform,age\n01,array one,3.5\n02,seq,4\n",
        "Samples\n\nplatform;Sample ID;age\narray one ;01;3,5\n;;\nseq;02;4\n",
        '"platform" "age"\n"01" "array one" 3.5\n"02" "seq" 4\n',
    ],
)
def test_sample_tables(tmp_path, text):
    expected = pd.DataFrame({"platform": ["array one", "seq"], "age": [3.5, 4]}, index=["01", "02"])
    pd.testing.assert_frame_equal(rna.read_samples(write(tmp_path, text)), expected)


def test_doubtful_sample_tables(tmp_path):
    with pytest.raises(ValueError, match="repeated: 's1'"):
        rna.read_samples(write(tmp_path, "sample,type\ns1,T\ns1,B\n"))
    with pytest.warns(UserWarning, match="look alike"):
        rna.read_samples(write(tmp_path, "sample,platform\ns1,seq\ns2,SEQ\n"))


@pytest.mark.filterwarnings("ignore::atlas_notebooks.common.exceptions.DroppedDataWarning")
def test_example_files_make_an_atlas_that_labels_the_query():
    samples = rna.read_samples(DATA / "samples.tsv")
    atlas = rna.Atlas.build(rna.read(DATA / "datasets"), samples, platform="platform", dataset="dataset")
    calls = atlas.annotate(rna.read(DATA / "bulk_query.csv"), by="lineage")["label"].astype(str)
    assert (calls == rna.read_samples(DATA / "bulk_query_truth.tsv")["lineage"]).mean() >= 0.9
    assert rna.read(DATA / "single_cells.h5ad").obs.equals(rna.read_samples(DATA / "single_cells.h5ad"))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GSE55235_series_matrix.txt.gz", {"comment": "!"}),
        ("Leukemia_hgu95av2.gct", {"skiprows": 2}),
        ("featureCounts.txt", {"skiprows": 1}),
        ("htseq_232902658.txt", {"header": None}),
        ("htseq_counts.tsv", {}),
    ],
)
def test_real_tables_agree_with_pandas(shared, name, options):
    path = shared / "data/formats/rna" / name
    expected = pd.read_table(path, index_col=0, **options).select_dtypes("number")
    expected = expected[~expected.index.str.startswith("__")].drop(columns="Length", errors="ignore")
    table = rna.read(path)
    assert list(table.index) == list(expected.index)
    np.testing.assert_allclose(table, expected)


def test_real_series_with_no_table_is_explained_and_has_samples(shared):
    path = shared / "data/formats/rna/GSE99709_series_matrix.txt.gz"
    with pytest.raises(ValueError, match="empty.*supplementary"):
        rna.read(path)
    assert rna.read_samples(path)["platform_id"].tolist() == ["GPL17021"] * 12


@pytest.mark.parametrize(
    ("h5", "folder", "shape"),
    [
        ("1.2.0/filtered_gene_bc_matrices_h5.h5", "1.2.0/filtered_gene_bc_matrices", (12, 343)),
        ("3.0.0/filtered_feature_bc_matrix.h5", "3.0.0/filtered_feature_bc_matrix", (1107, 507)),
    ],
)
def test_real_10x_file_and_folder_agree(shared, h5, folder, shape):
    first, second = (rna.read(shared / "data/formats/rna/10x" / name).to_df() for name in (h5, folder))
    assert first.shape == shape
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize("text", ['sample,region\ns1,NA\ns2,"EU"\n', '"","region"\n"s1","NA"\n"s2","EU"\n'])
def test_the_label_na_stays_text_unless_r_wrote_it_for_a_gap(tmp_path, text):
    path = tmp_path / "samples.csv"
    path.write_text(text)
    with pytest.warns(UserWarning, match="'region' has the label 'NA'"):
        assert list(rna.read_samples(path)["region"]) == ["NA", "EU"]
    path.write_text('"","region"\n"s1",NA\n"s2","EU"\n')
    assert list(rna.read_samples(path)["region"].isna()) == [True, False]
