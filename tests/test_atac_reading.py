"""Reading, filtering and combining peak matrices."""

import gzip
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, read_h5ad
from scipy import sparse

from atlas_notebooks import atac
from atlas_notebooks.atac.io.intervals import peak_names, peak_table

DATA = Path(__file__).parents[1] / "data/atac"


def cells(counts, peaks, names=("A", "B"), **obs):
    return AnnData(np.array(counts), pd.DataFrame(obs, index=list(names)), pd.DataFrame(index=peaks))


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(DATA / "cell_ranger", tmp_path / "run"))


def test_folder_is_the_count_of_its_fragments(folder):
    counted = atac.count_fragments(folder / "fragments.tsv.gz", folder / "peaks.bed", folder / "barcodes.tsv")
    pd.testing.assert_frame_equal(atac.read(folder).to_df(), counted.to_df())
    for name in ("peaks.bed", "barcodes.tsv"):
        (folder / f"GSM1_{name}.gz").write_bytes(gzip.compress((folder / name).read_bytes().replace(b"\n", b"\r\n")))
    (folder / "GSM1_matrix.mtx").write_bytes(gzip.decompress((folder / "matrix.mtx.gz").read_bytes()))
    pd.testing.assert_frame_equal(atac.read(folder / "GSM1_matrix.mtx").to_df(), counted.to_df())
    with pytest.raises(ValueError, match="several matrices"):
        atac.read(folder)


@pytest.mark.parametrize("name", ["matrix.mtx.gz", "barcodes.tsv", "peaks.bed"])
def test_damaged_folders(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-60])
    with pytest.raises(ValueError, match="(?i)run.*truncated"):
        atac.read(folder)
    (folder / name).unlink()
    with pytest.raises(ValueError, match=f"there is no .*{name.split('.')[0]}"):
        atac.read(folder)


def test_matrix_too_large_is_refused_from_its_header(folder):
    header = b"%%MatrixMarket matrix coordinate integer general\n9 9 900000000000\n"
    (folder / "matrix.mtx.gz").write_bytes(gzip.compress(header))
    with pytest.raises(MemoryError, match="GB.*filtered"):
        atac.read(folder)


def test_multiome_h5_is_split(tmp_path):
    matrix = sparse.csr_matrix([[9, 0, 1, 7], [0, 4, 2, 0]])
    names = ["TBCE", "TBCE", "chr1:1-5", "CD4_protein"]
    types = ["Gene Expression", "Gene Expression", "Peaks", "Antibody Capture"]
    with h5py.File(tmp_path / "m.h5", "w") as file:
        group = file.create_group("matrix")
        group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr, shape=[4, 2], barcodes=["A", "B"])
        group.create_group("features").update(id=names, name=names, feature_type=types)
    with pytest.warns(UserWarning, match="Antibody"):
        adata = atac.read(tmp_path / "m.h5")
    assert adata.to_df().to_dict() == {"chr1:1-5": {"A": 1, "B": 2}}
    assert list(adata.uns["rna_genes"]) == ["TBCE", "TBCE-1"]
    assert adata.obsm["rna"].toarray().tolist() == [[9, 0], [0, 4]]


def test_wrong_kinds_of_file(tmp_path):
    (tmp_path / "cut.h5ad").write_bytes((DATA / "donor1.h5ad").read_bytes()[:9999])
    cells([[1], [2]], ["ACTB"]).write_h5ad(tmp_path / "rna.h5ad")
    causes = {"cut.h5ad": "truncated", "rna.h5ad": "rna.read", DATA / "cell_ranger/fragments.tsv.gz": "count_fragments"}
    for path, cause in causes.items():
        with pytest.raises(ValueError, match=f"{Path(path).name}.*{cause}"):
            atac.read(tmp_path / path)


def test_real_multiome_container(shared):
    adata = atac.read(shared / "data/formats/atac/muon_multiome/test_rna_atac.h5mu")
    assert (adata.shape, adata.obsm["rna"].shape, adata.obsm["rna"].nnz) == ((1000, 174), (1000, 45), 14_512)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_filter_counts_peaks_not_reads_and_reports(form):
    adata = AnnData(form(np.array([[9, 0, 0], [1, 1, 0], [1, 1, 1]])))
    with pytest.raises(ValueError, match="1,000 open peaks.*Nothing was removed"):
        atac.filter_cells(adata, min_peaks=1000)
    with pytest.warns(UserWarning, match="1 of 3"):
        dropped = atac.filter_cells(adata, min_peaks=2)
    assert (dropped["n_peaks"].to_dict(), list(adata.obs_names)) == ({"0": 1}, ["1", "2"])


