"""Name real cell types from their chromatin with the blood atlas, beside their published labels."""

import pandas as pd
import real
from anndata import AnnData
from report import print_table

from atlas_notebooks import atac, datasets, name_clusters, rna

LINEAGES = {"HSC|MP|LP|MEP": "progenitor", "Mono": "monocyte", r"[._]B$|GM12878": "B", "CD[48]": "T", "NK": "NK"}


def coding_genes(genome: str) -> pd.DataFrame:
    return datasets.gene_starts(genome).query("biotype == 'protein_coding'")


def activity_of(cells: str, genome: str) -> AnnData:
    return atac.gene_activity(real.cells(cells), coding_genes(genome))


def cell_lines() -> AnnData:
    """Gene activity from the fragments of a B cell line and a kidney line."""
    cells = atac.count_tiles(fragments := real.LOCAL["cusanovich_fragments"])
    cells.obs["cell_type"] = cells.obs_names.str.split("_").str[0]
    return atac.gene_activity(cells, coding_genes("hg19"), fragments)


def named(activity: AnnData, atlas: rna.Atlas, by: str = "lineage") -> pd.DataFrame:
    table = name_clusters(activity, atlas, by, groupby="cell_type")
    for pattern, lineage in LINEAGES.items():
        table.loc[table.index.str.contains(pattern), "truth"] = lineage
    return table


def outcomes(table: pd.DataFrame) -> dict[str, int]:
    right, unknown = (table["label"] == table["truth"]).sum(), (table["label"] == "unknown").sum()
    return {"Right": right, "Unknown": unknown, "Wrong": len(table) - right - unknown}


def main() -> None:
    expression, samples = real.blood()
    lacking = {lineage: samples["lineage"].mask(samples["lineage"] == lineage) for lineage in LINEAGES.values()}
    atlas = rna.Atlas.build(expression, samples.assign(**lacking), platform="platform", dataset="dataset")
    marrow = activity_of("granja_bmmc", "hg19")
    table = named(marrow, atlas)
    shown = table[["n_cells", "label", "closest", "fold_change"]].round(2).rename_axis("Published label")
    print_table("Marrow cell types (Granja 2019), named from 10,000 peaks", shown)
    absent = [named(marrow, atlas, lineage).query("truth == @lineage") for lineage in lacking]
    cases = {
        "Marrow": table,
        "Marrow, T cells only": named(marrow[marrow.obs["cell_type"].str.contains("CD[48]")], atlas),
        "Marrow, the type's own lineage hidden from the atlas": pd.concat(absent),
        "Sorted progenitors only (Buenrostro 2018)": named(activity_of("buenrostro_BM0828", "hg19"), atlas),
        "Mouse cortex (Chen 2019)": named(activity_of("snare_cortex", "mm10"), atlas),
    }
    if real.has("cusanovich_fragments"):
        cases["GM12878 (B) and HEK293T, from fragments (Cusanovich 2015)"] = named(cell_lines(), atlas)
    counts = pd.DataFrame({name: outcomes(case) for name, case in cases.items()}).T
    print_table("Cell types named from chromatin alone", counts.rename_axis("Case"))


if __name__ == "__main__":
    main()
