"""The real data of the benchmarks: the downloads of `atlas_notebooks.datasets`, and a few sets that are not public."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from report import skip

from atlas_notebooks import datasets
from atlas_notebooks.datasets.blood import published_studies
from atlas_notebooks.datasets.bulk import read_study
from atlas_notebooks.datasets.downloads import own_table
from atlas_notebooks.rna.io.gene_maps import translate
from atlas_notebooks.rna.io.synonyms import identified, lookup_table

Study = tuple[pd.DataFrame, pd.DataFrame]  # genes x samples, and a row for each sample

_SHARED = Path("../shared/data")
# These sets have no pinned address. A case that needs one is skipped where it is absent.
LOCAL = {
    name: _SHARED / place
    for name, place in {
        "buenrostro_2donors": "atac/buenrostro_2donors.h5ad",
        "buenrostro_7donors": "atac/buenrostro_all_donors_embeddings.h5ad",
        "cusanovich_fragments": "formats/atac/fragments/cusanovich2015.fragments.tsv.gz",
        "pbmc_peaks": "formats/atac/cellranger_mtx_no_matrix/peaks.bed",
        "bladder": "rna/bladder",
        "newman_pbmc": "rna/newman_pbmc",
        "monaco_pbmc": "rna_queries/monaco_pbmc",
        "gse64385_mixtures": "rna_queries/gse64385_mixtures",
        "monaco_mean": "rna_queries/monaco_mean",
        "hpa_blood_mean": "rna_queries/hpa_blood_mean",
        "hpa_tissues": "rna_queries/hpa_tissues",
        "fantom5_tissues": "rna_queries/fantom5_tissues",
    }.items()
}


@cache
def has(*names: str) -> bool:
    """Whether all the sets `names` can be had. If not, it says once that their cases are skipped."""
    absent = [name for name in names if name in LOCAL and not LOCAL[name].exists()]
    if absent:
        skip(f"the cases of {', '.join(absent)}, for which there is no download")
    return not absent


def available(names: Iterable[str]) -> list[str]:
    return list(filter(has, names))


@cache
def _synonyms() -> pd.DataFrame:
    return lookup_table(datasets.gene_synonyms())


def _current_symbols(names: pd.Index) -> list[str]:
    """`names` as the blood collection spells them, so that a peer can match the same genes as we do."""
    return identified(translate(names), _synonyms())["gene"].tolist()


_CELLS = {
    "granja_bmmc": datasets.marrow,
    "preissl_forebrain": datasets.forebrain,
    "buenrostro_BM0828": datasets.progenitors,
    "snare_cortex": lambda: datasets.snare_cortex()[0],
    "snare_cortex_rna": lambda: datasets.snare_cortex()[1],
}
_BLOOD_CELLS = {"pbmc3k": datasets.pbmc3k, "zheng_sorted": datasets.sorted_pbmc}


def cells(name: str) -> ad.AnnData:
    if name not in _BLOOD_CELLS:
        return ad.read_h5ad(LOCAL[name]) if name in LOCAL else _CELLS[name]()
    adata = _BLOOD_CELLS[name]()
    adata.var_names = _current_symbols(adata.var_names)
    return adata


def pools(adata: ad.AnnData, size: int = 10) -> Study:
    """Sums of `size` blood cells of one type, up to 60 for each type, and the blood atlas's labels for them."""
    rng, groups = np.random.default_rng(0), []
    for rows in adata.obs.groupby("cell_type", observed=True).indices.values():
        groups.append(rng.permutation(rows)[: size * min(len(rows) // size, 60)].reshape(-1, size))
    members = np.concatenate(groups)
    sums = sum(adata.X[one_of_each] for one_of_each in members.T).toarray()
    values = pd.DataFrame(sums.T, adata.var_names).add_prefix("pool")
    return values, own_table("blood_labels").loc[adata.obs["cell_type"].iloc[members[:, 0]]].set_axis(values.columns)


@cache
def blood() -> Study:
    """The blood collection on the genes that all its sources have."""
    tables, samples = datasets.blood_collection()
    expression = pd.concat(tables.values(), axis=1, join="inner").dropna()
    return expression, samples[["dataset", "platform", "lineage"]]


@cache
def solid_tissues() -> pd.DataFrame:
    """GTEx's tissues, without blood, spleen and the cell lines that come from blood."""
    values, names = read_study("gtex_mean", _synonyms())
    return values.loc[:, ~names.str.contains("Blood|Spleen|lymphocytes|Leukemia")]


@cache
def non_blood() -> list[pd.DataFrame]:
    """GTEx's solid tissues, and the cells of the blood collection's sources that are not blood."""
    tables, samples = published_studies(["hpca_mean", "gse72642", "gse112101"])
    others = samples.index[samples["lineage"] == "non-blood"]
    return [solid_tissues(), *(table.loc[:, table.columns.isin(others)] for table in tables.values())]


def _table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", index_col=0)


def study(name: str) -> Study:
    """One of the `LOCAL` bulk sets."""
    values = _table(LOCAL[name] / "expression.tsv.gz")
    return values.set_axis(_current_symbols(values.index)), _table(LOCAL[name] / "samples.tsv")


_LINEAGES = {"^B|^Plasma": "B", "^NK": "NK", "(?i)mono": "monocyte", "(?i)neutro|baso": "granulocyte", "DCs": "DC"}


def _by_lineage(fractions: pd.DataFrame) -> pd.DataFrame:
    lineages = pd.Series("T", fractions.columns)
    for pattern, lineage in _LINEAGES.items():
        lineages[lineages.index.str.contains(pattern)] = lineage
    return fractions.T.groupby(lineages).sum().T


def mixtures() -> dict[str, Study]:
    """Unsorted blood, with the measured fraction of each lineage in each sample."""
    values, fractions = datasets.blood_mixtures()
    found = {"finotello": (values.set_axis(_current_symbols(values.index)), _by_lineage(fractions))}
    for name in available(["monaco_pbmc", "newman_pbmc", "gse64385_mixtures"]):
        fractions = _table(_SHARED / "rna_queries" / name / "fractions.tsv")
        found[name] = study(name)[0], _by_lineage(fractions.iloc[:, :17])  # Monaco's later columns are subtotals.
    return found
