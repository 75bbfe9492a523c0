"""Quality metrics, tiles, gene activity, bigWig files and the peaks of clusters, against naive versions."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from anndata import read_h5ad
from hypothesis import given
from hypothesis import strategies as st

from atlas_notebooks import atac, simulate
from atlas_notebooks.atac.biology.fragments.cluster_peaks import merge_summits
from atlas_notebooks.atac.io import counters, fragment_pass, grouped_cuts
from atlas_notebooks.atac.io.intervals import overlaps
from atlas_notebooks.atac.io.peak_calling import find_macs

GENES = pd.DataFrame(
    [
        ("plus", "1", 3000, 6000, "+"),
        ("plus", "1", 4000, 7000, "+"),
        ("plus", "1", 15000, 15500, "+"),
        ("minus", "1", 5000, 9000, "-"),
        ("edge", "2", 500, 2500, "+"),
    ],
    columns=["gene", "chrom", "start", "end", "strand"],
)
REGIONS = {
    "plus": {("chr1", at) for at in [*range(1000, 7000), *range(13000, 15500)]},
    "minus": {("chr1", at) for at in range(5000, 11000)},
    "edge": {("chr2", at) for at in range(2500)},
}
PEAKS = pd.DataFrame(
    [("chr1", 900, 1400), ("chr1", 1200, 1300), ("chr1", 6900, 13100), ("chr2", 2500, 2900)],
    columns=["chrom", "start", "end"],
)
BLACKLIST = pd.DataFrame({"chrom": ["chr10"], "start": [1999], "end": [3000]})


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    stream = fragment_pass.stream_fragments
    monkeypatch.setattr(fragment_pass, "stream_fragments", partial(stream, block_size=40_000))
    monkeypatch.setattr(counters, "_MIN_BATCH", 1000)
    monkeypatch.setattr(counters, "_PAGE", 4)
    monkeypatch.setattr(grouped_cuts, "_CHUNK", 500)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """An unsorted file, its lines, and a row for each of its cuts."""
    rng, n = np.random.default_rng(0), 8000
    start = rng.integers(0, 16_000, n)
    lines = pd.DataFrame({"chrom": rng.choice(["chr10", "chr2", "chr1", "chrM"], n), "start": start})
    lines = lines.assign(end=start + rng.integers(1, 500, n), barcode=rng.choice(list("ABCDEF"), n))
    lines.to_csv(path := tmp_path_factory.mktemp("sample") / "fragments.tsv", sep="\t", header=False, index=False)
    return (
        path,
        lines,
        pd.concat([lines.assign(at=lines["start"]), lines.assign(at=lines["end"] - 1)], ignore_index=True),
    )


@pytest.fixture(scope="module")
def cells(sample):
    adata = atac.count_fragments(sample[0], PEAKS, list("EDCBA"))
    adata.obs["cluster"] = ["T", "t", "T", "../L2/3", "t"]
    return adata


def touches(lines, intervals):
    each = [(lines["chrom"] == c) & (lines["start"] < e) & (lines["end"] > s) for c, s, e in intervals.to_numpy()]
    return np.any(each, axis=0)


def test_metrics_follow_their_definitions(sample, tmp_path):
    path, lines, cuts = sample
    table = atac.qc(path, GENES, PEAKS, blacklist=BLACKLIST)
    sites = [("chr1", 3000, 1), ("chr1", 4000, 1), ("chr1", 15000, 1), ("chr1", 8999, -1), ("chr2", 500, 1)]
    near = pd.concat([cuts.assign(offset=(cuts["at"] - at) * way)[cuts["chrom"] == c] for c, at, way in sites])
    for barcode, own in lines.groupby("barcode"):
        nuclear, away = own[own["chrom"] != "chrM"], near["offset"][near["barcode"] == barcode].abs()
        length = nuclear["end"] - nuclear["start"]
        expected = {
            "n_fragments": len(own),
            "tss_enrichment": (away <= 5).sum() / 11 / (away.between(1901, 2000).sum() / 200 + 0.1),
            "nucleosome_signal": length.between(147, 293).sum() / (length < 147).sum(),
            "share_in_peaks": touches(nuclear, PEAKS).mean(),
            "share_in_blacklist": touches(nuclear, BLACKLIST).mean(),
            "share_mitochondrial": 1 - len(nuclear) / len(own),
        }
        assert table.loc[barcode].to_dict() == pytest.approx(expected)
    profile = np.histogram(near["offset"], np.arange(-2000, 2001, 10) - 0.5)[0]
    assert table.attrs["qc"]["tss_profile"] == profile.tolist()

    atac.count_fragments(path, PEAKS, genes=GENES, blacklist=BLACKLIST).write_h5ad(tmp_path / "counted.h5ad")
    counted = read_h5ad(tmp_path / "counted.h5ad")
    pd.testing.assert_frame_equal(counted.obs, table.rename_axis(None))
    assert {ax.get_ylabel() for ax in atac.pl.qc(counted)[1:6]} == set(table.columns[1:])
    with pytest.raises(ValueError, match="No gene is on a chromosome"):
        atac.qc(path, GENES.assign(chrom="2L"))


def test_real_metrics_are_those_of_archr(shared):
    folder = shared / "data/formats/atac/fragments"
    archr = pd.read_table(folder / "archr_pbsmall.qc.tsv", index_col=0)
    ours = atac.qc(folder / "archr_pbsmall.fragments.tsv.gz", barcodes=archr)
    np.testing.assert_array_equal(ours["n_fragments"], archr["nFrags"])
    np.testing.assert_allclose(ours["nucleosome_signal"], archr["nDiFrags"] / archr["nMonoFrags"])


def test_tiles_hold_every_nuclear_cut(sample):
    path, _, cuts = sample
    start = cuts["at"] // 700 * 700
    expected = pd.crosstab(cuts["barcode"], cuts["chrom"] + ":" + start.astype(str) + "-" + (start + 700).astype(str))
    left_out = expected.columns.str.match("chrM|chr10:(1400|2100|2800)-")
    tiles = atac.count_tiles(path, size=700, blacklist=BLACKLIST)
    assert tiles.to_df().to_dict() == expected.loc[:, ~left_out].to_dict()
    assert list(tiles.var["chrom"].unique()) == ["chr1", "chr2", "chr10"]


def test_tiles_of_samples_that_end_apart_combine(sample, tmp_path):
    path, lines, _ = sample
    lines[lines["end"] < 12_000].to_csv(tmp_path / "short.tsv", sep="\t", header=False, index=False)
    parts = {"long": atac.count_tiles(path, size=500), "short": atac.count_tiles(tmp_path / "short.tsv", size=500)}
    both = atac.combine(parts)
    assert both.var_names.equals(parts["long"].var_names) and both.X.sum() == sum(p.X.sum() for p in parts.values())


def test_gene_activity_counts_a_cut_or_a_peak_once_for_each_gene(sample, cells):
    path, _, cuts = sample
    places = pd.Series(list(zip(cuts["chrom"], cuts["at"], strict=True)))
    expected = pd.DataFrame(
        {gene: places.isin(bases).groupby(cuts["barcode"]).sum() for gene, bases in REGIONS.items()}
    )
    activity = atac.gene_activity(cells, GENES, path)
    assert activity.to_df().to_dict() == expected.loc[cells.obs_names].to_dict()
    assert activity.var["length"].to_dict() == {gene: len(bases) for gene, bases in REGIONS.items()}
    assert atac.gene_activity(cells, GENES, upstream=10, body=False).var["length"].tolist() == [63, 21, 21]
    counts = cells.X.toarray()
    from_peaks = atac.gene_activity(cells, GENES)
    np.testing.assert_array_equal(from_peaks.X.toarray(), np.c_[counts[:, :3].sum(axis=1), counts[:, 2], [0] * 5])
    assert from_peaks.var["n_peaks"].tolist() == [3, 1, 0]
    patchy = cells.copy()
    patchy.varm["measured"] = pd.DataFrame({"a": True, "b": [True, False, True, True]}, patchy.var_names)
    assert atac.gene_activity(patchy, GENES).var["n_peaks"].tolist() == [2, 1, 0]

    shares = (sums := activity.to_df().groupby(cells.obs["cluster"]).sum()).div(sums.sum(axis=1), axis=0)["edge"]
    drawn = atac.pl.gene_activity(activity, ["EDGE"]).images[0].get_array().ravel()
    np.testing.assert_allclose(sorted(drawn), sorted(shares / shares.max()), rtol=1e-5)


def test_each_batch_needs_its_own_file(sample, cells, tmp_path):
    path, lines, _ = sample
    lines[lines["barcode"] != "A"][::2].to_csv(other := tmp_path / "other.tsv", sep="\t", header=False, index=False)
    both = atac.combine({"x": cells, "y": cells[:4]})
    activity = atac.gene_activity(both, GENES, {"y": other, "x": path}).X.toarray()
    np.testing.assert_array_equal(activity[5:], atac.gene_activity(cells[:4], GENES, other).X.toarray())
    with pytest.raises(ValueError, match="no fragment file for 'y'"):
        atac.gene_activity(both, GENES, {"x": path})
    with pytest.raises(ValueError, match="'A'.*another dataset"):
        atac.gene_activity(both, GENES, {"x": other, "y": path})


def test_bigwig_holds_each_groups_cuts_per_million(sample, cells, tmp_path):
    pytest.importorskip("pybigtools")
    import oxbow  # another library reads what pybigtools wrote

    path, _, cuts = sample
    written = atac.export_bigwig(cells, path, "cluster", tmp_path / "tracks", bin_size=30)
    assert {file.parent for file in written.values()} == {tmp_path / "tracks"}
    assert len({file.name.lower() for file in written.values()}) == 3
    for group, file in written.items():
        own = cells[cells.obs["cluster"] == group]
        mine = cuts[cuts["barcode"].isin(own.obs_names)]
        expected = mine.groupby(["chrom", mine["at"] // 30 * 30]).size() * 1e6 / own.X.sum()
        track = oxbow.from_bigwig(str(file)).pd().astype({"chrom": str}).set_index(["chrom", "start"])["value"]
        assert track.to_dict() == pytest.approx(expected.to_dict(), rel=1e-5)
    written["T"].unlink()
    with pytest.raises(FileExistsError):
        atac.export_bigwig(cells, path, "cluster", tmp_path / "tracks")
    assert not written["T"].exists()


@given(st.lists(st.tuples(st.sampled_from("12"), st.integers(5, 60), st.sampled_from("ab")), min_size=1, max_size=20))
def test_merging_summits_agrees_with_a_loop(rows):
    summits = pd.DataFrame(rows, columns=["chrom", "summit", "group"])
    summits["minus_log10_q"] = np.random.default_rng(0).random(len(rows)) * np.where(summits["group"] == "a", 100, 1)
    summits["rank"] = [
        (summits["minus_log10_q"][summits["group"] == row.group] <= row.minus_log10_q).mean()
        for row in summits.itertuples()
    ]
    kept = []
    for row in summits.sort_values(["rank", "chrom", "summit"], ascending=[False, True, True]).itertuples():
        if all(chrom != row.chrom or abs(start + 5 - row.summit) >= 11 for chrom, start, _ in kept):
            groups = {group for chrom, at, group in rows if chrom == row.chrom and abs(at - row.summit) <= 5}
            kept.append([row.chrom, row.summit - 5, len(groups)])
    assert merge_summits(summits, 11)[["chrom", "start", "n_groups"]].to_numpy().tolist() == sorted(kept)


needs_macs = pytest.mark.skipif(not find_macs(), reason="the optional extra MACS3 is not installed")


@needs_macs
def test_peaks_of_clusters_are_the_simulated_ones(tmp_path):
    adata = simulate.scatac(300, 600, cell_types=2, batches=1)
    peaks = atac.call_cluster_peaks(adata, simulate.write_fragments(adata, tmp_path / "fragments.tsv"), "cell_type")
    ours, theirs = overlaps(peaks, adata.var)
    assert set(peaks["end"] - peaks["start"]) == {501} and len(overlaps(peaks, peaks)[0]) == len(peaks)
    assert len(set(ours)) > 0.95 * len(peaks)
    assert np.isin(np.flatnonzero(adata.X.getnnz(axis=0) >= 20), theirs).mean() > 0.95
    assert sum(bar.get_width() for bar in atac.pl.cluster_peaks(peaks).patches) == len(peaks)


@needs_macs
def test_a_short_dip_does_not_split_a_peak(tmp_path):
    piles = [at for at in (1000, 1230, 9000) for _ in range(30)]
    (tmp_path / "piles.tsv").write_text("".join(f"chr1\t{at}\t{at + 1}\tA\n" for at in piles))
    peaks = atac.call_peaks(tmp_path / "piles.tsv", genome_size=1e5)
    assert (peaks["end"] - peaks["start"] > 400).tolist() == [True, False]


@needs_macs
def test_a_few_fragments_placed_at_random_make_no_peaks(tmp_path):
    starts = np.random.default_rng(0).integers(0, 10**8, 1000)
    (tmp_path / "thin.tsv").write_text("".join(f"chr1\t{at}\t{at + 60}\tA\n" for at in starts))
    with pytest.raises(ValueError, match="no peaks"):
        atac.call_peaks(tmp_path / "thin.tsv")
