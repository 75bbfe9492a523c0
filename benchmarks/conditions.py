"""Score `atac.compare` on donors with known differences, beside PyDESeq2 and a test across cells."""

import time
import warnings
from importlib.util import find_spec

import anndata as ad
import pandas as pd
from report import print_table, skip

from atlas_notebooks import atac, datasets, simulate
from atlas_notebooks.common.exceptions import AtlasNotebooksWarning

N_RUNS = 8


def ours(study: ad.AnnData) -> pd.Index:
    return pd.Index(atac.compare(study, "condition", sample_key="donor").query("p_adjusted <= 0.05")["peak"])


def across_cells(study: ad.AnnData) -> pd.Index:
    return pd.Index(atac.markers(study, "condition", batch_key=None)["peak"])


def pydeseq2(study: ad.AnnData) -> pd.Index:
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    donors = study.obs.groupby("donor", observed=True)[["condition"]].first()
    sums = pd.get_dummies(study.obs["donor"]).to_numpy(float).T @ study.X
    counts = pd.DataFrame(sums.astype(int), donors.index.astype(str), study.var_names).loc[:, sums.sum(axis=0) >= 10]
    data = DeseqDataSet(
        counts=counts, metadata=donors.set_axis(counts.index), design="~condition", n_cpus=1, quiet=True
    )
    data.deseq2()
    test = DeseqStats(data, contrast=["condition", "disease", "control"], n_cpus=1, quiet=True)
    test.summary()
    return test.results_df.query("padj <= 0.05").index


def rates(study: ad.AnnData, found: pd.Index) -> dict[str, float]:
    changed = study.var["log2_change"] != 0
    return {
        "calls": len(found),
        "false discovery rate": (~changed[found]).sum() / max(len(found), 1),
        "power": changed[found].sum() / changed.sum(),
    }


def error_rates(name: str, cells: ad.AnnData) -> None:
    rows = {}
    for n_donors, noise in [(2, 0.2), (3, 0), (3, 0.2), (3, 0.4), (6, 0.2), (6, 0.4)]:
        runs = []
        for seed in range(N_RUNS):
            study = simulate.case_control(cells, n_donors, donor_noise=noise, rng=seed)
            healthy = simulate.case_control(cells, n_donors, donor_noise=noise, share_changed=0, rng=N_RUNS + seed)
            null = {"calls with no disease": len(ours(healthy)), "the same by `markers`": len(across_cells(healthy))}
            runs.append(rates(study, ours(study)) | null)
        rows[n_donors, noise] = pd.DataFrame(runs).mean()
    print_table(f"Conditions: {name}", pd.DataFrame(rows).T.rename_axis(["donors a side", "donor noise"]))


def beside_peer(cells: ad.AnnData) -> None:
    rows, runs = {}, [simulate.case_control(cells, 3, rng=seed) for seed in range(3)]
    for name, call in {"atac.compare": ours, "PyDESeq2": pydeseq2}.items():
        call(runs[0][:, :100])  # imports
        start = time.process_time()
        rows[name] = pd.DataFrame([rates(study, call(study)) for study in runs]).mean()
        rows[name]["relative CPU time"] = time.process_time() - start
    table = pd.DataFrame(rows).T.rename_axis("method")
    table["relative CPU time"] = (table["relative CPU time"] / table["relative CPU time"].iloc[0]).round()
    print_table(f"Conditions beside PyDESeq2: {cells.n_vars:,} simulated peaks, 3 donors a side, noise 0.2", table)


if __name__ == "__main__":
    warnings.simplefilter("ignore", AtlasNotebooksWarning)
    error_rates("2,000 simulated cells x 5,000 peaks", simulate.scatac(2000, 5000, cell_types=1, batches=1))
    marrow = datasets.marrow()
    monocytes = marrow.obs["cell_type"].str.contains("Mono") & (marrow.obs["batch"] == "BMMC_D6T1")
    error_rates("real, shallow monocytes dealt to simulated donors", marrow[monocytes].copy())
    if find_spec("pydeseq2"):
        beside_peer(simulate.scatac(2000, 1500, cell_types=1, batches=1))
    else:
        skip("pydeseq2 is not installed")
