"""Time `count_fragments` beside SnapATAC2 on 50 million simulated fragments.

The input (0.7 GB) is written to the temporary folder on the first run, and kept for the next.
"""

import importlib.util
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from report import peak_gigabytes
from scipy import sparse
from xopen import xopen

from atlas_notebooks.common.files import atomic_write

N_FRAGMENTS, N_CELLS, N_PEAKS = 50_000_000, 10_000, 150_000
CHROMOSOMES = {f"chr{number}": 150_000_000 for number in range(1, 21)}
FOLDER = Path(tempfile.gettempdir()) / "atlas-notebooks-fragments"
FRAGMENTS, PEAKS = FOLDER / "fragments.tsv.gz", FOLDER / "peaks.bed"


def write_input() -> None:
    """Fragments sorted by position, as Cell Ranger writes them, with 60% of them at peaks."""
    if FRAGMENTS.exists():
        return
    rng = np.random.default_rng(0)
    barcodes = pa.array(["".join(bases) + "-1" for bases in rng.choice(list("ACGT"), (N_CELLS, 16))])
    depth = rng.lognormal(0, 0.5, N_CELLS)
    n, n_peaks = N_FRAGMENTS // len(CHROMOSOMES), N_PEAKS // len(CHROMOSOMES)
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    peaks = []
    with atomic_write(FRAGMENTS) as draft, xopen(draft, "wb", threads=0) as stream:
        for chrom, length in CHROMOSOMES.items():
            sites = np.sort(rng.choice(np.arange(1000, length - 2000, 1000), n_peaks, replace=False))
            peaks.append(pd.DataFrame({"chrom": chrom, "start": sites, "end": sites + 500}))
            height = rng.lognormal(0, 1, n_peaks)
            at_peak = rng.choice(sites, n, p=height / height.sum()) + rng.integers(-100, 500, n)
            start = np.sort(np.where(rng.random(n) < 0.6, at_peak, rng.integers(0, length - 1000, n)))
            columns = {
                "chrom": pa.repeat(chrom, n),
                "start": start,
                "end": start + rng.integers(30, 400, n),
                "barcode": barcodes.take(rng.choice(N_CELLS, n, p=depth / depth.sum())),
                "reads": rng.geometric(0.6, n),
            }
            pyarrow.csv.write_csv(pa.table(columns), stream, options)
        pd.concat(peaks).to_csv(PEAKS, sep="\t", header=False, index=False)


def ours() -> sparse.csr_matrix:
    from atlas_notebooks import atac

    return atac.count_fragments(FRAGMENTS, PEAKS).X


def snapatac2() -> sparse.csr_matrix:
    import snapatac2 as snap

    cells = snap.pp.import_fragments(FRAGMENTS, CHROMOSOMES, sorted_by_barcode=False, min_num_fragments=0)
    counts = snap.pp.make_peak_matrix(cells, peak_file=PEAKS, counting_strategy="insertion")
    return counts.X[counts.obs_names.argsort()]


def measure(tool: Callable[[], sparse.csr_matrix]) -> tuple[float, float, sparse.csr_matrix]:
    """Seconds including imports, peak memory in GB, and the counts."""
    start = time.perf_counter()
    counts = tool()
    seconds = time.perf_counter() - start
    memory = peak_gigabytes()
    return seconds, memory, counts


def main() -> None:
    tools = {"`count_fragments`": ours}
    if importlib.util.find_spec("snapatac2"):
        tools["SnapATAC2 `import_fragments` + `make_peak_matrix`"] = snapatac2
    else:
        print("SnapATAC2 is skipped: it is not installed.", file=sys.stderr)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        fresh.submit(write_input).result()
        results = {name: fresh.submit(measure, tool).result() for name, tool in tools.items()}
    our_seconds, _, our_counts = next(iter(results.values()))
    print(f"### Counting {N_FRAGMENTS:,} simulated fragments of {N_CELLS:,} cells in {N_PEAKS:,} peaks\n")
    print(
        "| Tool | Seconds | Relative | Peak memory (GB) | Non-zeros | Entries unlike ours |\n|---|---|---|---|---|---|"
    )
    for name, (seconds, memory, counts) in results.items():
        unlike = (counts != our_counts).nnz
        print(f"| {name} | {seconds:.1f} | {seconds / our_seconds:.1f} | {memory:.1f} | {counts.nnz:,} | {unlike:,} |")


if __name__ == "__main__":
    main()
