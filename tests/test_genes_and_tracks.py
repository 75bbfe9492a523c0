import gzip

import numpy as np
import pandas as pd
import pytest

from atlas_notebooks import atac, simulate
from atlas_notebooks.atac.io.gene_models import read_genes

GTF = (
    "##provider: test\n"
    'chr1\tx\tgene\t101\t400\t.\t+\t.\tgene_id "G1"; gene_name "Gata1";\n'
    'chr1\tx\ttranscript\t101\t400\t.\t+\t.\tgene_id "G1"; transcript_id "T1"; gene_name "Gata1";\n'
    'chr1\tx\texon\t301\t400\t.\t+\t.\tgene_id "G1"; transcript_id "T1"; gene_name "Gata1";\n'
    'chr1\tx\tgene\t601\t900\t.\t-\t.\tgene_id "G2"; gene_name "Spi1";\n'
)
BED = "chr1\t100\t400\tGata1\t0\t+\nchr1\t600\t900\tSpi1\t0\t-\n"
SAME_GENES = {
    "gtf": GTF.encode(),
    "gzip": gzip.compress(GTF.encode()),
    "windows": GTF.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "utf-16": GTF.encode("utf-16"),
    "exons only": b'chr1\tx\texon\t101\t200\t.\t+\t.\tgene_id "Gata1"; transcript_id "T1";\n'
    b'chr1\tx\texon\t601\t700\t.\t-\t.\tgene_id "Spi1"; transcript_id "T2";\n'
    b'chr1\tx\texon\t801\t900\t.\t-\t.\tgene_id "Spi1"; transcript_id "T2";\n',
    "gff3": b"##gff-version 3\nchr1\tx\tgene\t101\t400\t.\t+\t.\tID=gene:G1;Name=Gata1\n"
    b"chr1\tx\tmRNA\t101\t400\t.\t+\t.\tID=transcript:T1;Parent=gene:G1;Name=Gata1-201\n"
    b"chr1\tx\tncRNA_gene\t601\t900\t.\t-\t.\tID=gene:G2;Name=Spi1\n",
    "bed": BED.encode(),
    "track line": f'track name="my genes"\n{BED}\n'.encode(),
    "semicolons": f"My genes\nChrom;Start;End;Name;Score;Strand\n{BED}".replace("\t", ";").encode(),
    "other order": b"gene,strand,chr,start,end\nGata1,+,chr1,100,400\nSpi1,-,chr1,600,900\n",
    "single bases": b"chr1\t100\t101\tGata1\nchr1\t899\t900\tSpi1\n",
}


@pytest.mark.parametrize("form", SAME_GENES)
def test_every_form_gives_the_same_promoters(form, tmp_path):
    (path := tmp_path / "genes").write_bytes(SAME_GENES[form])
    assert read_genes(path)[["gene", "tss"]].to_numpy().tolist() == [["Gata1", 100], ["Spi1", 899]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chr1\t100\t400\tGata1\nchr1\t600\t900\tSpi1\n", "strand"),
        ("chr1\t100\t400\nchr1\t600\t900\n", "names no genes"),
        (GTF + "chr1\tx\tgene\t1001", "9 fields.*1001"),
        (GTF[:-4], "truncated"),
        ("", "empty"),
    ],
)
def test_bad_annotations_are_named(text, message, tmp_path):
    (path := tmp_path / "genes.txt").write_text(text)
    with pytest.raises(ValueError, match=f"genes.txt.*{message}"):
        read_genes(path)


def test_nearest_matches_all_pairs():
    rng = np.random.default_rng(0)
    starts, chroms = rng.integers(0, 10**6, 60), rng.choice(["1", "2", "X"], 60)
    genes = pd.DataFrame({"chrom": chroms, "start": starts, "end": starts + 9000, "strand": rng.choice(["+", "-"], 60)})
    genes["gene"] = [f"g{i}" for i in range(60)]
    places = list(zip(rng.choice(["1", "2", "X", "Y"], 300), rng.integers(0, 10**6, 300), strict=True))
    found = atac.nearest_genes([f"chr{chrom}:{at}-{at + 100}" for chrom, at in places], genes)
    for (chrom, at), row in zip(places, found.itertuples(), strict=True):
        own = genes[genes["chrom"] == chrom].set_index("gene")
        offset = (at + 50 - own["start"]).where(own["strand"] == "+", own["end"] - 1 - at - 50)
        if chrom == "Y":
            assert pd.isna(row.gene) and np.isnan(row.distance)
        else:
            assert (row.gene, row.distance) == (offset.abs().idxmin(), offset[offset.abs().idxmin()])
    with pytest.raises(ValueError, match="same genome"):
        atac.nearest_genes(["scaffold7:1-100"], genes)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("world")
    adata = simulate.scatac(400, 1000, cell_types=3, paired=["batch1"])
    return adata, simulate.genome(adata, folder).gtf, simulate.write_fragments(adata, folder / "fragments.tsv")


