"""Peak names, intervals, counting and peak calling, against naive versions."""

import gzip
import shutil
import struct
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from atlas_notebooks import atac
from atlas_notebooks.atac.io import counters, fragment_pass
from atlas_notebooks.atac.io.intervals import merge_peaks, overlaps, parse_peaks, read_peaks
from atlas_notebooks.atac.io.peak_calling import find_macs

DATA = Path(__file__).parents[1] / "data/atac/cell_ranger"
PEAKS = ["chr1:100-300", "chr2:500-700"]
LINES = "chr1\t120\t200\td#A\t4\nchr2\t450\t501\tNA\t1\nchr1\t299\t400\td#A\t1\nchr3\t1\t100000\tNA\t1\n"
intervals = st.builds(
    lambda chrom, start, width: (chrom, start, start + width),
    st.sampled_from(["chr1", "1", "chr2", "chrUn_1_2"]),
    st.integers(0, 60),
    st.integers(1, 15),
)


def table(rows):
    return pd.DataFrame(rows, columns=["chrom", "start", "end"])


def bases(chrom, start, end):
    return {(chrom.removeprefix("chr"), position) for position in range(start, end)}


@given(
    st.from_regex(r"[A-Za-z0-9]{1,4}([_.:-][A-Za-z0-9]{1,3}){0,3}", fullmatch=True),
    st.integers(0, 2**31),
    st.integers(1, 10_000),
    st.sampled_from([":-", "--", "__"]),
)
def test_names_parse_to_what_made_them(chrom, start, width, marks):
    name = f"{chrom}{marks[0]}{start}{marks[1]}{start + width}"
    assert parse_peaks([name]).iloc[0].tolist() == [chrom, start, start + width]


@pytest.mark.parametrize("name", ["CD19", "peak_1", "chr1:600-100", "chr1:5-5"])
def test_other_names_are_refused(name):
    with pytest.raises(ValueError, match=name):
        parse_peaks(["chr1:1-2", name])


@given(st.lists(intervals, min_size=1, max_size=15))
def test_merging_agrees_with_sets_of_bases(rows):
    groups = []
    for row in rows:
        own = bases(*row)
        groups = [group for group in groups if not group & own] + [own.union(*(g for g in groups if g & own))]
    merged, holder = merge_peaks(table(rows))
    found = [bases(*peak) for peak in merged.to_numpy()]
    assert sorted(map(sorted, found)) == sorted(map(sorted, groups))
    assert all(bases(*row) <= found[at] for row, at in zip(rows, holder, strict=True))


@given(st.lists(intervals, min_size=1, max_size=8), st.lists(intervals, min_size=1, max_size=8))
def test_overlaps_agree_with_sets_of_bases(first, second):
    naive = [(i, j) for i, a in enumerate(first) for j, b in enumerate(second) if bases(*a) & bases(*b)]
    assert list(zip(*overlaps(table(first), table(second)), strict=True)) == naive


@pytest.mark.filterwarnings("ignore:.*has no fragments on")
@given(
    lines=st.lists(st.tuples(intervals, st.sampled_from("ABC")), max_size=30),
    peaks=st.lists(intervals, min_size=1, max_size=8, unique=True),
)
def test_counting_agrees_with_a_loop_in_small_blocks(tmp_path_factory, lines, peaks):
    lines = [*lines, (peaks[0], "B")]
    path = tmp_path_factory.mktemp("count") / "fragments.tsv"
    path.write_text("".join(f"{chrom}\t{start}\t{end}\t{cell}\n" for (chrom, start, end), cell in lines))
    cells = sorted({cell for _, cell in lines})
    naive = np.zeros((len(cells), len(peaks)))
    for (chrom, start, end), cell in lines:
        for column, peak in enumerate(peaks):
            naive[cells.index(cell), column] += sum(bases(chrom, at, at + 1) <= bases(*peak) for at in (start, end - 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fragment_pass, "stream_fragments", partial(fragment_pass.stream_fragments, block_size=100))
        patch.setattr(counters, "_MIN_BATCH", 3)
        counted = atac.count_fragments(path, table(peaks))
    assert list(counted.obs_names) == cells
    np.testing.assert_array_equal(counted.X.toarray(), naive)


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        "# id=x\n#\n" + LINES + "# another header\n",
        "chrom\tstart\tend\tbarcode\tcount\n" + LINES,
        "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        LINES.replace("\n", "\t+\n"),
        LINES.replace("\t1\n", "\n").replace("\t4\n", "\n").strip(),
        LINES.replace("\t", " "),
        LINES.replace("\t", ", "),
        LINES.replace("chr", ""),
        LINES.replace("100000", "1e+05"),
    ],
)
def test_fragment_files_as_they_come(tmp_path, text):
    path = tmp_path / "fragments.tsv.gz"
    path.write_bytes(gzip.compress(text.encode()))
    counted = atac.count_fragments(path, PEAKS, ["d#A", "NA"])
    assert counted.X.toarray().tolist() == [[3, 0], [0, 1]]
    assert counted.obs["n_fragments"].tolist() == [2, 2]


