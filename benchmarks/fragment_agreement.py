"""Set the quality metrics, tiles and gene activity of real fragments beside SnapATAC2's."""

from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import real
from report import print_table, skip

from atlas_notebooks import atac, datasets

FRAGMENTS, PEAKS = real.LOCAL["cusanovich_fragments"], real.LOCAL["pbmc_peaks"]
CHROMOSOMES = {f"chr{name}": 250_000_000 for name in [*range(1, 23), "X", "Y"]}


def write_gtf(path: Path) -> None:
    """Ensembl's protein-coding genes of hg19, with one transcript each."""
    genes = datasets.gene_starts("hg19").query("biotype == 'protein_coding'")
    with path.open("w") as gtf:
        for row in genes[genes["chrom"].isin(CHROMOSOMES)].itertuples():
            names = {"gene_id": row.gene_id, "transcript_id": row.gene_id, "gene_name": row.gene}
            attributes = " ".join(f'{key} "{value}";' for key, value in names.items())
            fields = [row.chrom, ".", "transcript", row.start + 1, row.end, ".", row.strand, ".", attributes]
            print(*fields, sep="\t", file=gtf)


def compare(gtf: Path) -> pd.DataFrame:
    import snapatac2 as snap

    (blacklist,) = datasets.fetch("blacklist_hg19")
    peer = snap.pp.import_fragments(FRAGMENTS, CHROMOSOMES, sorted_by_barcode=False, min_num_fragments=0)
    snap.metrics.tsse(peer, gtf)
    snap.metrics.frip(peer, {"share_in_peaks": str(PEAKS), "share_in_blacklist": str(blacklist)})
    genes = snap.pp.make_gene_matrix(peer, gtf, counting_strategy="insertion")
    snap.pp.add_tile_matrix(peer, bin_size=5000, exclude_chroms=None, counting_strategy="insertion")

    metrics = atac.qc(FRAGMENTS, gtf, PEAKS, blacklist=blacklist, barcodes=peer.obs_names)
    tiles = atac.count_tiles(FRAGMENTS, peer.obs_names)
    theirs = peer.obs.rename(columns={"n_fragment": "n_fragments", "tsse": "tss_enrichment"})
    rows = {
        f"`{name}`": (len(metrics), (~np.isclose(metrics[name], theirs[name], rtol=1e-9)).sum())
        for name in metrics.columns.intersection(theirs.columns)
    }
    for name, ours, other in [
        ("count_tiles", tiles, peer),
        ("gene_activity", atac.gene_activity(tiles, gtf, FRAGMENTS), genes),
    ]:
        rows[f"`{name}`, non-zeros"] = ours.X.nnz, (ours.X != other[:, ours.var_names].X).nnz
    return pd.DataFrame.from_dict(rows, orient="index", columns=["Values", "Unlike SnapATAC2's"]).rename_axis("Result")


if not find_spec("snapatac2"):
    skip("SnapATAC2 is not installed")
elif real.has("cusanovich_fragments", "pbmc_peaks"):
    with TemporaryDirectory() as folder:
        write_gtf(Path(folder, "genes.gtf"))
        print_table("Agreement on 250 real cells (Cusanovich 2015)", compare(Path(folder, "genes.gtf")))