def test_links_are_the_shared_peaks_of_the_fold_enrichment(world):
    adata, gtf, _ = world
    peaks, nearest = atac.markers(adata, "cell_type"), atac.nearest_genes(adata, gtf)
    genes = adata.uns["genes"].query("marker_of == 'B'").index
    result = atac.link_peaks(adata, gtf, peak_markers=peaks, gene_markers={"B1": genes.str.lower()})
    opened, associated = set(peaks.query("group == 'B1'")["peak"]), set(nearest.index[nearest["gene"].isin(genes)])
    assert set(result.links["peak"]) == opened & associated != set()
    expected = len(opened & associated) * adata.n_vars / (len(opened) * len(associated))
    assert result.enrichment.at["B1", "B1"] == pytest.approx(expected)
    assert atac.link_peaks(adata, gtf, "cell_type", max_distance=3000).links["distance"].abs().max() <= 3000
    with pytest.raises(ValueError, match="same kind of names"):
        atac.link_peaks(adata, gtf, "cell_type", gene_markers={"B1": ["ENSG00000102145"]})


def test_coverage_of_a_peak_is_its_count(world):
    adata, _, path = world
    peak = adata.var_names[adata.var["promoter"]][0]
    table = atac.coverage(adata, path, peak.removeprefix("chr"), "cell_type", bin_size=70).table
    counts = atac.count_fragments(path, [peak], adata.obs_names).to_df()[peak]
    sums = (
        pd.DataFrame({"cuts": counts, "depth": adata.X.getnnz(axis=1)})
        .groupby(adata.obs["cell_type"].astype(str))
        .sum()
    )
    assert np.allclose(table.sum(), 1e6 * sums["cuts"] / sums["depth"])


def test_index_gives_the_same_tracks(world, tmp_path):
    adata, gtf, path = world
    pysam = pytest.importorskip("pysam")
    pysam.tabix_compress(str(path), packed := str(tmp_path / "fragments.tsv.gz"))
    pysam.tabix_index(packed, preset="bed")
    plain, indexed = (atac.coverage(adata, file, "gene7", "cell_type", genes=gtf) for file in (path, packed))
    assert plain.table.equals(indexed.table) and plain.table.to_numpy().any()
    assert "GENE7" in [text.get_text() for text in plain.plot().texts]


def test_batches_that_share_barcodes_use_their_own_files(world, tmp_path):
    parts = {name: world[0][world[0].obs["batch"] == name].copy() for name in ("batch0", "batch1")}
    for part in parts.values():
        part.obs_names = [f"BC{i}" for i in range(part.n_obs)]
    files = {name: simulate.write_fragments(part, tmp_path / f"{name}.tsv") for name, part in parts.items()}
    combined, region = atac.combine(parts), "chr2:1-50,000"
    alone = atac.coverage(parts["batch1"], files["batch1"], region, "batch").table
    assert np.allclose(atac.coverage(combined, files, region, "batch").table["batch1"], alone["batch1"])
    with pytest.raises(ValueError, match="each batch's file"):
        atac.coverage(combined, files["batch0"], region, "batch")
    with pytest.raises(ValueError, match="prefix or suffix"):
        atac.coverage(world[0], files["batch0"], region, "batch")


@pytest.mark.parametrize(("region", "message"), [("GENNE7", "Did you mean 'GENE7'"), ("chr9:1-900", "on chr9")])
def test_unknown_regions_are_named(world, region, message):
    with pytest.raises(ValueError, match=message):
        atac.coverage(world[0], world[2], region, "cell_type", genes=world[1])


def test_exons_and_peaks_are_drawn_under_the_tracks(world):
    adata, _, path = world
    chrom, start, end = adata.var[["chrom", "start", "end"]].iloc[0]
    genes = pd.DataFrame({"gene": "A", "chrom": chrom, "start": [10, 20], "end": end, "strand": "+"})
    genes["exons"] = ["10-50,90-120", "20-70"]
    ax = atac.coverage(adata, path, "A", "cell_type", genes=genes, flank=0).plot()
    peaks, exons = ([tuple(box.get_extents().intervalx * 1000) for box in row.get_paths()] for row in ax.collections)
    np.testing.assert_allclose(peaks, [(start, end)])
    np.testing.assert_allclose(exons, [(10, 70), (90, 120)])