def bgzip_block(text):
    deflated = gzip.compress(text.encode(), mtime=0)[10:]
    return b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + struct.pack("<H", len(deflated) + 17) + deflated


def test_bgzip_cut_between_blocks_is_noticed(tmp_path):
    path = tmp_path / "fragments.tsv.bgz"
    path.write_bytes(bgzip_block(LINES) * 2 + bgzip_block(""))
    assert atac.count_fragments(path, PEAKS).X.sum() == 8
    path.write_bytes(path.read_bytes()[:-28])
    with pytest.raises(ValueError, match="bgz'.*truncated"):
        atac.count_fragments(path, PEAKS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"# only a header\n", "no fragments"),
        (LINES[:-9].encode(), "truncated"),
        (gzip.compress(LINES.encode(), mtime=0)[:-10], "truncated"),
        (LINES.replace("120", "x").encode(), "neither a header nor a fragment"),
        (LINES.replace("450", "950").encode(), "start < end"),
        (b"chr1\t1\t200\tall_peak_1\t50\n", "peaks, not fragments"),
    ],
)
def test_bad_fragment_files(tmp_path, content, cause):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(ValueError, match=f"bad'.*{cause}"):
        atac.count_fragments(tmp_path / "bad", PEAKS)


def test_barcodes_and_chromosomes_must_be_those_of_the_file(tmp_path):
    path, flags = tmp_path / "fragments.tsv", tmp_path / "singlecell.csv"
    path.write_text(LINES)
    flags.write_text("barcode,total,is__cell_barcode\nNA,2,0\nd#A,2,1\n")
    assert list(atac.count_fragments(path, PEAKS, flags).obs_names) == ["d#A"]
    with pytest.warns(UserWarning, match="empty rows: 'Z'"):
        assert atac.count_fragments(path, PEAKS, ["Z", "NA"]).X.toarray().tolist() == [[0, 0], [0, 1]]
    with pytest.raises(ValueError, match="None of the barcodes"):
        atac.count_fragments(path, PEAKS, ["A-1"])
    with pytest.raises(ValueError, match="No peak is on a chromosome"):
        atac.count_fragments(path, ["2L:1-500"])


@pytest.mark.parametrize(
    "text",
    [
        "track name=x\n# note\nchr1\t100\t300\nchr2\t500\t700\n",
        "#chrom\tstart\tend\nchr1\t100\t300\nchr2\t500\t700\n",
        "name,Chr,Start,End\na,chr1,100,300\nb,chr2,5e+02,700\n",
        '"seqnames" "start" "end"\n"1" "chr1" 101 300\n"2" "chr2" 501 700\n',
        "chr1_100_300\nchr2_500_700\n",
    ],
)
def test_peak_files(tmp_path, text):
    (tmp_path / "peaks").write_text(text)
    assert list(read_peaks(tmp_path / "peaks").index) == PEAKS


def test_real_fragments_give_the_known_matrix(shared):
    folder = shared / "data/formats/atac/maestro_chr22"
    files = (folder / f"test.{name}.gz" for name in ("fragments.tsv", "peak.narrowPeak", "barcode.txt"))
    counted, any_overlap = atac.count_fragments(*files), atac.read(folder / "test_peak_count.h5")
    assert (counted.shape, counted.X.nnz, any_overlap.X.nnz) == ((100, 4283), 29_739, 29_773)
    assert counted.X.multiply(any_overlap[counted.obs_names, counted.var_names].X).nnz == 29_739


@pytest.mark.skipif(not find_macs(), reason="the optional extra MACS3 is not installed")
def test_called_peaks_are_the_simulated_ones():
    called, truth = atac.call_peaks(DATA / "fragments.tsv.gz", DATA / "barcodes.tsv"), atac.read(DATA)
    ours, theirs = overlaps(called, truth.var)
    assert len(set(ours)) > 0.95 * len(called)
    assert np.isin(np.flatnonzero(truth.X.getnnz(axis=0) >= 20), theirs).mean() > 0.95


def test_absent_macs_names_the_extra(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(ImportError, match=r"\[macs3\]"):
        atac.call_peaks(DATA / "fragments.tsv.gz")
