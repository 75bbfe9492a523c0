"""GTF, GFF3 and tables of genes."""

import gzip
import re

import pandas as pd
import pytest

from atlas_notebooks import atac


def line(kind, start, end, attributes, chrom="1", strand="+"):
    return f"{chrom}\tx\t{kind}\t{start}\t{end}\t.\t{strand}\t.\t{attributes}\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "genes").write_text(text, encoding="utf-8")
        return atac.read_genes(tmp_path / "genes")

    return read


@pytest.mark.parametrize(
    "attributes",
    [
        'gene_id "G"; transcript_id "T"; gene "Abc1"; product "predicted gene 42";',
        'gene_id "G"; transcript_id "T"; note "see; gene_name X"; gene_name "Abc1"',
        'gene_id "G"; transcript_id "T"; note "5\\" end, C:\\x"; pseudo; gene_name "Abc1"; # checked',
        ' gene_id "G";transcript_id  "T" ;; gene_symbol "Abc1";',
        "gene_id G; transcript_id T; gene_name Abc1;",
        '"gene_id ""G""; transcript_id ""T""; gene_name ""Abc1"";"',
        "ID=G;Name=Abc1;description=predicted gene 42 [Source:invented];gene_id=G",
        "ID=G; Note=long; and free; partial; Name=Abc%31;",
    ],
)
def test_free_text_and_untidy_attributes_do_not_rename_a_gene(read, attributes):
    genes = read(line("gene" if "ID=" in attributes else "transcript", 1001, 9000, attributes))
    assert genes[["gene", "gene_id", "tss"]].to_numpy().tolist() == [["Abc1", "G", 1000]]


LINKED = [
    line("gene", 1001, 9000, "ID=gene:G1;Name=ABC;gene_id=G1"),
    line("mRNA", 1001, 9000, "ID=T1;Parent=gene:G1;Name=ABC-201"),
    line("lnc_RNA", 5001, 9000, "ID=T2;Parent=gene:G1"),
    line("exon", 1001, 1100, "Parent=T1"),
    line("exon", 8001, 9000, "Parent=T1,T2"),
    line("TF_binding_site", 900, 910, "ID=site;Parent=gene:G1"),
    line("ncRNA_gene", 9501, 9900, "ID=G2;Name=MIR1", strand="-"),
    line("primary_transcript", 9501, 9900, "ID=T3;Parent=G2", strand="-"),
    line("miRNA", 9601, 9622, "ID=T4;Parent=T3", strand="-"),
    line("pseudogene", 20001, 21000, "ID=G3;Name=PIP1,2"),
    line("exon", 20001, 20500, "Parent=G3"),
    line("biological_region", 1, 50, "logic_name=cpg", strand="."),
]


@pytest.mark.parametrize("order", [1, -1])
def test_transcripts_and_exons_follow_their_parents_in_any_order(read, order):
    genes = read("##gff-version 3\n" + "".join(LINKED[::order]) + "##FASTA\n>1\nACGT\n").sort_values("tss")
    assert genes[["gene", "gene_id", "tss", "exons"]].to_numpy().tolist() == [
        ["ABC", "G1", 1000, "1000-1100,8000-9000"],
        ["ABC", "G1", 5000, "8000-9000"],
        ["MIR1", "G2", 9899, ""],
        ["PIP1,2", "G3", 20000, "20000-20500"],
    ]


def test_a_gene_of_exons_alone_is_kept_beside_complete_ones(read):
    text = line("transcript", 101, 400, 'gene_id "A"; transcript_id "T";') + line(
        "exon", 1, 720, 'gene_id "GFP";', "GFP"
    )
    assert read(text)[["gene", "chrom", "end"]].to_numpy().tolist() == [["A", "1", 400], ["GFP", "GFP", 720]]
    with pytest.raises(ValueError, match="first record"):
        read(text.replace("101", "n/a"))
    with pytest.raises(ValueError, match="9 fields.*GFP x exon"):
        read(text + 'GFP x exon 1 720 . + . gene_id "GFP";\n')


@pytest.mark.parametrize(
    "text",
    [
        "seqnames\tstart\tend\twidth\tstrand\tsymbol\nchr1\t1001\t1001\t1\t+\tA\nchr1\t2001\t2001\t1\t-\tB\n",
        "Gene stable ID,Gene name,Chromosome/scaffold name,Gene start (bp),Gene end (bp),Strand\n"
        "E1,A,1,1001,1500,1\nE2,B,1,1601,2001,-1\n",
        "#bin\tname\tchrom\tstrand\ttxStart\ttxEnd\tname2\n0\tNM_1\tchr1\t+\t1000\t1500\tA\n0\tNM_2\tchr1\t-\t1600\t2001\tB\n",
    ],
)
def test_tables_count_as_their_makers_do(read, text):
    assert read(text)[["gene", "tss"]].to_numpy().tolist() == [["A", 1000], ["B", 2000]]


def test_exons_of_bed12_and_ucsc_tables_survive_saving(read):
    bed = read("chr1\t100\t400\tA\t0\t+\t100\t400\t0\t2\t50,100,\t0,200,\n")
    ucsc = read(
        "name2\tchrom\tstrand\ttxStart\ttxEnd\texonStarts\texonEnds\nA\tchr1\t+\t100\t400\t100,300,\t150,400,\n"
    )
    assert bed["exons"].tolist() == ["100-150,300-400"]
    for same in (ucsc, read(bed.to_csv()), atac.read_genes(bed)):
        pd.testing.assert_frame_equal(same, bed)


@pytest.fixture
def annotation(shared):
    return shared / "data/formats/annotation"


def promoters(genes):
    return set(zip(genes["gene"], genes["tss"], strict=True))


@pytest.mark.parametrize(
    ("name", "is_transcript"),
    [
        ("ensembl_grch38_chr21.gff3.gz", r"\tID=transcript:"),
        ("ensembl_grch38_chr21.gtf.gz", r"\ttranscript\t"),
        ("gencode_v28_chr1.gff3.gz", r"\ttranscript\t"),
        ("gencode_v29_chr1.gtf.gz", r"\ttranscript\t"),
        ("refseq_RS_2023_03.gff3.gz", r"\tmRNA\t"),
        ("refseq_grch38_chr21.gff3.gz", r"ID=rna\d+;Parent=gene|ID=gene.*pseudo=true"),
    ],
)
def test_real_files_give_every_transcript(annotation, name, is_transcript):
    text = gzip.decompress((annotation / name).read_bytes()).decode()
    rows = [row.split("\t") for row in text.splitlines() if re.search(is_transcript, row)]
    genes = atac.read_genes(annotation / name)
    assert set(zip(genes["start"] + 1, genes["end"], strict=True)) == {(int(row[3]), int(row[4])) for row in rows}


def test_real_formats_agree(annotation):
    gtf, gff3 = (atac.read_genes(annotation / f"ensembl_grch38_chr21.{kind}.gz") for kind in ("gtf", "gff3"))
    both = gtf.merge(gff3, on=["gene", "gene_id", "chrom", "tss", "start", "end"])
    assert len(both) == len(gtf) == 100
    assert all(set(a.split(",")) == set(b.split(",")) for a, b in zip(both["exons_x"], both["exons_y"], strict=True))
    assert ("PPP2R3B", 297689) in promoters(atac.read_genes(annotation / "refseq_ucsc_hg19_chrY.gtf.gz"))
    nearest = atac.nearest_genes(["chr17:43125300-43125400"], annotation / "refseq_RS_2023_03.gff3.gz")
    assert nearest[["gene", "distance"]].to_numpy().tolist() == [["BRCA1", 13]]