@pytest.mark.filterwarnings("ignore:Observation names")
def test_combine_merges_marks_gaps_and_survives_saving(tmp_path):
    a = cells([[1, 2, 3], [0, 0, 4]], ["chr1:0-50", "chr1:60-99", "chrUn_x:5-9"], batch=["x", "y"], kept=[True, False])
    b = cells([[5, 6], [7, 0]], ["Un_x_4_8", "1-10-70"], names="AC", batch=[1, 2])
    c = cells([[8], [9]], ["chr1_0_99"], names="DD")
    a.obsm["rna"], a.uns["rna_genes"], a.obsm["X_guide"] = sparse.eye(2, format="csr"), ["G", "H"], np.ones((2, 2))
    c.obsm["rna"], c.uns["rna_genes"], c.obsm["X_guide"] = np.array([[3], [4]]), ["H"], np.ones((2, 1))
    atac.combine({"a": a, "b": b, 3: c}).write_h5ad(tmp_path / "all.h5ad")
    both = read_h5ad(tmp_path / "all.h5ad")
    assert both.to_df().to_dict("list") == {"chr1:0-99": [3, 0, 6, 0, 8, 9], "chrUn_x:4-9": [3, 4, 5, 7, 0, 0]}
    assert both.varm["measured"].to_dict("list") == {"a": [True, True], "b": [True, True], "3": [True, False]}
    assert both.obs_names.is_unique and "".join(both.obs["barcode"]) == "ABACDD"
    assert list(both.obs["original_batch"][:4]) == ["x", "y", "1", "2"]
    assert list(both.uns["rna_genes"]) == ["G", "H"]
    assert both.obsm["rna"][::2].toarray().tolist() == [[1, 0], [0, 0], [0, 3]]
    np.testing.assert_array_equal(both.obsm["X_guide"][::2], [[1, 1], [np.nan, np.nan], [1, 0]])
    assert a.X.tolist() == [[1, 2, 3], [0, 0, 4]] and list(a.obs["batch"]) == ["x", "y"]
    assert not atac.combine({"old": both, "new": b}).varm["measured"].loc["chrUn_x:4-9", "old"]


def test_equal_peak_sets_are_kept_even_if_they_overlap():
    a = cells(np.array([[200, 1], [3, 4]], np.uint8), ["chr1:0-50", "chr1:25-75"])
    both = atac.combine({"a": a, "b": cells([[5, 6], [7, 8]], ["1_25_75", "1_0_50"], names="CD")})
    assert both.to_df().to_dict("list") == {"chr1:0-50": [200, 3, 6, 8], "chr1:25-75": [1, 4, 5, 7]}
    assert list(both.obs_names) == list("ABCD") and "measured" not in both.varm


def test_recounting_recovers_peaks_that_were_not_called():
    whole, path = atac.read(DATA / "cell_ranger"), DATA / "cell_ranger/fragments.tsv.gz"
    parts = {"a": whole[:25, 100:], "b": whole[25:, :-100]}
    both = atac.combine(parts, fragments={"a": path, "b": path})
    pd.testing.assert_frame_equal(both.to_df(), whole.to_df())
    assert "measured" not in both.varm
    assert (~atac.combine(parts, fragments={"a": path}).varm["measured"]).sum().to_dict() == {"a": 0, "b": 100}
    renamed = whole.copy()
    renamed.obs_names = ["stranger", *whole.obs_names[1:]]
    with pytest.raises(ValueError, match="'stranger'.*another dataset"):
        atac.combine({"a": renamed}, fragments={"a": path})


def test_other_builds_are_refused_even_where_peaks_are_dense():
    a, b = (atac.read(DATA / f"donor{number}.h5ad", backed=True) for number in (1, 2))
    peaks = peak_table(b)
    peaks[["start", "end"]] += 54_321
    moved = AnnData(b.X[:], var=pd.DataFrame(index=peak_names(peaks)))
    with pytest.raises(ValueError, match="'moved'.*genome builds"):
        atac.combine({"moved": moved, "a": a, "b": b})
    assert atac.combine({"a": a, "moved": moved}, min_overlap=0).X.sum() == a.X[:].sum() + b.X[:].sum()


def test_windows_on_different_grids_are_not_chained():
    grids = {k: cells(np.ones((2, 300)), [f"1:{s}-{s + 10}" for s in range(k, 3000, 10)]) for k in (0, 5)}
    with pytest.raises(ValueError, match="different grids"):
        atac.combine(grids)


def test_real_peaks_of_one_build_combine_and_of_two_do_not(shared):
    def dataset(path):
        peaks = peak_table(shared / "data/formats/atac" / path).query("chrom == 'chr22'")
        return cells(np.ones((2, len(peaks))), peaks.index.tolist())

    hg38, hg19 = dataset("maestro_chr22/test.peak.narrowPeak.gz"), dataset("cellranger_mtx_no_matrix/peaks.bed")
    marrow = atac.read(shared / "data/atac/buenrostro_2donors.h5ad")[:2]
    assert atac.combine({"pbmc": hg19, "marrow": marrow}).n_obs == 4
    with pytest.raises(ValueError, match="genome builds"):
        atac.combine({"hg19": hg19, "hg38": hg38})
