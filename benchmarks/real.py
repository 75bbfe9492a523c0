"""The real scATAC cells of the benchmarks, from `atlas_notebooks.datasets`."""

from collections.abc import Iterable
from pathlib import Path

import anndata as ad
from report import skip

from atlas_notebooks import datasets

# Its second donor was pieced together from files that are not among the downloads.
TWO_DONORS = Path("../shared/data/atac/buenrostro_2donors.h5ad")
_LOADERS = {
    "granja_bmmc": datasets.marrow,
    "preissl_forebrain": datasets.forebrain,
    "snare_cortex": lambda: datasets.snare_cortex()[0],
    "buenrostro_2donors": lambda: ad.read_h5ad(TWO_DONORS),
}


def available(names: Iterable[str]) -> list[str]:
    """Those of `names` that can be had, with a message if a case is skipped."""
    if TWO_DONORS.exists():
        return list(names)
    skip(f"the two donors are not a public download, and are not at {TWO_DONORS}")
    return [name for name in names if name != "buenrostro_2donors"]


def cells(name: str) -> ad.AnnData:
    return _LOADERS[name]()
