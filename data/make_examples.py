"""Write the example files beside this script: `python data/make_examples.py`."""

import gzip
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import write_elem
from scipy.io import mmwrite

from atlas_notebooks import atac, simulate
from atlas_notebooks.atac.io.intervals import peak_names, peak_table

CELL_TYPES = {"CD4 T": "lymphoid", "NK": "lymphoid", "B": "lymphoid", "monocyte": "myeloid", "DC": "myeloid"}


def separately_called(cells: AnnData, batch: str, rng: np.random.Generator) -> AnnData:
    """One batch as its own laboratory would hold it: most of the peaks, with boundaries of its own."""
    part = cells[cells.obs["batch"] == batch, rng.random(cells.n_vars) < 0.95]
    peaks = peak_table(part)
    peaks[["start", "end"]] += rng.integers(-40, 40, (len(peaks), 2))
    barcodes = ["".join(bases) + "-1" for bases in rng.choice(list("ACGT"), (part.n_obs, 16))]
    adata = AnnData(part.X.astype(np.uint8), obs=part.obs[["cell_type", "lineage"]].set_axis(barcodes))
    adata.var_names = peak_names(peaks)
    if part.obsm["rna"].nnz:
        adata.obsm["rna"], adata.uns["rna_genes"] = part.obsm["rna"].astype(np.uint16), cells.uns["rna_genes"]
    return adata


def write_gzip(path: Path, content: bytes) -> None:
    path.write_bytes(gzip.compress(content, mtime=0))


def write_h5ad(path: Path, adata: AnnData) -> None:
    """As `adata.write_h5ad`, with HDF5's shuffle filter for a smaller file."""
    with h5py.File(path, "w") as file:
        write_elem(file, "/", adata, dataset_kwargs={"compression": "gzip", "shuffle": True})
        file.pop("raw", None)  # An empty entry, which a backed AnnData would take for a matrix.


def write_cell_ranger(adata: AnnData, folder: Path) -> None:
    """Fragments, and the matrix folder that Cell Ranger ATAC would make of them."""
    folder.mkdir()
    fragments = simulate.write_fragments(adata, folder / "fragments.tsv")
    counts = atac.count_fragments(fragments, adata, adata.obs_names)
    mmwrite(folder / "matrix.mtx", counts.X.T.astype(int))
    for plain in (fragments, folder / "matrix.mtx"):
        write_gzip(folder / f"{plain.name}.gz", plain.read_bytes())
        plain.unlink()
    counts.var.to_csv(folder / "peaks.bed", sep="\t", header=False, index=False)
    (folder / "barcodes.tsv").write_text("\n".join(counts.obs_names) + "\n")


def write_atac(folder: Path) -> None:
    rng = np.random.default_rng(0)
    cells = simulate.scatac(
        500,
        5000,
        cell_types=CELL_TYPES,
        batches=["donor1", "donor2"],
        depth=[1550, 1350],
        depth_spread=0.12,
        batch_effect=0.7,
        type_batch_effect=0.2,
        paired=["donor2"],
        rna_depth=200,
        rng=0,
    )
    donors = {name: separately_called(cells, name, rng) for name in ("donor1", "donor2")}
    for name, adata in donors.items():
        write_h5ad(folder / f"{name}.h5ad", adata)
    peaks = peak_table(donors["donor1"])
    small = donors["donor1"][:50, peaks["chrom"] == "chr1"][:, :600].copy()
    small.var = peaks.loc[small.var_names]
    write_cell_ranger(small, folder / "cell_ranger")


def write_rna(folder: Path) -> None:
    world = simulate.expression(1000, 9, samples_per_dataset=10, n_lineages=6, design="balanced", unmeasured=0.01)
    tables = {name: table.round(2) for name, table in world.datasets.items()}
    tables = {name: table.astype(int) if (table % 1 == 0).all(axis=None) else table for name, table in tables.items()}
    query = tables.pop("study09")
    query.to_csv(folder / "bulk_query.csv", index_label="gene")
    world.samples.loc[query.columns].to_csv(folder / "bulk_query_truth.tsv", sep="\t", index_label="sample")
    world.samples.drop(query.columns).to_csv(folder / "samples.tsv", sep="\t", index_label="sample")

    datasets = folder / "datasets"
    datasets.mkdir()
    tables.pop("study01").to_csv(datasets / "study01.csv", index_label="gene")
    tables.pop("study02").to_csv(datasets / "study02.txt", sep=" ", index_label=False)
    tables.pop("study03").to_csv(datasets / "study03.csv", sep=";", decimal=",", index_label="gene")
    gct = tables.pop("study04").rename_axis("Name")
    sizes = f"#1.2\n{gct.shape[0]}\t{gct.shape[1]}\n"
    gct.insert(0, "Description", "na")
    (datasets / "study04.gct").write_text(sizes + gct.to_csv(sep="\t"))
    for name, table in tables.items():
        write_gzip(datasets / f"{name}.tsv.gz", table.to_csv(sep="\t", index_label="gene").encode())

    cells = simulate.single_cells(world, 600, depth=400)
    cells.X = cells.X.astype(np.uint16)
    cells.obs["cluster"] = pd.Categorical(pd.factorize(cells.obs["lineage"])[0].astype(str))
    write_h5ad(folder / "single_cells.h5ad", cells)


if __name__ == "__main__":
    for half, write in {"atac": write_atac, "rna": write_rna}.items():
        target = Path(__file__).parent / half
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir()
        write(target)
