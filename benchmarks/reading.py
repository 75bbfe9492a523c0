"""CPU time of `rna.read` beside `pandas.read_csv`, on long and on wide tables of simulated values."""

import csv
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from timeit import timeit

import numpy as np
import pandas as pd
from report import print_table

from atlas_notebooks import rna

SHAPES = [(60_000, 50), (300, 10_000)]
N_RUNS = 3


def write_tables(shape: tuple[int, int], folder: Path) -> dict[str, Path]:
    rng = np.random.default_rng(0)
    levels = pd.DataFrame(rng.lognormal(2, 2, shape).round(4)).rename(index="ENSG{:011}".format, columns="s{}".format)
    paths = {kind: folder / f"{kind}.csv" for kind in ("counts", "decimals", "quoted, with NA")}
    levels.round().astype(int).to_csv(paths["counts"])
    levels.to_csv(paths["decimals"])
    levels.mask(levels < 1).to_csv(paths["quoted, with NA"], na_rep="NA", quoting=csv.QUOTE_NONNUMERIC)
    return paths


def least_cpu_seconds(jobs: dict[str, Callable[[], object]]) -> pd.Series:
    """The jobs take turns, so that both meet the same machine."""
    runs = [{name: timeit(job, timer=process_time, number=1) for name, job in jobs.items()} for _ in range(N_RUNS)]
    return pd.DataFrame(runs).min()


def main() -> None:
    rows = {}
    for shape in SHAPES:
        with TemporaryDirectory() as folder:
            for kind, path in write_tables(shape, Path(folder)).items():
                jobs = {"rna.read": partial(rna.read, path), "pandas": partial(pd.read_csv, path, index_col=0)}
                pd.testing.assert_frame_equal(*(job() for job in jobs.values()))
                rows[f"{shape[0]:,} x {shape[1]:,}", kind] = least_cpu_seconds(jobs)
    table = pd.DataFrame(rows).T.rename_axis(["Genes x samples", "Values"])
    title = f"CPU seconds to read a simulated CSV file, least of {N_RUNS} runs"
    print_table(title, table.assign(Ratio=table["rna.read"] / table["pandas"]))


if __name__ == "__main__":
    main()
