"""Time `count_fragments` beside SnapATAC2 on the simulated fragments of 10,000 cells."""

import importlib.util
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from report import peak_gigabytes
from scipy import sparse
from simulated_run import CHROMOSOMES, N_PEAKS, Run

RUN = Run(10_000, 4000)


def ours() -> sparse.csr_matrix:
    from atlas_notebooks import atac

    return atac.count_fragments(RUN.fragments, RUN.peaks).X


def snapatac2() -> sparse.csr_matrix:
    import snapatac2 as snap

    cells = snap.pp.import_fragments(RUN.fragments, CHROMOSOMES, sorted_by_barcode=False, min_num_fragments=0)
    counts = snap.pp.make_peak_matrix(cells, peak_file=RUN.peaks, counting_strategy="insertion")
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
        fresh.submit(RUN.write).result()
        results = {name: fresh.submit(measure, tool).result() for name, tool in tools.items()}
    our_seconds, _, our_counts = next(iter(results.values()))
    print(
        f"### Counting {RUN.n_cells * RUN.depth:,} simulated fragments of {RUN.n_cells:,} cells in {N_PEAKS:,} peaks\n"
    )
    print(
        "| Tool | Seconds | Relative | Peak memory (GB) | Non-zeros | Entries unlike ours |\n|---|---|---|---|---|---|"
    )
    for name, (seconds, memory, counts) in results.items():
        unlike = (counts != our_counts).nnz
        print(f"| {name} | {seconds:.1f} | {seconds / our_seconds:.1f} | {memory:.1f} | {counts.nnz:,} | {unlike:,} |")


if __name__ == "__main__":
    main()
