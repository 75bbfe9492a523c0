"""Reading a sample sheet, and the mistakes in one that must stop a run at its start."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from atlas_notebooks.common.exceptions import SuspectInputWarning
from atlas_notebooks.workflows.sample_sheets import SampleSheet

RUN = Path(__file__).resolve().parents[1] / "data/atac/cell_ranger"


@pytest.fixture
def read(tmp_path):
    for name in "ab":
        shutil.copy(RUN / "fragments.tsv.gz", tmp_path / f"{name}.gz")
    shutil.copy(RUN / "peaks.bed", tmp_path)
    barcodes = (RUN / "barcodes.tsv").read_text().split()
    for name, own in {"first": barcodes[:10], "rest": barcodes[10:]}.items():
        (tmp_path / f"{name}.txt").write_text("\n".join(own))

    def read(text):
        (tmp_path / "sheet.csv").write_text(text)
        return SampleSheet.read(tmp_path / "sheet.csv")

    return read


def test_a_sheet_as_people_save_it(read, tmp_path):
    sheet = read("My study\n\nAge;Sample ID;Fragment file;PEAKS\n54,5;007;a.gz;peaks.bed\n;;;\n61;008; b.gz ;\n")
    assert sheet.files["fragments"] == {"007": tmp_path / "a.gz", "008": tmp_path / "b.gz"}
    assert sheet.files["peaks"] == {"007": tmp_path / "peaks.bed"} and not sheet.files["barcodes"]
    obs = sheet.annotated(pd.DataFrame({"sample": ["008", "007", "008"], "Age": 0}))
    assert obs["Age_of_sample"].tolist() == [61, 54.5, 61] and not obs["Age"].any()


def test_samples_may_share_a_file_but_no_cells(read):
    assert len(read("sample,fragments,barcodes\nx,a.gz,first.txt\ny,a.gz,rest.txt").about) == 2
    for second in ("first.txt", ""):
        with pytest.raises(ValueError, match="would count twice"):
            read(f"sample,fragments,barcodes\nx,a.gz,first.txt\ny,./a.gz,{second}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,file\nx,a.gz", "needs a column called 'fragments'"),
        ("donor,fragments\nx,a.gz", "needs a column called 'sample'"),
        ("sample,fragments,Fragment\nx,a.gz,b.gz", "could each be 'fragments'"),
        ("sample,fragments\nx,a.gz\nx,b.gz", "blank or repeated: 'x'. Mend them.$"),
        ("sample,fragments,donor\nx,a.gz,1\ny,,2", "'y' have no fragment file"),
        ("sample,fragments\nx,a.gz\ny,c.gz", r"c.gz' \(sample 'y'\)"),
        ("sample,fragments\nx/1,a.gz", "without '/'"),
        ("sample,fragments\nx,a.gz\ny,peaks.bed", "peaks.bed"),
        ("sample,fragments,peaks\nx,a.gz,first.txt", "first.txt"),
    ],
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises((ValueError, OSError), match=message):
        read(text)


def test_a_misspelt_column_of_files_is_noticed(read):
    with pytest.warns(SuspectInputWarning, match="'peeks' names files"):
        read("sample,fragments,peeks\nx,a.gz,peaks.bed")


def test_two_samples_of_one_donor_are_one_replicate():
    about = pd.DataFrame({"state": list("aabb"), "Donor": [1, 1, 2, 3]}, pd.Index(list("wxyz"), name="sample"))
    with pytest.raises(ValueError, match="'Donor' there are {'a': 1, 'b': 2}"):
        SampleSheet({}, about).replicate_key("state")
    assert SampleSheet({}, about.drop(columns="Donor")).replicate_key("state") == "sample"
