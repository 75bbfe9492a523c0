"""Safe writing, and tables as people save them."""

import gzip

import numpy as np
import pandas as pd
import pytest

from atlas_notebooks import rna
from atlas_notebooks.common.files import atomic_write, file_names, write_table
from atlas_notebooks.common.tables.numbers import to_numbers
from atlas_notebooks.common.tables.parsing import parse_table


def test_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "result.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path, overwrite=True) as draft:
        draft.write_text("new")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_overwriting_is_asked_for_and_keeps_permissions(tmp_path):
    path = tmp_path / "private.csv"
    path.write_text("old")
    path.chmod(0o600)
    with pytest.raises(FileExistsError):
        write_table(pd.DataFrame({"a": [1]}), path)
    write_table(pd.DataFrame({"a": [1]}), path, overwrite=True, index=False)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("a\n1\n", 0o600)


def test_file_names_are_short_distinct_and_stay_in_their_folder(tmp_path):
    labels = ["CD4+ T", "../up", "L2/3", "L2_3", "b", "B", "", "Con", 7, "é" * 300, "é" * 301]
    names = file_names(labels)
    assert names[:9] == ["CD4+_T", "_._up", "L2_3", "L2_3_", "b", "B_", "_", "Con_", "7"]
    for name in names:
        (tmp_path / f"{name}.bw").touch(exist_ok=False)
    assert len(list(tmp_path.iterdir())) == len(labels)


def test_no_written_cell_is_a_formula(tmp_path):
    table = pd.DataFrame({"=h": pd.Categorical(["@x", "+"]), "n": [-1.5, 2]}, index=pd.Index(["-a", "b"], name="=i"))
    write_table(table, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().splitlines() == ["'=i,'=h,n", "'-a,'@x,-1.5", "b,+,2.0"]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.xlsx"])
def test_written_sample_table_reads_back(tmp_path, name):
    table = pd.DataFrame({"treatment": ["-LPS", "=1+1", "None"], "dose": [1, 2, 3]}, index=["007", "-s2", "s3"])
    write_table(table, tmp_path / name)
    pd.testing.assert_frame_equal(rna.read_samples(tmp_path / name), table)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "2"], [1.5, 2]),
        (["1.200,5", "3"], [1200.5, 3]),
        (["1,200.5", "3"], [1200.5, 3]),
        (["1 200,5", "−3"], [1200.5, -3]),
        (["1.234.567.890", "1.000"], [1234567890, 1000]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["7,123", "8,500"], [7.123, 8.5]),
        (["1,5e-03", "NA"], [0.0015, np.nan]),
        (["-Inf", "2.125"], [-np.inf, 2.125]),
    ],
)
def test_decimal_and_thousands_marks(cells, expected):
    text = "gene\tvalue\n" + "".join(f"g{row}\t{cell}\n" for row, cell in enumerate(cells))
    np.testing.assert_array_equal(to_numbers(parse_table(text))["value"], expected)


@pytest.mark.parametrize("text", ["gene\ts\nA\t1,204\nB\t7\n", "gene;s\nA;1.204\nB;7\n", "gene\ts\nA\t1.204\nB\t383\n"])
def test_ambiguous_marks_are_not_guessed(text):
    with pytest.raises(ValueError, match="decimal="):
        to_numbers(parse_table(text))


@pytest.mark.parametrize("label", ["γδ T", "Бему", "患监", "−1"])
def test_utf8_is_never_taken_for_another_encoding(tmp_path, label):
    (tmp_path / "samples.csv").write_text(f"sample,kind\ns1,{label}\ns2,B\n", "utf-8")
    assert rna.read_samples(tmp_path / "samples.csv").loc["s1", "kind"] == label


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    path = tmp_path / "samples.txt.gz"
    path.write_bytes(gzip.compress("sample\ttype\ns1\tNaïve B\ns2\t5 µg\n".encode(encoding)))
    assert rna.read_samples(path)["type"].tolist() == ["Naïve B", "5 µg"]
